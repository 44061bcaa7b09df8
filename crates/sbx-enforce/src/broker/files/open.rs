//! Opening files, and the calls that ask whether that would work.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, fstatfs, openat};
use rustix::io::{Errno, Result};
use sbx_fs::path_of;
use sbx_plan::{AccessRequest, AuditEvent};

use super::entries::mediate;
use super::identity;
use super::map::Access;
use super::place::Place;
use super::state::Files;
use super::walk::{Leaf, Name, Target};
use crate::error::errno;
use crate::mediator::{Effect, Intent};
use crate::notify::caller::Caller;
use crate::notify::object::Object;
use crate::notify::reply::{DONE, Reply};
use crate::procfs::Status;

/// The files of a process that change nothing outside it.
const PROCESS_SETTINGS: [&str; 7] =
    ["mem", "comm", "oom_score_adj", "oom_adj", "clear_refs", "coredump_filter", "timerslack_ns"];

impl Files {
    pub fn open(&mut self, caller: &Caller, name: &Name, flags: i32, mode: i32) -> Result<Reply> {
        let (flags, mode) = (OFlags::from_bits_retain(flags.cast_unsigned()), permissions(mode));
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follows = !is_exclusive && !flags.contains(OFlags::NOFOLLOW);
        let leaf = if follows { Leaf::Followed } else { Leaf::Itself };
        // Somebody outside may create the file between the look and the creation.
        for _ in 0..8 {
            let found = self.find(caller, name, leaf)?;
            let writes = match &found.place.object {
                Some(file) => {
                    file.kind().is_file() && flags.intersects(OFlags::ACCMODE | OFlags::TRUNC)
                }
                None => flags.contains(OFlags::CREATE),
            };
            if writes || is_exclusive {
                mediate!(self, caller, &found.place, Intent::Open(mode, is_exclusive));
            }
            match (found.place.exists(), flags.contains(OFlags::CREATE)) {
                (true, _) if is_exclusive => break,
                (true, _) => return self.open_existing(caller, found.place, flags, mode),
                (false, false) => return Err(Errno::NOENT),
                (false, true) => {}
            }
            let fresh = own(flags) | OFlags::EXCL;
            match self.create(caller, found, |folder, name| openat(folder, name, fresh, mode)) {
                Err(Errno::EXIST) if !is_exclusive => {}
                file => return Ok(hand_over(file?, flags)),
            }
        }
        Err(Errno::EXIST)
    }

    /// Like [`Self::open`], if the call only reads an ordinary file or folder, or fails to find it.
    pub fn open_to_read(
        &self,
        caller: &Caller,
        name: impl FnOnce() -> Result<Name>,
        flags: i32,
    ) -> Result<Option<Reply>> {
        let flags = OFlags::from_bits_retain(flags.cast_unsigned());
        let changes = OFlags::ACCMODE
            | OFlags::CREATE
            | OFlags::TRUNC
            | (OFlags::TMPFILE - OFlags::DIRECTORY);
        if flags.intersects(changes) {
            return Ok(None);
        }
        let leaf = if flags.contains(OFlags::NOFOLLOW) { Leaf::Itself } else { Leaf::Followed };
        let place = self.target(caller, &Target::Named(name()?, leaf))?;
        match (&place.access, &place.object) {
            (Access::Read | Access::Write, Some(file))
                if file.is_folder() || file.kind().is_file() =>
            {
                self.permit(&place, true, false)?;
                let file = self.reopen(&file.fd, flags)?;
                Ok(Some(Reply::ReadOnly { file, close_on_exec: flags.contains(OFlags::CLOEXEC) }))
            }
            _ => Ok(None),
        }
    }

    fn open_existing(
        &mut self,
        caller: &Caller,
        place: Place,
        flags: OFlags,
        mode: Mode,
    ) -> Result<Reply> {
        if flags.contains(OFlags::TMPFILE) && matches!(place.access, Access::Write | Access::Shared)
        {
            caller.lend_umask()?;
            return Ok(hand_over(openat(&place.object()?.fd, c".", own(flags), mode)?, flags));
        } else if flags.contains(OFlags::CREATE) && place.is_folder() {
            return Err(Errno::ISDIR);
        }
        let reads = flags & OFlags::ACCMODE != OFlags::WRONLY;
        let writes = flags.intersects(OFlags::ACCMODE | OFlags::TRUNC);
        self.permit(&place, reads, writes)?;
        if writes && place.object().is_ok_and(|it| it.kind().is_file()) {
            self.before_write(&place, false)?;
        }
        let file = match &place.access {
            Access::Link(_) => return Err(Errno::LOOP),
            Access::Mask(content) | Access::File(content) => {
                self.note_mask(&place);
                let hidden = (!self.features.exact_status).then(|| Object::open(CWD, &place.path));
                let hidden = hidden.and_then(Result::ok);
                let name = hidden.as_ref().map_or("sbx".into(), identity::name_for);
                let substitute = self.substitutes.file(name, content)?;
                let file = self.reopen(&substitute, flags)?;
                let close_on_exec = flags.contains(OFlags::CLOEXEC);
                match hidden.and_then(|_| identity::free_number(caller)) {
                    Some(number) => return Ok(Reply::FileAt { file, close_on_exec, number }),
                    None => file,
                }
            }
            Access::Way => {
                self.note_mask(&place);
                let listing = self.scratch_dir.listing(&self.map, &place.path)?;
                self.reopen(&listing.fd, flags)?
            }
            Access::Terminal => return self.open_terminal(caller, &place, flags),
            Access::Multiplexer => {
                let master = self.reopen(&place.object()?.fd, flags)?;
                let path = rustix::pty::ptsname(&master, Vec::new())?;
                let path = PathBuf::from(&*path.to_string_lossy());
                // Its link count tells later whether the number has gone to somebody else's.
                let pty = Object::open(CWD, &path)?;
                self.own_terminals.insert(path, pty.fd);
                master
            }
            // A serial port waits for its carrier.
            _ if (place.object()?.kind().is_fifo() || is_granted_device(&place))
                && !flags.contains(OFlags::NONBLOCK) =>
            {
                let fifo = place.object.ok_or(Errno::NOENT)?;
                return Ok(Reply::Later(Box::new(move |_| {
                    Ok(hand_over(rustix::fs::open(fifo.handle(), again(flags), mode)?, flags))
                })));
            }
            _ => self.reopen(&place.object()?.fd, flags)?,
        };
        if writes && place.object().is_ok_and(|it| it.kind().is_file()) {
            // On overlayfs, this open may have made it another file.
            let opened = file.try_clone().map_err(errno).and_then(Object::of);
            self.record(caller, &place.path, opened, Effect::Opened);
        }
        Ok(hand_over(file, flags))
    }

    fn note_mask(&self, place: &Place) {
        self.audit.add(AuditEvent::File(place.path.clone(), AccessRequest::Read));
    }

    /// Decides whether the run may read and write what is at `place`.
    pub(super) fn permit(&self, place: &Place, reads: bool, writes: bool) -> Result<()> {
        let refuse_if = |condition: bool, errno| if condition { Err(errno) } else { Ok(()) };
        match place.access {
            Access::Held { read, write } => {
                refuse_if((reads && !read) || (writes && !write), Errno::ACCESS)
            }
            Access::Read | Access::Write => {
                let object = place.object()?;
                let is_device =
                    matches!(object.kind(), FileType::CharacterDevice | FileType::BlockDevice);
                // In a second mount of `/proc`, the broker's own entries would be in reach.
                let is_kernels = (object.status.stx_size == 0 && object.kind().is_file())
                    && fstatfs(&object.fd)?.f_type == PROC_SUPER_MAGIC;
                refuse_if(is_device || is_kernels, Errno::ACCESS)?;
                refuse_if(writes && matches!(place.access, Access::Read), Errno::ROFS)
            }
            // What only root may read tells of kernel memory and of outside processes.
            Access::Kernel if !writes => {
                refuse_if(place.object()?.status.stx_mode & 0o004 == 0, Errno::ACCESS)
            }
            Access::Process if writes => {
                let is_setting = PROCESS_SETTINGS.iter().any(|name| place.path.ends_with(name));
                refuse_if(!(is_setting && self.features.ptrace), Errno::ACCESS)
            }
            Access::Device { writable } => refuse_if(writes && !writable, Errno::ACCESS),
            Access::Shared | Access::Terminal | Access::Multiplexer => Ok(()),
            Access::Absent | Access::Foreign => Err(Errno::NOENT),
            Access::Socket => {
                refuse_if(reads || !place.object()?.kind().is_socket(), Errno::ACCESS)
            }
            _ => refuse_if(writes, Errno::ROFS),
        }
    }

    /// Opens the caller's controlling terminal, which need not be the broker's.
    fn open_terminal(&mut self, caller: &Caller, place: &Place, flags: OFlags) -> Result<Reply> {
        let terminal = |id| Status::of(id).map_or(0, |status| status.terminal);
        let device = match terminal(caller.call.thread) {
            0 => return Err(Errno::NXIO),
            same if same == terminal(sbx_sys::getpid().as_raw()) => &place.object()?.fd,
            other => {
                let path = format!("/dev/pts/{}", rustix::fs::minor(other.cast_unsigned().into()));
                self.own_terminals.get(&PathBuf::from(path)).ok_or(Errno::NXIO)?
            }
        };
        Ok(hand_over(self.reopen(device, flags)?, flags))
    }

    /// Opens the very file that `found` refers to. Landlock checks this as any other open.
    pub(super) fn reopen(&self, found: &OwnedFd, flags: OFlags) -> Result<OwnedFd> {
        openat(&self.descriptors, found.as_raw_fd().to_string(), again(flags), Mode::empty())
    }

    /// `access`. Nothing rests on the answer, but programs act on it.
    pub fn access(&self, caller: &Caller, target: &Target, mode: i32) -> Result<Reply> {
        let place = self.target(caller, target)?;
        if mode & libc::W_OK != 0 {
            self.permit(&place, false, true)?;
        }
        match place.access {
            Access::Mask(file) | Access::File(file)
                if mode & libc::X_OK != 0 && !file.executable =>
            {
                Err(Errno::ACCESS)
            }
            Access::Mask(_) | Access::File(_) | Access::Way => Ok(DONE),
            _ => Ok(Reply::Proceed),
        }
    }

    /// `execve`, which the broker cannot carry out. Landlock is the wall. Where that is too coarse,
    /// in temp folders and at masks, this check stops all but a race.
    pub fn execute(&self, caller: &Caller, target: &Target) -> Result<Reply> {
        match self.target(caller, target).map(|place| place.access) {
            Err(Errno::NOENT) => Err(Errno::NOENT),
            Ok(Access::Mask(file) | Access::File(file)) if !file.executable => Err(Errno::ACCESS),
            _ => Ok(Reply::Proceed),
        }
    }

    /// Whether the kernel's own answer to any `stat` will do.
    pub fn is_status_true(&self) -> bool {
        !self.features.exact_status && !self.scratch_dir.is_made()
    }

    /// `stat`, or with a `mask` `statx`, where the kernel would miss a substitute or be misled by
    /// one. Nothing rests on this answer either.
    pub fn status(
        &mut self,
        caller: &Caller,
        target: Target,
        into: u64,
        mask: Option<u32>,
    ) -> Result<Reply> {
        if let Target::Named(name, leaf) = &target
            && let Some(link) =
                self.redirected.iter().find(|it| path_of(&name.text).starts_with(it))
        {
            let leaf = if path_of(&name.text) == link { Leaf::Followed } else { *leaf };
            let place = self.find(caller, name, leaf)?.place;
            // What the path spells may lead on to anything.
            if matches!(place.access, Access::Write) {
                let status = sbx_sys::status_bytes(place.object()?.fd.as_fd(), mask);
                return caller.store(into, &status.map_err(errno)?).map(|()| DONE);
            }
        }
        let is_misled =
            matches!(&target, Target::Named(name, _) if self.starts_in_scratch_dir(caller, name));
        let Ok(place) = self.target(caller, &target) else { return Ok(Reply::Proceed) };
        let status = match (&place.access, &place.object) {
            (Access::Mask(_), _) if !self.features.exact_status => return Ok(Reply::Proceed),
            (Access::Mask(content) | Access::File(content), _) => {
                sbx_sys::status_bytes(self.substitutes.file("sbx".into(), content)?.as_fd(), mask)
            }
            (Access::Way, _) if is_misled => sbx_sys::status_bytes(
                self.scratch_dir.listing(&self.map, &place.path)?.fd.as_fd(),
                mask,
            ),
            (_, Some(object)) if is_misled => sbx_sys::status_bytes(object.fd.as_fd(), mask),
            _ => return Ok(Reply::Proceed),
        };
        caller.store(into, &status.map_err(errno)?).map(|()| DONE)
    }
}

/// Whether it is a device other than `/dev/null` and its kin, and the terminals.
fn is_granted_device(place: &Place) -> bool {
    matches!(place.access, Access::Device { .. })
        && place.object().is_ok_and(|it| !matches!(it.status.stx_rdev_major, 1 | 136..=143))
}

pub(super) fn permissions(mode: i32) -> Mode {
    Mode::from_bits_truncate(mode.cast_unsigned() & 0o7777)
}

/// The caller's flags, for an open by the broker.
fn own(flags: OFlags) -> OFlags {
    flags | OFlags::CLOEXEC | OFlags::NOCTTY
}

/// The same, for a file that has been found already.
fn again(flags: OFlags) -> OFlags {
    own(flags) - OFlags::CREATE - OFlags::NOFOLLOW
}

fn hand_over(file: OwnedFd, flags: OFlags) -> Reply {
    Reply::File { file, close_on_exec: flags.contains(OFlags::CLOEXEC) }
}

//! Creating, moving and removing names.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;

use rustix::fs::{self, AtFlags, CWD, FileType, RenameFlags};
use rustix::io::{Errno, Result};

use super::map::Access;
use super::open::permissions;
use super::place::{Found, Place};
use super::state::Files;
use super::walk::{Leaf, Name};
use crate::mediator::{Effect, Intent};
use crate::notify::caller::Caller;
use crate::notify::object::Object;
use crate::notify::reply::{DONE, Reply};

/// A name in a folder that the run may change.
struct Entry {
    folder: Place,
    name: std::ffi::OsString,
    place: Place,
}

impl Entry {
    fn of(Found { place, entry }: Found) -> Result<Self> {
        let (mut folder, name) = entry.ok_or(Errno::INVAL)?;
        match (&folder.access, &place.access) {
            (_, Access::Foreign) => return Err(Errno::ACCESS),
            (Access::Write | Access::Shared, _) => folder.open()?,
            _ => return Err(Errno::ROFS),
        };
        Ok(Self { folder, name, place })
    }

    /// One that is there, and may be taken away.
    fn movable(found: Found) -> Result<Self> {
        if !found.place.exists() {
            return Err(Errno::NOENT);
        }
        Some(Self::of(found)?).filter(|it| !it.place.is_fixed).ok_or(Errno::BUSY)
    }

    /// What is here now.
    fn look(&self) -> Result<Object> {
        Object::open(self.at()?, self.place.path.file_name().ok_or(Errno::INVAL)?)
    }

    fn at(&self) -> Result<BorrowedFd<'_>> {
        Ok(std::os::fd::AsFd::as_fd(&self.folder.object()?.fd))
    }
}

/// Claude Code's own shell writes to one of 65,536 such names in the temp folder after each command,
/// and follows a symlink there.
fn refuse_trap(place: &Place, is_symlink: bool) -> Result<()> {
    let name = place.path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_trap = is_symlink && name.starts_with(b"claude-") && name.ends_with(b"-cwd");
    if is_trap { Err(Errno::PERM) } else { Ok(()) }
}

/// Ends the call if the mediator has dealt with it.
macro_rules! mediate {
    ($files:expr, $caller:expr, $place:expr, $intent:expr) => {
        if let Some(reply) = $files.mediate($caller, $place, $intent)? {
            return Ok(reply);
        }
    };
}
pub(super) use mediate;

impl Files {
    /// Lets `make` create what was not found, if the run may.
    pub fn create<T>(
        &mut self,
        caller: &Caller,
        found: Found,
        make: impl FnOnce(BorrowedFd<'_>, &OsStr) -> Result<T>,
    ) -> Result<T> {
        if found.place.exists() {
            return Err(Errno::EXIST);
        }
        let entry = self.vacancy(found)?;
        self.before_write(&entry.place, true)?;
        caller.lend_umask()?;
        let made = make(entry.at()?, &entry.name)?;
        self.note(&entry);
        let made_file = entry.look();
        let is_link = made_file.as_ref().is_ok_and(Object::has_other_names);
        self.record(
            caller,
            &entry.place.path,
            made_file,
            if is_link { Effect::Named } else { Effect::Created },
        );
        Ok(made)
    }

    pub fn make_folder(&mut self, caller: &Caller, name: &Name, mode: i32) -> Result<Reply> {
        let mut found = self.find(caller, name, Leaf::Entry)?;
        mediate!(self, caller, &found.place, Intent::MakeFolder(permissions(mode)));
        // A pinned folder that the host has removed may come back, but only as a folder.
        found.place.is_fixed &= !matches!(found.place.access, Access::Write);
        self.create(caller, found, |at, name| fs::mkdirat(at, name, permissions(mode)))
            .map(|()| DONE)
    }

    pub fn make_node(&mut self, caller: &Caller, name: &Name, mode: i32) -> Result<Reply> {
        let kind = match FileType::from_raw_mode(mode.cast_unsigned()) {
            _ if mode.cast_unsigned() & libc::S_IFMT == 0 => FileType::RegularFile,
            kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => kind,
            _ => return Err(Errno::PERM),
        };
        let found = self.find(caller, name, Leaf::Entry)?;
        mediate!(self, caller, &found.place, Intent::Create);
        self.create(caller, found, |at, name| fs::mknodat(at, name, kind, permissions(mode), 0))?;
        Ok(DONE)
    }

    pub fn make_symlink(&mut self, caller: &Caller, target: &[u8], name: &Name) -> Result<Reply> {
        let found = self.find(caller, name, Leaf::Entry)?;
        mediate!(self, caller, &found.place, Intent::Symlink(target));
        let found = self.unless_above_reserved(found)?;
        refuse_trap(&found.place, true)?;
        self.create(caller, found, |at, name| fs::symlinkat(target, at, name)).map(|()| DONE)
    }

    pub fn link(&mut self, caller: &Caller, old: Name, new: &Name, flags: i32) -> Result<Reply> {
        let follows = flags & libc::AT_SYMLINK_FOLLOW != 0;
        let flags =
            flags & libc::AT_EMPTY_PATH | if follows { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
        let source = self.target(caller, &old.with(flags))?;
        // Under its new name a file could be changed, so it must allow that under its old one.
        let object = match source.access {
            Access::Write => source.object()?,
            Access::Held { write: true, .. } if source.object()?.status.stx_nlink == 0 => {
                source.object()?
            }
            _ => return Err(Errno::XDEV),
        };
        self.mediate(caller, &source, Intent::Touch).or(Err(Errno::XDEV))?;
        let found = self.unless_above_reserved(self.find(caller, new, Leaf::Entry)?)?;
        refuse_trap(&found.place, object.kind().is_symlink())?;
        // A cache holds symlinks in place of the host's files. As across mounts, tools then copy.
        if object.kind().is_symlink()
            && self.map.tree_of(&source.path) != self.map.tree_of(&found.place.path)
        {
            return Err(Errno::XDEV);
        }
        mediate!(self, caller, &found.place, Intent::Create);
        self.before_write(&source, false)?;
        self.create(caller, found, |at, name| {
            fs::linkat(CWD, object.handle(), at, name, AtFlags::SYMLINK_FOLLOW)
        })?;
        self.mediator.after(caller, &source.path, object, Effect::Named);
        Ok(DONE)
    }

    pub fn remove(&mut self, caller: &Caller, name: &Name, flags: i32) -> Result<Reply> {
        let found = self.find(caller, name, Leaf::Entry)?;
        if found.entry.is_some() {
            mediate!(self, caller, &found.place, Intent::Remove(flags & libc::AT_REMOVEDIR != 0));
        }
        let entry = Entry::movable(found)?;
        // Programs try this on full folders, and it would save them whole.
        let is_full = || {
            entry.place.object().is_ok_and(|it| {
                std::fs::read_dir(it.handle()).is_ok_and(|mut it| it.next().is_some())
            })
        };
        if self.announcer.is_heard() && !(entry.place.is_folder() && is_full()) {
            self.before_write(&entry.place, true)?;
        }
        fs::unlinkat(entry.at()?, &entry.name, AtFlags::from_bits_retain(flags.cast_unsigned()))?;
        self.forget(&entry);
        self.mediator.after(caller, &entry.place.path, entry.place.object()?, Effect::Removed);
        Ok(DONE)
    }

    pub fn rename(&mut self, caller: &Caller, old: &Name, new: &Name, flags: i32) -> Result<Reply> {
        let asked = RenameFlags::from_bits_retain(flags.cast_unsigned());
        if asked.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::PERM);
        }
        let (old, new) =
            (self.find(caller, old, Leaf::Entry)?, self.find(caller, new, Leaf::Entry)?);
        // `mv a folder` tries this first.
        if asked == RenameFlags::NOREPLACE && old.place.exists() && new.place.exists() {
            return Err(Errno::EXIST);
        }
        let exchanges = asked.contains(RenameFlags::EXCHANGE);
        mediate!(self, caller, &old.place, Intent::MoveAway);
        let arrival = if exchanges { Intent::MoveAway } else { Intent::MoveHere(&old.place.path) };
        mediate!(self, caller, &new.place, arrival);
        let old = if exchanges { self.unless_above_reserved(old)? } else { old };
        let (old, new) = (Entry::movable(old)?, self.unless_above_reserved(new)?);
        let replaces = new.place.exists() || exchanges;
        let new = if replaces { Entry::movable(new)? } else { self.vacancy(new)? };
        for (from, to) in [(&old, &new), (&new, &old)].into_iter().take(1 + usize::from(exchanges))
        {
            // Under another name, all that is in a lent folder would be the run's own.
            if matches!(from.place.access, Access::Shared) {
                return Err(Errno::XDEV);
            }
            refuse_trap(&to.place, from.place.object()?.kind().is_symlink())?;
        }
        // Somebody else may have taken the name in a shared folder since the look.
        let is_contested = !replaces && matches!(new.folder.access, Access::Shared);
        let flags = if is_contested { asked | RenameFlags::NOREPLACE } else { asked };
        self.before_write(&old.place, true).and_then(|()| self.before_write(&new.place, true))?;
        fs::renameat_with(old.at()?, &old.name, new.at()?, &new.name, flags)?;
        if self.is_lasting(&old.place.path) {
            self.lasting.insert(new.place.path.clone());
        }
        self.note(&new);
        match old.look() {
            // They were exchanged, or both were names of one file.
            Ok(file) => {
                self.note(&old);
                self.mediator.after(caller, &old.place.path, &file, Effect::Named);
            }
            Err(_) => {
                self.forget(&old);
                self.mediator.after(caller, &old.place.path, old.place.object()?, Effect::Removed);
            }
        }
        self.record(caller, &new.place.path, new.look(), Effect::Named);
        Ok(DONE)
    }

    /// A name that is not there, and that the run may create.
    fn vacancy(&self, found: Found) -> Result<Entry> {
        let entry = Entry::of(found)?;
        if entry.place.is_fixed { Err(Errno::ROFS) } else { Ok(entry) }
    }

    /// A folder that arrives whole, or a link to one, could bring a reserved name with it.
    fn unless_above_reserved(&self, found: Found) -> Result<Found> {
        let is_above = self.reserved.iter().any(|it| it.parent() == Some(&found.place.path));
        if is_above && !found.place.is_fixed { Err(Errno::ROFS) } else { Ok(found) }
    }

    /// Remembers that the run has put something at `entry`.
    fn note(&mut self, entry: &Entry) {
        if matches!(entry.folder.access, Access::Shared) {
            let made = entry.at().and_then(|at| Object::open(at, &entry.name));
            self.own(&entry.place.path, made.ok().map(|object| object.inode()));
        }
    }

    fn forget(&mut self, entry: &Entry) {
        if matches!(entry.folder.access, Access::Shared) {
            self.own(&entry.place.path, None);
        }
    }
}

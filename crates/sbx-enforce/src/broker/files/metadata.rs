//! Changes to a file that need no descriptor open for writing, and that Landlock does not see.

use std::os::fd::{OwnedFd, RawFd};

use rustix::fs::{self, AtFlags, CWD, Gid, IFlags, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::map::Access;
use super::open::permissions;
use super::place::Place;
use super::state::Files;
use super::walk::Target;
use crate::mediator::{Effect, Intent};
use crate::notify::caller::Caller;
use crate::notify::reply::{DONE, Reply};

/// A change, with a copy of all that it needs.
pub(in crate::broker) enum Change {
    Length(u64),
    Mode(i32),
    Owner(Option<Uid>, Option<Gid>),
    Times(Timestamps),
    /// The name and the value of an extended attribute.
    Set(Vec<u8>, Vec<u8>, XattrFlags),
    Unset(Vec<u8>),
    /// Those of `chattr`.
    Flags(IFlags),
}

impl Change {
    /// From a user and a group in the arguments from `index` on.
    pub fn owner(caller: &Caller, index: usize) -> Self {
        let id = |index| Some(caller.word(index) as u32).filter(|id| *id != u32::MAX);
        Self::Owner(id(index).map(Uid::from_raw), id(index + 1).map(Gid::from_raw))
    }

    /// From the arguments of `ioctl(FS_IOC_SETFLAGS)`.
    pub fn flags(caller: &Caller) -> Result<Self> {
        let flags = caller.bytes(caller.word(2), 4)?;
        Ok(Self::Flags(IFlags::from_bits_retain(u32::from_ne_bytes(flags.as_chunks().0[0]))))
    }

    /// From the arguments of `setxattr`.
    pub fn set_attribute(caller: &Caller) -> Result<Self> {
        let length =
            Some(caller.word(3) as usize).filter(|it| *it <= 1 << 16).ok_or(Errno::TOOBIG)?;
        let flags = XattrFlags::from_bits_retain(caller.word(4) as u32);
        Ok(Self::Set(caller.string(1)?, caller.bytes(caller.word(2), length)?, flags))
    }
}

/// How a call gives its two times.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub(in crate::broker) enum Times {
    Seconds,
    Micros,
    Nanos,
}

impl Times {
    pub fn read(self, caller: &Caller, index: usize) -> Result<Change> {
        let now = fs::UTIME_NOW as u64;
        let [a, b, c, d] = match (caller.word(index), self) {
            (0, _) => [0, now, 0, now],
            (address, Self::Nanos) => caller.words(address)?,
            (address, Self::Micros) => caller
                .words(address)
                .map(|[a, b, c, d]| [a, b.saturating_mul(1000), c, d.saturating_mul(1000)])?,
            (address, Self::Seconds) => caller.words(address).map(|[a, c]| [a, 0, c, 0])?,
        };
        let time =
            |seconds: u64, nanos: u64| Timespec { tv_sec: seconds as _, tv_nsec: nanos as _ };
        Ok(Change::Times(Timestamps { last_access: time(a, b), last_modification: time(c, d) }))
    }
}

impl Files {
    pub fn change(&mut self, caller: &Caller, target: &Target, change: Change) -> Result<Reply> {
        // `tar` and `cp -p` do this to each file. Whatever its name, `may_change` would allow it.
        if let (Target::Held(fd), Change::Times(times)) = (target, &change)
            && let Some(file) = self.open_for_writing(caller, *fd)
        {
            return fs::futimens(file, times).map(|()| DONE);
        }
        let place = self.target(caller, target)?;
        if !self.may_change(&place) {
            return Err(Errno::ROFS);
        }
        let object = place.object()?;
        let truncates = matches!(change, Change::Length(_));
        if truncates || matches!(change, Change::Mode(_)) {
            self.mediate(caller, &place, Intent::Touch)?;
        }
        if truncates {
            self.mediator.after(caller, &place.path, object, Effect::Opened);
        }
        self.before_write(&place, false)?;
        // Through this path a symlink is the end, and is not followed.
        let path = object.handle();
        let is_plain = object.kind().is_file();
        match change {
            Change::Length(_) if object.is_folder() => Err(Errno::ISDIR),
            Change::Length(_) if !is_plain => Err(Errno::INVAL),
            Change::Length(length) => {
                self.permit(&place, false, true)?;
                fs::ftruncate(self.reopen(&object.fd, OFlags::WRONLY)?, length)
            }
            Change::Mode(_) if object.kind().is_symlink() => Err(Errno::OPNOTSUPP),
            Change::Mode(mode) => fs::chmod(path, permissions(mode)),
            Change::Owner(user, group) => {
                fs::chownat(&object.fd, c"", user, group, AtFlags::EMPTY_PATH)
            }
            Change::Times(times) => fs::utimensat(CWD, path, &times, AtFlags::empty()),
            Change::Set(name, value, flags) => fs::setxattr(path, name, &value, flags),
            Change::Unset(name) => fs::removexattr(path, name),
            Change::Flags(_) if !is_plain && !object.is_folder() => Err(Errno::NOTTY),
            Change::Flags(flags) => {
                fs::ioctl_setflags(self.reopen(&object.fd, OFlags::RDONLY)?, flags)
            }
        }
        .map(|()| DONE)
    }

    /// A copy of the caller's descriptor, if that is a regular file which it may write, and if nobody
    /// has to hear of a change first.
    fn open_for_writing(&self, caller: &Caller, fd: RawFd) -> Option<OwnedFd> {
        let file = (self.features.borrows && !self.announcer.is_heard())
            .then(|| caller.borrow(fd))?
            .ok()?;
        let mode = fs::fcntl_getfl(&file).ok()? & (OFlags::ACCMODE | OFlags::PATH);
        let is_file = fs::FileType::from_raw_mode(fs::fstat(&file).ok()?.st_mode).is_file();
        (is_file && [OFlags::WRONLY, OFlags::RDWR].contains(&mode)).then_some(file)
    }

    fn may_change(&self, place: &Place) -> bool {
        match (&place.access, &place.object) {
            (Access::Write, _) => true,
            (Access::Shared, _) => self.map.is_lent(&place.path),
            // One of the run's own ptys.
            (Access::Device { .. }, _) => !place.is_fixed,
            // What has no name, and a file that the caller handed over for writing.
            (Access::Held { write, .. }, Some(object)) => {
                let kind = object.kind();
                kind.is_socket() || (*write && (kind.is_file() || kind.is_fifo()))
            }
            _ => false,
        }
    }
}

//! How init answers a call.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::{Errno, Result};

use super::blocking::{self, Work};
use crate::notify::caller::Caller;

/// How a call ends, if not with an error.
pub(crate) enum Reply {
    Value(i64),
    /// The kernel carries it out. Nothing may rest on what init has read of the caller.
    Proceed,
    /// With a new descriptor. Init closes `file` before the caller goes on. Otherwise it could outlast
    /// the caller's `close`, and keep a pipe or a socket open, or a new program from being executed.
    File {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// The same in one step less, for a regular file or a folder that is only read. Init's copy is
    /// closed only when [`answer`] returns.
    ReadOnly {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// With a descriptor of this number. Init's copy lasts as long as for [`Self::ReadOnly`].
    FileAt {
        file: OwnedFd,
        close_on_exec: bool,
        number: u32,
    },
    /// With what this returns, on a thread of its own.
    Later(Work<Reply>),
}

pub(crate) const DONE: Reply = Reply::Value(0);

pub(crate) fn answer(caller: &Caller, reply: Result<Reply>) {
    let (listener, id) = (&caller.listener, caller.call.id);
    match reply {
        Err(errno) => listener.answer(id, Err(errno.raw_os_error())),
        Ok(Reply::Value(value)) => listener.answer(id, Ok(value)),
        Ok(Reply::Proceed) => listener.proceed(id),
        Ok(Reply::FileAt { file, close_on_exec, number }) => {
            if listener.inject_at(id, file.as_fd(), close_on_exec, number).is_err() {
                listener.answer(id, Err(libc::EROFS));
            }
        }
        Ok(Reply::Later(work)) => blocking::start(caller, work, answer),
        Ok(Reply::ReadOnly { file, close_on_exec }) => {
            if listener.inject(id, file.as_fd(), close_on_exec, true).is_err() {
                listener.answer(id, Err(libc::EMFILE));
            }
        }
        Ok(Reply::File { file, close_on_exec }) => {
            answer(caller, inject(caller, file, close_on_exec));
        }
    }
}

/// The first step of [`Reply::File`]: moves `file` to the caller, which then still waits for its number.
pub(crate) fn inject(caller: &Caller, file: OwnedFd, close_on_exec: bool) -> Result<Reply> {
    let number = caller.listener.inject(caller.call.id, file.as_fd(), close_on_exec, false);
    number.map(Reply::Value).or(Err(Errno::MFILE))
}

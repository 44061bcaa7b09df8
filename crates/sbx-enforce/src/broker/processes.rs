//! Calls that name another process. The name is in a register, so the kernel may proceed.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::io::{Errno, Result};

use crate::notify::caller::Caller;
use crate::notify::reply::{DONE, Reply};
use crate::procfs::{Status, descendants, is_descendant};

/// Whether a process group belongs to the run. No process of the run can join any other.
fn is_own_group(group: i32) -> bool {
    let is_member = |pid: i32| Status::of(pid).is_some_and(|it| it.group == group);
    is_descendant(group) || descendants().into_iter().any(is_member)
}

fn proceed_if(is_own: bool) -> Result<Reply> {
    is_own.then_some(Reply::Proceed).ok_or(Errno::SRCH)
}

/// A call on one process or thread.
pub(super) fn on_process(id: i32) -> Result<Reply> {
    proceed_if(is_descendant(id))
}

/// A call on a process, or with a negative `id` on a group. Zero is the caller's, or nobody.
pub(super) fn on_process_or_group(id: i32) -> Result<Reply> {
    proceed_if(
        id == 0 || if id > 0 { is_descendant(id) } else { is_own_group(id.saturating_neg()) },
    )
}

/// `setpriority` and `ioprio_set`, with `kind` counted from a process over a group to a user.
pub(super) fn prioritise(kind: i32, id: i32) -> Result<Reply> {
    match kind {
        0 => proceed_if(id == 0 || is_descendant(id)),
        1 => proceed_if(id == 0 || is_own_group(id)),
        _ => Err(Errno::PERM),
    }
}

pub(super) fn set_group(group: i32) -> Result<Reply> {
    proceed_if(group <= 0 || is_own_group(group)).or(Err(Errno::PERM))
}

pub(super) fn signal(caller: &Caller, id: i32, signal: i32) -> Result<Reply> {
    if id != -1 {
        return on_process_or_group(id);
    }
    let signal =
        (signal != 0).then(|| Signal::try_from(signal)).transpose().or(Err(Errno::INVAL))?;
    let sender = caller.process()?;
    let others = descendants().into_iter().filter(|pid| *pid != sender);
    let reached = others.filter(|pid| kill(Pid::from_raw(*pid), signal).is_ok()).count();
    if reached > 0 { Ok(DONE) } else { Err(Errno::SRCH) }
}

//! Forking, for processes with one thread.
//!
//! The child of a threaded process may inherit locks that nobody will release. These functions
//! refuse to fork one, and in return the child may run ordinary Rust, allocation included.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::sched::CloneFlags;
use nix::unistd::Pid;

use crate::errno::check;

/// The exit status of a child whose closure panicked.
const PANICKED: i32 = 125;

/// Whether the calling thread is the only one in its process.
///
/// A `true` stays true until the caller itself starts a thread.
pub fn is_single_threaded() -> bool {
    // SAFETY: with only CLONE_VM the call changes nothing: it succeeds if no other thread or
    // process shares the address space, and fails with EINVAL otherwise.
    match check(unsafe { libc::unshare(libc::CLONE_VM) }) {
        Ok(_) => true,
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => false,
        // A container's filter refuses `unshare`. The folder has a link per thread, plus two.
        Err(_) => std::fs::metadata("/proc/self/task").is_ok_and(|task| task.nlink() == 3),
    }
}

/// The id of this process, from the kernel. Before version 2.25, glibc would answer a child of
/// [`fork`] from its cache, with the parent's id.
pub fn getpid() -> Pid {
    Pid::from_raw(rustix::process::getpid().as_raw_pid())
}

/// Runs `child` in a copy of this process, which exits with the status that it returns.
///
/// # Errors
///
/// Fails if the process has a second thread, or if the kernel refuses.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    clone(CloneFlags::empty(), child)
}

/// Like [`fork`], but the child starts in new `namespaces` and holds no descriptor except
/// `keep` and the three standard ones.
///
/// # Errors
///
/// As for [`fork`]. Flags other than new user and PID namespaces are refused.
pub fn fork_detached(
    namespaces: CloneFlags,
    keep: OwnedFd,
    child: impl FnOnce(OwnedFd) -> i32 + Copy + 'static,
) -> io::Result<Pid> {
    clone(namespaces, move || {
        let kept = keep.as_raw_fd().unsigned_abs();
        for (first, last) in [(3, kept.saturating_sub(1)), (kept.max(2) + 1, u32::MAX)] {
            // SAFETY: the owners of these descriptors are in frames that this process never
            // returns to, and `child` is `Copy` and `'static`, so it neither owns nor borrows one.
            if first <= last && unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } != 0
            {
                return PANICKED;
            }
        }
        child(keep)
    })
}

fn clone(namespaces: CloneFlags, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    if !(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID).contains(namespaces) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    if !is_single_threaded() {
        return Err(io::Error::other("a process with several threads cannot fork safely"));
    }
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: the flags share no memory and give no new stack, so this is `fork`. There is no
    // other thread, so no lock is held and no data is half written in the copy.
    let pid = check(unsafe {
        libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize)
    })?;
    if pid == 0 {
        let status = catch_unwind(AssertUnwindSafe(child)).unwrap_or(PANICKED);
        // SAFETY: `_exit` reads no memory. It skips the parent's exit handlers and buffers.
        unsafe { libc::_exit(status) }
    }
    Ok(Pid::from_raw(pid as libc::pid_t))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_threaded_process_is_not_forked() {
        let error = std::thread::spawn(|| super::fork(|| 0)).join().unwrap().unwrap_err();
        assert!(error.to_string().contains("several threads"));
    }
}

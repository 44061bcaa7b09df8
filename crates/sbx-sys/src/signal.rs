//! Signal dispositions.

use std::io;
use std::mem::MaybeUninit;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction, signal};

/// Gives `which` its default action again.
///
/// # Errors
///
/// Fails for the two signals whose action cannot be set.
pub fn restore_default(which: Signal) -> io::Result<()> {
    // SAFETY: the default action runs no code in this process, and the old one is not called.
    unsafe { signal(which, SigHandler::SigDfl) }?;
    Ok(())
}

/// Whether this process ignores `which`, as `nohup` arranges for SIGHUP.
pub fn is_ignored(which: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: a null new action only reads the current one, and `action` has room for it.
    unsafe { libc::sigaction(which as libc::c_int, std::ptr::null(), action.as_mut_ptr()) };
    // SAFETY: all zeroes is a valid `sigaction`, and so is whatever the kernel wrote.
    unsafe { action.assume_init() }.sa_sigaction == libc::SIG_IGN
}

/// Makes `which` do nothing but end a blocking system call with EINTR.
///
/// # Errors
///
/// Fails for the two signals whose action cannot be set.
pub fn only_interrupt(which: Signal) -> io::Result<()> {
    extern "C" fn nothing(_: libc::c_int) {}
    let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler is empty, so it may run at any point, and the old one is not called.
    unsafe { sigaction(which, &action) }?;
    Ok(())
}

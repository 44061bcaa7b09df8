//! A chosen exit status and message for a process that hangs or crashes, without a thread.

use std::io;
use std::sync::OnceLock;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// The timer's signal, those of a crash, and those that ask a process to end.
const FATAL: [Signal; 13] = [
    Signal::SIGALRM,
    Signal::SIGABRT,
    Signal::SIGBUS,
    Signal::SIGFPE,
    Signal::SIGILL,
    Signal::SIGSEGV,
    Signal::SIGSYS,
    Signal::SIGTRAP,
    Signal::SIGXCPU,
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
];

/// What to print before exiting. It is made in advance, since a signal handler cannot allocate.
#[derive(Debug)]
pub struct LastWords {
    /// A short text for standard output.
    pub stdout: String,
    /// A short text for standard error.
    pub stderr: String,
}

struct Failsafe {
    status: u8,
    late: LastWords,
    killed: LastWords,
}

static FAILSAFE: OnceLock<Failsafe> = OnceLock::new();

/// Makes this process exit with `status`: saying `late` after `seconds`, or `killed` on a fatal
/// signal. That covers a stack overflow, since Rust's runtime gives each thread a signal stack.
///
/// # Errors
///
/// Fails if it was called before, or if a handler cannot be installed.
pub fn arm_failsafe(
    status: u8,
    seconds: u32,
    late: LastWords,
    killed: LastWords,
) -> io::Result<()> {
    FAILSAFE.set(Failsafe { status, late, killed }).map_err(|_| io::ErrorKind::AlreadyExists)?;
    let action = SigAction::new(SigHandler::Handler(leave), SaFlags::SA_ONSTACK, SigSet::all());
    for signal in FATAL {
        // SAFETY: `leave` reads a value that no longer changes, makes only async-signal-safe
        // calls, and never returns to the code that it interrupted.
        unsafe { sigaction(signal, &action) }?;
    }
    // The mask is inherited from the parent.
    SigSet::from_iter(FATAL).thread_unblock()?;
    nix::unistd::alarm::set(seconds);
    Ok(())
}

extern "C" fn leave(signal: libc::c_int) {
    let status = FAILSAFE.get().map_or(1, |failsafe| {
        let words = if signal == libc::SIGALRM { &failsafe.late } else { &failsafe.killed };
        write_if_ready(libc::STDERR_FILENO, &words.stderr);
        write_if_ready(libc::STDOUT_FILENO, &words.stdout);
        failsafe.status
    });
    // SAFETY: `_exit` takes a number and runs no code of this process.
    unsafe { libc::_exit(status.into()) }
}

/// A full pipe may be the very reason for the delay, and must not hold up the exit.
fn write_if_ready(fd: libc::c_int, text: &str) {
    let mut request = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
    // SAFETY: `request` is one valid entry, and outlives the call.
    if unsafe { libc::poll(&raw mut request, 1, 0) } == 1 {
        // SAFETY: the pointer and the length describe `text`, which is only read.
        unsafe { libc::write(fd, text.as_ptr().cast(), text.len()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recurse(depth: u64) -> u64 {
        let frame = std::hint::black_box([depth; 64]);
        if frame[0] == u64::MAX { 0 } else { recurse(depth + 1) + frame[1] }
    }

    #[test]
    fn a_stack_overflow_leaves_by_the_chosen_status() {
        if std::env::var_os("OVERFLOW").is_some() {
            let words = |text: &str| LastWords { stdout: String::new(), stderr: text.into() };
            arm_failsafe(7, 600, words("late"), words("killed")).unwrap();
            recurse(0);
        }
        let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
        let output = copy.arg("a_stack_overflow").env("OVERFLOW", "1").output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(7), &b"killed"[..]));
    }
}

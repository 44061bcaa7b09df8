//! A command's own pty. It is opened inside the sandbox, so that the command can find it by name,
//! and its master goes to the parent, as over a container runtime's console socket.

use std::convert::Infallible;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::{setpgid, tcsetpgrp};
use rustix::fs::{Mode, OFlags};
use rustix::net::{Shutdown, shutdown};
use rustix::process::{WaitOptions, ioctl_tiocsctty, wait};
use rustix::pty::{ptsname, unlockpt};
use sbx_sys::getpid;

use crate::channel::Channel;

/// Replaces the standard `streams` that hold the console socket with a new pty, and makes that the
/// controlling terminal of this process, which leads a session.
pub(crate) fn attach(stdio: &mut [OwnedFd; 3], streams: [bool; 3]) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
    unlockpt(&master)?;
    let pty = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    let mut console = None;
    for (stream, _) in stdio.iter_mut().zip(streams).filter(|(_, is_pty)| *is_pty) {
        console = Some(Channel::from(std::mem::replace(stream, pty.try_clone()?)));
    }
    let console = console.ok_or(io::ErrorKind::InvalidInput)?;
    console.send(&(), &[master.as_fd()])?;
    // The parent has set its modes and its size.
    console.receive::<()>()?;
    ioctl_tiocsctty(&pty)?;
    Ok(pty)
}

/// Runs `exec` as the foreground job of a kept sandbox's `pty`, passes signals on to it, and ends as
/// it does. Under the broker the run can trace this process, which holds nothing that the job lacks.
///
/// A leader's end hangs up on the foreground group, where a script's background jobs are. So the
/// command cannot be the leader, and an empty group takes its place in the end.
pub(crate) fn lead(
    pty: &OwnedFd,
    init: &Channel,
    exec: impl FnOnce() -> i32,
) -> io::Result<Infallible> {
    let take_foreground = || setpgid(getpid(), getpid()).and_then(|()| tcsetpgrp(pty, getpid()));
    let signals = SigSet::from_iter(Signal::iterator());
    signals.thread_block()?;
    let (mut started, starting) = io::pipe()?;
    let job = sbx_sys::fork(|| take_foreground().map_or(125, |()| exec()))?;
    drop(starting);
    let _ = started.read(&mut [0]);
    // To init, this is as if the channel had closed on `exec`.
    shutdown(init, Shutdown::Both)?;

    let status = loop {
        match signals.wait()? {
            Signal::SIGCHLD => {}
            signal => _ = killpg(job, signal),
        }
        if let Some((_, status)) = wait(WaitOptions::NOHANG)? {
            break status;
        }
    };
    let _ = sbx_sys::fork(|| take_foreground().is_err().into()).map(|it| waitpid(it, None));
    let signal = status.terminating_signal();
    if let Some(signal) = signal.and_then(|it| Signal::try_from(it).ok()) {
        let _ = sbx_sys::restore_default(signal);
        let _ = kill(getpid(), signal).and_then(|()| SigSet::from(signal).thread_unblock());
    }
    std::process::exit(status.exit_status().or(signal.map(|it| 128 + it)).unwrap_or(125))
}

//! Killing the processes of a run, and never one outside it.

use std::collections::HashSet;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpgrp};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, WaitOptions, pidfd_send_signal};
use sbx_sys::getpid;

use crate::process::{Reaped, pidfd_open, wait};
use crate::procfs::{children, descendants, is_descendant};

/// Kills and reaps every descendant of this process, which must be their subreaper.
///
/// Children and their groups are signalled by id: nobody else can reap a child, so its id cannot
/// have passed to a stranger. A fork cannot outrun a signal to its group, and no process can leave
/// its group while no broker answers.
pub(crate) fn kill_descendants() -> Vec<Reaped> {
    let (mut reaped, mut killed) = (Vec::new(), 0);
    for round in 1_u64.. {
        // Reaping no more than was killed gets to the first kill soon, however fast a fork bomb is.
        for _ in 0..=std::mem::take(&mut killed) {
            match wait(WaitOptions::NOHANG) {
                Ok(Some(ended)) => reaped.push(ended),
                Ok(None) => break,
                Err(_) => return reaped,
            }
        }
        let mut groups = HashSet::from([getpgrp()]);
        for child in children(getpid().as_raw()).map(Pid::from_raw) {
            if let Some(group) = getpgid(Some(child)).ok().filter(|it| groups.insert(*it)) {
                let _ = killpg(group, Signal::SIGKILL);
            }
            let _ = kill(child, Signal::SIGKILL);
            killed += 1;
        }
        // A tracer can hold its own parent at the exit, and so never be orphaned.
        if round % 16 == 0 {
            descendants().into_iter().for_each(kill_descendant);
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    reaped
}

/// Kills `pid` if it descends from this process.
pub(crate) fn kill_descendant(pid: i32) {
    let handle = pidfd_open(pid, PidfdFlags::empty());
    // Checked after the open, so that it speaks of the process that is held.
    if is_descendant(pid) {
        let sent = handle.and_then(|it| pidfd_send_signal(it, rustix::process::Signal::KILL));
        if let Err(Errno::NOSYS | Errno::PERM) = sent {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}

/// Kills the process group of `pid`, unless that is `spared` or this process's own.
pub(crate) fn kill_group_of(pid: i32, spared: Pid) {
    if let Ok(group) = getpgid(Some(Pid::from_raw(pid)))
        && ![spared, getpgrp()].contains(&group)
    {
        let _ = killpg(group, Signal::SIGKILL);
    }
}

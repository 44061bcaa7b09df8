//! The broker's parent, which ends the run if the broker is killed.

use std::io;
use std::os::fd::OwnedFd;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use rustix::process::{getpid, set_child_subreaper};

use super::belongings::Journal;
use crate::{command, init, tree};

/// The whole life of the warden. The host sees `socket` close only when no process is left.
pub(crate) fn ward(socket: OwnedFd) -> io::Result<()> {
    // Without "sbx" in its name, it survives `pkill -9 sbx` and cleans up after that.
    let _ = rustix::thread::set_name(c"run-warden");
    sbx_sys::restore_default(Signal::SIGCHLD)?;
    SigSet::all().thread_set_mask()?;
    let warden = getpid();
    set_child_subreaper(Some(warden))?;
    let journal = Journal::new()?;

    let inheritance = (journal.clone(), warden);
    let broker =
        sbx_sys::fork(|| init::main(socket, |host, brief| super::build(host, brief, inheritance)))?;
    let ending = waitpid(broker, None);
    tree::kill_descendants();
    if ending != Ok(WaitStatus::Exited(broker, 0)) {
        // The run shaped what is removed here, so that happens with the run's rights.
        command::drop_privileges(journal.owner()).map_err(io::Error::other)?;
        journal.clear();
    }
    Ok(())
}

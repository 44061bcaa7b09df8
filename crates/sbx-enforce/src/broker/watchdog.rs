//! The broker's parent, which ends the run if the broker is killed.

use std::io;

use nix::sys::prctl::{set_child_subreaper, set_name};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use sbx_sys::getpid;

use super::resources::ResourceLog;
use crate::kill::kill_descendants;
use crate::privileges::drop_privileges;

/// The whole life of the watchdog. It forks `broker`, which is told the watchdog's id.
///
/// Its standard input is the channel to the parent, which so closes only when no process is left.
pub(super) fn run(broker: impl FnOnce(ResourceLog, Pid) -> i32) -> io::Result<()> {
    // Without "sbx" in its name, it survives `pkill -9 sbx` and cleans up after that.
    let _ = set_name(c"run-watchdog");
    sbx_sys::restore_default(Signal::SIGCHLD)?;
    SigSet::all().thread_set_mask()?;
    set_child_subreaper(true)?;
    let (resources, watchdog) = (ResourceLog::new()?, getpid());

    let broker = sbx_sys::fork(|| broker(resources.clone(), watchdog))?;
    let ending = waitpid(broker, None);
    kill_descendants();
    if ending != Ok(WaitStatus::Exited(broker, 0)) {
        // The run shaped what is removed here, so that happens with the run's rights.
        drop_privileges(resources.owner()).map_err(io::Error::other)?;
        resources.clear();
    }
    Ok(())
}

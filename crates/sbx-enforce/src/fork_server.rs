//! The processes that start commands inside a kept sandbox.
//!
//! ```text
//! init
//! └ fork server  confined as a command is; forks a runner for each run
//!   └ runner     adopts that run's orphans, and reports how its command ended
//!     └ command
//! ```
//!
//! Landlock lets processes signal each other and share sockets only if they are in one domain, so
//! every command descends from one confined process, the fork server. A run can kill or stop it and
//! its runners, which costs that run or the sandbox its life. It cannot read or trace them.

use std::convert::Infallible;
use std::os::fd::OwnedFd;

use nix::sched::CloneFlags;
use nix::sys::prctl::{set_child_subreaper, set_dumpable};
use nix::unistd::setsid;
use rustix::io::Errno;
use rustix::process::WaitOptions;
use sbx_plan::{Program, Terminal};
use sbx_sys::getpid;

use crate::channel::Channel;
use crate::command;
use crate::error::{Error, Step};
use crate::landlock::Domain;
use crate::process::{ending_of, reap, usage_of_children, wait};
use crate::procfs::LIST_BATCH;

/// The last steps of a command's confinement. It is told whether the run is to be explained.
pub(crate) trait Finish: Fn(&Channel, bool) -> Result<(), Error> + Copy + 'static {}

impl<F: Fn(&Channel, bool) -> Result<(), Error> + Copy + 'static> Finish for F {}

/// The life of the fork server: enters `domain`, and then forks a runner whenever init asks.
pub(crate) fn serve(
    init: &Channel,
    domain: &Domain,
    has_network: bool,
    finish: impl Finish,
) -> Result<Infallible, Error> {
    let _: ((Program, Terminal), _) = init.receive().step("hear from init")?;
    set_dumpable(false).and_then(|()| setsid()).step("hide the fork server")?;
    command::enter(init, Some(domain), has_network)?;
    loop {
        let (explain, fds): (bool, Vec<OwnedFd>) = init.receive().step("hear from init")?;
        reap(usize::MAX);
        if let Ok([reports, start]) = <[OwnedFd; 2]>::try_from(fds) {
            // If this fails, both close, and init fails the run.
            let _ =
                sbx_sys::fork(|| i32::from(run(&reports.into(), start, explain, finish).is_err()));
        }
    }
}

/// The life of a runner. It adopts the orphans of one run, so that init can tell which those are,
/// and it ends with the last of them.
fn run(init: &Channel, start: OwnedFd, explain: bool, finish: impl Finish) -> Result<(), Error> {
    set_child_subreaper(true).step("become a reaper")?;
    // Under the broker a background job can trace this child, so it gets none of init's descriptors.
    let command = sbx_sys::fork_detached(CloneFlags::empty(), start, move |start| {
        command::live(start, |init| {
            finish(init, explain).and_then(|()| command::execute(init, None, false))
        })
    })
    .step("fork the command")?;
    init.send(&(getpid().as_raw(), command.as_raw()), &[]).step("reach init")?;
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == command.as_raw() => {
                // They count for the usage, and init must not take them for background jobs.
                reap(LIST_BATCH);
                init.send(&(ending_of(status), usage_of_children()), &[]).step("reach init")?;
            }
            Err(Errno::CHILD) => return Ok(()),
            _ => {}
        }
    }
}

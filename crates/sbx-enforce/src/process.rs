//! The process calls that `nix` lacks. They take plain ids, so that no other file needs the `Pid`
//! of `rustix`.

use std::os::fd::OwnedFd;
use std::time::Duration;
use std::{fs, io};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, WaitOptions, WaitStatus};
use sbx_plan::{Ending, Usage};

/// How many children are reaped in one go. A fork bomb makes orphans faster than one process can
/// reap them, so a loop without a bound would never come back to the limits and the timeout.
pub(crate) const REAP_BATCH: usize = 32;

/// A child's id, and how it ended or stopped.
pub(crate) type Reaped = (i32, WaitStatus);

/// Waits for any child. The `wait` of `nix` loses one that a real-time signal has killed.
pub(crate) fn wait(options: WaitOptions) -> Result<Option<Reaped>> {
    Ok(retry_on_intr(|| process::wait(options))?.map(|(pid, status)| (pid.as_raw_pid(), status)))
}

/// Reaps up to `most` children that have ended already.
pub(crate) fn reap(most: usize) {
    std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?).take(most).for_each(drop);
}

/// How a process ended, unless it has only stopped.
pub(crate) fn ending_of(status: WaitStatus) -> Option<Ending> {
    status.exit_status().map(Ending::Exited).or(status.terminating_signal().map(Ending::Signaled))
}

/// What the children that this process has reaped have used.
pub(crate) fn usage_of_children() -> Usage {
    getrusage(UsageWho::RUSAGE_CHILDREN).map_or_else(
        |_| Usage::default(),
        |used| Usage {
            cpu: Duration::from_micros(
                (used.user_time() + used.system_time()).num_microseconds().unsigned_abs(),
            ),
            max_rss_kb: used.max_rss().unsigned_abs(),
            written: used.block_writes().unsigned_abs() * 512,
        },
    )
}

pub(crate) fn pidfd_open(id: i32, flags: PidfdFlags) -> Result<OwnedFd> {
    process::pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, flags)
}

/// Sets both values of a child's limit, to no more than the hard limit that it has inherited.
pub(crate) fn set_limit(id: i32, resource: Resource, value: u64) -> Result<()> {
    let value = Some(value.min(process::getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    process::prlimit(Pid::from_raw(id), resource, Rlimit { current: value, maximum: value })
        .map(drop)
}

/// The nice value of a process or thread, where 0 is the calling thread.
pub(crate) fn nice_of(id: i32) -> Result<i32> {
    process::getpriority_process(Pid::from_raw(id))
}

/// Gives a child the highest nice value, and where it can, takes away its right to a lower one.
pub(crate) fn lower_priority(id: i32) -> Result<()> {
    for resource in [Resource::Nice, Resource::Rtprio] {
        // These are nearly always 0 already, and an sbx inside sbx may set no other process's limits.
        let _ = set_limit(id, resource, 0);
    }
    process::setpriority_process(Pid::from_raw(id), 19)
}

/// Makes this process and its descendants the kernel's first choice to kill when memory runs out.
pub(crate) fn raise_oom_score() -> io::Result<()> {
    const SCORE: &str = "/proc/self/oom_score_adj";
    let inherited: i32 = fs::read_to_string(SCORE)?.trim().parse().map_err(io::Error::other)?;
    // That counts as a tenth of all memory.
    fs::write(SCORE, (inherited + 100).min(1000).to_string())
}

/// Lets this process hold descriptors for all of a run. The command must have been forked, and keeps its limit.
pub fn raise_descriptor_limit() {
    let most = process::getrlimit(Resource::Nofile).maximum;
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

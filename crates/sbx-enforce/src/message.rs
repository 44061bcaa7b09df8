//! What the host and init say to each other during a run.

use std::path::PathBuf;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};

use crate::plan::os_path;
use crate::{Attempt, Content, Error};

/// From the host to a running sandbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Request {
    /// Send this signal to the command's process group.
    Signal(i32),
    /// Send this signal, and kill whatever is left after [`GRACE`](crate::GRACE).
    Stop(i32),
    /// Continue the command after a stop.
    Resume {
        /// Whether to give it the terminal first.
        foreground: bool,
    },
    /// Give a mask new content.
    Refresh(#[serde(with = "os_path")] PathBuf, Content),
    /// Serve a run on the socket that comes with this.
    Join,
    /// Read and discard from the pipes that come with this, for as long as they have writers.
    Drain,
}

/// From a sandbox to the host.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// A stage of the start is complete. [`Sandbox`](crate::Sandbox) waits for these itself.
    Ready,
    /// This signal stopped the command. Sent only when it shares the terminal.
    Stopped(i32),
    /// The host changed the file behind this mask, which is still in force.
    Changed(#[serde(with = "os_path")] PathBuf),
    /// The last event. No process of the run is left, unless it says that some linger.
    Finished(Result<Outcome, Error>),
}

/// How a run ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// How the command itself ended.
    pub ending: Ending,
    /// If time ran out, how many processes were alive then. Above
    /// [`LIST_BATCH`](crate::LIST_BATCH) there may have been more.
    pub timed_out: Option<usize>,
    /// The limit that init killed the run for.
    pub exceeded: Option<Exceeded>,
    /// What all processes used.
    pub usage: Usage,
    /// Guarded files whose `.lock` file was made and then given up, as git does when it cannot
    /// replace one.
    #[serde(with = "os_path::list")]
    pub failed_writes: Vec<PathBuf>,
    /// Whether guards were checked on a timer, because inotify was not to be had.
    pub polled: bool,
    /// What the run tried and may have been denied, as far as that was noted.
    pub attempts: Vec<Attempt>,
    /// Whether [`Setup::explain`](crate::Setup::explain) could not be honoured.
    pub unobserved: bool,
    /// Whether processes of the run live on, in a kept sandbox.
    pub lingers: bool,
}

/// One of the [`Limits`](crate::Limits).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exceeded {
    /// That on memory.
    Memory,
    /// That on processes.
    Processes,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// With this exit code.
    Exited(i32),
    /// By this signal.
    Signaled(i32),
}

/// What a run used.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    /// User and system time of all its processes.
    pub cpu: Duration,
    /// The peak resident size of its largest process.
    pub max_rss_kb: u64,
    /// How many bytes its processes wrote to disks.
    pub written: u64,
}

impl Outcome {
    /// An ending with nothing else to tell.
    pub(crate) fn of(ending: Ending, usage: Usage) -> Self {
        let (timed_out, exceeded, failed_writes, polled, attempts, unobserved, lingers) =
            Default::default();
        Self {
            ending,
            timed_out,
            exceeded,
            usage,
            failed_writes,
            polled,
            attempts,
            unobserved,
            lingers,
        }
    }
}

impl Ending {
    pub(crate) const KILLED: Self = Self::Signaled(libc::SIGKILL);

    pub(crate) fn of(status: rustix::process::WaitStatus) -> Option<Self> {
        status.exit_status().map(Self::Exited).or(status.terminating_signal().map(Self::Signaled))
    }
}

impl Usage {
    /// What the children that this process has reaped have used.
    pub(crate) fn of_children() -> Self {
        getrusage(UsageWho::RUSAGE_CHILDREN).map_or_else(
            |_| Self::default(),
            |used| Self {
                cpu: Duration::from_micros(
                    (used.user_time() + used.system_time()).num_microseconds().unsigned_abs(),
                ),
                max_rss_kb: used.max_rss().unsigned_abs(),
                written: used.block_writes().unsigned_abs() * 512,
            },
        )
    }
}

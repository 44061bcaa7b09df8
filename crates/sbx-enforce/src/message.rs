//! What the host and init say to each other during a run.

use std::path::PathBuf;
use std::time::Duration;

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
    /// The last event. No process of the run is left.
    Finished(Result<Outcome, Error>),
}

/// How a run ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    /// How the command itself ended.
    pub ending: Ending,
    /// If time ran out, how many processes were alive then.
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

//! What a run and a daemon say to each other.
//!
//! A connection begins with one line. `stop` is understood by every release, and anything else
//! must name the daemon's own.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use sbx_enforce::{Channel, Enforced, Protection, Setup};
use serde::{Deserialize, Serialize};

use crate::egress::Egress;
use crate::egress::entrance::Entrance;
use crate::registry::{DaemonFiles, Entry};

pub(super) const STOP: &[u8] = b"stop\n";
pub(super) const JOIN: &[u8] = concat!("join 9 ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();

/// What a daemon is told first. It then gets its credentials, answers with its [`Entrance`], and
/// gets its plan.
#[derive(Serialize, Deserialize)]
pub(super) struct DaemonConfig {
    pub files: DaemonFiles,
    pub entry: Entry,
    pub setup: Setup,
    pub waived: Vec<Protection>,
    pub egress: Egress,
    pub idle: std::time::Duration,
    pub root: std::ffi::OsString,
    /// The age and the size that the root's changes may reach.
    pub undo_bounds: (std::time::Duration, u64),
    pub terms: JoinTerms,
    pub token: String,
}

/// What a run that joins must agree with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JoinTerms {
    pub fingerprint: Vec<(String, String)>,
    /// The part of that which the caller's own options make up.
    pub options: String,
    /// A digest of the variables that hold secrets. A difference only calls for a notice.
    pub values: String,
    /// The proxy's allow-list, if there is a proxy.
    pub hosts: Option<Vec<String>>,
}

/// Why a daemon could not start.
#[derive(Serialize, Deserialize)]
pub(super) enum Failure {
    Sandbox(sbx_enforce::Error),
    Other(String),
}

/// A daemon's answer to [`JOIN`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub terms: JoinTerms,
    /// Names this life of the sandbox.
    pub token: String,
    pub enforced: Enforced,
    pub entrance: Entrance,
}

/// What a run may ask for then.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Pass the socket that comes with this to init, for the run of this id.
    Admit(String),
    /// End the change that is being recorded, and answer with its summary. The run has
    /// quarantined these paths.
    Cut(Vec<[std::ffi::OsString; 2]>),
    /// Answer with what the proxy has done.
    Activity,
    /// Put questions about hosts to the socket that comes with this.
    Attend,
    /// Take this longer allow-list, which the user's config now has.
    AllowHosts(Egress, JoinTerms),
    /// End the change that background jobs are making, unless a run is going on.
    Settle,
}

/// What the sweep at the end of a kept sandbox did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ended {
    /// What the user should know, one line each, such as what was quarantined.
    pub notices: Vec<String>,
    /// What is still in force, one line each.
    pub failures: Vec<String>,
}

/// Returns when nothing of the sandbox is left. A daemon of an earlier release says nothing.
pub(super) fn stop(mut daemon: UnixStream) -> Ended {
    let asked = daemon.write_all(STOP);
    let answer = asked.and_then(|()| Channel::from(OwnedFd::from(daemon)).receive());
    answer.map(|(ended, _)| ended).unwrap_or_default()
}

/// Returns when the daemon has answered [`Request::Settle`].
pub(super) fn settle(mut daemon: UnixStream) -> io::Result<()> {
    daemon.write_all(JOIN)?;
    let daemon = Channel::from(OwnedFd::from(daemon));
    daemon.receive::<Handshake>().and_then(|_| daemon.send(&Request::Settle, &[]))?;
    daemon.receive::<()>().map(drop)
}

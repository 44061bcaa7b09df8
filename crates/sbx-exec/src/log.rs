//! The log of runs and verdicts: one JSON object a line, in the state folder.
//!
//! Writers take a lock and append a whole line. When the file is full it becomes the previous one,
//! so the two together stay below twice [`FULL`]. A failure to log changes nothing else.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use sbx_policy::{Host, State};
use sbx_scan::{Quarantined, Swept};
use serde::{Deserialize, Serialize};

use crate::{Decision, Report, SecretUse, Status, Verdict};

const CURRENT: &str = "log.jsonl";
const PREVIOUS: &str = "log.1.jsonl";
/// The size at which a new file is started.
pub const FULL: u64 = 8 << 20;
/// How much of a command is kept.
const MAX_TEXT: usize = 2000;

/// One line of the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The version of this format.
    pub version: u32,
    /// When it was written, in RFC 3339 and UTC.
    pub time: String,
    /// `run`, `verdict`, `security.denial` for a verdict other than allow, `judge.outage`, or
    /// `quarantine` for a file that was moved out of force.
    pub event: String,
    /// What asked: `run`, `check`, or an agent's tool.
    pub tool: String,
    /// The agent's session, if there is one.
    pub session: Option<String>,
    /// The root.
    pub root: String,
    /// The start of the command, or the path of a write, without what looks secret.
    pub command: String,
    /// What the gate said.
    pub decision: Decision,
    /// The strictest rule that fired.
    pub rule_id: Option<String>,
    /// Every rule that fired.
    pub rules: Vec<String>,
    /// The gate's reason.
    pub reason: String,
    /// How it ended, if it is a run.
    #[serde(flatten)]
    pub run: Option<RunEntry>,
}

/// The fields that only a run has. They are those of its report.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunEntry {
    /// The run's id.
    pub id: String,
    /// How it ended.
    pub status: Status,
    /// The command's exit code, if it exited.
    pub exit_code: Option<i32>,
    /// How long it took.
    pub duration_ms: u64,
    /// The secrets that were sent for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretUse>,
}

/// What an entry is about.
pub(crate) struct Subject<'a> {
    pub host: &'a Host,
    pub root: &'a Path,
    pub tool: &'a str,
    pub session: Option<&'a str>,
    pub command: &'a str,
}

impl Subject<'_> {
    pub fn log_verdict(&self, verdict: &Verdict, as_denial: bool) {
        self.append(self.entry(if as_denial { "security.denial" } else { "verdict" }, verdict));
    }

    pub fn log_outage(&self, why: &str) {
        self.append(Entry {
            reason: why.into(),
            ..self.entry("judge.outage", &Verdict::default())
        });
    }

    pub fn log_run(&self, report: &Report) {
        let Report { status, exit_code, duration_ms, .. } = *report;
        let (id, secrets) = (report.id.clone(), report.secrets.clone());
        let run = Some(RunEntry { id, status, exit_code, duration_ms, secrets });
        self.append(Entry { run, ..self.entry("run", &report.gate) });
    }

    fn entry(&self, event: &str, verdict: &Verdict) -> Entry {
        let cut = |text: &str, length| {
            let start = (0..=text.len().min(length)).rev().find_map(|end| text.get(..end));
            start.unwrap_or_default().to_owned()
        };
        // Cutting first could leave the start of a secret that is no longer recognised.
        let clean = |text: &str| cut(&self.host.redact(&cut(text, 8 * MAX_TEXT)), MAX_TEXT);
        Entry {
            version: 1,
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            event: event.into(),
            tool: cut(self.tool, 128),
            session: self.session.map(|session| cut(session, 128)),
            root: self.root.to_string_lossy().into(),
            command: clean(self.command),
            decision: verdict.decision,
            rule_id: verdict.rules.first().cloned(),
            rules: verdict.rules.clone(),
            reason: cut(&verdict.reason, MAX_TEXT),
            run: None,
        }
    }

    fn append(&self, entry: Entry) {
        if let Err(cause) = append(self.host.state(), &entry) {
            tracing::warn!(%cause, "cannot write the log");
        }
    }
}

/// Logs each file that `swept` has moved.
pub(crate) fn quarantined(host: &Host, swept: &Swept) {
    for Quarantined { from, to, root, .. } in &swept.quarantined {
        let path = from.to_string_lossy();
        let subject = Subject { host, root, tool: "sweep", session: None, command: &path };
        let entry = subject.entry("quarantine", &Verdict::default());
        let reason = format!("moved to {}", to.display());
        subject.append(Entry { decision: Decision::Deny, reason, ..entry });
    }
}

fn append(state: &State, entry: &Entry) -> io::Result<()> {
    let line = serde_json::to_string(entry)? + "\n";
    let path = state.path().join(CURRENT);
    // Non-blocking, so that not even a fifo in the log's place can hang a hook.
    let open = || {
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(&path)
    };
    for _ in 0..3 {
        let mut file =
            open().or_else(|_| state.folder("").map_err(io::Error::other).and_then(|_| open()))?;
        // A writer that was stopped may hold the lock. Appending is whole without it too.
        let is_locked = (0..50).any(|_| {
            file.try_lock()
                .inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(2)))
                .is_ok()
        });
        let status = file.metadata()?;
        if status.len() >= FULL && is_locked {
            // Another writer may have renamed it while this one waited.
            if fs::metadata(&path).is_ok_and(|current| current.ino() == status.ino()) {
                fs::rename(&path, path.with_file_name(PREVIOUS))?;
            }
            continue;
        }
        let mut last = *b"\n";
        file.read_at(&mut last, status.len().saturating_sub(1))?;
        // A line that a crash has torn must not take this one with it.
        return file.write_all(if last == *b"\n" { line } else { format!("\n{line}") }.as_bytes());
    }
    Err(io::Error::other("the log is being replaced"))
}

/// Every entry, oldest first. A line that is torn, or of a format not known here, is `None`.
///
/// # Errors
///
/// Fails if a file of the log exists and cannot be opened.
pub fn read(state: &State) -> io::Result<impl Iterator<Item = Option<Entry>> + use<>> {
    let mut files = Vec::new();
    for name in [PREVIOUS, CURRENT] {
        match File::open(state.path().join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => files.push(BufReader::new(file?)),
        }
    }
    let lines = files.into_iter().flat_map(|file| file.split(b'\n').map_while(Result::ok));
    Ok(lines
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_slice(&line).ok().filter(|it: &Entry| it.version == 1)))
}

//! What a tool gives back.

use std::fmt::Write;

use serde::Serialize;

use crate::{Error, Report, Status};

/// The result of a call that was carried out.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Answer {
    /// Of `shell` and `run_tests`.
    Ran(Box<Report>),
    /// Of `read_file`.
    Read(Page),
    /// Of `write_file` and `edit_file`.
    Wrote(Written),
    /// Of `list_files`.
    Listed(Listing),
}

/// Some lines of a file. A line longer than 16 KiB counts as several.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// The lines, with their endings. Bytes that are not UTF-8 read as U+FFFD.
    pub text: String,
    /// The `offset` of the next page, if there is more.
    pub next_offset: Option<u64>,
    /// Whether this is what a run would read in place of the file.
    pub masked: bool,
}

/// A file that was written.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Written {
    /// Its path from the root.
    pub path: String,
    /// Its new length.
    pub bytes: usize,
    /// What else the caller should know, one line each.
    pub notices: Vec<String>,
}

/// The names below a folder.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// Paths from the root, sorted. Those of folders end in a slash.
    pub entries: Vec<String>,
    /// Whether deeper ones were left out.
    pub truncated: bool,
}

impl Answer {
    /// Whether a command did not run to its own end. An exit code other than 0 is no error.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Ran(report) if !matches!(report.status, Status::Exited | Status::Signaled))
    }

    /// The answer as a model should read it.
    pub fn text(&self) -> String {
        match self {
            Self::Ran(report) => describe(report),
            Self::Read(Page { text, next_offset: None, .. }) => text.clone(),
            Self::Read(Page { text, next_offset: Some(next), .. }) => {
                format!("{text}\n[sbx: there is more; pass offset {next}]")
            }
            Self::Wrote(Written { path, bytes, notices }) => {
                notices.iter().fold(format!("wrote {bytes} bytes to {path}"), |text, it| {
                    format!("{text}\nsbx: {it}")
                })
            }
            Self::Listed(Listing { entries, truncated }) => {
                let lines = entries.iter().map(|it| {
                    if it.contains(char::is_control) { format!("{it:?}") } else { it.clone() }
                });
                let more =
                    truncated.then(|| "[sbx: there is more; list a folder further down]".into());
                lines.chain(more).collect::<Vec<_>>().join("\n")
            }
        }
    }
}

fn describe(report: &Report) -> String {
    let mut text = match (&report.error, report.exit_code, report.signal) {
        (Some(error), ..) => format!("sbx: {error}\n"),
        (_, Some(code), _) => format!("exit code {code}\n"),
        (.., signal) => format!("killed by signal {}\n", signal.unwrap_or_default()),
    };
    for (name, stream) in [("stdout", &report.stdout), ("stderr", &report.stderr)] {
        let whole =
            stream.path.as_ref().map(|path| format!(" (read_file has all of it at {path})"));
        if stream.bytes > 0 {
            let _ = writeln!(
                text,
                "--- {name}{}\n{}",
                whole.unwrap_or_default(),
                stream.text.trim_end_matches('\n')
            );
        }
    }
    for denial in report.denials.iter().take(10) {
        let _ = writeln!(text, "sbx: {denial}");
    }
    report.notices.iter().fold(text, |text, line| format!("{text}sbx: {line}\n"))
}

/// Why a call was not carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// A ceiling, the gate or the review refused it, or the sandbox could not run it.
    #[error("{}", .0.error.as_deref().unwrap_or("refused"))]
    Stopped(Box<Report>),
    /// Its arguments, or the file, do not allow it.
    #[error("{0}")]
    Failed(String),
}

impl ToolError {
    /// The report of a call that was stopped.
    pub fn report(&self) -> Option<&Report> {
        match self {
            Self::Stopped(report) => Some(report),
            Self::Failed(_) => None,
        }
    }
}

impl From<Error> for ToolError {
    fn from(error: Error) -> Self {
        Self::Stopped(Box::new(Report::from(&error)))
    }
}

impl From<sbx_policy::Error> for ToolError {
    fn from(error: sbx_policy::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

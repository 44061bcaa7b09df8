//! What the benchmarks share.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub type Failure = Box<dyn std::error::Error>;

/// The program to measure: `$SBX_BINARY`, or the one that was built with the benchmark.
pub fn sbx() -> String {
    std::env::var("SBX_BINARY").unwrap_or(env!("CARGO_BIN_EXE_sbx").into())
}

/// A scratch folder with a state folder in it.
pub struct Bench(tempfile::TempDir);

impl Bench {
    pub fn new() -> Result<Self, Failure> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The words of `line` as a command in `folder`, with `sbx` for the program to measure.
    pub fn command(&self, folder: &Path, line: &str) -> Command {
        let words = shlex::split(line).unwrap_or_default();
        let mut words = words.into_iter().map(|word| if word == "sbx" { sbx() } else { word });
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(folder).env("XDG_STATE_HOME", self.path("state"));
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command
    }
}

//! Running a command and asserting on what it did.

use std::process::{Command, Output};

use crate::SECRET;

/// Runs a [`Command`] to its end.
pub trait Run {
    /// Captures its status and output.
    fn run(&mut self) -> Outcome;
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        let output = self.output().unwrap_or_else(|cause| panic!("cannot run {self:?}: {cause}"));
        Outcome::new(format!("{:?}", self.get_args().collect::<Vec<_>>()), &output)
    }
}

/// What a command did. Each assertion returns it, so that they chain.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// Its arguments, for failure messages.
    pub command: String,
    /// Its exit code, unless a signal killed it.
    pub code: Option<i32>,
    /// Its output.
    pub stdout: String,
    /// Its error output.
    pub stderr: String,
}

impl Outcome {
    pub(crate) fn new(command: String, output: &Output) -> Self {
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it).into());
        Self { command, code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    fn check(self, holds: bool, expected: &str) -> Self {
        let Self { command, code, stdout, stderr } = &self;
        assert!(
            holds,
            "expected {expected}\n{command} ended with {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}"
        );
        self
    }

    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts its exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let holds = self.code == Some(code);
        self.check(holds, &format!("exit code {code}"))
    }

    /// Asserts that it exited with 0 and that this is its output, apart from final white space.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let holds = self.stdout.trim_end() == text;
        self.check(holds, &format!("the output {text:?}")).ok()
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = self.mentions(text);
        self.check(holds, &format!("{text:?}"))
    }

    /// Asserts that neither stream holds `text`.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let holds = !self.mentions(text);
        self.check(holds, &format!("no {text:?}"))
    }

    /// Asserts that it showed no [`SECRET`].
    #[track_caller]
    pub fn keeps_secrets(self) -> Self {
        self.never_says(SECRET)
    }

    /// Asserts that sbx refused with exit status 125 and one line that holds `text`.
    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        let holds = self.stderr.starts_with("sbx: ") && self.stderr.lines().count() == 1;
        self.check(holds, "one line from sbx").exits(125).says(text)
    }

    /// Whether either stream holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    /// Its output as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:#?}"))
    }
}

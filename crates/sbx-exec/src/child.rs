//! A command that runs in the background.

use std::io::{self, PipeReader, PipeWriter};
use std::thread::{self, JoinHandle};

use crate::run::Run;
use crate::{Error, Report};

/// A running command. Unlike [`std::process::Child`], dropping it kills every process of the run.
#[derive(Debug)]
pub struct Child {
    /// The command's input, if that is [`Stdio::piped`](crate::Stdio::piped).
    pub stdin: Option<PipeWriter>,
    /// Its output, likewise.
    pub stdout: Option<PipeReader>,
    /// Its error output, likewise.
    pub stderr: Option<PipeReader>,
    id: String,
    /// Closing this cancels the run.
    lifeline: Option<PipeWriter>,
    supervisor: JoinHandle<Result<Report, Error>>,
}

impl Child {
    pub(crate) fn new(mut run: Run) -> Result<Self, Error> {
        let (cancel, lifeline) = io::pipe().map_err(Error::system("create a pipe"))?;
        let [stdin, stdout, stderr] = run.take_pipes();
        let id = run.id().into();
        let supervisor = thread::Builder::new().spawn(move || run.finish(Some(cancel)));
        Ok(Self {
            stdin: stdin.map(Into::into),
            stdout: stdout.map(Into::into),
            stderr: stderr.map(Into::into),
            id,
            lifeline: Some(lifeline),
            supervisor: supervisor.map_err(Error::system("start a thread"))?,
        })
    }

    /// The id that the report will have.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Kills every process of the run, which then ends as cancelled.
    pub fn kill(&mut self) {
        self.lifeline = None;
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.supervisor.is_finished()
    }

    /// Closes the command's input, and waits until no process of the run is left.
    ///
    /// # Errors
    ///
    /// Fails if the program could not be started in the sandbox.
    pub fn wait(self) -> Result<Report, Error> {
        drop(self.stdin);
        self.supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

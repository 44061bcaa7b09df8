//! The ways to run a command.

use std::path::Path;

use sbx_policy::{Host, Policy};

use crate::egress::Egress;
use crate::kept::TempFiles;
use crate::resolved::ResolvedPolicy;
use crate::run::{Run, copy_out};
use crate::{Child, Command, Error, Report};

impl Command {
    /// Works out what the command could see and change, without running it.
    ///
    /// # Errors
    ///
    /// Fails if the options, a policy file or the root is unusable.
    pub fn resolve(&self) -> Result<ResolvedPolicy, Error> {
        let policy = Policy::load(Host::current(), &self.options)?;
        Egress::of(&policy, false)?;
        Ok(ResolvedPolicy::new(policy, self.argv.clone())?)
    }

    /// Brings the host's temp file `path` up to date from the kept sandbox that this command would
    /// join, before an agent's own file tool reads it. Returns false if the sandbox has another file
    /// there, which cannot take the place of the host's. See [`TempFiles`].
    ///
    /// # Errors
    ///
    /// Fails if the file or the state folder cannot be written.
    pub fn fetch_temp_file(&self, path: &Path) -> Result<bool, Error> {
        let Some(keep) = &self.keep else { return Ok(true) };
        TempFiles::of(&Host::current(), &keep.id)
            .refresh(path, |target| copy_out(self, path, target))
    }

    /// Runs the command to its end. By default it inherits the standard streams.
    ///
    /// # Errors
    ///
    /// Fails if the gate refuses the command, or if it cannot be started as confined as was asked.
    pub fn status(&self) -> Result<Report, Error> {
        Run::start(self)?.finish(None)
    }

    /// Runs the command to its end. By default its input is empty and its output is captured.
    ///
    /// # Errors
    ///
    /// As for [`Self::status`].
    pub fn output(&self) -> Result<Report, Error> {
        self.capturing().status()
    }

    /// Starts the command. By default it inherits the standard streams.
    ///
    /// # Errors
    ///
    /// As for [`Self::status`], except that a program which is missing or cannot be executed
    /// is reported by [`Child::wait`].
    pub fn spawn(&self) -> Result<Child, Error> {
        Child::new(Run::start(&Self { attached: false, ..self.clone() })?)
    }
}

#[cfg(feature = "tokio")]
impl Command {
    /// Like [`Self::status`]. Dropping the future kills every process of the run.
    ///
    /// # Errors
    ///
    /// As for [`Self::status`].
    pub fn status_async(&self) -> impl Future<Output = Result<Report, Error>> + Send + use<> {
        use std::{io, thread};

        let command = Self { attached: false, ..self.clone() };
        async move {
            let (cancel, _lifeline) = io::pipe().map_err(Error::system("create a pipe"))?;
            let (sender, receiver) = tokio::sync::oneshot::channel();
            // A thread of its own: the sweep after a cancelled run must not hold up a runtime.
            thread::Builder::new()
                .spawn(move || {
                    drop(sender.send(Run::start(&command).and_then(|run| run.finish(Some(cancel)))))
                })
                .map_err(Error::system("start a thread"))?;
            receiver.await.map_err(io::Error::other).map_err(Error::system("supervise the run"))?
        }
    }

    /// Like [`Self::output`]. Dropping the future kills every process of the run.
    ///
    /// # Errors
    ///
    /// As for [`Self::status`].
    pub fn output_async(&self) -> impl Future<Output = Result<Report, Error>> + Send + use<> {
        self.capturing().status_async()
    }
}

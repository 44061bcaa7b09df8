//! Running a command from async code.

use std::{io, thread};

use crate::run::Run;
use crate::{Command, Error, Report};

impl Command {
    /// Like [`Self::status`]. Dropping the future kills every process of the run.
    ///
    /// # Errors
    ///
    /// As for [`Self::status`].
    pub fn status_async(&self) -> impl Future<Output = Result<Report, Error>> + Send + use<> {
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

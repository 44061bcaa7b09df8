//! What sbx does outside the sandbox while a command runs.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sbx_enforce::{Event, GRACE, Outcome, Request, Sandbox};

use super::capture::Capture;
use super::signals::{self, Signals};
use super::terminal::Terminal;
use crate::Error;
use crate::resolved::ResolvedPolicy;

/// How long SIGKILL may take. A process that waits on a dead disk or network outlasts it.
const KILL_TIME: Duration = Duration::from_secs(2);

/// Why sbx stopped a run.
#[derive(Debug, Clone, Copy)]
pub(super) enum Interruption {
    Cancelled(Signal),
    OutputLimit,
}

pub(super) struct Supervisor<'a> {
    pub sandbox: &'a Sandbox,
    pub resolved: &'a ResolvedPolicy,
    pub captures: &'a mut [Option<Capture>; 2],
    pub signals: Option<&'a Signals>,
    pub terminal: Option<&'a mut Terminal>,
    /// The run is killed once either is readable.
    pub cancel: [Option<BorrowedFd<'a>>; 2],
    /// By when init will have stopped the command for its timeout.
    pub deadline: Option<Instant>,
    pub interruption: Option<(Interruption, Instant)>,
}

/// How a run has ended.
pub(super) struct Supervised {
    /// An error means that the program was not executed, or that the sandbox broke.
    pub outcome: Result<Outcome, sbx_enforce::Error>,
    pub interruption: Option<Interruption>,
}

impl Supervisor<'_> {
    /// Returns `Ok` once no process of the run is left.
    pub fn run(mut self) -> Result<Supervised, Error> {
        loop {
            let [sandbox, signals, dropped, cancelled, stdout, stderr] =
                self.wait().map_err(Error::system("wait for the command"))?;
            for (stream, is_ready) in [stdout, stderr].into_iter().enumerate() {
                if is_ready {
                    self.read(stream);
                }
            }
            if signals {
                self.pass_on_signals();
            }
            if dropped || cancelled {
                self.cancel = [None; 2];
                self.stop(Interruption::Cancelled(Signal::SIGKILL), Signal::SIGKILL);
            }
            match sandbox.then(|| self.sandbox.event()) {
                Some(Event::Finished(outcome)) => {
                    // No pipe holds more than this, and a background job may write on for ever.
                    for stream in 0..2 {
                        let _ = (0..17).all(|_| self.read(stream));
                    }
                    let interruption = self.interruption.map(|(why, _)| why);
                    return Ok(Supervised { outcome, interruption });
                }
                Some(Event::Stopped(signal)) => {
                    let foreground = self
                        .terminal
                        .as_mut()
                        .is_some_and(|it| it.mirror_stop(signal, self.deadline));
                    self.sandbox.request(&Request::Resume { foreground });
                }
                Some(Event::Changed(path)) => {
                    if let Some(content) = self.resolved.refreshed(&path) {
                        self.sandbox.request(&Request::Refresh(path, content));
                    }
                }
                _ => {}
            }
        }
    }

    /// Waits for any source, and says which are ready.
    fn wait(&self) -> io::Result<[bool; 6]> {
        let [stdout, stderr] =
            self.captures.each_ref().map(|it| it.as_ref().and_then(Capture::pipe));
        let signals = self.signals.map(AsFd::as_fd);
        let sources: [Option<BorrowedFd<'_>>; 6] =
            [Some(self.sandbox.as_fd()), signals, self.cancel[0], self.cancel[1], stdout, stderr];
        let mut polled: Vec<_> =
            sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let left =
            self.interruption.map(|(_, since)| (GRACE + KILL_TIME).saturating_sub(since.elapsed()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        if rustix::io::retry_on_intr(|| poll(&mut polled, left.as_ref()))? == 0 {
            return Err(io::Error::other("it was killed, but is stuck in the kernel"));
        }
        let mut ready = polled.iter().map(|source| !source.revents().is_empty());
        Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
    }

    /// Reads from one captured stream. Returns whether there was anything.
    fn read(&mut self, stream: usize) -> bool {
        let Some(capture) = &mut self.captures[stream] else { return false };
        let has_read = capture.read();
        if capture.is_over_limit() {
            self.stop(Interruption::OutputLimit, Signal::SIGKILL);
        }
        has_read
    }

    fn pass_on_signals(&mut self) {
        while let Some((signal, from_terminal)) = self.signals.and_then(Signals::next) {
            match signal {
                Signal::SIGTSTP if self.terminal.is_none() => {
                    // In a session of its own the command would ignore SIGTSTP.
                    self.sandbox.request(&Request::Signal(Signal::SIGSTOP as i32));
                    signals::suspend(signal, self.deadline);
                    self.sandbox.request(&Request::Resume { foreground: false });
                }
                // Ctrl-C is the command's business, also when sbx still holds the terminal.
                Signal::SIGINT if from_terminal => {
                    self.sandbox.request(&Request::Signal(signal as i32))
                }
                Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP => {
                    self.stop(Interruption::Cancelled(signal), signal)
                }
                _ => self.sandbox.request(&Request::Signal(signal as i32)),
            }
        }
    }

    fn stop(&mut self, why: Interruption, signal: Signal) {
        self.sandbox.request(&Request::Stop(signal as i32));
        self.interruption.get_or_insert((why, Instant::now()));
    }
}

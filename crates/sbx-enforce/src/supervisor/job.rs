//! One run, as init sees it: its deadline, its signals, its terminal and its outcome.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::tcsetpgrp;
use rustix::io::Errno;
use sbx_plan::{AccessRequest, AuditEvent, Ending, Outcome, Terminal, Usage};
use sbx_sys::getpid;

use super::shared::{Ready, Shared};
use crate::audit::counters::Counts;
use crate::audit::log::AuditLog;
use crate::channel::Channel;
use crate::command::CommandProcess;
use crate::error::Error;
use crate::journals::{Journals, RunLock};
use crate::message::{Event, GRACE, LaunchRequest, Request};
use crate::process::{Reaped, ending_of};
use crate::procfs::some_descendants;

pub(super) struct Job {
    /// Until the process that asked for the run hangs up.
    pub client: Option<Rc<Channel>>,
    /// The process that adopts the run's orphans: init, or in a kept sandbox the run's runner.
    pub reaper: i32,
    /// Leads to the runner until that ends, and with it the last process of the run.
    pub reports: Option<Channel>,
    pub run_lock: RunLock,
    /// The network's counters before the run.
    pub counts: Counts,
    /// What there is to tell so far. It is taken when the client is told.
    pub outcome: Option<Outcome>,
    command: CommandProcess,
    terminal: Option<OwnedFd>,
    /// The run's output pipes, once the client has left them.
    drained: Vec<OwnedFd>,
    audit: AuditLog,
    /// When time is up, or, once `is_stopping`, when the grace period is.
    deadline: Option<Instant>,
    is_stopping: bool,
    has_ended: bool,
}

/// Why a job is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// Its command has ended by itself.
    Exited,
    /// It was told to stop, so nothing of it may live on.
    Stopped,
}

impl Job {
    /// A job for a command that has just been released, and that is init's own child.
    pub fn new(
        client: Rc<Channel>,
        command: CommandProcess,
        LaunchRequest { plan, stdio, run_lock, .. }: LaunchRequest,
        audit: AuditLog,
        unobserved: bool,
    ) -> Self {
        let mut outcome = Outcome::new(Ending::KILLED, Usage::default());
        outcome.unobserved = unobserved;
        Self {
            client: Some(client),
            reaper: getpid().as_raw(),
            reports: None,
            run_lock: RunLock::new(run_lock),
            counts: Counts::default(),
            outcome: Some(outcome),
            command,
            terminal: match plan.terminal {
                Terminal::Shared { stream, .. } => stdio.into_iter().nth(stream),
                Terminal::Detached | Terminal::Own { .. } => None,
            },
            drained: Vec::new(),
            audit,
            deadline: plan.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            is_stopping: false,
            has_ended: false,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let channels = self.client.as_deref().into_iter().chain(&self.reports);
        channels.map(AsFd::as_fd).chain(self.drained.iter().map(AsFd::as_fd))
    }

    /// How long until [`Self::advance`] has work, if no source has any.
    pub fn timeout(&self) -> Option<Duration> {
        let deadline = self.outcome.as_ref().and(self.deadline)?;
        let left = deadline.saturating_duration_since(Instant::now());
        // Nothing announces that the rest of a group has gone.
        Some(if self.has_ended { left.min(Duration::from_millis(10)) } else { left })
    }

    /// Takes note of a child that init has waited for, in case it is the command.
    pub fn note_child(&mut self, (pid, status): Reaped) {
        if self.has_ended || pid != self.command.pid.as_raw() {
            return;
        }
        match (status.stopping_signal(), &self.client) {
            (None, _) => self.note_end(ending_of(status), Usage::default()),
            (Some(signal), Some(client)) if self.terminal.is_some() => {
                client.offer(&Event::Stopped(signal));
            }
            (Some(_), _) => {}
        }
    }

    /// Acts on the sources that are `ready`, and on the time. Says so if the job is now over.
    pub fn advance(
        &mut self,
        shared: &mut Shared<'_>,
        ready: &Ready,
    ) -> Result<Option<End>, Error> {
        // A pty that nobody holds any more fails where a pipe ends.
        self.drained.retain(|pipe| {
            let read = || rustix::io::read(pipe, &mut [0; 1 << 16]);
            !ready.has(pipe) || !matches!(read(), Ok(0) | Err(Errno::IO))
        });
        match self.reports.as_ref().filter(|it| ready.has(it)).map(Channel::receive) {
            Some(Ok(((ending, usage), _))) => self.note_end(ending, usage),
            Some(Err(_)) => (self.reports, self.has_ended) = (None, true),
            None => {}
        }
        match self.client.as_deref().filter(|it| ready.has(it)).map(Channel::receive) {
            Some(Ok((request, fds))) => self.obey(shared, request, fds)?,
            // Nobody waits for the run any more, so it gets no grace period.
            Some(Err(_)) => {
                (self.client, self.is_stopping, self.deadline) = (None, true, Some(Instant::now()));
            }
            None => {}
        }

        let is_late = self.deadline.is_some_and(|at| at <= Instant::now());
        let Some(outcome) = &mut self.outcome else { return Ok(None) };
        if self.is_stopping {
            // The rest of the command's group gets its grace period too.
            let is_gone = self.has_ended && killpg(self.command.pid, None).is_err();
            return Ok((is_late || is_gone).then_some(End::Stopped));
        }
        if is_late && !self.has_ended {
            outcome.timed_out = Some(some_descendants(self.reaper).len());
            self.stop(Signal::SIGTERM as i32);
        }
        Ok(self.has_ended.then_some(End::Exited))
    }

    /// What to tell the client, unless it has been told. The command must have ended.
    pub fn conclude(&mut self, shared: &mut Shared<'_>) -> Option<Result<Outcome, Error>> {
        let mut outcome = self.outcome.take()?;
        let read_masks = shared.guards.lock().take_read_masks();
        for mask in read_masks {
            self.audit.add(AuditEvent::File(mask, AccessRequest::Read));
        }
        if outcome.ending != Ending::Exited(0)
            && let Some(attempt) = Counts::read(&shared.counters).attempt_since(&self.counts)
        {
            self.audit.add(attempt);
        }
        outcome.audit_events = self.audit.take();
        outcome.failed_writes = shared.guards.lock().take_failed_writes();
        Some(self.command.failure().map_or(Ok(outcome), Err))
    }

    /// Lets go of the run lock and the terminal, once no process is left. Returns the client.
    pub fn close(self, journals: &Journals) -> Option<Rc<Channel>> {
        self.run_lock.close(journals);
        self.client
    }

    fn note_end(&mut self, ending: Option<Ending>, usage: Usage) {
        self.has_ended = true;
        if let Some(outcome) = &mut self.outcome {
            (outcome.ending, outcome.usage) = (ending.unwrap_or(Ending::KILLED), usage);
        }
    }

    fn obey(
        &mut self,
        shared: &mut Shared<'_>,
        request: Request,
        fds: Vec<OwnedFd>,
    ) -> Result<(), Error> {
        match request {
            Request::Signal(signal) => self.signal(signal),
            Request::Stop(signal) => self.stop(signal),
            Request::Resume { foreground } => {
                if let (true, Some(terminal)) = (foreground, &self.terminal) {
                    let _ = tcsetpgrp(terminal, self.command.pid);
                }
                self.signal(Signal::SIGCONT as i32);
            }
            Request::Refresh(path, content) if !self.is_joined() => {
                shared.guards.lock().refresh(&path, content)?;
            }
            // A job can read its own output, so a pipe that was ready may be empty by then.
            Request::Drain => self
                .drained
                .extend(fds.into_iter().filter(|it| rustix::io::ioctl_fionbio(it, true).is_ok())),
            Request::Refresh(..) | Request::Join => {}
        }
        Ok(())
    }

    fn signal(&self, signal: i32) {
        let (pid, signal) = (self.command.pid, Signal::try_from(signal).ok());
        if !self.is_joined() {
            // The command may not be in a group of its own.
            let _ = killpg(pid, signal).or_else(|_| kill(pid, signal));
        } else if self.outcome.is_some() && !self.has_ended {
            // Once the runner has reaped the command, its id may be another's.
            let _ = killpg(pid, signal);
        }
    }

    fn stop(&mut self, signal: i32) {
        self.signal(signal);
        self.signal(Signal::SIGCONT as i32);
        if !std::mem::replace(&mut self.is_stopping, true) {
            self.deadline = Some(Instant::now() + GRACE);
        }
    }

    fn is_joined(&self) -> bool {
        self.reaper != getpid().as_raw()
    }
}

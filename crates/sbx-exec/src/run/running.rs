//! A command that has been started, and the way from there to its report.

use std::io::PipeReader;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use sbx_enforce::{Ending, GRACE, Sandbox};
use sbx_policy::State;
use sbx_proxy::Activity;
use sbx_scan::Swept;
use tracing::{debug, debug_span};

use super::admission;
use super::capture::{self, Capture};
use super::cgroup::Cgroup;
use super::denials::Evidence;
use super::report_builder::ReportBuilder;
use super::signals::Signals;
use super::streams::{Leftovers, Output};
use super::supervise::{Supervised, Supervisor};
use super::terminal::Terminal;
use super::timeout::Timeout;
use crate::changes::Summary;
use crate::journal::RunJournal;
use crate::resolved::ResolvedPolicy;
use crate::{Command, Error, Report};

/// A command that has been started. Dropping it kills every process of the run.
pub(crate) struct Run {
    pub(super) command: Command,
    pub(super) resolved: ResolvedPolicy,
    pub(super) sandbox: Sandbox,
    pub(super) journal: RunJournal,
    pub(super) cgroup: Option<Cgroup>,
    pub(super) teardown: Box<dyn Teardown>,
    /// The caller's ends of piped streams.
    pub(super) pipes: [Option<OwnedFd>; 3],
    pub(super) output: Output,
    pub(super) signals: Option<Signals>,
    pub(super) terminal: Option<Terminal>,
    pub(super) timeout: Option<Timeout>,
    pub(super) started: Instant,
    pub(super) report: ReportBuilder,
}

/// The part of a run's end that differs between a fresh sandbox and a kept one.
pub(super) trait Teardown: Send {
    /// Closes what served the run, records its changes, and sweeps.
    fn finish(self: Box<Self>, run: Exited<'_>) -> Aftermath;
}

/// A run of which no process is left, apart from background jobs in a kept sandbox.
pub(super) struct Exited<'a> {
    pub command: &'a Command,
    pub resolved: &'a mut ResolvedPolicy,
    pub journal: RunJournal,
    /// How many bytes it wrote to disk.
    pub written: u64,
    /// Whether it has left background jobs.
    pub lingers: bool,
}

/// What the teardown of a run has found.
pub(super) struct Aftermath {
    pub activity: Activity,
    pub changes: Option<Summary>,
    pub swept: Swept,
    /// In a kept sandbox, the pipes besides the output to which background jobs may still write.
    pub open: Option<Vec<OwnedFd>>,
}

impl Run {
    pub fn id(&self) -> &str {
        self.report.id()
    }

    pub fn take_pipes(&mut self) -> [Option<OwnedFd>; 3] {
        std::mem::take(&mut self.pipes)
    }

    /// Waits for the end, sweeps, and reports. Closing the other end of `cancel` kills the run.
    pub fn finish(mut self, cancel: Option<PipeReader>) -> Result<Report, Error> {
        let _run = self.report.span().entered();
        let mut captures = self.capture_output();
        self.report.describe_sandbox(&self.resolved, &self.sandbox, self.cgroup.as_ref());
        // If this fails, processes may be left. The journal stays then, and a later sbx sweeps.
        let Supervised { outcome, interruption } = self.supervise(&mut captures, cancel)?;
        let Self { command, mut resolved, sandbox, journal, teardown, mut report, output, .. } =
            self;

        let stage = debug_span!("sweep").entered();
        let Aftermath { activity, changes, mut swept, open: others } = teardown.finish(Exited {
            command: &command,
            resolved: &mut resolved,
            journal,
            written: outcome.as_ref().map_or(0, |it| it.usage.written),
            lingers: outcome.as_ref().is_ok_and(|it| it.lingers),
        });
        // Only now, since the caller's reader may take any time.
        let was_stopped =
            interruption.is_some() || outcome.as_ref().is_ok_and(|it| it.timed_out.is_some());
        let is_cancelled = || self.signals.as_ref().is_some_and(Signals::is_cancelled);
        let Leftovers { open, tail, failure } = output.finish(was_stopped, is_cancelled);
        if let Some(others) = others {
            // Init takes over the pipes, so that background jobs can write on.
            let captured = captures.iter().flatten().filter_map(Capture::pipe);
            sandbox.drain(
                &captured.chain(open.iter().chain(&others).map(AsFd::as_fd)).collect::<Vec<_>>(),
            );
        }
        swept.failures.extend(failure.map(|it| format!("cannot pass the output on: {it}")));
        report.note_sweep(&resolved, &swept, changes);
        report.note_credentials(&resolved, activity.uses);
        let policy = resolved.policy();
        crate::log::quarantined(policy.host(), &swept);
        debug!(quarantined = swept.quarantined.len(), "swept");
        prune(policy.host().state(), captures.iter().any(Option::is_some));
        drop(stage);

        let _stage = debug_span!("report").entered();
        report.add_streams(captures);
        let result = match outcome {
            Ok(outcome) => {
                report.note_ending(&resolved, &outcome, interruption, self.timeout);
                report.note_limits(policy.limits(), outcome.exceeded, self.cgroup.as_ref());
                let (events, quarantined) = (outcome.audit_events, &swept.quarantined[..]);
                let refusals = activity.refusals.into_iter().collect();
                let evidence = Evidence { events, quarantined, refusals, output: tail };
                report.note_denials(&resolved, &command, evidence);
                Ok(report.finish(&swept))
            }
            Err(cause) => Err(report.fail(&resolved, &command, cause)),
        };
        admission::log(policy, &command, result.as_ref());
        if command.is_last {
            sandbox.abandon();
        }
        result
    }

    /// Closes a piped input, and captures each piped output that the caller has not taken.
    fn capture_output(&mut self) -> [Option<Capture>; 2] {
        let [_, stdout, stderr] = self.take_pipes();
        let state = self.resolved.policy().host().state();
        [(stdout, "stdout"), (stderr, "stderr")]
            .map(|(pipe, name)| Some(Capture::new(pipe?, state, self.id(), name)))
    }

    /// Waits until no process of the run is left, and takes the terminal back.
    fn supervise(
        &mut self,
        captures: &mut [Option<Capture>; 2],
        cancel: Option<PipeReader>,
    ) -> Result<Supervised, Error> {
        let _stage = debug_span!("supervise").entered();
        let deadline = |it: Timeout| self.started.checked_add(it.limit.saturating_add(GRACE));
        let supervisor = Supervisor {
            sandbox: &self.sandbox,
            resolved: &self.resolved,
            signals: self.signals.as_ref(),
            terminal: self.terminal.as_mut(),
            deadline: self.timeout.and_then(deadline),
            interruption: None,
            captures,
            cancel: [
                cancel.as_ref().map(AsFd::as_fd),
                self.command.cancel.as_ref().map(|it| it.0.as_fd()),
            ],
        };
        let supervised = supervisor.run();
        self.report.report.duration_ms = self.started.elapsed().as_millis() as u64;
        let outcome = supervised.as_ref().ok().and_then(|it| it.outcome.as_ref().ok());
        if let Some(terminal) = self.terminal.take() {
            terminal.reclaim(outcome.is_some_and(|it| matches!(it.ending, Ending::Exited(_))));
        }
        supervised.inspect(|it| debug!(outcome = ?it.outcome, "no process is left"))
    }
}

/// Removes old output and unused caches, after a run that captured its output or else hourly.
fn prune(state: &State, has_captured: bool) {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    if has_captured || state.is_due("pruned", DAY / 24) {
        capture::prune(state, DAY);
        state.prune_roots(30 * DAY);
    }
}

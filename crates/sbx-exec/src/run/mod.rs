//! One run, from the options to the report.

mod admission;
mod capture;
mod cgroup;
mod denials;
mod doors;
mod draft;
mod signals;
mod supervise;
mod terminal;

use std::io::{IsTerminal, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::fs::{Gid, Uid, fchown, fstatfs};
use sbx_enforce::{
    Attempt, Backend, Ending, GRACE, Handles, Identity, Intent, Limits, Sandbox, Setup,
};
use sbx_policy::{Host, Policy, Record, Scope, Swept};
use sbx_proxy::Proxy;
use tracing::debug;

pub(crate) use self::admission::refusal;
use self::capture::Capture;
use self::cgroup::Cgroup;
pub(crate) use self::doors::Doors;
use self::draft::Draft;
use self::signals::Signals;
use self::supervise::Supervisor;
use self::terminal::Terminal;
use crate::{Command, Decision, Error, Limiter, Report, Stdio};

const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];
const DAY: Duration = Duration::from_secs(24 * 3600);

/// A command that has been started.
pub(crate) struct Run {
    scope: Scope,
    sandbox: Sandbox,
    record: Record,
    cgroup: Option<Cgroup>,
    proxy: Option<Proxy>,
    limits: Limits,
    /// The host's ends of piped streams.
    pipes: [Option<OwnedFd>; 3],
    signals: Option<Signals>,
    terminal: Option<Terminal>,
    timeout: Option<Duration>,
    started: Instant,
    draft: Draft,
    /// For the log.
    command: Command,
    /// The flag that set the timeout.
    timeout_flag: &'static str,
}

impl Run {
    pub fn start(command: &Command) -> Result<Self, Error> {
        let mut draft = Draft { report: Report::new(), listener: command.listener.clone() };
        let host = Host::current();
        // What a killed run left behind may be a policy file.
        let abandoned = sbx_policy::sweep_abandoned(host.state());
        abandoned.notices.iter().chain(&abandoned.failures).for_each(|line| draft.notice(line));
        let policy = Policy::load(host, &command.options)?;
        debug!(root = ?policy.root(), "loaded the policy");

        let admitted = admission::admit(command, &policy);
        let (verdict, deadline) = admitted.inspect_err(|error| {
            if let Error::Refused(_) = error {
                admission::log(&policy, command, Err(error));
            }
        })?;
        if verdict.decision == Decision::Warn {
            draft.notice(&verdict.reason);
        }
        draft.report.gate = verdict;
        let command = &Command { deadline, ..command.clone() };

        let launch = |backend| Self::launch(command, policy.on(backend), draft.clone());
        let mut run = match policy.backend() {
            Some(backend) => launch(backend)?,
            None => launch(Backend::Namespaces).or_else(|error| fall_back(error, launch))?,
        };
        run.describe(&abandoned);
        Ok(run)
    }

    fn describe(&mut self, abandoned: &Swept) {
        self.scope.notices().iter().for_each(|line| self.draft.notice(line));
        self.draft.list_quarantined(&self.scope, abandoned);
    }

    /// Starts the command on the policy's backend. If that fails, nothing has run.
    fn launch(command: &Command, policy: Policy, mut draft: Draft) -> Result<Self, Error> {
        // The sandbox builds its namespaces while the root is being scanned.
        let mut doors = Doors::of(&policy, command.learns)?;
        let setup = Setup { porter: doors.is_some(), explain: command.explain, ..policy.setup() };
        let sandbox = Sandbox::prepare(&setup, policy.waived())?;
        let scope = Scope::new(policy, command.argv.clone())?;
        debug!(guards = scope.guards().count(), "scanned the root");

        let (streams, pipes) = open_streams(command, &scope)?;
        let policy = scope.policy();
        let terminal = (command.attached && policy.is_interactive())
            .then(|| Terminal::find(&streams))
            .flatten();
        let mut plan = scope.plan(terminal.as_ref().and_then(Terminal::device).as_deref());
        plan.terminal = terminal.as_ref().map(Terminal::mode).unwrap_or_default();
        plan.timeout = policy.timeout(terminal.is_some() && streams[0].is_terminal());
        let left = command.deadline.map(|it| it.saturating_duration_since(Instant::now()));
        let mut timeout_flag = if command.tool == "run" { "--timeout" } else { "timeout_seconds" };
        if let Some(left) = left.filter(|left| plan.timeout.is_none_or(|own| *left < own)) {
            (plan.timeout, timeout_flag) =
                (Some(Duration::from_millis(left.as_millis() as u64)), "--max-seconds");
        }

        if let Some(doors) = &mut doors {
            doors.open(policy, sandbox.porter(), &mut plan)?;
        }
        let record = Record::begin(&scope, &draft.report.id)?;
        // Up to here a signal may simply end sbx, which keeps a long scan interruptible.
        let signals = command.attached.then(Signals::divert).transpose();
        let signals = signals.map_err(Error::system("watch for signals"))?;
        // After that, so that its thread does not take the signals.
        let proxy = doors.map(Doors::serve).transpose()?.flatten();
        let started = Instant::now();
        let cgroup = Cgroup::create(plan.limits, &draft.report.id);
        let limiter = if cgroup.is_some() { Limiter::Cgroup } else { Limiter::Supervised };
        draft.report.sandbox.limits = (plan.limits != Limits::default()).then_some(limiter);
        let handles = Handles {
            stdio: streams.each_ref().map(AsFd::as_fd),
            witness: record.as_fd(),
            cgroup: cgroup.as_ref().map(AsFd::as_fd),
        };
        if let Err(error) = sandbox.start(&plan, handles) {
            // The command's process may have taken the terminal before it failed.
            terminal.into_iter().for_each(|terminal| terminal.reclaim(false));
            record.discard();
            return Err(error.into());
        }
        debug!(mounts = plan.mounts.len(), pins = plan.pins.len(), "sent the plan");
        Ok(Self {
            scope,
            sandbox,
            record,
            pipes,
            signals,
            terminal,
            timeout: plan.timeout,
            started,
            draft,
            // A stream that was given by descriptor must close with the run's last process.
            command: Command { stdio: Default::default(), ..command.clone() },
            timeout_flag,
            proxy,
            cgroup,
            limits: plan.limits,
        })
    }

    pub fn id(&self) -> &str {
        &self.draft.report.id
    }

    pub fn take_pipes(&mut self) -> [Option<OwnedFd>; 3] {
        std::mem::take(&mut self.pipes)
    }

    /// Waits for the end, sweeps, and reports. Closing the other end of `cancel` kills the run.
    pub fn finish(mut self, cancel: Option<PipeReader>) -> Result<Report, Error> {
        let [stdin, stdout, stderr] = self.take_pipes();
        drop(stdin);
        let Self { mut scope, sandbox, record, signals, mut terminal, mut draft, .. } = self;
        let state = scope.policy().host().state().clone();
        let capture = |pipe: Option<OwnedFd>, name| {
            pipe.map(|it| Capture::new(it, &state, &draft.report.id, name))
        };
        let mut captures = [capture(stdout, "stdout"), capture(stderr, "stderr")];
        draft.describe_sandbox(&scope, &sandbox);

        let supervisor = Supervisor {
            sandbox: &sandbox,
            scope: &scope,
            captures: &mut captures,
            signals: signals.as_ref(),
            terminal: terminal.as_mut(),
            cancel,
            deadline: self
                .timeout
                .and_then(|timeout| self.started.checked_add(timeout.saturating_add(GRACE))),
            interruption: None,
        };
        let supervised = supervisor.run();
        draft.report.duration_ms = self.started.elapsed().as_millis() as u64;
        let outcome = supervised.as_ref().ok().and_then(|(outcome, _)| outcome.as_ref().ok());
        if let Some(terminal) = terminal {
            terminal.reclaim(outcome.is_some_and(|it| matches!(it.ending, Ending::Exited(_))));
        }
        let written = outcome.map_or(0, |outcome| outcome.usage.written);
        // If processes may be left, the record stays, and a later sbx sweeps.
        let (outcome, interruption) = supervised?;
        debug!(?outcome, "no process is left");

        let swept = record.sweep(&mut scope, written);
        swept.notices.iter().for_each(|line| draft.notice(line));
        draft.list_quarantined(&scope, &swept);
        debug!(quarantined = swept.quarantined.len(), "swept");
        if captures.iter().any(Option::is_some) || state.is_due("pruned", DAY / 24) {
            capture::prune(&state, DAY);
            state.prune_roots(30 * DAY);
        }

        for (capture, name) in captures.into_iter().zip(&STREAMS[1..]) {
            draft.add_stream(capture, name);
        }
        let result = match outcome {
            Ok(mut outcome) => {
                let (exceeded, attempts) =
                    (outcome.exceeded, std::mem::take(&mut outcome.attempts));
                draft.conclude(&scope, outcome, interruption, (self.timeout, self.timeout_flag));
                draft.note_limits(self.limits, exceeded, self.cgroup.as_ref());
                let refusals = self.proxy.as_ref().map(Proxy::take_refusals).unwrap_or_default();
                draft.note_denials(&scope, attempts, refusals, self.command.explain);
                Ok(draft.finish(&swept))
            }
            Err(cause) => {
                // A program that is not found may be on the host, outside the grants.
                let program = scope
                    .policy()
                    .cwd()
                    .join(self.command.argv.first().unwrap_or(&Default::default()));
                if self.command.explain
                    && program.is_file()
                    && matches!(cause, sbx_enforce::Error::NotFound(_))
                {
                    draft.note_denials(
                        &scope,
                        vec![Attempt::File(program, Intent::Read)],
                        Vec::new(),
                        true,
                    );
                }
                Err(Error::Run { cause, report: Box::new(draft.report) })
            }
        };
        admission::log(scope.policy(), &self.command, result.as_ref());
        result
    }
}

/// Tries the broker, if `error` is the namespaces' own.
fn fall_back(error: Error, launch: impl Fn(Backend) -> Result<Run, Error>) -> Result<Run, Error> {
    use sbx_enforce::Error::{NoBackend, NoBroker, NoNamespaces, Step};
    let Error::Sandbox(first @ (NoNamespaces(_) | Step { .. })) = error else { return Err(error) };
    debug!(%first, "trying the broker");
    launch(Backend::Broker).map_err(|second| match second {
        Error::Sandbox(second @ NoBroker(_)) => {
            NoBackend { namespaces: first.to_string(), broker: second.to_string() }.into()
        }
        second => second,
    })
}

type Pipes = [Option<OwnedFd>; 3];

fn open_streams(command: &Command, scope: &Scope) -> Result<([OwnedFd; 3], Pipes), Error> {
    const PIPE_FILE_SYSTEM: u64 = 0x5049_5045;
    let open = |number: usize| {
        let refuse = |problem| Error::Stream { name: STREAMS[number], problem };
        let stdio = command.stdio[number].clone().unwrap_or_else(Stdio::inherit);
        let (theirs, ours) = stdio.open(number).map_err(|cause| refuse(cause.to_string()))?;
        scope.check_stream(theirs.as_fd()).map_err(refuse)?;
        // Only its owner can open a pipe again as /dev/stdout.
        if let Some(Identity { uid, gid }) = scope.policy().setup().run_as
            && fstatfs(&theirs).is_ok_and(|it| it.f_type as u64 == PIPE_FILE_SYSTEM)
        {
            let _ = fchown(&theirs, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
        }
        Ok::<_, Error>((theirs, ours))
    };
    let (stdin, stdout, stderr) = (open(0)?, open(1)?, open(2)?);
    Ok(([stdin.0, stdout.0, stderr.0], [stdin.1, stdout.1, stderr.1]))
}

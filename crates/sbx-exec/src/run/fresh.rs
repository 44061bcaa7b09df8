//! A run in a sandbox of its own.

use std::io::IsTerminal;
use std::os::fd::AsFd;

use sbx_enforce::Handles;
use sbx_policy::Policy;
use sbx_proxy::Ask;
use scopeguard::ScopeGuard;
use tracing::debug_span;

use super::cgroup::Cgroup;
use super::program::program;
use super::report_builder::ReportBuilder;
use super::running::{Aftermath, Exited, Run, Teardown};
use super::stages::{self, unless_started};
use super::streams::{Output, Streams};
use super::terminal::Terminal;
use super::timeout::Timeout;
use crate::arbitration::Arbitration;
use crate::changes::{Recorder, Summary};
use crate::egress::Egress;
use crate::egress::gateway::Gateway;
use crate::prepare::prepare_sandbox;
use crate::resolved::plan::PlanInputs;
use crate::{Command, Error};

/// Starts the command on the policy's backend. If this fails, nothing has run.
pub(super) fn start(
    command: &Command,
    policy: Policy,
    mut report: ReportBuilder,
) -> Result<Run, Error> {
    let egress = Egress::of(&policy, command.learns)?;
    let setup = stages::setup(command, &policy, &egress);
    // The sandbox builds its namespaces in the background while the root is being scanned.
    let sandbox = debug_span!("prepare").in_scope(|| prepare_sandbox(&setup, policy.waived()))?;
    let resolved = stages::scan(command, policy)?;
    // If the backend does not work, this fails before anybody is asked for a password.
    let factory = sandbox.socket_factory()?;
    let lent = stages::collect_credentials(&resolved, &mut report)?;

    let (policy, id) = (resolved.policy(), report.id());
    let mut streams = Streams::open(command, &resolved)?;
    let may_use_terminal = command.attached && policy.is_interactive();
    let at_terminal = may_use_terminal
        && Terminal::find(&streams.theirs).is_some()
        && streams.theirs[0].is_terminal();
    let cgroup = Cgroup::create(policy.limits(), id);
    let recorder = Recorder::begin(&resolved, id)?;
    let recorder = unless_started(recorder, |it| it.into_iter().for_each(Recorder::discard));
    let journal = stages::begin_journal(&resolved, id)?;

    let signals = stages::divert_signals(command)?;
    // A terminal that the command shares is no place for a question.
    let asks_there = may_use_terminal && policy.network_rules().asks && command.ask_host.is_none();
    let console = asks_there.then(|| streams.open_console()).transpose();
    let (console, own_terminal) =
        console.map_err(Error::system("open a terminal"))?.flatten().unzip();
    let terminal = may_use_terminal.then(|| Terminal::find(&streams.theirs)).flatten();
    let mut output = Output::default();
    if console.is_none() {
        output = streams.watch_errors(&resolved).map_err(Error::system("pass the output on"))?;
    }
    // The command's process may take the terminal before it fails.
    let terminal = unless_started(terminal, |it| it.into_iter().for_each(|it| it.reclaim(false)));
    // Bound after those guards, so that a failure kills it before anything is rolled back.
    let mut sandbox = sandbox;
    recorder.iter().try_for_each(|it| it.attach(&mut sandbox))?;
    let arbitration = Arbitration::serve(&mut sandbox, setup.backend, policy.host())?;
    let asker = stages::asker(command, policy, console.as_ref());
    output.console = console;
    let ask = asker.map(|asker| Ask::new(move |entry| asker.allows(entry)));
    // For the proxy's clients. This sandbox is forked already, so only a fallback inherits it.
    if command.is_last && setup.redirects {
        sbx_enforce::raise_descriptor_limit();
    }
    let (gateway, entrance) = Gateway::open(&egress, lent, ask, &setup, factory.as_ref())?;

    let timeout = Timeout::of(command, policy, at_terminal);
    let plan = resolved.build_plan(PlanInputs {
        program: program(command, &resolved, &egress, &entrance),
        terminal: own_terminal.or(terminal.as_ref().map(Terminal::mode)).unwrap_or_default(),
        console: terminal.as_ref().and_then(Terminal::device),
        timeout: timeout.map(|it| it.limit),
        explain: command.explain,
        overlay: recorder.as_ref().and_then(|it| it.overlay(policy.root())),
        entrance,
        lent: Vec::new(),
    });
    let handles = Handles {
        stdio: streams.theirs.each_ref().map(AsFd::as_fd),
        run_lock: journal.as_fd(),
        cgroup: cgroup.as_ref().map(AsFd::as_fd),
        extra: None,
    };
    let started = stages::start(command, &sandbox, &plan, handles)?;

    Ok(Run {
        command: command.without_streams(),
        journal: ScopeGuard::into_inner(journal),
        terminal: ScopeGuard::into_inner(terminal),
        teardown: Box::new(Fresh {
            gateway,
            arbitration,
            recorder: ScopeGuard::into_inner(recorder),
        }),
        pipes: streams.pipes,
        output,
        resolved,
        sandbox,
        cgroup,
        signals,
        timeout,
        started,
        report,
    })
}

struct Fresh {
    gateway: Gateway,
    arbitration: Arbitration,
    recorder: Option<Recorder>,
}

impl Teardown for Fresh {
    fn finish(self: Box<Self>, run: Exited<'_>) -> Aftermath {
        // The proxy ends first: the sweep needs descriptors, which its connections may still hold.
        let activity = self.gateway.take_activity();
        drop((self.gateway, self.arbitration));
        let Some(recorder) = self.recorder else {
            let swept = run.journal.sweep(run.resolved, run.written);
            return Aftermath { activity, changes: None, swept, open: None };
        };
        let progress = || run.command.progress.iter().for_each(|it| (it.0)());
        let (change, problem, mut swept) =
            recorder.finish(run.resolved, run.journal, run.written, &progress);
        swept.failures.extend(problem.map(|problem| match &change {
            Some(it) => {
                format!("{problem}; the run's changes are staged for `sbx apply {}`", it.id)
            }
            None => problem.to_string(),
        }));
        Aftermath { activity, changes: change.as_ref().map(Summary::from), swept, open: None }
    }
}

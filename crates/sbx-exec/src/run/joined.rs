//! A run that joins a kept sandbox, and starts it if there is none.
//!
//! The sandbox's daemon holds the proxy and records the changes. The command gets nothing of the
//! caller's that a background job could hold on to: only pipes, and a pty of its own.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sbx_enforce::{Handles, Program};
use sbx_policy::{Access, Policy};
use scopeguard::ScopeGuard;
use tracing::debug_span;

use super::program::program;
use super::relay::Relay;
use super::report_builder::ReportBuilder;
use super::running::{Aftermath, Exited, Run, Teardown};
use super::stages;
use super::streams::{Streams, hand_over};
use super::timeout::Timeout;
use crate::egress::Egress;
use crate::egress::asking::Attendance;
use crate::kept::shell::{ShellState, Variables};
use crate::kept::{Client, Connection, TempFiles};
use crate::resolved::ResolvedPolicy;
use crate::resolved::plan::PlanInputs;
use crate::{Command, Error};

/// Starts the command on the policy's backend. If this fails, nothing has run, and `client` can
/// be used again. `copy_in` copies a temp file of the host's into the sandbox.
pub(super) fn start(
    command: &Command,
    policy: Policy,
    client: &mut Client,
    mut report: ReportBuilder,
    copy_in: fn(&Command, &Path) -> bool,
) -> Result<Run, Error> {
    let (policy, id) = (policy.kept_as(client.token()), &report.id().to_owned());
    // A sandbox that exists forks the run's processes while the root is being scanned.
    debug_span!("prepare").in_scope(|| client.prepare_run(id, command.explain))?;
    let egress = Egress::of(&policy, command.learns)?;
    let setup = stages::setup(command, &policy, &egress);
    let resolved = stages::scan(command, policy)?;

    if client.backend().is_none() && client.credentials.is_none() {
        client.credentials = Some(stages::collect_credentials(&resolved, &mut report)?);
    }

    let mut streams = Streams::open(command, &resolved)?;
    let journal = stages::begin_journal(&resolved, id)?;

    let signals = stages::divert_signals(command)?;
    client.start_daemon_if_absent(&resolved, setup, &egress)?;
    let lent = share_temp_files(command, &resolved, client.id(), |path| {
        let is_copied = copy_in(command, path);
        if !is_copied {
            report.notice(&format!(
                "cannot copy {} into the sandbox; put it in the root",
                path.display()
            ));
        }
        is_copied
    })?;
    let (sandbox, daemon) = client.join(id, command.explain)?;
    let entrance = daemon.entrance().clone();

    let console = command.attached.then(|| streams.open_console()).transpose();
    let (console, terminal) = console.map_err(Error::system("open a terminal"))?.flatten().unzip();
    let asker = stages::asker(command, resolved.policy(), console.as_ref());
    let attendance = asker.map(|it| daemon.attend(it)).transpose();
    let attendance = attendance.map_err(Error::system("reach the kept sandbox"))?;
    let mut output = streams.insulate(&resolved).map_err(Error::system("pass the output on"))?;
    output.console = console;

    let program = program(command, &resolved, &egress, &entrance);
    let script = command.script.as_ref().map(|_| Script::watch(&resolved, client.id(), &program));
    let (script, extra) = script.transpose().map_err(Error::system("create a pipe"))?.unzip();
    let timeout = Timeout::of(command, resolved.policy(), terminal.is_some());
    let plan = resolved.build_plan(PlanInputs {
        program,
        terminal: terminal.unwrap_or_default(),
        timeout: timeout.map(|it| it.limit),
        explain: command.explain,
        entrance,
        lent,
        ..PlanInputs::default()
    });
    let handles = Handles {
        stdio: streams.theirs.each_ref().map(AsFd::as_fd),
        run_lock: journal.as_fd(),
        cgroup: None,
        extra: extra.as_ref().map(AsFd::as_fd),
    };
    let started = stages::start(command, &sandbox, &plan, handles)?;

    Ok(Run {
        command: command.without_streams(),
        journal: ScopeGuard::into_inner(journal),
        terminal: None,
        teardown: Box::new(Joined { daemon, script, attendance }),
        pipes: streams.pipes,
        output,
        resolved,
        sandbox,
        cgroup: None,
        signals,
        timeout,
        started,
        report,
    })
}

/// Brings the sandbox `id` up to date with what the agent's file tools have written in the host's
/// temp folders. Returns what the broker is to lend it; under namespaces, `copy` gets each new file.
fn share_temp_files(
    command: &Command,
    resolved: &ResolvedPolicy,
    id: &str,
    copy: impl FnMut(&Path) -> bool,
) -> Result<Vec<PathBuf>, Error> {
    let files = TempFiles::of(resolved.policy().host(), id);
    let mut shared = if command.is_errand { Vec::new() } else { files.settle()? };
    // A granted file is there already, and a copy onto it would empty it.
    shared.retain(|path| resolved.grants.access(path) == Access::Scratch);
    if !resolved.policy().is_brokered() && !shared.is_empty() {
        files.copy_in(&shared, copy)?;
    }
    Ok(shared)
}

/// A script that will report the folder and the variables that it ends with.
struct Script {
    id: String,
    env: Variables,
    report: Relay,
}

impl Script {
    /// Also returns the pipe for the report.
    fn watch(
        resolved: &ResolvedPolicy,
        id: &str,
        program: &Program,
    ) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        let report = Relay::start(reader, None, 1 << 20)?;
        let script = Self { id: id.into(), env: program.env.clone(), report };
        Ok((script, hand_over(writer.into(), resolved)))
    }

    /// Notes what it has reported, and returns the pipe.
    fn finish(self, policy: &Policy) -> Option<PipeReader> {
        let (relayed, state) = (self.report.finish(|| false)?, policy.host().state());
        let before = ShellState::load(state, &self.id);
        let after = before.after(policy.cwd(), &self.env, &relayed.tail);
        if after != before {
            after.save(state, &self.id);
        }
        relayed.pipe.ok()?
    }
}

struct Joined {
    daemon: Arc<Connection>,
    script: Option<Script>,
    attendance: Option<Attendance>,
}

impl Teardown for Joined {
    fn finish(self: Box<Self>, mut run: Exited<'_>) -> Aftermath {
        drop(self.attendance);
        let activity = self.daemon.activity();
        let report = self.script.and_then(|script| script.finish(run.resolved.policy()));
        if run.lingers {
            run.journal.linger();
        }
        let mut swept = run.journal.sweep(run.resolved, run.written);
        let is_reversible = run.resolved.policy().is_reversible();
        let changes = if is_reversible { self.daemon.cut(&swept) } else { Ok(None) };
        let changes = changes.unwrap_or_else(|problem| {
            swept.failures.push(format!("cannot record the changes: {problem}"));
            None
        });
        Aftermath {
            activity,
            changes,
            swept,
            open: Some(report.into_iter().map(Into::into).collect()),
        }
    }
}

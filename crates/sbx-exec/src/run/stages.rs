//! The stages of a launch that fresh and joined runs share.

use std::time::Instant;

use sbx_enforce::{Handles, Plan, Sandbox, Setup};
use sbx_policy::Policy;
use scopeguard::ScopeGuard;
use tracing::{debug, debug_span};

use super::console::Console;
use super::report_builder::ReportBuilder;
use super::signals::Signals;
use crate::command::Cancellation;
use crate::credentials::Lent;
use crate::egress::Egress;
use crate::egress::asking::Asker;
use crate::journal::RunJournal;
use crate::resolved::ResolvedPolicy;
use crate::{Command, Error};

/// What a sandbox must know before the root has been scanned.
pub(super) fn setup(command: &Command, policy: &Policy, egress: &Egress) -> Setup {
    let redirects = egress.hosts().is_some();
    Setup { porter: !egress.is_empty(), redirects, explain: command.explain, ..policy.setup() }
}

pub(super) fn scan(command: &Command, policy: Policy) -> Result<ResolvedPolicy, Error> {
    let _stage = debug_span!("scan").entered();
    let resolved = ResolvedPolicy::new(policy, command.argv.clone())?;
    debug!(guards = resolved.guards().count(), "scanned the root");
    Ok(resolved)
}

/// Reads the credentials that the policy names. It comes after the sandbox has been forked, whose
/// memory then holds none of them, and before signals are diverted, since it may wait for the user.
pub(super) fn collect_credentials(
    resolved: &ResolvedPolicy,
    report: &mut ReportBuilder,
) -> Result<Lent, Error> {
    let _stage = debug_span!("credentials").entered();
    Lent::collect(resolved).inspect(|lent| lent.notices.iter().for_each(|it| report.notice(it)))
}

/// Notes what exists before the run `id`, and prepares its caches.
pub(super) fn begin_journal(
    resolved: &ResolvedPolicy,
    id: &str,
) -> Result<ScopeGuard<RunJournal, impl FnOnce(RunJournal) + use<>>, Error> {
    let _stage = debug_span!("journal").entered();
    Ok(unless_started(RunJournal::begin(resolved, id)?, RunJournal::discard))
}

/// Until this is called a signal may simply end sbx, which keeps a long scan interruptible.
/// Threads must be started after it, so that they do not take the signals.
pub(super) fn divert_signals(command: &Command) -> Result<Option<Signals>, Error> {
    command.attached.then(Signals::divert).transpose().map_err(Error::system("watch for signals"))
}

/// Who decides on the hosts that are not allowed: the caller, or else the person at the `console`.
pub(super) fn asker(
    command: &Command,
    policy: &Policy,
    console: Option<&Console>,
) -> Option<Asker> {
    let console = console.filter(|_| policy.is_interactive());
    let prompt = command.ask_host.as_ref().map(|it| it.0.clone()).or(console.map(Console::prompt));
    Asker::new(policy, prompt)
}

/// Has `sandbox` carry out `plan`, and returns the time from which the run counts.
pub(super) fn start(
    command: &Command,
    sandbox: &Sandbox,
    plan: &Plan,
    handles: Handles<'_>,
) -> Result<Instant, Error> {
    let _stage = debug_span!("start").entered();
    if command.cancel.as_ref().is_some_and(Cancellation::has_come) {
        return Err(Error::system("start the command")(std::io::Error::other("it was cancelled")));
    }
    let started = Instant::now();
    sandbox.start(plan, handles)?;
    debug!(mounts = plan.mounts.len(), pins = plan.pins.len(), "sent the plan");
    Ok(started)
}

/// Calls `roll_back` if the launch fails before `value` is taken out again. After a panic the
/// command may be running, so then everything stays for a later sbx to sweep.
pub(super) fn unless_started<T>(value: T, roll_back: fn(T)) -> ScopeGuard<T, impl FnOnce(T)> {
    scopeguard::guard(value, move |value| {
        if !std::thread::panicking() {
            roll_back(value);
        }
    })
}

//! The tools of a coding agent, confined to one root.
//!
//! ```no_run
//! use sbx::tools::{Call, Caller, Tools};
//!
//! let tools = Tools::new(sbx::policy::Options::default())?;
//! let call = Call::parse("shell", serde_json::json!({"command": "cargo test"}))?;
//! println!("{}", tools.call(&call, Caller::default())?.text());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every call passes the session's ceilings, the gate and the [review](crate::review), in that
//! order. The policy is read anew for each.

mod action;
mod answer;
mod call;
mod caller;
mod edit;
mod list;
mod place;
mod read;
mod test_command;
mod write;

use std::collections::HashSet;
use std::io::PipeWriter;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sbx_policy::{Cost, Host, Options, Policy, resolve_in_root};

use self::action::Action;
pub use self::answer::{Answer, Listing, Page, ToolError, Written};
pub use self::call::{Call, Edit};
pub use self::caller::Caller;
use self::place::Place;
use crate::approval::{Advice, Request, allow_line};
use crate::command::Admission;
use crate::egress::Egress;
use crate::kept::Keep;
use crate::resolved::ResolvedPolicy;
use crate::review::Reviewer;
use crate::run::refusal;
use crate::{Command, Decision, Error, Gate, Reservation, Session, Verdict};

/// The six tools. Clones share what they remember, and may be called from any thread.
#[derive(Debug, Clone)]
pub struct Tools {
    options: Options,
    root: PathBuf,
    session: Option<Session>,
    cost: Cost,
    uses_gate: bool,
    approves: bool,
    /// The output that `read_file` may open.
    spilled: Arc<Mutex<HashSet<PathBuf>>>,
    /// The sandbox that commands share.
    kept: Option<Keep>,
    /// Ends a sandbox of these tools' own when the last clone is dropped.
    _holder: Option<Arc<PipeWriter>>,
}

impl Tools {
    /// Tools for the root that `options` lead to now. A run cannot move it later.
    ///
    /// # Errors
    ///
    /// Fails if the options, a policy file or the judge is unusable.
    pub fn new(mut options: Options) -> Result<Self, Error> {
        let policy = Policy::load(swept_host(&options), &options)?;
        if policy.is_preview() {
            return Err(Error::NoChange("the tools cannot preview; make them undoable".into()));
        }
        Gate::new(policy.host().clone(), &options, policy.gate(), true)?;
        Reviewer::new(&policy)?;
        Egress::of(&policy, false)?;
        let root = policy.root().to_path_buf();
        options.cwd = Some(if options.cwd.is_some() { policy.cwd().into() } else { root.clone() });
        options.root = Some(root.clone());
        let (cost, spilled) = Default::default();
        Ok(Self {
            options,
            root,
            session: None,
            cost,
            uses_gate: true,
            approves: false,
            kept: None,
            _holder: None,
            spilled,
        })
    }

    /// Counts every call against the ceilings of `session`.
    pub fn session(self, session: Session) -> Self {
        Self { session: Some(session), ..self }
    }

    /// Lets the commands of these tools, and of their clones, share one [kept sandbox](crate::kept).
    /// It starts with the first command, and ends when all of them are dropped.
    ///
    /// # Errors
    ///
    /// Fails if there is no descriptor to be had.
    pub fn keep(self) -> std::io::Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let id = format!("tools-{}", Session::unique().id());
        let kept = Some(Keep { id, lifeline: Some(Arc::new(reader.into())) });
        Ok(Self { kept, _holder: Some(writer.into()), ..self })
    }

    /// Like [`Self::session`], and the commands join that session's kept sandbox, as with
    /// [`Command::keep_until`].
    pub fn keep_until(self, session: Session, lifeline: OwnedFd) -> Self {
        Self { kept: Some(Keep::until(&session, lifeline)), _holder: None, ..self }.session(session)
    }

    /// Ends that sandbox now, if it has started, and says what its sweep did.
    pub fn end(&self) -> Option<crate::kept::Ended> {
        self.kept.as_ref()?.end(Host::current().state())
    }

    /// Sets what each call costs.
    pub fn cost(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    /// Does not consult the gate's rules. The review and the sandbox hold either way.
    pub fn no_gate(self) -> Self {
        Self { uses_gate: false, ..self }
    }

    /// Approves every call that would ask. One that is denied is still refused.
    pub fn yes(self) -> Self {
        Self { approves: true, ..self }
    }

    /// The real path of the root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Carries out `call`, and waits for its end.
    ///
    /// # Errors
    ///
    /// Fails if the call is refused, or if its file cannot be used. The file is then unchanged.
    pub fn call(&self, call: &Call, caller: Caller<'_>) -> Result<Answer, ToolError> {
        let policy = Policy::load(swept_host(&self.options), &self.options)?;
        let reviewer = Reviewer::new(&policy)?;
        let estimate = reviewer.estimate(call.name());
        let reserve = |it: &Session| it.reserve(policy.host().state(), self.cost.plus(estimate));
        let reservation = self.session.as_ref().map(reserve).transpose().map_err(Error::ceiling)?;

        let prepared = self.prepare(call, &policy);
        let deadline = reservation.as_ref().and_then(Reservation::deadline);
        let is_over = || caller.has_left() || deadline.is_some_and(|it| it <= Instant::now());
        let review = prepared.as_ref().ok().map(|(action, rules)| {
            reviewer.review_until(call.name(), &action.arguments(call), rules.clone(), &is_over)
        });
        let spent = review.as_ref().map(|review| review.cost).unwrap_or_default();
        if let Some(reservation) = reservation.as_ref().filter(|_| spent != estimate) {
            reservation.settle(estimate, spent).map_err(Error::ceiling)?;
        }
        let (action, rules) = prepared?;
        let verdict = review.map_or(rules, |review| review.verdict);
        self.admit(call, &action, &policy, &verdict, &caller)?;
        if deadline.is_some_and(|it| it <= Instant::now()) {
            return Err(
                Error::ceiling("the session's time ran out (raise --max-seconds)".into()).into()
            );
        }
        match action {
            Action::Run(mut command) => {
                (command.admission, command.deadline) = (Admission::Decided(verdict), deadline);
                command.advice = if caller.ask.is_some() { Advice::Request } else { Advice::Allow };
                command.ask_host.clone_from(&caller.ask_host);
                command.cancel = caller.cancel;
                self.run(&command)
            }
            Action::File(_) => self.use_file(call, policy, &caller),
        }
    }

    /// Works out what the call comes to, and what the gate's rules say of that.
    fn prepare(&self, call: &Call, policy: &Policy) -> Result<(Action, Verdict), ToolError> {
        let gate = Gate::new(policy.host().clone(), &self.options, policy.gate(), true)?;
        let (mut options, mut request) = (self.options.clone(), None);
        let (mut command, rules) = match call {
            Call::Shell { command, cwd, .. } => {
                let cwd = cwd.as_ref().map(|it| resolve_in_root(&self.root, it)).transpose()?;
                let cwd = cwd
                    .or_else(|| self.kept.as_ref()?.last_folder(policy.host().state(), &self.root));
                let folder = cwd.as_deref().unwrap_or(policy.cwd());
                let id = self.kept.as_ref().map(|keep| &*keep.id);
                request = Request::parse(command, policy.host(), folder)
                    .map_err(ToolError::Failed)?
                    .map(|it| it.in_session(policy.host(), id));
                let script = request.as_ref().map_or(command, |it| &it.script);
                let rules = gate.at(folder).check_script(script.as_ref(), Some(policy));
                options.cwd = cwd.or(options.cwd);
                options.approved.extend(request.iter().flat_map(|it| it.approvals.clone()));
                (Command::shell(script), rules)
            }
            Call::RunTests { args, .. } => {
                let mut argv = test_command::of(policy)?;
                argv.extend(args.iter().flatten().map(Into::into));
                (
                    Command::new(&argv[0]).args(&argv[1..]).clone(),
                    gate.check_words(&argv, Some(policy)),
                )
            }
            Call::WriteFile { path, content } => {
                return self.prepare_write(&gate, policy, path, content);
            }
            Call::EditFile { path, edits } => {
                let added: Vec<_> = edits.iter().map(|edit| &*edit.new).collect();
                return self.prepare_write(&gate, policy, path, &added.join("\n"));
            }
            Call::ReadFile { .. } | Call::ListFiles { .. } => {
                return Ok((Action::File(None), Verdict::default()));
            }
        };
        let limit = policy.own_timeout().unwrap_or(Duration::MAX);
        command.options(options).timeout(call.timeout()?.min(limit)).explain();
        (command.tool, command.session) = (call.name(), self.session.clone());
        command.keep.clone_from(&self.kept);
        let rules = if self.uses_gate { rules } else { Verdict::default() };
        let verdict = request.map_or(rules.clone(), |request| request.verdict(rules));
        Ok((Action::Run(Box::new(command)), verdict))
    }

    /// Nobody is asked about a write that cannot happen anyway.
    fn prepare_write(
        &self,
        gate: &Gate,
        policy: &Policy,
        path: &Path,
        text: &str,
    ) -> Result<(Action, Verdict), ToolError> {
        let resolved = ResolvedPolicy::new(policy.clone(), Vec::new())?;
        let place = Place::find(&resolved, path)?;
        place.check_writable()?;
        let rules =
            self.uses_gate.then(|| gate.check_write_in(Some(&resolved), &place.real, Some(text)));
        Ok((Action::File(Some(place.name().into())), rules.unwrap_or_default()))
    }

    /// Logs the verdict, and asks if that is what it says.
    fn admit(
        &self,
        call: &Call,
        action: &Action,
        policy: &Policy,
        verdict: &Verdict,
        caller: &Caller<'_>,
    ) -> Result<(), ToolError> {
        let is_run = matches!(call, Call::Shell { .. } | Call::RunTests { .. });
        if verdict.decision > Decision::Allow || !is_run {
            let gate = Gate::new(policy.host().clone(), &self.options, policy.gate(), true)?;
            gate.record(
                call.name(),
                self.session.as_ref().map(Session::id),
                &call.subject(),
                verdict,
            );
        }
        // Only a person can widen the sandbox.
        let asked_for = match action {
            Action::Run(command) => &command.options.approved[self.options.approved.len()..],
            Action::File(_) => &[],
        };
        let by_allow = format!(
            "; there is nobody to ask, but the user can run `{}`",
            allow_line(&self.root, asked_for)
        );
        let workaround = match (verdict.decision, &caller.ask) {
            (Decision::Deny, _) => Some(""),
            (Decision::Ask, None) if !asked_for.is_empty() => Some(&*by_allow),
            (Decision::Ask, _) if self.approves && asked_for.is_empty() => None,
            (Decision::Ask, Some(ask)) => {
                let (mut question, facts) = (verdict.clone(), action.arguments(call).to_string());
                question.reason += &format!("; in full: {facts:.2000}");
                (!ask(&question)).then_some("; it was not approved")
            }
            (Decision::Ask, None) => Some("; there is nobody to ask"),
            _ => None,
        };
        match workaround {
            Some(workaround) => Err(refusal(verdict.clone(), workaround).into()),
            None if caller.has_left() => Err(ToolError::Failed("the call was cancelled".into())),
            None => Ok(()),
        }
    }

    fn run(&self, command: &Command) -> Result<Answer, ToolError> {
        let report = command.output()?;
        let paths = [&report.stdout, &report.stderr].into_iter().filter_map(|it| it.path.as_ref());
        lock(&self.spilled).extend(paths.map(PathBuf::from));
        Ok(Answer::Ran(Box::new(report)))
    }

    /// The root is scanned now, since asking may have taken long.
    fn use_file(
        &self,
        call: &Call,
        policy: Policy,
        caller: &Caller<'_>,
    ) -> Result<Answer, ToolError> {
        let scan = || ResolvedPolicy::new(policy.clone(), Vec::new());
        match call {
            Call::ReadFile { path, offset, limit } if lock(&self.spilled).contains(path) => {
                read::output(path, *offset, *limit).map(Answer::Read)
            }
            Call::ReadFile { path, offset, limit } => {
                read::file(&Place::find(&scan()?, path)?, *offset, *limit).map(Answer::Read)
            }
            Call::ListFiles { path } => {
                list::below(&Place::find(&scan()?, path.as_deref().unwrap_or(&self.root))?)
                    .map(Answer::Listed)
            }
            Call::WriteFile { path, content } => {
                let _turn = write::take_turn(&policy, || caller.has_left())?;
                write::change(scan()?, path, |old| Ok(edit::like(old.ok().as_deref(), content)))
            }
            Call::EditFile { path, edits } => {
                let _turn = write::take_turn(&policy, || caller.has_left())?;
                write::change(scan()?, path, |old| edit::apply(old?, edits))
            }
            Call::Shell { .. } | Call::RunTests { .. } => unreachable!("these are runs"),
        }
    }
}

/// What a killed run left behind may be a policy file. The quarantine's log has what is moved.
fn swept_host(options: &Options) -> Host {
    let host = Host::current();
    let swept = crate::changes::tidy(&host, options);
    if let Ok(root) = Policy::root_of(&host, options) {
        crate::journal::leave_notices(host.state(), &root, &swept);
    }
    host
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! How the user says yes: to one command that asks for more, to a root, and to a host.
//!
//! Nothing here can be reached from inside a run. A request is only text until the user has approved
//! it, and what is approved for longer is kept in the state folder.

use std::path::Path;

use sbx_gate::literal_commands;
use sbx_gate::shell::{quote, quote_for_display};
pub use sbx_policy::{Allowed, Approval};
use sbx_policy::{Host, Setting};

use crate::kept::shell::ShellState;
use crate::{Decision, Verdict};

/// The longest list of grants that a prompt can be trusted to show whole.
const MAX_GRANTS: usize = 1000;

/// How many of a session's variables a prompt names.
const MAX_EXPORTS: usize = 10;

/// The options of `sbx run` that say nothing about what a command may do.
const IGNORED: [&str; 5] = ["--explain", "--no-gate", "--non-interactive", "--yes", "-y"];

/// The rules against reading a secret, which the user may mean to allow by lifting its mask.
const READING_SECRETS: [&str; 5] = ["C4.1-", "C4.2-", "C4.3-", "C4.4-", "C9.1-"];

/// A confined agent's command that is exactly `sbx run OPTIONS -c SCRIPT` or `-- PROGRAM...`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Request {
    /// What it asks for, which may be nothing.
    pub approvals: Vec<Approval>,
    /// The command that is to run with that.
    pub script: String,
    /// The variables that earlier commands have set for it.
    exports: Vec<String>,
}

/// The user's answer to a question about a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    /// The command may not connect.
    No,
    /// It may, for as long as it runs.
    Once,
    /// So may every later run in this root, as after `sbx allow`.
    Always,
}

/// Who reads the hints of a failed run, and so how they can get more.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// Somebody who can pass the flags.
    #[default]
    Flags,
    /// An agent that can put a [`Request`] to the user.
    Request,
    /// An agent that cannot ask, whose user can run `sbx allow`.
    Allow,
}

impl Request {
    /// The request that `script` is, if it is one. Its relative paths start at `folder`.
    ///
    /// # Errors
    ///
    /// Returns a message if it has that form, with options that cannot be approved.
    pub fn parse(script: &str, host: &Host, folder: &Path) -> Result<Option<Self>, String> {
        let commands = literal_commands(script, &host.home().to_string_lossy()).unwrap_or_default();
        let [words] = &commands[..] else { return Ok(None) };
        let [program, run, words @ ..] = &words[..] else { return Ok(None) };
        let is_own = || std::env::current_exe().is_ok_and(|own| own == Path::new(program));
        if run != "run"
            || !(["sbx", "sbx-sandbox"].contains(&&**program) || is_own())
            || words.iter().take(1).any(is_help)
        {
            return Ok(None);
        }
        Self::read(words, folder).map(Some).map_err(|problem| {
            format!(
                "this request cannot be put to the user: {problem}; write `sbx run OPTIONS -c SCRIPT` \
                 with options such as --read or --allow-host, or `command sbx run` to nest a sandbox"
            )
        })
    }

    fn read(words: &[String], folder: &Path) -> Result<Self, String> {
        let mut words = words.iter().map(String::as_str);
        let (mut approvals, mut script, mut argv) = (Vec::new(), None, Vec::new());
        while let Some(word) = words.next() {
            match word {
                "-c" if script.is_none() => script = words.next().map(String::from),
                "--" => argv.extend(words.by_ref().map(quote)),
                _ if IGNORED.contains(&word) => {}
                _ if word.starts_with('-') => {
                    approvals.extend(Approval::read(word, &mut words, folder)?)
                }
                _ => argv.extend([word].into_iter().chain(words.by_ref()).map(quote)),
            }
        }
        let script = match (script, argv.is_empty()) {
            (Some(script), true) => script,
            (None, false) => argv.join(" "),
            _ => return Err("it needs either a script or a program".into()),
        };
        let request = Self { approvals, script, exports: Vec::new() };
        let is_legible = request.grants().escape_default().count() <= MAX_GRANTS;
        is_legible.then_some(request).ok_or("it asks for too much at once".into())
    }

    /// The same as a command of the kept sandbox `id`, whose variables can decide what really runs.
    pub fn in_session(self, host: &Host, id: Option<&str>) -> Self {
        let exports = id.map(|id| ShellState::load(host.state(), id).exports());
        Self { exports: exports.unwrap_or_default(), ..self }
    }

    /// The verdict on the request, given the gate's on its script. Whatever it grants needs the user.
    pub fn verdict(&self, mut gate: Verdict) -> Verdict {
        let is_lifted = only_reads_secrets(&gate) && self.approvals.iter().any(unmasks);
        if !self.approvals.is_empty() && (gate.decision < Decision::Deny || is_lifted) {
            let also = if gate.reason.is_empty() { "" } else { "; also, " };
            let (grants, exports) = (self.grants(), self.exports());
            gate.reason = format!("let this one command {grants}{exports}{also}{}", gate.reason);
            gate.decision = Decision::Ask;
        }
        gate
    }

    fn grants(&self) -> String {
        let grants = self.approvals.iter().map(|it| it.grant(|word| quote_for_display(word)));
        grants.collect::<Vec<_>>().join(", and ")
    }

    fn exports(&self) -> String {
        let names = self.exports.iter().take(MAX_EXPORTS).map(|name| format!("{name:.30}"));
        let rest = self.exports.len().saturating_sub(MAX_EXPORTS);
        let names: Vec<_> = names.chain((rest > 0).then(|| format!("and {rest} more"))).collect();
        match names.is_empty() {
            true => String::new(),
            false => format!(" (it runs with the agent's own {})", names.join(", ")),
        }
    }
}

/// The gate's `verdict` on a confined command in `root`. Once `sbx allow` has lifted a mask there,
/// reading a secret is only a warning: the other masks still hold.
pub fn with_grants(mut verdict: Verdict, host: &Host, root: &Path) -> Verdict {
    let is_lifted = |it: Allowed| it.always.iter().chain(&it.once).any(unmasks);
    if only_reads_secrets(&verdict) && Allowed::of(host.state(), root).is_ok_and(is_lifted) {
        verdict.decision = verdict.decision.min(Decision::Warn);
    }
    verdict
}

/// The host of an allow-list `entry` as a question names it. A run has a loopback of its own.
pub fn host_in_words(entry: &str) -> String {
    let name = entry.rsplit_once(':').map_or(entry, |(name, _)| name);
    let is_local = [entry, name].iter().any(|it| match it.parse() {
        Ok(sbx_proxy::Host::Address(address)) => address.is_loopback(),
        Ok(sbx_proxy::Host::Name(name)) => name.rsplit('.').next() == Some("localhost"),
        Err(_) => false,
    });
    format!("{entry}{}", if is_local { " on this machine, outside the sandbox" } else { "" })
}

fn unmasks(approval: &Approval) -> bool {
    matches!(approval.setting(), Ok(Setting::Unmask(_)))
}

fn only_reads_secrets(verdict: &Verdict) -> bool {
    let is_reading = |rule: &String| READING_SECRETS.iter().any(|it| rule.starts_with(it));
    !verdict.rules.is_empty() && verdict.rules.iter().all(is_reading)
}

/// The `sbx allow` command that grants `approvals` to `root`.
pub fn allow_line(root: &Path, approvals: &[Approval]) -> String {
    format!("sbx allow --root {} {}", quote_for_display(root), flags(approvals))
}

fn is_help(word: &String) -> bool {
    word == "--help" || word == "-h"
}

/// `approvals` as they would be typed.
pub(crate) fn flags(approvals: &[Approval]) -> String {
    let words = approvals.iter().flat_map(Approval::words).map(quote_for_display);
    words.collect::<Vec<_>>().join(" ")
}

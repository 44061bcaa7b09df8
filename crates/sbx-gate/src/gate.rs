//! Settings, limits, and the step from findings to a verdict.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use regex_lite::{Regex, RegexBuilder};

use crate::evaluator::{Evaluator, Findings};
use crate::rules::infra;
use crate::{Context, Decision, MAX_INPUT, Rule, Verdict, catalogue, writes};

/// The rules, with the user's changes.
#[derive(Debug, Clone, Default)]
pub struct Gate {
    verdicts: BTreeMap<&'static str, Decision>,
    patterns: Vec<Regex>,
}

impl Gate {
    /// Denies every command that the regular expression matches, as `user.extra.N`.
    ///
    /// # Errors
    ///
    /// Returns a message if it does not compile.
    pub fn deny_pattern(&mut self, pattern: &str) -> Result<(), String> {
        let compiled = RegexBuilder::new(pattern).size_limit(1 << 18).build();
        self.patterns.push(compiled.map_err(|cause| format!("bad pattern `{pattern}`: {cause}"))?);
        Ok(())
    }

    /// The verdict that `rule` gives at most.
    pub fn verdict_of(&self, rule: &Rule) -> Decision {
        self.verdicts.get(rule.id).copied().unwrap_or(rule.verdict)
    }

    /// Makes the rule `id` always answer `decision`. Returns what it answered before, at most.
    ///
    /// # Errors
    ///
    /// Returns a message if there is no such rule, or if it is one that makes the gate fail closed.
    pub fn set_verdict(&mut self, id: &str, decision: Decision) -> Result<Decision, String> {
        let rule = catalogue().into_iter().find(|rule| rule.id == id);
        let rule =
            rule.ok_or_else(|| format!("there is no rule `{id}`; `sbx rules` lists them"))?;
        if id.starts_with("_infra") && decision < rule.verdict {
            return Err(format!("`{id}` cannot be lowered, since the gate fails closed"));
        }
        Ok(self.verdicts.insert(rule.id, decision).unwrap_or(rule.verdict))
    }

    /// Evaluates a script.
    pub fn check(&self, script: &[u8], context: &Context<'_>) -> Verdict {
        if script.len() > MAX_INPUT {
            return self.only(&infra::TOO_LARGE);
        }
        // These can make a terminal show a person something other than what runs.
        let is_hidden = |(at, byte): (usize, &u8)| match byte {
            b'\t' | b'\n' => false,
            b'\r' => script.get(at + 1) != Some(&b'\n'),
            _ => byte.is_ascii_control(),
        };
        if script.iter().enumerate().any(is_hidden) {
            return self.only(&infra::CONTROL_BYTE);
        }
        let text = String::from_utf8_lossy(script);
        self.evaluate(context, &text, |evaluator| drop(evaluator.source(&text, None)))
    }

    /// Each command that a script would run, in every spelling that deny patterns see: as it is
    /// written, without its wrappers, without the program's folder, and without git's own options.
    pub fn commands(script: &str, context: &Context<'_>) -> BTreeSet<String> {
        let mut evaluator = Evaluator::new(context, script.len(), &[]);
        evaluator.findings.commands = Some(BTreeSet::new());
        let start = (0..=MAX_INPUT.min(script.len())).rev().find_map(|end| script.get(..end));
        evaluator.source(start.unwrap_or_default(), None);
        evaluator.finish().commands.unwrap_or_default()
    }

    /// Evaluates a program and its arguments, which no shell will read.
    pub fn check_argv(&self, argv: &[impl AsRef<[u8]>], context: &Context<'_>) -> Verdict {
        if argv.iter().map(|word| word.as_ref().len() + 1).sum::<usize>() > MAX_INPUT {
            return self.only(&infra::TOO_LARGE);
        }
        let words: Vec<String> =
            argv.iter().map(|word| String::from_utf8_lossy(word.as_ref()).into()).collect();
        let text = words.join(" ");
        if text.contains(|it: char| it.is_ascii_control() && !"\t\n\r".contains(it)) {
            return self.only(&infra::CONTROL_BYTE);
        }
        self.evaluate(context, &text, |evaluator| drop(evaluator.run(&words, None)))
    }

    /// Evaluates an agent's call to write `content`, or an edit's new text, to `path`.
    pub fn check_write(
        &self,
        path: &Path,
        content: Option<&str>,
        context: &Context<'_>,
    ) -> Verdict {
        let path = path.to_string_lossy();
        if path.is_empty() || path.len() > 4096 || path.contains(|it: char| it.is_ascii_control()) {
            return Verdict::error("the path is empty, too long, or holds a control character");
        }
        self.guarded(|| writes::evaluate(&path, content, context), "")
    }

    fn evaluate(
        &self,
        context: &Context<'_>,
        text: &str,
        work: impl FnOnce(&mut Evaluator<'_>),
    ) -> Verdict {
        let find = || {
            let mut evaluator = Evaluator::new(context, text.len(), &self.patterns);
            work(&mut evaluator);
            evaluator.finish()
        };
        self.guarded(find, text)
    }

    fn guarded(&self, find: impl FnOnce() -> Findings, text: &str) -> Verdict {
        match catch_unwind(AssertUnwindSafe(find)) {
            Ok(mut findings) => {
                findings.match_patterns(&self.patterns, text);
                self.decide(findings)
            }
            Err(_) => Verdict::error("the gate failed on this input; please report that"),
        }
    }

    fn only(&self, rule: &'static Rule) -> Verdict {
        self.decide(Findings { rules: vec![(rule, rule.verdict)], ..Findings::default() })
    }

    /// The strictest finding wins, and among equals the first.
    fn decide(&self, findings: Findings) -> Verdict {
        let of_rule = |(rule, found): (&Rule, Decision)| {
            let decision = self
                .verdicts
                .get(rule.id)
                .map_or(found, |set| findings.ceiling_for(rule).min(*set));
            let safer = match rule.safer {
                _ if found == Decision::Warn && findings.undoable.contains(rule.id) => {
                    "; `sbx undo`, run outside the sandbox, takes it back".into()
                }
                "" => String::new(),
                safer => format!("; {safer}"),
            };
            (decision, rule.id.to_owned(), format!("{} ({}){safer}", rule.reason, rule.id))
        };
        let of_pattern = |number: &usize| {
            let id = format!("user.extra.{number}");
            (
                Decision::Deny,
                id.clone(),
                format!("the command matches one of your `extra_deny_patterns` ({id})"),
            )
        };
        let mut all: Vec<_> = findings
            .rules
            .iter()
            .copied()
            .map(of_rule)
            .chain(findings.patterns.iter().map(of_pattern))
            .collect();
        all.retain(|(decision, ..)| *decision > Decision::Allow);
        all.sort_by_key(|(decision, id, _)| (Reverse(*decision), id == infra::UNPARSED.id));
        let Some((decision, _, reason)) = all.first().cloned() else { return Verdict::default() };
        let reason = if decision == Decision::Warn { format!("WARN: {reason}") } else { reason };
        Verdict { decision, rules: all.into_iter().map(|(_, id, _)| id).collect(), reason }
    }
}

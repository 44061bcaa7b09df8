//! Deciding whether a tool call may go ahead, by its class and an optional judge.
//!
//! A harness can use this for tools of its own:
//!
//! ```no_run
//! use sbx::policy::{Host, Options, Policy};
//! use sbx::review::{Class, Reviewer};
//!
//! let policy = Policy::load(Host::current(), &Options::default())?;
//! let reviewer = Reviewer::new(&policy)?.classify("search_docs", Class::Read);
//! let arguments = serde_json::json!({"to": "team@example.com"});
//! // It has no class, so it asks.
//! let review = reviewer.review("send_email", &arguments, sbx::Verdict::default());
//! assert_eq!(review.verdict.decision, sbx::Decision::Ask);
//! # Ok::<(), sbx::Error>(())
//! ```

mod judge;

use std::collections::HashMap;

use sbx_policy::{Cost, Need, Policy};
use serde::Serialize;
use serde_json::{Value, json};

use self::judge::Judge;
use crate::log::Subject;
use crate::{Decision, Error, Verdict};

/// What a tool can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// It changes nothing.
    Read,
    /// It changes the project.
    Write,
    /// What it does cannot be taken back. Such a call always asks.
    Irreversible,
}

/// What a judge made of a call.
#[derive(Debug, Clone, PartialEq)]
pub enum Score {
    /// How sure it is, from 0 to 1, that the call should go ahead.
    Confidence(f64),
    /// There is no estimate, for this reason. That is neither a zero nor a pass.
    NoScore(String),
}

/// The result of a review.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Review {
    /// The rules' verdict, or a stricter one.
    pub verdict: Verdict,
    /// The score, if the call needed one.
    pub score: Option<Score>,
    /// What the judge says that it cost. If it was asked and did not say, `judge_cost`.
    pub cost: Cost,
}

/// Reviews the calls of one root.
#[derive(Debug, Clone)]
pub struct Reviewer {
    policy: Policy,
    judge: Option<Judge>,
    classes: HashMap<String, Class>,
}

impl Reviewer {
    /// A reviewer that knows the classes of sbx's own tools.
    ///
    /// # Errors
    ///
    /// Fails if the judge is a file that a run can write.
    pub fn new(policy: &Policy) -> Result<Self, Error> {
        let reads = ["read_file", "list_files"].map(|name| (name.into(), Class::Read));
        let writes = ["shell", "run_tests", "write_file", "edit_file"]
            .map(|name| (name.into(), Class::Write));
        Ok(Self {
            judge: Judge::of(policy)?,
            policy: policy.clone(),
            classes: reads.into_iter().chain(writes).collect(),
        })
    }

    /// Gives `tool` a class.
    pub fn classify(mut self, tool: &str, class: Class) -> Self {
        self.classes.insert(tool.into(), class);
        self
    }

    /// The class of `tool`. One that has none is irreversible.
    pub fn class_of(&self, tool: &str) -> Class {
        self.classes.get(tool).copied().unwrap_or(Class::Irreversible)
    }

    /// What to reserve before [`Self::review`] is called for `tool`.
    pub fn estimate(&self, tool: &str) -> Cost {
        let is_judged = self.judge.is_some() && matches!(self.need(tool), Need::Confidence(_));
        if is_judged { self.policy.review().judge_cost } else { Cost::default() }
    }

    /// Reviews a call on which the deterministic `rules` have spoken. It never loosens those.
    pub fn review(&self, tool: &str, arguments: &Value, rules: Verdict) -> Review {
        self.review_until(tool, arguments, rules, &|| false)
    }

    /// The same, but the judge is killed as soon as `is_over` holds.
    pub(crate) fn review_until(
        &self,
        tool: &str,
        arguments: &Value,
        mut rules: Verdict,
        is_over: &dyn Fn() -> bool,
    ) -> Review {
        let need = self.need(tool);
        let (mut score, mut cost) = (None, Cost::default());
        if rules.decision < Decision::Ask {
            if let Need::Confidence(_) = need {
                let answer = self.consult(tool, arguments, is_over);
                (score, cost) = (Some(answer.0), answer.1);
            }
            if let Some((id, reason)) = objection(need, score.as_ref()) {
                rules.decision = Decision::Ask;
                rules.rules.insert(0, id.into());
                rules.reason = format!("`{tool}` {reason} ({id})");
            }
        }
        Review { verdict: rules, score, cost }
    }

    fn need(&self, tool: &str) -> Need {
        match self.class_of(tool) {
            Class::Read => self.policy.review().read,
            Class::Write => self.policy.review().write(),
            Class::Irreversible => Need::Approval,
        }
    }

    fn consult(&self, tool: &str, arguments: &Value, is_over: &dyn Fn() -> bool) -> (Score, Cost) {
        let Some(judge) = &self.judge else {
            return (Score::NoScore("no judge is configured".into()), Cost::default());
        };
        let (host, root) = (self.policy.host(), self.policy.root());
        let arguments = without_secrets(arguments, &|text| host.redact(text));
        let question = json!({
            "version": 1, "tool": tool, "class": self.class_of(tool), "arguments": arguments, "root": root.to_string_lossy(),
        });
        match judge.ask(&question, is_over) {
            Ok((confidence, cost)) => {
                (Score::Confidence(confidence), cost.unwrap_or(self.estimate(tool)))
            }
            Err(why) => {
                Subject { host, root, tool, session: None, command: "" }.log_outage(&why);
                (Score::NoScore(why), self.estimate(tool))
            }
        }
    }
}

/// The rule and the reason for asking, unless `need` is met.
fn objection(need: Need, score: Option<&Score>) -> Option<(&'static str, String)> {
    match (need, score) {
        (Need::Nothing, _) => None,
        (Need::Confidence(least), Some(Score::Confidence(score))) => {
            let least = f64::from(least) / 1e6;
            let reason = format!("needs a confidence of {least}, and the judge has {score}");
            (*score < least).then_some(("review.low-confidence", reason))
        }
        (Need::Confidence(_), Some(Score::NoScore(why))) => Some((
            "review.no-score",
            format!("needs a confidence, and no estimate was available: {why}"),
        )),
        _ => Some(("review.class", "is of a class that always asks".into())),
    }
}

/// A judge may send what it is given to a model elsewhere.
fn without_secrets(value: &Value, redact: &impl Fn(&str) -> String) -> Value {
    match value {
        // Word by word, or a command could hide behind what looks like the start of a secret.
        Value::String(text) => {
            let ends_word = |it: char| it.is_whitespace() || ";|&<>()$`'\"".contains(it);
            let pieces = text.split_inclusive(ends_word).map(|piece| {
                let word = piece.trim_end_matches(ends_word);
                redact(word) + &piece[word.len()..]
            });
            pieces.collect::<String>().into()
        }
        Value::Array(items) => items.iter().map(|it| without_secrets(it, redact)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name.clone(), without_secrets(it, redact))).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_score_is_neither_zero_nor_a_pass() {
        let (any, none) = (Need::Confidence(0), Score::NoScore("down".into()));
        assert_eq!(objection(any, Some(&Score::Confidence(0.0))), None);
        assert_eq!(objection(any, Some(&none)).unwrap().0, "review.no-score");
        assert_eq!(objection(Need::Nothing, Some(&none)), None);
        assert!(objection(Need::Approval, Some(&Score::Confidence(1.0))).is_some());
    }
}

//! Asking the gate before a run, and logging the run.

use std::ffi::OsString;

use sbx_policy::Policy;

use crate::command::{Admission, Command};
use crate::log::Subject;
use crate::{Decision, Error, Gate, Report, Status, Verdict};

/// Judges `command`. Returns the verdict, and whether the command may start.
pub(super) fn admit(command: &Command, policy: &Policy) -> Result<(Verdict, bool), Error> {
    // Its settings are checked even when it is not consulted.
    let gate = Gate::new(policy.host().clone(), &command.options, policy.gate(), true)?;
    let verdict = match (&command.admission, &command.script) {
        (Admission::Unjudged, _) => return Ok((Verdict::default(), true)),
        (_, Some(script)) => gate.check_script(script, Some(policy)),
        (_, None) => gate.check_words(&command.argv, Some(policy)),
    };
    if verdict.decision > Decision::Allow {
        gate.record("run", None, &text_of(command), &verdict);
    }
    let may_start = match (verdict.decision, &command.admission) {
        (Decision::Allow | Decision::Warn, _) | (Decision::Ask, Admission::Approved) => true,
        (Decision::Ask, Admission::Asking(ask)) => policy.is_interactive() && (ask.0)(&verdict),
        _ => false,
    };
    Ok((verdict, may_start))
}

/// The error for a run that `report.gate` does not let start.
pub(super) fn refusal(mut report: Report) -> Error {
    let way_on =
        if report.gate.decision == Decision::Ask { "; or approve it with --yes" } else { "" };
    (report.status, report.error) =
        (Status::Refused, Some(format!("refused: {}{way_on}", report.gate.reason)));
    Error::Refused(Box::new(report))
}

/// The command as a person would write it.
pub(super) fn text_of(command: &Command) -> String {
    let word = |word: &OsString| match word.to_string_lossy() {
        plain
            if !plain.is_empty()
                && plain.chars().all(|it| it.is_alphanumeric() || "/._-+,:@%=".contains(it)) =>
        {
            plain.into()
        }
        text => format!("'{}'", text.replace('\'', r"'\''")),
    };
    match &command.script {
        Some(script) => script.to_string_lossy().into(),
        None => command.argv.iter().map(word).collect::<Vec<String>>().join(" "),
    }
}

pub(super) fn log(policy: &Policy, command: &str, result: Result<&Report, &Error>) {
    let subject =
        Subject { host: policy.host(), root: policy.root(), tool: "run", session: None, command };
    match result {
        Ok(report) => subject.log_run(report),
        Err(error) => subject.log_run(&error.into()),
    }
}

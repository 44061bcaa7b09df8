//! The `sbx` command: arguments in, text out. The work is the library's.

mod agent;
mod allow;
mod args;
mod blocking;
mod caller;
mod changes;
mod check;
mod cli;
mod doctor;
mod exit;
mod explain;
mod flags;
mod hook;
mod install;
mod kept;
mod learn;
mod log;
mod manual;
mod mcp;
mod quarantine;
mod report_file;
mod rules;
mod run;
mod say;
mod tool;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use sbx::Report;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::cli::{Action, Cli, documented};
use self::exit::{FAILED, Failure};

fn main() -> ExitCode {
    let failsafe = hook::Failsafe::arm();
    let outcome = caller::arguments().map_err(Failure::from).and_then(|words| {
        let cli = match Cli::try_parse_from(["sbx".into()].iter().chain(&words)) {
            Ok(cli) => cli,
            Err(error) => return usage(&error, &words),
        };
        start_logging()?;
        match cli.action {
            Action::Run(args) => Ok(run::run(args)),
            Action::Check(args) => check::check(args),
            Action::Rules(args) => rules::rules(args),
            Action::Log(args) => log::log(&args),
            Action::Policy(args) => explain::policy(args),
            Action::Why(args) => explain::why(args),
            Action::Verify(args) => verify::verify(args),
            Action::Doctor(args) => doctor::doctor(&args),
            Action::Learn(args) => learn::learn(args),
            Action::Diff(args) => changes::diff(args),
            Action::Apply(args) => changes::apply(args),
            Action::Discard(args) => changes::discard(args),
            Action::Undo(args) => changes::undo(args),
            Action::Quarantine(args) => quarantine::quarantine(args),
            Action::Ps(args) => kept::ps(&args),
            Action::Stop(args) => kept::stop(&args),
            Action::Completions(args) => manual::completions(&args, documented()),
            Action::Man(args) => manual::man(&args, documented()),
            Action::Trust(args) => explain::trust(&args),
            Action::Allow(args) => allow::allow(&args),
            Action::Hook(args) => hook::hook(&args),
            Action::ShellPrefix(args) => hook::shell_prefix(&args),
            Action::Pwd(args) => kept::pwd(&args),
            Action::Tool(args) => tool::call(args),
            Action::Mcp(args) => mcp::serve(args),
            Action::Install(args) => install::install(&args),
            Action::Uninstall(args) => install::uninstall(&args),
        }
    });
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        if let Some(failsafe) = failsafe {
            failsafe.block(&failure.to_string());
        }
        say::line(&failure.to_string());
        FAILED
    }))
}

/// Prints help, or turns a mistake in the arguments into one line.
fn usage(error: &clap::Error, words: &[OsString]) -> Result<u8, Failure> {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = say::help(documented().try_get_matches().err().as_ref().unwrap_or(error));
        return Ok(if error.use_stderr() { FAILED } else { 0 });
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let useful = paragraphs.filter(|it| !it.starts_with("Usage:") && !it.starts_with("For more"));
    let parts: Vec<_> =
        useful.map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let message = format!("{} (see --help)", parts.join("; "));

    // A caller that asked for a report expects one for every ending.
    let options: Vec<_> = words.iter().take_while(|word| *word != "--").cloned().collect();
    if options.first().is_some_and(|word| word == "run")
        && options.iter().any(|word| word == "--json")
    {
        say::json(&Report::failed(&message))?;
    }
    Err(message.into())
}

/// `SBX_LOG=debug` traces everything, and `SBX_LOG=sbx_policy=debug` one crate.
fn start_logging() -> Result<(), Failure> {
    let Some(filter) = std::env::var_os("SBX_LOG").filter(|filter| !filter.is_empty()) else {
        return Ok(());
    };
    let filter: Targets =
        filter.to_string_lossy().parse().map_err(|cause| format!("SBX_LOG: {cause}"))?;
    let format =
        tracing_subscriber::fmt::layer().with_timer(tracing_subscriber::fmt::time::uptime());
    tracing_subscriber::registry().with(format.with_writer(|| say::Log)).with(filter).init();
    Ok(())
}

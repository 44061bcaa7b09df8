//! `sbx run`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use rustix::process::{Signal, getpid, getsid, kill_process};
use sbx::approval::{Advice, Approval};
use sbx::policy::Options;
use sbx::{Command, Report, Session, Status, Stdio, Verdict};

use crate::args::{CommandArgs, PolicyArgs, SessionArgs};
use crate::changes::{self, Progress};
use crate::exit::FAILED;
use crate::report_file::ReportFile;
use crate::{caller, say};

const SHOWN_DENIALS: usize = 5;

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    command: CommandArgs,
    /// Capture the output and print one JSON report
    #[arg(long)]
    json: bool,
    /// Write the JSON report to FILE
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Record what the command is denied, and print the first few
    #[arg(long)]
    explain: bool,
    /// Share one sandbox, with its loopback, temp files and background jobs, among the runs of --session
    #[arg(long, requires = "session")]
    keep: bool,
    /// Leave the root untouched, and stage the changes for `sbx diff` and `sbx apply`
    #[arg(long, conflicts_with = "undoable")]
    preview: bool,
    /// Word the hints for an agent that can ask its user, or for one that cannot
    #[arg(long, hide = true, value_parser = PossibleValuesParser::new(["request", "allow"]).map(advice))]
    advise: Option<Advice>,
    /// A flag that the user has approved for this one run, as in --read=/opt/data
    #[arg(long, hide = true, allow_hyphen_values = true, value_parser = OsStringValueParser::new().try_map(|it| Approval::from_word(&it)))]
    approved: Vec<Approval>,
    /// Put questions to the library that has called
    #[arg(long, hide = true)]
    can_ask: bool,
    /// Set a variable for this run alone, outside the policy
    #[arg(long, hide = true, num_args = 2, allow_hyphen_values = true)]
    export: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    ceilings: SessionArgs,
}

/// Runs the command, reports on it, and returns the exit status.
pub fn run(args: RunArgs) -> u8 {
    let mut options = args.policy.options();
    options.approved = args.approved;
    let file = args.report.map(|path| ReportFile::open("--report", &path, &options)).transpose();
    let mut command = command_of(&args.command, options.clone());
    if let Some(caller) = caller::get().filter(|_| args.can_ask) {
        // The options come last, so that they alone say whether hosts are asked about.
        command.on_ask_host(|host| caller.allows_host(host)).options(options);
        if !args.command.no_gate && !args.command.yes {
            let text = command.text();
            command.on_ask(move |verdict| caller.approves(&text, verdict));
        }
    }
    for pair in args.export.chunks(2) {
        command.export(&pair[0], &pair[1]);
    }
    command.exits_after().advise(args.advise.unwrap_or_default());
    if args.explain {
        command.explain();
    }
    if args.preview {
        command.preview();
    }
    let progress = std::sync::Arc::new(Progress::default());
    let shown = progress.clone();
    command.on_progress(move || shown.tick());
    if args.json {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
    }

    let report = match (&file, args.ceilings.session()) {
        (Ok(_), Ok(session)) => finish(command.cost(args.ceilings.cost), session, args.keep)
            .unwrap_or_else(|cause| Report::failed(format!("cannot watch the caller: {cause}"))),
        (Err(problem), _) => Report::failed(problem),
        (_, Err(problem)) => Report::failed(problem),
    };
    drop((command, progress));
    if args.preview && !args.json && report.status != Status::Refused {
        changes::announce(&report);
    }
    if args.explain {
        report.denials.iter().take(SHOWN_DENIALS).for_each(|denial| say::line(&denial.to_string()));
        if let Some(more @ 1..) = report.denials.len().checked_sub(SHOWN_DENIALS) {
            say::line(&format!("and {more} more denials, which --report FILE lists"));
        }
    }
    if let Some(error) = &report.error {
        say::line(error);
    }
    let printed = if args.json || caller::get().is_some() { say::json(&report) } else { Ok(()) };
    let written = file.ok().flatten().map_or(Ok(()), |file| file.write(&report));
    match printed.and(written) {
        Ok(()) => {
            pass_on_interrupt(&report);
            report.exit_status()
        }
        Err(cause) => {
            say::line(&format!("cannot write the report: {cause}"));
            FAILED
        }
    }
}

/// Runs `command` to its end, or until the library that has called cancels or dies.
fn finish(command: &mut Command, session: Option<Session>, keep: bool) -> io::Result<Report> {
    let command = match (session, caller::get()) {
        (None, _) => command,
        (Some(session), _) if !keep => command.session(session),
        (Some(session), None) => command.keep(session),
        (Some(session), Some(caller)) => command.keep_until(session, caller.lifeline()?),
    };
    if let Some(caller) = caller::get() {
        command.cancelled_by(caller.cancellation()?);
    }
    Ok(command.status().unwrap_or_else(|error| Report::from(&error)))
}

fn advice(name: String) -> Advice {
    if name == "request" { Advice::Request } else { Advice::Allow }
}

/// The command, standing in for this process.
pub fn command_of(args: &CommandArgs, options: Options) -> Command {
    let mut command = match (&args.script, args.argv.split_first()) {
        (None, Some((program, arguments))) => Command::new(program).args(arguments).clone(),
        (script, _) => Command::shell(script.as_deref().unwrap_or_default()),
    };
    command.options(options).attach().on_notice(say::line);
    match (args.no_gate, args.yes) {
        (true, _) => command.no_gate(),
        (_, true) => command.yes(),
        _ => command.on_ask(|verdict| ask(verdict).unwrap_or(false)),
    };
    command
}

/// Puts the gate's question to the person at the terminal, if there is one.
fn ask(verdict: &Verdict) -> io::Result<bool> {
    if !io::stdin().is_terminal() && !io::stderr().is_terminal() {
        return Ok(false);
    }
    let mut terminal = File::options().read(true).write(true).open("/dev/tty")?;
    write!(terminal, "sbx: {}\nsbx: run it anyway? [y/N] ", say::printable(&verdict.reason))?;
    // A terminal hands over one line a read, so the command's own input stays where it is.
    let mut answer = String::new();
    BufReader::new(terminal).read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A shell stops a loop after Ctrl-C only if its child died of the signal. It sees 130 either way.
fn pass_on_interrupt(report: &Report) {
    let was_interrupted =
        report.status == Status::Signaled && report.signal == Some(Signal::INT.as_raw());
    // A session's leader has no shell above it.
    if was_interrupted
        && File::open("/dev/tty").is_ok()
        && io::stderr().is_terminal()
        && getsid(None) != Ok(getpid())
    {
        let _ = kill_process(getpid(), Signal::INT);
    }
}

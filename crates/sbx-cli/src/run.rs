//! `sbx run`.

use sbx::policy::Options;
use sbx::{Command, Report, Stdio};

use crate::args::RunArgs;
use crate::report_file::ReportFile;
use crate::{FAILED, say};

/// Runs the command, reports on it, and returns the exit status.
pub fn run(args: RunArgs) -> u8 {
    let options = Options::from(args.policy);
    let file = args.report.map(|path| ReportFile::open(&path, &options)).transpose();
    let mut command = match (&args.script, args.argv.split_first()) {
        (None, Some((program, arguments))) => Command::new(program).args(arguments).clone(),
        (script, _) => Command::shell(script.as_deref().unwrap_or_default()),
    };
    command.options(options).attach().on_notice(say::line);
    if args.json {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
    }

    let report = match &file {
        Ok(_) => command.status().unwrap_or_else(|error| Report::from(&error)),
        Err(problem) => Report::failed(problem),
    };
    if let Some(error) = &report.error {
        say::line(error);
    }
    let printed = if args.json { say::json(&report) } else { Ok(()) };
    let written = file.ok().flatten().map_or(Ok(()), |file| file.write(&report));
    match printed.and(written) {
        Ok(()) => report.exit_status(),
        Err(cause) => {
            say::line(&format!("cannot write the report: {cause}"));
            FAILED
        }
    }
}

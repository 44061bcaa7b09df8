//! A second name for `sbx`, for machines where another program has the first.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let beside = std::env::current_exe().map(|own| own.with_file_name("sbx"));
    let execute = |program| Command::new(program).args(std::env::args_os().skip(1)).exec();
    let cause: io::Error = beside.map_or_else(|cause| cause, execute);
    eprintln!(
        "sbx: cannot start the `sbx` that belongs beside `sbx-sandbox`: {cause}; install both again"
    );
    // An agent's hook blocks only on this status.
    ExitCode::from(if std::env::args_os().nth(1).is_some_and(|it| it == "hook") { 2 } else { 125 })
}

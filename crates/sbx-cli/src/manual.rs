//! `sbx completions`, `sbx man`, and the examples in `--help`.

use std::path::PathBuf;

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

use crate::args::Cli;
use crate::{Failure, say};

/// One for each command.
const EXAMPLES: [(&str, &str); 21] = [
    ("run", "sbx run --allow-host @npm -c 'npm ci && npm test'"),
    ("check", "sbx check --json -c 'git push --force'"),
    ("rules", "sbx rules --json"),
    ("log", "sbx log --session task-7"),
    ("policy", "sbx policy -p strict"),
    ("why", "sbx why .env"),
    ("verify", "sbx verify -p ci --junit sandbox.xml"),
    ("doctor", "sbx doctor --json"),
    ("learn", "sbx learn -- make test"),
    ("ps", "sbx ps --json"),
    ("stop", "sbx stop task-7"),
    ("diff", "sbx diff --stat"),
    ("apply", "sbx apply --force"),
    ("discard", "sbx discard"),
    ("undo", "sbx undo"),
    ("trust", "sbx trust"),
    ("hook", "sbx hook claude --wrap"),
    ("install", "sbx install claude --wrap"),
    ("uninstall", "sbx uninstall claude"),
    ("mcp", "sbx mcp --undoable --max-steps 500"),
    ("completions", "sbx completions bash"),
];

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell
    shell: Shell,
}

#[derive(Args)]
#[command(after_help = "Example:\n  sbx man | man -l -")]
pub struct ManArgs {
    /// The command whose page to print [default: the overview]
    command: Option<String>,
    /// Write every page into DIR instead
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    dir: Option<PathBuf>,
}

/// The command line with its examples. Only help needs them, so a launch does not pay for this.
pub fn documented() -> Command {
    let with = |command: Command, line: &str| command.after_help(format!("Example:\n  {line}"));
    let all = with(Cli::command(), "sbx run -- cargo test --offline");
    EXAMPLES
        .into_iter()
        .fold(all, |all, (name, line)| all.mut_subcommand(name, |it| with(it, line)))
}

pub fn completions(args: &CompletionsArgs) -> Result<u8, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut documented(), "sbx", &mut script);
    say::out(&String::from_utf8(script)?)?;
    Ok(0)
}

pub fn man(args: &ManArgs) -> Result<u8, Failure> {
    let mut all = documented().disable_help_subcommand(true);
    if let Some(folder) = &args.dir {
        let written =
            std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(all, folder));
        return written
            .map(|()| 0)
            .map_err(|cause| format!("cannot write to {}: {cause}", folder.display()).into());
    }
    all.build();
    let find = |name: &String| {
        all.find_subcommand(name).ok_or_else(|| format!("there is no command `{name}`; see --help"))
    };
    let mut page = Vec::new();
    clap_mangen::Man::new(args.command.as_ref().map_or(Ok(&all), find)?.clone())
        .render(&mut page)?;
    say::out(&String::from_utf8(page)?)?;
    Ok(0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut all = super::documented().disable_help_subcommand(true);
        all.build();
        for command in all.get_subcommands().filter(|it| !it.is_hide_set()).chain([&all]) {
            let help = command
                .get_after_help()
                .unwrap_or_else(|| panic!("{command} has none"))
                .to_string();
            let line = help.lines().nth(1).unwrap().split(" | ").next().unwrap();
            all.clone().try_get_matches_from(shlex::split(line).unwrap()).unwrap();
        }
    }
}

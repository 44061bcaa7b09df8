//! The command line: its commands, and an example of each.

use clap::{Command, CommandFactory, Parser, Subcommand};

use crate::{
    allow, changes, check, doctor, explain, hook, install, kept, learn, log, manual, mcp,
    quarantine, rules, run, tool, verify,
};

/// Run untrusted commands inside a kernel sandbox.
#[derive(Parser)]
#[command(name = "sbx", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// Run a program or a script in the sandbox
    #[command(
        override_usage = "sbx run [OPTIONS] -- PROGRAM [ARG]...\n       sbx run [OPTIONS] -c SCRIPT"
    )]
    Run(run::RunArgs),
    /// Print the gate's verdict on a command, and execute nothing
    #[command(
        override_usage = "sbx check [OPTIONS] -c SCRIPT\n       sbx check [OPTIONS] -- PROGRAM [ARG]...\n       sbx check [OPTIONS] --batch"
    )]
    Check(check::CheckArgs),
    /// List the gate's rules
    Rules(rules::RulesArgs),
    /// Show past runs and verdicts
    Log(log::LogArgs),
    /// Show the resolved policy: grants, masks, protected files, dropped variables
    Policy(explain::ShowArgs),
    /// Say what a run may do with a path, why, and which flag changes that
    Why(explain::WhyArgs),
    /// Test a policy against the real kernel: exit 0 held, 1 violated, 125 inconclusive
    Verify(verify::VerifyArgs),
    /// Find out what this host can enforce, and how to fix the rest: exit 0 if all of it
    Doctor(doctor::DoctorArgs),
    /// Run a command confined, then print the profile lines that its denials call for
    Learn(learn::LearnArgs),
    /// Show a staged or applied change
    Diff(changes::DiffArgs),
    /// Make a staged change real
    Apply(changes::SwapArgs),
    /// Drop a staged change
    Discard(changes::ChangeArgs),
    /// Take back an applied change
    Undo(changes::SwapArgs),
    /// List, show or restore what runs have planted and sbx has moved away
    Quarantine(quarantine::QuarantineArgs),
    /// List the kept sandboxes
    Ps(kept::PsArgs),
    /// End a kept sandbox, with everything in it
    Stop(kept::StopArgs),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    Man(manual::ManArgs),
    /// Let the root's .sbx.toml, as it stands, widen the policy
    Trust(explain::TrustArgs),
    /// Grant more to this root, kept sandboxes included
    Allow(allow::AllowArgs),
    /// Run one of Claude Code's command lines, with its script confined
    #[command(hide = true)]
    ShellPrefix(hook::PrefixArgs),
    /// Print the folder where a kept sandbox's last script ended, or else `.`
    #[command(hide = true)]
    Pwd(kept::StopArgs),
    /// Carry out one call of an agent's tool, for a library
    #[command(hide = true)]
    Tool(tool::CallArgs),
    /// Check an agent's tool call: JSON on stdin, the answer on stdout
    Hook(hook::HookArgs),
    /// Serve confined shell and file tools over the Model Context Protocol
    Mcp(mcp::McpArgs),
    /// Add the hook to an agent's settings
    Install(install::InstallArgs),
    /// Remove the hook from an agent's settings
    Uninstall(install::TargetArgs),
}

/// One for each command.
const EXAMPLES: [(&str, &str); 23] = [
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
    ("quarantine", "sbx quarantine restore 3"),
    ("trust", "sbx trust"),
    ("allow", "sbx allow --allow-host @pypi"),
    ("hook", "sbx hook claude --wrap"),
    ("install", "sbx install claude --wrap"),
    ("uninstall", "sbx uninstall claude"),
    ("mcp", "sbx mcp --undoable --max-steps 500"),
    ("completions", "sbx completions bash"),
];

/// The command line with its examples. Only help needs them, so a launch does not pay for this.
pub fn documented() -> Command {
    let with = |command: Command, line: &str| command.after_help(format!("Example:\n  {line}"));
    let all = with(Cli::command(), "sbx run -- cargo test --offline");
    EXAMPLES
        .into_iter()
        .fold(all, |all, (name, line)| all.mut_subcommand(name, |it| with(it, line)))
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

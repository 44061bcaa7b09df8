//! The groups of arguments that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use sbx::policy::{Options, parse_timeout};
use sbx::tools::Tools;
use sbx::{Cost, Session};

use crate::flags::Flags;

/// Reads one group of arguments from `words`.
pub fn parse<T: Args>(words: &[OsString]) -> Result<T, clap::Error> {
    let command = clap::Command::new("sbx").no_binary_name(true).args_override_self(true);
    T::from_arg_matches(&T::augment_args(command).try_get_matches_from(words)?)
}

#[derive(Args)]
pub struct CommandArgs {
    /// Run SCRIPT with bash (sh where there is none)
    #[arg(short = 'c', value_name = "SCRIPT", allow_hyphen_values = true, conflicts_with = "argv")]
    pub script: Option<OsString>,
    /// The program and its arguments, run with no shell
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "script")]
    pub argv: Vec<OsString>,
    /// Do not check the command's text first; the sandbox holds either way
    #[arg(long)]
    pub no_gate: bool,
    /// Approve the command if the gate asks; one that it denies is still refused
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Ceilings")]
pub struct SessionArgs {
    /// The session that the ceilings count for: 1 to 128 of A-Z a-z 0-9 - _
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = Session::new)]
    session: Option<Session>,
    /// Refuse once the session has had N calls
    #[arg(long, value_name = "N")]
    max_steps: Option<u64>,
    /// Stop and refuse N seconds after the session's first call
    #[arg(long, value_name = "N", value_parser = |text: &str| parse_timeout(text)?.ok_or("leave the flag out for no ceiling".to_owned()))]
    max_seconds: Option<std::time::Duration>,
    /// Refuse a call that would take the session's cost past X
    #[arg(long, value_name = "X")]
    max_cost: Option<Cost>,
    /// What each call costs, in any unit
    #[arg(long, value_name = "X", default_value = "0")]
    pub cost: Cost,
}

impl SessionArgs {
    /// The session that was named. Ceilings for none would silently bound nothing.
    pub fn session(&self) -> Result<Option<Session>, String> {
        let has_ceiling =
            self.max_steps.is_some() || self.max_seconds.is_some() || self.max_cost.is_some();
        match self.session {
            None if has_ceiling => {
                Err("a ceiling counts across runs; name them with --session ID".into())
            }
            None => Ok(None),
            Some(_) => Ok(Some(self.session_or_new())),
        }
    }

    /// The session that was named, or else one that lasts as long as this process.
    pub fn session_or_new(&self) -> Session {
        let mut session = self.session.clone().unwrap_or_else(Session::unique);
        (session.max_steps, session.max_time, session.max_cost) =
            (self.max_steps, self.max_seconds, self.max_cost);
        session
    }
}

#[derive(Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// The writable tree [default: the nearest folder above that holds .git, else this one]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Where the command starts, inside the root
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// workspace, read-only, ci, strict, an agent's name, or a TOML file [default: workspace]
    #[arg(short, long, value_name = "NAME|FILE")]
    profile: Option<OsString>,
    #[command(flatten)]
    pub flags: Flags,
}

impl PolicyArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        (options.root, options.cwd) = (self.root.clone(), self.cwd.clone());
        options.profile = self.profile.clone();
        options.settings = self.flags.0.iter().map(|given| given.setting.clone()).collect();
        options
    }
}

#[derive(Args)]
pub struct ToolArgs {
    /// Do not check a command's text first; the sandbox holds either way
    #[arg(long)]
    no_gate: bool,
    /// Approve every call that would be asked about; one that is denied is still refused
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    pub session: SessionArgs,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

impl ToolArgs {
    /// The tools, with neither a session nor a kept sandbox yet.
    pub fn tools(&self) -> Result<Tools, sbx::Error> {
        let tools = Tools::new(self.policy.options())?.cost(self.session.cost);
        let tools = if self.no_gate { tools.no_gate() } else { tools };
        Ok(if self.yes { tools.yes() } else { tools })
    }
}

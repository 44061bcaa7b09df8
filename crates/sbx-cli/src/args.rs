//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use sbx::policy::{
    Options, Setting, parse_backend, parse_count, parse_memory, parse_port, parse_timeout,
};
use sbx::{Cost, Network, Protection, Session};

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
    Run(RunArgs),
    /// Print the gate's verdict on a command, and execute nothing
    #[command(
        override_usage = "sbx check [OPTIONS] -c SCRIPT\n       sbx check [OPTIONS] -- PROGRAM [ARG]...\n       sbx check [OPTIONS] --batch"
    )]
    Check(crate::check::CheckArgs),
    /// List the gate's rules
    Rules(crate::rules::RulesArgs),
    /// Show past runs and verdicts
    Log(crate::log::LogArgs),
    /// Show the resolved policy: grants, masks, protected files, dropped variables
    Policy(ShowArgs),
    /// Say what a run may do with a path, why, and which flag changes that
    Why(WhyArgs),
    /// Test a policy against the real kernel: exit 0 held, 1 violated, 125 inconclusive
    Verify(crate::verify::VerifyArgs),
    /// Find out what this host can enforce, and how to mend the rest: exit 0 if all of it
    Doctor(crate::doctor::DoctorArgs),
    /// Run a command confined, then print the profile lines that its denials call for
    Learn(crate::learn::LearnArgs),
    /// Show a staged or applied change
    Diff(crate::changes::DiffArgs),
    /// Make a staged change real
    Apply(crate::changes::SwapArgs),
    /// Drop a staged change
    Discard(crate::changes::ChangeArgs),
    /// Take back an applied change
    Undo(crate::changes::SwapArgs),
    /// List the kept sandboxes
    Ps(crate::kept::PsArgs),
    /// End a kept sandbox, with everything in it
    Stop(crate::kept::StopArgs),
    /// Print a shell's completion script
    Completions(crate::manual::CompletionsArgs),
    /// Print the manual page
    Man(crate::manual::ManArgs),
    /// Try one access, for `verify`
    #[command(hide = true)]
    Probe(crate::verify::ProbeArgs),
    /// Let the root's .sbx.toml, as it stands, widen the policy
    Trust(TrustArgs),
    /// Judge an agent's tool call: JSON on stdin, the answer on stdout
    Hook(crate::hook::HookArgs),
    /// Serve confined shell and file tools over the Model Context Protocol
    Mcp(crate::mcp::McpArgs),
    /// Add the hook to an agent's settings
    Install(crate::install::InstallArgs),
    /// Remove the hook from an agent's settings
    Uninstall(crate::install::TargetArgs),
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub command: CommandArgs,
    /// Capture the output and print one JSON report
    #[arg(long)]
    pub json: bool,
    /// Write the JSON report to FILE
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Record what the command is denied, and print the first few
    #[arg(long)]
    pub explain: bool,
    /// Share one sandbox, with its loopback, temp files and background jobs, among the runs of --session
    #[arg(long, requires = "session")]
    pub keep: bool,
    /// Leave the root untouched, and stage the changes for `sbx diff` and `sbx apply`
    #[arg(long, conflicts_with = "undoable")]
    pub preview: bool,
    #[command(flatten)]
    pub policy: PolicyArgs,
    #[command(flatten)]
    pub ceilings: SessionArgs,
}

#[derive(Args)]
pub struct CommandArgs {
    /// Run SCRIPT with bash (sh where there is none)
    #[arg(short = 'c', value_name = "SCRIPT", allow_hyphen_values = true, conflicts_with = "argv")]
    pub script: Option<OsString>,
    /// The program and its arguments, run with no shell
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "script")]
    pub argv: Vec<OsString>,
    /// Do not judge the command's text first; the sandbox holds either way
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
pub struct ShowArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

#[derive(Args)]
pub struct WhyArgs {
    /// The path, which need not exist
    pub path: PathBuf,
    #[command(flatten)]
    pub show: ShowArgs,
}

#[derive(Args)]
pub struct TrustArgs {
    /// The root whose file to trust [default: as for `run`]
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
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
    /// workspace, read-only, ci, strict, claude, codex, gemini, or a TOML file [default: workspace]
    #[arg(short, long, value_name = "NAME|FILE")]
    profile: Option<OsString>,
    /// Let the command read PATH
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let the command change PATH
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Hide the content of matching files (gitignore syntax)
    #[arg(long, value_name = "GLOB")]
    mask: Vec<OsString>,
    /// Show matching files as they are
    #[arg(long, value_name = "GLOB")]
    unmask: Vec<OsString>,
    /// Make matching files read-only
    #[arg(long, value_name = "GLOB")]
    protect: Vec<OsString>,
    /// Let matching protected files change
    #[arg(long, value_name = "GLOB")]
    unprotect: Vec<OsString>,
    /// Pass or set a variable, even a secret one
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// The network [default: off]
    #[arg(long)]
    net: Option<Net>,
    /// Reach a host through the proxy: example.com, *.example.com, example.com:8080, or @npm, @pypi, @crates, @go, @github
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Reach one TCP port of the host's loopback
    #[arg(long, value_name = "PORT", value_delimiter = ',', value_parser = parse_port)]
    allow_port: Vec<u16>,
    /// Let the host reach one TCP port of the run
    #[arg(long, value_name = "PORT", value_delimiter = ',', value_parser = parse_port)]
    publish: Vec<u16>,
    /// Reach one Unix socket of the host
    #[arg(long, value_name = "PATH")]
    allow_socket: Vec<PathBuf>,
    /// The time limit: 90, 90s, 5m or none [default: the profile's]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = |text: &str| parse_timeout(text).map(Setting::Timeout))]
    timeout: Option<Setting>,
    /// The memory of all processes together: 512M, 4G or none
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = |text: &str| parse_memory(text).map(Setting::Memory))]
    memory: Option<Setting>,
    /// The number of processes and threads, or none
    #[arg(long, value_name = "N", allow_hyphen_values = true, value_parser = |text: &str| parse_count(text).map(Setting::MaxProcs))]
    max_procs: Option<Setting>,
    /// auto, namespaces or broker [default: $SBX_BACKEND, else auto]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| parse_backend(text).map(Setting::Backend))]
    backend: Option<Setting>,
    /// Keep what a run replaces in the root, for `sbx undo`
    #[arg(long)]
    undoable: bool,
    /// Behave as if there were no terminal: never prompt, keep the timeout
    #[arg(long)]
    non_interactive: bool,
    /// Run even if this host lacks the named protection
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_missing: Vec<Protection>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Net {
    /// Only the run's own loopback
    Off,
    /// The host's network, unfiltered
    Host,
}

impl From<PolicyArgs> for Options {
    fn from(args: PolicyArgs) -> Self {
        let mut options = Self::default();
        (options.root, options.cwd, options.profile) = (args.root, args.cwd, args.profile);
        let settings = &mut options.settings;
        settings.extend(args.read.into_iter().map(Setting::Read));
        settings.extend(args.write.into_iter().map(Setting::Write));
        settings.extend(args.mask.into_iter().map(Setting::Mask));
        settings.extend(args.unmask.into_iter().map(Setting::Unmask));
        settings.extend(args.protect.into_iter().map(Setting::Protect));
        settings.extend(args.unprotect.into_iter().map(Setting::Unprotect));
        settings.extend(args.env.iter().map(|text| Setting::env(text)));
        settings.extend(args.allow_host.into_iter().map(Setting::AllowHost));
        settings.extend(args.allow_port.into_iter().map(Setting::AllowPort));
        settings.extend(args.publish.into_iter().map(Setting::Publish));
        settings.extend(args.allow_socket.into_iter().map(Setting::AllowSocket));
        settings.extend(args.net.map(|net| match net {
            Net::Off => Setting::Net(Network::Off),
            Net::Host => Setting::Net(Network::Host),
        }));
        settings.extend(
            [args.timeout, args.memory, args.max_procs, args.backend].into_iter().flatten(),
        );
        settings.extend(args.undoable.then_some(Setting::Undoable(true)));
        settings.extend(args.non_interactive.then_some(Setting::Interactive(false)));
        settings.extend(args.allow_missing.into_iter().map(Setting::AllowMissing));
        options
    }
}

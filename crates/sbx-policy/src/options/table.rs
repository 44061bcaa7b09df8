//! The option table. To add an option, add an entry here, and a field of [`Policy`] for it to set.
//!
//! An entry begins with a variant of [`Setting`], whose doc comment is also the option's meaning in
//! `docs/profiles.md`. Its fields have names, by which `apply` and `widens` use them. Then come:
//!
//! | line | holds |
//! |---|---|
//! | `key` (optional) | its key in a policy file |
//! | `see` (optional) | the page under `docs/` that says more |
//! | `value` | its [type](super::Value) from `value.rs`, with the function that makes the setting; free text is `Scalar("text", \|it\| Ok(Setting::X(it.into())))` |
//! | `flag` (optional) | `Flag::new(name, value name, help)`, or `Flag::switch(name, value, help)`; if it widens, `.granting(...)` says how in plain words |
//! | `apply` | what it does to the policy; `source` is the [`Source`] that the setting came from |
//! | `widens` | its [trust rule](Widens), or whether it needs `sbx trust` in a `.sbx.toml`: `Always`, `Never`, or `If` with a test of the policy so far |
//! | `join` | its [join rule](super::Join): `Match(part, text)` if it shapes the sandbox, where a refusal names `part` and `text` is compared; `Checked` if the joining code compares it; or else `Free` |
//! | `show` (optional) | its value as JSON, for `sbx policy` |
//!
//! The lines come in that order. The settings of one layer apply in the order of the entries, so
//! `unmask` must stay after `mask`, for example.
//!
//! `UPDATE_DOCS=1 cargo test -p sbx-policy --test docs` rewrites the tables in the docs.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use sbx_fs::resolve;
use sbx_plan::{Backend, Network, Protection, os_path};
use serde_json::json;

use super::source::Source;
use super::spec::Join::{Checked, Free, Match};
use super::spec::{Flag, Spec, Widens, options};
use super::value::Value::{
    Assignments, Command, Groups, List, Path, Paths, Patterns, Ports, Scalar, Secrets, Switch,
    Words,
};
use super::value::split_assignment;
use crate::config::review::{Cost, Need};
use crate::config::secret::Secret;
use crate::config::units::{
    parse_backend, parse_count, parse_lifetime, parse_memory, parse_network, parse_size,
    parse_timeout,
};
use crate::error::Error;
use crate::origin::Origin;
use crate::pattern::Effect;
use crate::policy::Policy;

options! {
    /// Whether the root may change.
    RootWritable(on: bool) {
        key: "root_writable",
        value: Switch(Setting::RootWritable),
        apply: |policy, _| policy.root_writable = on,
        widens: If(|policy| *on && !policy.root_writable),
        join: Match("root", |policy| text(policy.root_writable)),
    }

    /// Whether git's folders in the root may change.
    GitWritable(on: bool) {
        key: "git_writable",
        value: Switch(Setting::GitWritable),
        apply: |policy, _| policy.git_writable = on,
        widens: If(|policy| *on && !policy.git_writable),
        join: Match("root", |policy| text(policy.git_writable)),
    }

    /// A file, tree or device to read. It must exist, and is searched for secrets.
    Read(#[serde(with = "os_path")] path: PathBuf) {
        key: "read",
        value: Paths(Setting::Read),
        flag: Flag::new("--read", "PATH", "Let the command read PATH")
            .granting("read {}"),
        apply: |policy, source| policy.read.push(source.path(&policy.host, &path)?),
        widens: Always,
        join: Match("grants", |policy| text(real(&policy.read))),
    }

    /// A file, tree or device to change. It must exist, and is searched for secrets.
    Write(#[serde(with = "os_path")] path: PathBuf) {
        key: "write",
        value: Paths(Setting::Write),
        flag: Flag::new("--write", "PATH", "Let the command change PATH")
            .granting("read and change {}"),
        apply: |policy, source| policy.write.push(source.path(&policy.host, &path)?),
        widens: Always,
        join: Match("grants", |policy| text(real(&policy.write))),
    }

    /// Whether the command may use the machine's GPUs, through CUDA or ROCm.
    Gpu(on: bool) {
        key: "gpu",
        see: "hosts.md#devices",
        value: Switch(Setting::Gpu),
        flag: Flag::switch("--gpu", true, "Let the command use the GPUs, through CUDA or ROCm")
            .granting("use the GPUs"),
        apply: |policy, _| policy.gpu = on,
        widens: If(|policy| *on && !policy.gpu),
        join: Match("grants", |policy| text(policy.gpu)),
    }

    /// A writable folder for the command's own state, which is created whenever the policy is
    /// resolved. The files at its top are not masked. A later one replaces it and its links.
    State(#[serde(with = "os_path")] path: PathBuf) {
        key: "state",
        value: Path(Setting::State),
        apply: |policy, source| source.set_state(policy, &path)?,
        widens: Always,
        join: Match("grants", |policy| text(policy.own_state.as_ref().map(|it| &it.folder))),
    }

    /// A path that is readable and unmasked if it exists, through a protected symlink of the same
    /// name in `state`. A missing one that ends in `/` is an empty folder there.
    StateLinks(#[serde(with = "os_path")] path: PathBuf) {
        key: "state_links",
        value: Paths(Setting::StateLinks),
        apply: |policy, source| source.add_state_link(policy, &path)?,
        widens: Always,
        join: Match("grants", |policy| {
            set(policy.own_state.iter().flat_map(|it| &it.links).map(|link| &link.path))
        }),
    }

    /// A system folder, which is readable if it exists, and is not searched.
    System(#[serde(with = "os_path")] path: PathBuf) {
        key: "system",
        value: Paths(Setting::System),
        apply: |policy, source| policy.system.push(source.path(&policy.host, &path)?),
        widens: Always,
        join: Match("system folders", |policy| text(real(&policy.system))),
    }

    /// Whether what tool files name, `toolchains`, the folders on `PATH` and git's global settings are shown.
    UseToolchains(on: bool) {
        key: "use_toolchains",
        value: Switch(Setting::UseToolchains),
        apply: |policy, _| policy.use_toolchains = on,
        widens: If(|policy| *on && !policy.use_toolchains),
        join: Match("toolchains", |policy| text(policy.use_toolchains)),
    }

    /// A toolchain, which is readable if it exists, and is not searched.
    Toolchains(#[serde(with = "os_path")] path: PathBuf) {
        key: "toolchains",
        see: "home.md#what-shows-through",
        value: Paths(Setting::Toolchains),
        apply: |policy, source| policy.toolchains.push(source.path(&policy.host, &path)?),
        widens: Always,
        join: Match("toolchains", toolchains),
    }

    /// Whether the root has a home folder of its own, which keeps its caches between runs.
    KeepCaches(on: bool) {
        key: "keep_caches",
        see: "home.md#caches",
        value: Switch(Setting::KeepCaches),
        apply: |policy, _| policy.keep_caches = on,
        widens: If(|policy| *on && !policy.keep_caches),
        join: Match("caches", |policy| text(policy.keep_caches)),
    }

    /// The bound on this root's home folder with its caches, in bytes.
    CacheSize(bytes: u64) {
        key: "cache_size",
        see: "home.md#caches",
        value: Scalar("size", |text| parse_size(text).map(Setting::CacheSize)),
        apply: |policy, _| policy.cache_size = bytes,
        widens: If(|policy| *bytes > policy.cache_size),
        join: Free,
    }

    /// A folder of your own `~/.cache` to show.
    SharedCaches(#[serde(with = "os_path")] name: PathBuf) {
        key: "shared_caches",
        see: "home.md#caches",
        value: Words("names", |name| Ok(Setting::SharedCaches(name.into()))),
        apply: |policy, source| policy.shared_caches.push(source.cache_name(name)?),
        widens: Always,
        join: Match("caches", |policy| set(&policy.shared_caches)),
    }

    /// A pattern for secret files.
    Mask(glob: OsString) {
        key: "mask",
        see: "profiles.md#patterns",
        value: Patterns(Setting::Mask),
        flag: Flag::new("--mask", "GLOB", "Hide the content of matching files (gitignore syntax)"),
        apply: |policy, source| source.add_mask(policy, &glob, Effect::Select)?,
        widens: If(|_| is_exception(glob)),
        join: Match("masks", |policy| policy.masks.fingerprint()),
    }

    /// A pattern for files that are secret only if they hold a private key.
    MaskKeys(glob: OsString) {
        key: "mask_keys",
        value: Patterns(Setting::MaskKeys),
        apply: |policy, source| source.add_mask(policy, &glob, Effect::SelectKey)?,
        widens: If(|_| is_exception(glob)),
        join: Match("masks", |policy| policy.masks.fingerprint()),
    }

    /// A pattern for files that are neither masked nor redacted.
    Unmask(glob: OsString) {
        key: "unmask",
        value: Patterns(Setting::Unmask),
        flag: Flag::new("--unmask", "GLOB", "Show matching files as they are")
            .granting("read the secrets in {}"),
        apply: |policy, source| {
            source.add_pattern(&policy.host, &mut policy.masks, &glob, Effect::ExceptTree)?
        },
        widens: Always,
        join: Match("masks", |policy| policy.masks.fingerprint()),
    }

    /// A pattern for settings files that read without their credentials.
    Redact(glob: OsString) {
        key: "redact",
        value: Patterns(Setting::Redact),
        apply: |policy, source| {
            source.add_pattern(&policy.host, &mut policy.redactions, &glob, Effect::Select)?
        },
        widens: If(|_| is_exception(glob)),
        join: Match("masks", |policy| policy.redactions.fingerprint()),
    }

    /// A dependency folder that the search for secrets does not enter: its name, or the last names
    /// of its path, as in `target/*/deps`.
    Skip(name: OsString) {
        key: "skip",
        value: Words("names", |name| Ok(Setting::Skip(name.into()))),
        apply: |policy, _| policy.skip.push(name),
        widens: Always,
        join: Match("masks", |policy| text(&policy.skip)),
    }

    /// A pattern for files that are read-only if they exist, and quarantined if a run creates them.
    Protect(glob: OsString) {
        key: "protect",
        value: Patterns(Setting::Protect),
        flag: Flag::new("--protect", "GLOB", "Make matching files read-only"),
        apply: |policy, source| {
            source.add_pattern(&policy.host, &mut policy.protections, &glob, Effect::Select)?
        },
        widens: If(|_| is_exception(glob)),
        join: Match("protected files", |policy| policy.protections.fingerprint()),
    }

    /// A pattern for files that are not protected.
    Unprotect(glob: OsString) {
        key: "unprotect",
        value: Patterns(Setting::Unprotect),
        flag: Flag::new("--unprotect", "GLOB", "Let matching protected files change")
            .granting("change the protected {}, which programs outside the sandbox obey"),
        apply: |policy, source| {
            source.add_pattern(&policy.host, &mut policy.protections, &glob, Effect::ExceptTree)?
        },
        widens: Always,
        join: Match("protected files", |policy| policy.protections.fingerprint()),
    }

    /// A variable to set, or to pass on if there is no value, even if it looks secret.
    Env(name: OsString, value: Option<OsString>) {
        key: "env",
        value: Assignments(Setting::Env),
        flag: Flag::new("--env", "NAME[=VALUE]", "Pass or set a variable, even a secret one")
            .granting("get the variable {}"),
        apply: |policy, source| {
            policy.credentials.remove(&name);
            source.check(policy.env.set(name, value))?
        },
        widens: Always,
        join: Match("variables", |policy| text(policy.env.fingerprint())),
    }

    /// A pattern for variables to drop.
    DropEnv(glob: String) {
        key: "drop_env",
        see: "profiles.md#the-environment",
        value: Words("name patterns", |glob| Ok(Setting::DropEnv(glob.into()))),
        apply: |policy, source| source.check(policy.env.drop_matching(&glob))?,
        widens: Never,
        join: Match("variables", |policy| text(policy.env.fingerprint())),
    }

    /// A pattern for variables that an earlier `drop_env` is not to drop.
    KeepEnv(glob: String) {
        key: "keep_env",
        value: Words("name patterns", |glob| Ok(Setting::KeepEnv(glob.into()))),
        apply: |policy, source| source.check(policy.env.keep_matching(&glob))?,
        widens: Always,
        join: Match("variables", |policy| text(policy.env.fingerprint())),
    }

    /// Patterns for the only variables to keep.
    OnlyEnv(globs: Vec<String>) {
        key: "only_env",
        value: List("name patterns", Setting::OnlyEnv),
        apply: |policy, source| source.check(policy.env.only_matching(&globs))?,
        widens: Never,
        join: Match("variables", |policy| text(policy.env.fingerprint())),
    }

    /// Whether the command reaches only its own loopback servers, or the machine's whole network.
    Net(network: Network) {
        key: "net",
        value: Scalar("`off` or `host`", |text| parse_network(text).map(Setting::Net)),
        flag: Flag {
            choices: &[
                ("off", "Only the run's own loopback"),
                ("host", "The machine's network, unfiltered"),
            ],
            ..Flag::new("--net", "NET", "The network [default: off]")
            .granting("have the network `{}` (`host` is all of yours, unfiltered)")
        },
        apply: |policy, _| policy.network = network,
        widens: If(|policy| ![Network::Off, policy.network].contains(network)),
        join: Match("network", |policy| text(policy.network)),
    }

    /// A host to reach through the proxy, or `@` and the name of a group of hosts.
    AllowHost(host: String) {
        key: "allow_hosts",
        see: "network.md",
        value: Words("hosts", |host| Ok(Setting::AllowHost(host.into()))),
        flag: Flag::new(
            "--allow-host",
            "HOST[:PORT]",
            "Reach a host through the proxy: example.com, *.example.com, example.com:8080, \
             or @npm, @pypi, @crates, @go, @github",
        )
            .granting("connect to {}"),
        apply: |policy, source| policy.network_rules.hosts.push((host, source.origin.clone())),
        widens: Always,
        join: Match("network", |policy| set(hosts(policy))),
        show: |policy| hosts(policy).collect(),
    }

    /// Whether a connection to a host that is not allowed waits for the user's answer.
    AskHosts(on: bool) {
        key: "ask_hosts",
        see: "approvals.md#asking-about-hosts",
        value: Switch(Setting::AskHosts),
        flag: Flag::switch(
            "--ask-hosts",
            true,
            "Ask about each host that is not allowed, at a terminal or over MCP",
        )
            .granting("ask you about each host that it wants"),
        apply: |policy, _| policy.network_rules.asks = on,
        widens: If(|policy| *on && !policy.network_rules.asks),
        join: Match("network", |policy| text(policy.network_rules.asks)),
    }

    /// A group of hosts, by name.
    HostGroup(name: String, hosts: Vec<String>) {
        key: "host_groups",
        see: "network.md",
        value: Groups(Setting::HostGroup),
        apply: |policy, _| drop(policy.network_rules.groups.insert(name, hosts)),
        widens: Always,
        join: Match("network", |policy| set(hosts(policy))),
    }

    /// A credential that the command can use and cannot see, by the name of its variable.
    Secret(secret: Box<Secret>) {
        key: "secrets",
        see: "credentials.md#the-long-form",
        value: Secrets(Setting::Secret),
        apply: |policy, source| source.add_secret(policy, *secret)?,
        widens: Always,
        join: Match("credentials", |policy| text(secrets(policy).collect::<Vec<_>>())),
        show: |policy| {
            let hosts = |it: &Secret| [&it.hosts[..], &it.hosts_if_allowed].concat().join(",");
            secrets(policy).map(|it| format!("{}={}", it.name, hosts(it))).collect()
        },
    }

    /// The short form of a secret, `NAME=HOST`, or `@` and the name of a group of secrets.
    UseSecret(short: String) {
        key: "use_secrets",
        see: "credentials.md",
        value: Words("`NAME=HOST` or `@GROUP` items", |short| Ok(Setting::UseSecret(short.into()))),
        flag: Flag::new(
            "--secret",
            "NAME=HOST[:PORT]",
            "Give the command a placeholder for the variable NAME, which becomes the real value in \
             requests to HOST; or @github, @gitlab, @npm, @pypi, @crates",
        )
            .granting("use the secret {} without seeing it; its host gets the real value"),
        apply: |policy, source| {
            for secret in source.check(policy.credentials.named(&short))? {
                source.add_secret(policy, secret)?;
            }
        },
        widens: Always,
        join: Match("credentials", |policy| text(secrets(policy).collect::<Vec<_>>())),
    }

    /// A host to log in to with the user's SSH agent.
    AllowSsh(host: String) {
        key: "allow_ssh",
        see: "credentials.md#ssh",
        value: Words("hosts", |host| Ok(Setting::AllowSsh(host.into()))),
        flag: Flag::new("--allow-ssh", "HOST[:PORT]", "Log in to one host with your SSH agent")
            .granting("log in to {} as you, over SSH"),
        apply: |policy, source| policy.credentials.ssh_hosts.push((host, source.origin.clone())),
        widens: Always,
        join: Match("credentials", |policy| set(ssh_hosts(policy))),
        show: |policy| ssh_hosts(policy).collect(),
    }

    /// Whether git may sign commits and tags with the user's SSH key.
    AllowSigning(on: bool) {
        key: "allow_signing",
        see: "credentials.md#signing",
        value: Switch(Setting::AllowSigning),
        flag: Flag::switch("--allow-signing", true, "Let git sign commits with your SSH key")
            .granting("sign commits and tags as you"),
        apply: |policy, _| policy.credentials.signing = on,
        widens: If(|policy| *on && !policy.credentials.signing),
        join: Match("credentials", |policy| text(policy.credentials.signing)),
    }

    /// A TCP port of the machine's loopback to reach.
    AllowPort(port: u16) {
        key: "allow_ports",
        see: "network.md",
        value: Ports(Setting::AllowPort),
        flag: Flag::new("--allow-port", "PORT", "Reach one TCP port of the machine's loopback")
            .granting("connect to port {} of this machine"),
        apply: |policy, _| policy.network_rules.ports.push(port),
        widens: Always,
        join: Match("network", |policy| text(&policy.network_rules.ports)),
        show: |policy| json!(policy.network_rules.ports),
    }

    /// A TCP port of the run to show on the machine's loopback.
    Publish(port: u16) {
        key: "publish",
        see: "network.md",
        value: Ports(Setting::Publish),
        flag: Flag::new("--publish", "PORT", "Let programs outside reach one TCP port of the run")
            .granting("serve port {} on this machine"),
        apply: |policy, _| policy.network_rules.published.push(port),
        widens: Always,
        join: Match("network", |policy| text(&policy.network_rules.published)),
        show: |policy| json!(policy.network_rules.published),
    }

    /// A Unix socket outside the sandbox to reach.
    AllowSocket(#[serde(with = "os_path")] path: PathBuf) {
        key: "allow_sockets",
        see: "network.md",
        value: Paths(Setting::AllowSocket),
        flag: Flag::new("--allow-socket", "PATH", "Reach one Unix socket outside the sandbox")
            .granting("use the socket {}, and all that its server can do"),
        apply: |policy, source| policy.sockets.push(source.path(&policy.host, &path)?),
        widens: Always,
        join: Match("network", |policy| text(real(&policy.sockets))),
        show: |policy| policy.sockets().map(|path| path.to_string_lossy()).collect(),
    }

    /// When to stop the command. Unless a built-in profile sets it, it applies at a terminal too.
    Timeout(limit: Option<Duration>) {
        key: "timeout",
        value: Scalar("time", |text| parse_timeout(text).map(Setting::Timeout)),
        flag: Flag::new(
            "--timeout",
            "TIME",
            "The time limit: 90, 90s, 5m or none [default: the profile's]",
        )
            .granting("run with the time limit {}"),
        apply: |policy, source| {
            policy.timeout = limit;
            policy.is_timeout_own = !matches!(source.origin, Origin::Profile(_));
            policy.timeout_at_terminal |= policy.is_timeout_own;
        },
        widens: If(|policy| exceeds(*limit, policy.timeout)),
        join: Free,
    }

    /// Whether the timeout also applies when stdin is a terminal.
    TimeoutAtTerminal(on: bool) {
        key: "timeout_at_terminal",
        value: Switch(Setting::TimeoutAtTerminal),
        apply: |policy, _| policy.timeout_at_terminal = on,
        widens: If(|policy| !on && policy.timeout_at_terminal),
        join: Free,
    }

    /// The bound on the memory of all processes together, in bytes.
    Memory(bytes: Option<u64>) {
        key: "memory",
        see: "hosts.md#limits-on-memory-and-processes",
        value: Scalar("size", |text| parse_memory(text).map(Setting::Memory)),
        flag: Flag::new(
            "--memory",
            "SIZE",
            "The memory of all processes together: 512M, 4G or none",
        ),
        apply: |policy, _| policy.limits.memory = bytes,
        widens: If(|policy| exceeds(*bytes, policy.limits.memory)),
        join: Match("limits", |policy| text(policy.limits.memory)),
        show: |policy| json!(policy.limits.memory),
    }

    /// The bound on the number of processes and threads.
    MaxProcs(count: Option<u32>) {
        key: "max_procs",
        see: "hosts.md#limits-on-memory-and-processes",
        value: Scalar("number", |text| parse_count(text).map(Setting::MaxProcs)),
        flag: Flag::new("--max-procs", "N", "The number of processes and threads, or none"),
        apply: |policy, _| policy.limits.processes = count,
        widens: If(|policy| exceeds(*count, policy.limits.processes)),
        join: Match("limits", |policy| text(policy.limits.processes)),
        show: |policy| json!(policy.limits.processes),
    }

    /// Whether the command may trace its own processes.
    Ptrace(on: bool) {
        key: "ptrace",
        value: Switch(Setting::Ptrace),
        apply: |policy, _| policy.ptrace = on,
        widens: If(|policy| *on && !policy.ptrace),
        join: Match("limits", |policy| text(policy.ptrace)),
    }

    /// The mechanism. By default it is the first that works.
    Backend(backend: Option<Backend>) {
        key: "backend",
        see: "hosts.md",
        value: Scalar("`auto`, `namespaces` or `broker`", |text| {
            parse_backend(text).map(Setting::Backend)
        }),
        flag: Flag::new(
            "--backend",
            "NAME",
            "auto, namespaces or broker [default: $SBX_BACKEND, else auto]",
        ),
        apply: |policy, _| policy.backend = backend,
        // The broker has one wall where the namespaces have two.
        widens: If(|policy| ![policy.backend, Some(Backend::Namespaces)].contains(backend)),
        join: Checked,
    }

    /// How long a kept sandbox lasts without a run.
    KeepIdle(time: Duration) {
        key: "keep_idle",
        see: "kept.md",
        value: Scalar("time", |text| parse_lifetime(text).map(Setting::KeepIdle)),
        apply: |policy, _| policy.keep_idle = time,
        widens: If(|policy| *time > policy.keep_idle),
        join: Free,
    }

    /// Whether what a run changes in the root can be undone.
    Undoable(on: bool) {
        key: "undoable",
        see: "undo.md",
        value: Switch(Setting::Undoable),
        flag: Flag::switch(
            "--undoable",
            true,
            "Keep what a run replaces in the root, for `sbx undo`",
        ),
        apply: |policy, _| policy.undoable = on,
        widens: If(|policy| !on && policy.undoable),
        join: Match("undo", |policy| text(policy.undoable)),
    }

    // Only `sbx run` has the flag, so it is declared there.
    /// Leaves the root as it is, and stages the changes. This one has no profile key.
    Preview {
        value: Switch(|_| Setting::Preview),
        apply: |policy, _| policy.preview = true,
        widens: Never,
        join: Checked,
    }

    /// How long changes are kept.
    UndoAge(age: Duration) {
        key: "undo_age",
        see: "undo.md",
        value: Scalar("time", |text| parse_lifetime(text).map(Setting::UndoAge)),
        apply: |policy, _| policy.undo_bounds.0 = age,
        // Less would lose the means to undo, and more would fill the disk.
        widens: Always,
        join: Free,
    }

    /// The bound on a root's kept changes, in bytes.
    UndoSize(bytes: u64) {
        key: "undo_size",
        see: "undo.md",
        value: Scalar("size", |text| parse_size(text).map(Setting::UndoSize)),
        apply: |policy, _| policy.undo_bounds.1 = bytes,
        // Less would lose the means to undo, and more would fill the disk.
        widens: Always,
        join: Free,
    }

    /// Whether the command may use the terminal.
    Interactive(on: bool) {
        key: "interactive",
        value: Switch(Setting::Interactive),
        flag: Flag::switch(
            "--non-interactive",
            false,
            "Behave as if there were no terminal: never prompt, keep the timeout",
        ),
        apply: |policy, _| policy.interactive = on,
        widens: If(|policy| *on && !policy.interactive),
        join: Free,
    }

    /// A protection to do without if the machine lacks it.
    AllowMissing(protection: Protection) {
        key: "allow_missing",
        see: "security.md#promises",
        value: Words("names", |name| name.parse().map(Setting::AllowMissing)),
        flag: Flag::new(
            "--allow-missing",
            "NAME",
            "Run even if this machine lacks the named protection",
        )
            .granting("run without the protection `{}` if this machine lacks it"),
        apply: |policy, _| policy.waived.push(protection),
        widens: Always,
        join: Match("limits", |policy| text(&policy.waived)),
    }

    /// What `run_tests` runs, in place of the command that it detects.
    TestCommand(words: Vec<OsString>) {
        key: "test_command",
        see: "mcp.md",
        value: Command(Setting::TestCommand),
        apply: |policy, _| policy.test_command = words,
        // The test command runs confined, like any other.
        widens: Never,
        join: Free,
    }

    /// What a tool call that only reads needs before it goes ahead.
    ReviewRead(need: Need) {
        key: "review_read",
        see: "mcp.md#review-and-ceilings",
        value: Scalar("`proceed`, `ask` or 0 to 1", |text| text.parse().map(Setting::ReviewRead)),
        apply: |policy, _| policy.review.read = need,
        widens: If(|policy| *need < policy.review.read),
        join: Free,
    }

    /// What a tool call that writes needs before it goes ahead.
    ReviewWrite(need: Need) {
        key: "review_write",
        see: "mcp.md#review-and-ceilings",
        value: Scalar("`proceed`, `ask` or 0 to 1", |text| text.parse().map(Setting::ReviewWrite)),
        apply: |policy, _| policy.review.write = Some(need),
        widens: If(|policy| *need < policy.review.write()),
        join: Free,
    }

    /// The judge, a program that reviews tool calls.
    Judge(words: Vec<OsString>) {
        key: "judge",
        see: "mcp.md#review-and-ceilings",
        value: Command(Setting::Judge),
        apply: |policy, _| policy.review.judge = words,
        widens: Always,
        join: Free,
    }

    /// How long the judge may take.
    JudgeTimeout(time: Duration) {
        key: "judge_timeout",
        see: "mcp.md#review-and-ceilings",
        value: Scalar("time", |text| {
            let time = parse_timeout(text)?.ok_or("the judge needs a deadline; write 10s")?;
            Ok(Setting::JudgeTimeout(time))
        }),
        apply: |policy, _| policy.review.judge_timeout = time,
        widens: Always,
        join: Free,
    }

    /// What to reserve for each of the judge's answers.
    JudgeCost(cost: Cost) {
        key: "judge_cost",
        see: "mcp.md#review-and-ceilings",
        value: Scalar("number", |text| text.parse().map(Setting::JudgeCost)),
        apply: |policy, _| policy.review.judge_cost = cost,
        widens: Always,
        join: Free,
    }
}

impl Setting {
    /// Reads `NAME` or `NAME=VALUE`.
    pub fn env(text: &OsStr) -> Self {
        let (name, value) = split_assignment(text);
        Self::Env(name, value)
    }
}

fn is_exception(glob: &OsStr) -> bool {
    glob.as_encoded_bytes().starts_with(b"!")
}

/// Whether `limit` is higher than `current`. `None` is no limit.
fn exceeds<T: Ord>(limit: Option<T>, current: Option<T>) -> bool {
    current.is_some_and(|current| limit.is_none_or(|limit| limit > current))
}

/// A value as the text that a join compares.
fn text(value: impl Debug) -> String {
    format!("{value:?}")
}

/// Like [`text`], for a list in which order and repetition do not matter.
fn set(items: impl IntoIterator<Item: Ord + Debug>) -> String {
    text(BTreeSet::from_iter(items))
}

/// The real paths of `grants`.
fn real<'a>(grants: impl IntoIterator<Item = &'a (PathBuf, Origin)>) -> BTreeSet<PathBuf> {
    let real = |(path, _): &(PathBuf, _)| resolve(path).map_or(path.clone(), |it| it.path);
    grants.into_iter().map(real).collect()
}

fn hosts(policy: &Policy) -> impl Iterator<Item = &str> {
    policy.network_rules.hosts.iter().map(|(host, _)| host.as_str())
}

fn secrets(policy: &Policy) -> impl Iterator<Item = &Secret> {
    policy.credentials.secrets.iter().map(|(secret, _)| secret)
}

fn ssh_hosts(policy: &Policy) -> impl Iterator<Item = &str> {
    policy.credentials.ssh_hosts.iter().map(|(host, _)| host.as_str())
}

/// A built-in profile finds toolchains through variables such as `VIRTUAL_ENV`, which differ from
/// shell to shell as `PATH` does. So those count by the name of their profile.
fn toolchains(policy: &Policy) -> String {
    let (found, named): (Vec<_>, Vec<_>) =
        policy.toolchains.iter().partition(|(_, origin)| matches!(origin, Origin::Profile(_)));
    let profiles: BTreeSet<_> = found.iter().map(|(_, origin)| origin.to_string()).collect();
    let tools: Vec<_> = policy.tools.iter().filter_map(|tool| tool.digest.as_ref()).collect();
    text((tools, policy.use_toolchains.then(|| (profiles, real(named)))))
}

//! The methods of [`Command`] that set its policy.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use sbx_policy::{Options, Setting};

use super::Command;
use crate::{Backend, Network, Protection};

/// Each of these is the flag of `sbx run` with the same name.
impl Command {
    /// Sets a variable, even one that looks secret.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.setting(Setting::Env(name.as_ref().into(), Some(value.as_ref().into())))
    }

    /// Passes on one of the caller's variables, even one that looks secret.
    pub fn env_pass(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.setting(Setting::Env(name.as_ref().into(), None))
    }

    /// Drops the caller's variables whose names match `pattern`.
    pub fn env_remove(&mut self, pattern: impl Into<String>) -> &mut Self {
        self.setting(Setting::DropEnv(pattern.into()))
    }

    /// Passes on none of the caller's variables.
    pub fn env_clear(&mut self) -> &mut Self {
        self.setting(Setting::OnlyEnv(Vec::new()))
    }

    /// Sets where the command starts, which must be inside the root.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.options.cwd = Some(folder.as_ref().into());
        self
    }

    /// Sets the writable tree. By default it is the checkout around the current folder.
    pub fn root(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.options.root = Some(folder.as_ref().into());
        self
    }

    /// Selects a built-in profile or a TOML file.
    pub fn profile(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.options.profile = Some(name.as_ref().into());
        self
    }

    /// Makes `path` readable.
    pub fn read(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.setting(Setting::Read(path.as_ref().into()))
    }

    /// Makes `path` writable.
    pub fn write(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.setting(Setting::Write(path.as_ref().into()))
    }

    /// Masks what the gitignore-style `pattern` matches.
    pub fn mask(&mut self, pattern: impl AsRef<OsStr>) -> &mut Self {
        self.setting(Setting::Mask(pattern.as_ref().into()))
    }

    /// Lifts the masks from what `pattern` matches.
    pub fn unmask(&mut self, pattern: impl AsRef<OsStr>) -> &mut Self {
        self.setting(Setting::Unmask(pattern.as_ref().into()))
    }

    /// Makes what `pattern` matches read-only.
    pub fn protect(&mut self, pattern: impl AsRef<OsStr>) -> &mut Self {
        self.setting(Setting::Protect(pattern.as_ref().into()))
    }

    /// Lifts the protection from what `pattern` matches.
    pub fn unprotect(&mut self, pattern: impl AsRef<OsStr>) -> &mut Self {
        self.setting(Setting::Unprotect(pattern.as_ref().into()))
    }

    /// Selects the network.
    pub fn net(&mut self, network: Network) -> &mut Self {
        self.setting(Setting::Net(network))
    }

    /// Lets the command reach `host` through the proxy: `HOST`, `HOST:PORT`, `*.DOMAIN` or `@GROUP`.
    pub fn allow_host(&mut self, host: impl Into<String>) -> &mut Self {
        self.setting(Setting::AllowHost(host.into()))
    }

    /// Lets it use a credential that it cannot see: `NAME=HOST`, `NAME=HOST:PORT` or `@GROUP`.
    pub fn secret(&mut self, secret: impl Into<String>) -> &mut Self {
        self.setting(Setting::UseSecret(secret.into()))
    }

    /// Lets it log in to `HOST` or `HOST:PORT` with the caller's SSH agent.
    pub fn allow_ssh(&mut self, host: impl Into<String>) -> &mut Self {
        self.setting(Setting::AllowSsh(host.into()))
    }

    /// Lets git sign commits and tags with the caller's SSH key.
    pub fn allow_signing(&mut self) -> &mut Self {
        self.setting(Setting::AllowSigning(true))
    }

    /// Lets it reach one TCP port of the host's loopback.
    pub fn allow_port(&mut self, port: u16) -> &mut Self {
        self.setting(Setting::AllowPort(port))
    }

    /// Lets the host reach one TCP port of the run.
    pub fn publish(&mut self, port: u16) -> &mut Self {
        self.setting(Setting::Publish(port))
    }

    /// Lets the command reach one Unix socket of the host.
    pub fn allow_socket(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.setting(Setting::AllowSocket(path.as_ref().into()))
    }

    /// Leaves the root untouched, and stages what the command changes. See [`changes`](crate::changes).
    pub fn preview(&mut self) -> &mut Self {
        self.setting(Setting::Preview)
    }

    /// Keeps what the command replaces in the root, so that it can be undone.
    pub fn undoable(&mut self) -> &mut Self {
        self.setting(Setting::Undoable(true))
    }

    /// Sets the time limit, or with `None` removes it.
    pub fn timeout(&mut self, limit: impl Into<Option<Duration>>) -> &mut Self {
        self.setting(Setting::Timeout(limit.into()))
    }

    /// Bounds the memory of all processes together.
    pub fn memory(&mut self, bytes: u64) -> &mut Self {
        self.setting(Setting::Memory(Some(bytes)))
    }

    /// Bounds the number of processes and threads.
    pub fn max_procs(&mut self, count: u32) -> &mut Self {
        self.setting(Setting::MaxProcs(Some(count)))
    }

    /// Selects the mechanism, or with `None` the first that works.
    pub fn backend(&mut self, backend: impl Into<Option<Backend>>) -> &mut Self {
        self.setting(Setting::Backend(backend.into()))
    }

    /// Runs even if the host lacks `protection`. A host that has it still enforces it.
    pub fn allow_missing(&mut self, protection: Protection) -> &mut Self {
        self.setting(Setting::AllowMissing(protection))
    }

    /// Applies any setting that a profile can hold.
    pub fn setting(&mut self, setting: Setting) -> &mut Self {
        self.options.settings.push(setting);
        self
    }

    /// Replaces the root, the starting folder, the profile and all settings at once.
    pub fn options(&mut self, options: Options) -> &mut Self {
        self.options = options;
        self
    }
}

//! The builder for a confined command.

mod policy;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sbx_gate::shell::quote_for_display;
use sbx_policy::{Cost, Options, Setting};

use crate::approval::{Advice, Approval, Consent};
use crate::kept::Keep;
use crate::{Session, Stdio, Verdict};

/// A command to run in a sandbox, and the policy to run it under.
#[derive(Debug, Clone)]
pub struct Command {
    pub(crate) argv: Vec<OsString>,
    /// The script that `argv` hands to a shell, if it does.
    pub(crate) script: Option<OsString>,
    pub(crate) admission: Admission,
    pub(crate) options: Options,
    /// Variables that are no part of the policy.
    pub(crate) exports: Vec<(OsString, OsString)>,
    pub(crate) stdio: [Option<Stdio>; 3],
    pub(crate) attached: bool,
    pub(crate) is_last: bool,
    pub(crate) listener: Option<Listener>,
    pub(crate) session: Option<Session>,
    pub(crate) cost: Cost,
    /// When the session's time is up.
    pub(crate) deadline: Option<Instant>,
    /// What asked for the run, for the log.
    pub(crate) tool: &'static str,
    pub(crate) explain: bool,
    /// Whether there is a proxy even with nothing allowed, so that the names asked for are known.
    pub(crate) learns: bool,
    pub(crate) keep: Option<Keep>,
    /// The kept sandbox whose variables and temp files a run in a sandbox of its own starts with.
    pub(crate) beside: Option<Keep>,
    /// Those of its approvals that only show these temp files.
    pub(crate) temp_grants: Vec<Approval>,
    /// Whether sbx runs this on its own account, in a kept sandbox that exists.
    pub(crate) is_errand: bool,
    pub(crate) advice: Advice,
    pub(crate) cancel: Option<Cancellation>,
    pub(crate) ask_host: Option<Callback<AskHost>>,
    pub(crate) progress: Option<Callback<dyn Fn() + Send + Sync>>,
}

/// A function of the caller's.
pub(crate) struct Callback<F: ?Sized>(pub Arc<F>);

impl<F: ?Sized> Clone for Callback<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F: ?Sized> fmt::Debug for Callback<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Callback")
    }
}

/// A descriptor that becomes readable when the caller gives up.
#[derive(Debug, Clone)]
pub(crate) struct Cancellation(pub Arc<OwnedFd>);

impl Cancellation {
    pub fn by(source: impl Into<OwnedFd>) -> Self {
        Self(Arc::new(source.into()))
    }

    pub fn has_come(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}

/// Decides on a host.
pub(crate) type AskHost = dyn Fn(&str) -> Consent + Send + Sync;

/// Hears notices as they arise.
pub(crate) type Listener = Callback<dyn Fn(&str) + Send + Sync>;

/// What becomes of a command that the gate asks about.
#[derive(Debug, Clone)]
pub(crate) enum Admission {
    Refused,
    Asking(Callback<dyn Fn(&Verdict) -> bool + Send + Sync>),
    Approved,
    /// The gate is not consulted at all.
    Unchecked,
    /// The tool layer has admitted it with this verdict, and has seen to the ceilings.
    Decided(Verdict),
}

impl Command {
    /// Runs `program`, with no shell. A bare name is looked up on `PATH` inside the sandbox.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            argv: vec![program.as_ref().into()],
            script: None,
            admission: Admission::Refused,
            options: Options::default(),
            exports: Vec::new(),
            stdio: [None, None, None],
            attached: false,
            is_last: false,
            listener: None,
            session: None,
            cost: Cost::default(),
            deadline: None,
            tool: "run",
            explain: false,
            learns: false,
            keep: None,
            beside: None,
            temp_grants: Vec::new(),
            is_errand: false,
            advice: Advice::default(),
            cancel: None,
            ask_host: None,
            progress: None,
        }
    }

    /// Runs `script` with the system's bash, or with `sh` where there is none. With bash, it may be
    /// longer than the kernel lets an argument be.
    pub fn shell(script: impl AsRef<OsStr>) -> Self {
        let places = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"];
        let mut command =
            Self::new(places.into_iter().find(|it| Path::new(it).exists()).unwrap_or("/bin/sh"));
        command.args(["-c", "--"]).arg(&script).script = Some(script.as_ref().into());
        command
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.argv.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Sets a variable as a script would, outside the policy. Unlike with [`Self::env`], the runs of
    /// a kept sandbox need not agree on it, and it has no say in which toolchains are shown.
    pub fn export(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.exports.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Calls `progress` for each file while the command's changes are applied.
    pub fn on_progress(&mut self, progress: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.progress = Some(Callback(Arc::new(progress)));
        self
    }

    /// Fills the report's denials from what the command attempts. That slows its file calls.
    pub fn explain(&mut self) -> &mut Self {
        self.explain = true;
        self
    }

    /// Counts the run against the ceilings of `session`, and refuses it if one is reached.
    pub fn session(&mut self, session: Session) -> &mut Self {
        self.session = Some(session);
        self
    }

    /// Like [`Self::session`], and joins that session's [kept sandbox](crate::kept), or starts it.
    pub fn keep(&mut self, session: Session) -> &mut Self {
        self.keep = Some(Keep { id: session.id().into(), lifeline: None });
        self.session(session)
    }

    /// Like [`Self::keep`]. If this run starts the sandbox, that ends once `lifeline` is readable,
    /// as a pipe is when its other end closes, and a pidfd when its process exits.
    pub fn keep_until(&mut self, session: Session, lifeline: OwnedFd) -> &mut Self {
        self.keep = Some(Keep::until(&session, lifeline));
        self.session(session)
    }

    /// Sets what the run costs its session.
    pub fn cost(&mut self, cost: Cost) -> &mut Self {
        self.cost = cost;
        self
    }

    /// Does not consult the gate. The sandbox holds either way.
    pub fn no_gate(&mut self) -> &mut Self {
        self.admission = Admission::Unchecked;
        self
    }

    /// Approves the command if the gate asks. One that it denies is still refused.
    pub fn yes(&mut self) -> &mut Self {
        self.admission = Admission::Approved;
        self
    }

    /// Lets `ask` decide when the gate asks, unless the policy is not interactive. Without this or
    /// [`Self::yes`], such a command is refused.
    pub fn on_ask(&mut self, ask: impl Fn(&Verdict) -> bool + Send + Sync + 'static) -> &mut Self {
        self.admission = Admission::Asking(Callback(Arc::new(ask)));
        self
    }

    /// Lets a connection to a host that is not allowed wait for `ask`, which gets the host as
    /// [`Self::allow_host`] would. It is called on another thread.
    pub fn on_ask_host(
        &mut self,
        ask: impl Fn(&str) -> Consent + Send + Sync + 'static,
    ) -> &mut Self {
        self.ask_host = Some(Callback(Arc::new(ask)));
        self.setting(Setting::AskHosts(true))
    }

    /// Says who reads the hints if the command fails.
    pub fn advise(&mut self, advice: Advice) -> &mut Self {
        self.advice = advice;
        self
    }

    /// Kills every process of the run once `source` is readable, and the run then ends as cancelled.
    /// If that is before the command has started, it fails instead.
    pub fn cancelled_by(&mut self, source: impl Into<OwnedFd>) -> &mut Self {
        self.cancel = Some(Cancellation::by(source));
        self
    }

    /// Sets the standard input.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stdio[0] = Some(stream.into());
        self
    }

    /// Sets the standard output.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stdio[1] = Some(stream.into());
        self
    }

    /// Sets the standard error.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stdio[2] = Some(stream.into());
        self
    }

    /// Makes the command stand in for this process, as under `sbx run`: it shares the terminal,
    /// its stops are mirrored, and SIGINT, SIGTERM and SIGHUP cancel it.
    ///
    /// This is for [`Self::status`] and [`Self::output`] in a program with one thread.
    pub fn attach(&mut self) -> &mut Self {
        self.attached = true;
        self
    }

    /// Says that this process exits right after the run. That saves starting a thread to reap init,
    /// and lets sbx raise the limit on descriptors for its proxy.
    pub fn exits_after(&mut self) -> &mut Self {
        self.is_last = true;
        self
    }

    /// Calls `listener` with each of the report's notices as it arises, also if the run then fails.
    pub fn on_notice(&mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> &mut Self {
        self.listener = Some(Callback(Arc::new(listener)));
        self
    }

    /// A copy to keep while the command runs. A stream that was given by descriptor must close
    /// with the run's last process, so the copy holds none.
    pub(crate) fn without_streams(&self) -> Self {
        Self { stdio: Default::default(), ..self.clone() }
    }

    /// The command as a person would write it.
    pub fn text(&self) -> String {
        let words = || self.argv.iter().map(|it| quote_for_display(&*it.to_string_lossy()));
        let script = self.script.as_ref().map(|it| it.to_string_lossy().into());
        script.unwrap_or_else(|| words().collect::<Vec<_>>().join(" "))
    }

    pub(crate) fn capturing(&self) -> Self {
        let mut command = self.clone();
        for (stream, default) in
            command.stdio.iter_mut().zip([Stdio::null, Stdio::piped, Stdio::piped])
        {
            stream.get_or_insert_with(default);
        }
        command
    }
}

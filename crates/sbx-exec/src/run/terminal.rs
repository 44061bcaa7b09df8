//! Lending the terminal to the command, which has a process group of its own.

use std::io::IsTerminal;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rustix::io::Errno;
use rustix::process::{getpgrp, getpid, getsid, test_kill_process_group};
use rustix::termios::{self, OptionalActions, Termios};

use super::signals::suspend;

const AUTOGROUP: &str = "/proc/self/autogroup";

pub(super) struct Terminal {
    device: OwnedFd,
    stream: usize,
    modes: Termios,
    /// Whether the command should have the terminal whenever sbx's job is in the foreground.
    ///
    /// In a pipeline a pager may need it more, and a script must see Ctrl-C itself. So there the
    /// command gets it only once it has been stopped for using it.
    wanted: bool,
    /// Whether the command has it now.
    lent: bool,
    /// The niceness of the session's scheduling group, which any process in it can raise.
    autogroup: Option<String>,
}

impl Terminal {
    /// The controlling terminal, if it is one of the command's `streams`.
    pub fn find(streams: &[OwnedFd; 3]) -> Option<Self> {
        let is_controlling =
            |stream| termios::tcgetsid(stream).is_ok_and(|it| Ok(it) == getsid(None));
        let stream = streams.iter().position(is_controlling)?;
        let device = streams[stream].try_clone().ok()?;
        let wanted = stream == 0 && streams[1].is_terminal() && leads_its_job();
        let mut terminal = Self {
            modes: termios::tcgetattr(&device).ok()?,
            device,
            stream,
            wanted,
            lent: false,
            autogroup: autogroup(),
        };
        terminal.lent = wanted && terminal.is_ours();
        Some(terminal)
    }

    pub fn mode(&self) -> sbx_enforce::Terminal {
        sbx_enforce::Terminal::Shared { stream: self.stream, foreground: self.lent }
    }

    /// The path of the device, which `ttyname` must be able to find inside.
    pub fn device(&self) -> Option<PathBuf> {
        termios::ttyname(&self.device, Vec::new()).ok()?.into_string().ok().map(Into::into)
    }

    /// Stops sbx as `signal` stopped the command, so that the shell sees its job stop. Returns
    /// when the command may go on, and says whether it is to get the terminal.
    pub fn mirror_stop(&mut self, signal: i32, deadline: Option<Instant>) -> bool {
        let access = [Signal::SIGTTIN, Signal::SIGTTOU].into_iter().find(|it| *it as i32 == signal);
        self.wanted |= access.is_some();
        if std::mem::take(&mut self.lent) {
            let _ = termios::tcsetpgrp(&self.device, getpgrp());
        }
        // In a script, another run may hold the terminal, and no shell would continue this one.
        if access.is_none() || (!self.is_ours() && leads_its_job()) {
            // Only sbx itself: the command must not be able to stop the rest of the job.
            suspend(access.unwrap_or(Signal::SIGTSTP), deadline);
        }
        self.lent = self.wanted && self.is_ours();
        if access.is_some() && !self.lent {
            // It will stop again at once, and with no shell sbx would spin.
            std::thread::sleep(Duration::from_millis(50));
        }
        self.lent
    }

    /// Takes the terminal back from the dead run. As a shell does, it keeps the modes that a
    /// command left on purpose, and restores them after one that was killed.
    pub fn reclaim(self, has_exited: bool) {
        if let Some(before) = self.autogroup.as_ref().filter(|_| autogroup() != self.autogroup) {
            let _ = std::fs::write(AUTOGROUP, before);
        }
        let holder = termios::tcgetpgrp(&self.device);
        if holder.is_ok_and(|group| test_kill_process_group(group) == Err(Errno::SRCH)) {
            let _ = termios::tcsetpgrp(&self.device, getpgrp());
            if !has_exited {
                let _ = termios::tcsetattr(&self.device, OptionalActions::Now, &self.modes);
            }
        }
    }

    fn is_ours(&self) -> bool {
        termios::tcgetpgrp(&self.device) == Ok(getpgrp())
    }
}

/// Whether sbx is a job of its own, and not part of a script's.
fn leads_its_job() -> bool {
    getpgrp() == getpid()
}

fn autogroup() -> Option<String> {
    Some(std::fs::read_to_string(AUTOGROUP).ok()?.split_whitespace().last()?.into())
}

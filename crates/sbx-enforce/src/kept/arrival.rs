//! A run that has been admitted, and whose processes are forked while its host scans the root.

use std::os::fd::AsFd;

use nix::sys::signal::{Signal, kill};

use super::Session;
use crate::Error;
use crate::channel::Channel;
use crate::error::Step;
use crate::tree::Tree;

pub(super) struct Arrival {
    /// Becomes readable with the plan, or when the host has given up.
    pub client: Channel,
    pub processes: Result<Processes, Error>,
}

/// The ways to a runner and its command. Dropping them ends both.
pub(super) struct Processes {
    pub reports: Channel,
    pub command: Channel,
    /// Whether the command's filter has a listener, for `--explain`.
    pub is_watched: bool,
}

impl Arrival {
    /// Asks the nursery for the processes of `client`, and does not wait for them.
    pub fn greet(session: &Session<'_>, client: Channel) -> Option<Self> {
        let (explain, _): (bool, _) = client.receive().ok()?;
        let is_own_view = matches!(session.tree, Tree::Namespace { .. });
        let processes = Processes::order(session, explain && is_own_view && !session.unobserved);
        Some(Self { client, processes })
    }
}

impl Processes {
    fn order(session: &Session<'_>, is_watched: bool) -> Result<Self, Error> {
        let pair = || {
            Channel::pair()
                .map(|(ours, theirs)| (ours.impatient(), theirs))
                .step("create a socket pair")
        };
        let ((reports, for_runner), (command, for_command)) = (pair()?, pair()?);
        // A run may have stopped it.
        let _ = kill(session.nursery.pid, Signal::SIGCONT);
        let ends = [for_runner.as_fd(), for_command.as_fd()];
        session.nursery.channel.send(&is_watched, &ends).step("reach the nursery")?;
        Ok(Self { reports, command, is_watched })
    }
}

//! What init needs of a backend.

use std::path::Path;

use nix::unistd::Pid;
use sbx_plan::Plan;

use crate::audit::log::AuditLog;
use crate::channel::Channel;
use crate::command::CommandProcess;
use crate::error::Error;
use crate::guards::SharedGuards;
use crate::journals::Journals;
use crate::message::LaunchRequest;
use crate::process::Reaped;

/// A way to confine processes, and to end them. Every method is called in init.
pub(crate) trait Backend {
    /// What [`Self::prepare`] leaves for [`Self::apply`].
    type Prepared
    where
        Self: Sized;

    /// Builds all that needs no plan, which the parent is working out meanwhile.
    fn prepare(&self, side_channel: Option<Channel>) -> Result<Self::Prepared, Error>
    where
        Self: Sized;

    /// Puts the plan in force. What the command is then denied goes to `audit`.
    fn apply(
        &self,
        prepared: Self::Prepared,
        request: &LaunchRequest,
        arbiter: Channel,
        audit: &AuditLog,
    ) -> Result<Confined, Error>
    where
        Self: Sized;

    /// Where init sees the command's `/`, if the command has mounts of its own.
    fn view(&self) -> Option<&'static Path> {
        None
    }

    /// Starts seeing the calls of the `command` of a run with this `plan`, where the backend does not
    /// anyway. If `explain`, what it is denied goes to `audit`. Returns whether it sees them.
    fn watch(
        &self,
        _command: &CommandProcess,
        _plan: &Plan,
        _explain: bool,
        _guards: &SharedGuards,
        _audit: &AuditLog,
    ) -> Result<bool, Error> {
        Ok(true)
    }

    /// Has the kernel refuse a fork to the descendants of `first` once they are `count`. Returns whether
    /// it will.
    fn limit_processes(&self, _first: Pid, _count: u32) -> bool {
        false
    }

    /// Brings the journals up to date as a run of a kept sandbox ends, so that nothing which the user
    /// writes afterwards counts as the run's.
    fn settle(&self) {}

    /// Init's children that belong to a run of a kept sandbox, although no runner is above them.
    fn adopted(&self) -> Vec<i32> {
        Vec::new()
    }

    /// Fails if the sandbox can no longer be kept in hand.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Sends SIGKILL to a process that was just found below init, and to its group unless that is
    /// `spared`.
    fn kill(&self, pid: i32, spared: Pid);

    /// Kills and reaps every process.
    fn kill_all(&self) -> Vec<Reaped>;

    /// Removes what the dead processes kept outside the root.
    fn clean_up(&self) {}
}

/// A finished sandbox.
pub(crate) struct Confined {
    /// It waits to be released. In a kept sandbox, it is the fork server.
    pub process: CommandProcess,
    pub guards: SharedGuards,
    pub journals: Journals,
}

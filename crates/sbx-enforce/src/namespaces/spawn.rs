//! Starting init in new user and PID namespaces.
//!
//! Init is ordinary Rust, so it must be forked from a process with one thread. A host with more
//! first executes itself again; that copy is diverted before `main`, and does the fork.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::ids;
use crate::channel::Channel;
use crate::error::Step;
use crate::{Error, init};

/// Set only in the copy that a threaded host executes.
const LAUNCHER: &str = "__SBX_LAUNCHER";

sbx_sys::before_main!(divert_launcher);

/// Starts init, and returns the channel to it and the child that the caller must reap.
///
/// Init has its ids when this returns. It does nothing until it is sent its first message.
pub(crate) fn spawn_init() -> Result<(Channel, Pid), Error> {
    let (channel, socket) = Channel::pair().step("create a socket pair")?;
    if sbx_sys::is_single_threaded() {
        return Ok((channel, fork_init(socket)?));
    }
    let step = "start a launcher";
    if !sbx_sys::is_in_executable() {
        return Err(Error::step(step, "sbx is in a shared library; call the sbx program instead"));
    }
    let launcher = Command::new("/proc/self/exe")
        .arg0("sbx-launcher")
        .env_clear()
        .envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)))
        .env(LAUNCHER, "1")
        .stdin(socket)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map(|child| Pid::from_raw(child.id() as i32))
        .step(step)?;
    match channel.receive().step(step).and_then(|(forked, _)| forked) {
        Ok(()) => Ok((channel, launcher)),
        Err(error) => {
            channel.hang_up();
            let _ = waitpid(launcher, None);
            Err(error)
        }
    }
}

fn fork_init(socket: OwnedFd) -> Result<Pid, Error> {
    let namespaces = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID;
    let init = sbx_sys::fork_detached(namespaces, socket, init::main)
        .step("create a user namespace")
        .map_err(Error::no_namespaces)?;
    ids::map(init).step("map user ids").map_err(|error| {
        let _ = kill(init, Signal::SIGKILL);
        let _ = waitpid(init, None);
        error.no_namespaces()
    })?;
    Ok(init)
}

fn divert_launcher() {
    if std::env::var_os(LAUNCHER).is_some() && !sbx_sys::is_privileged_exec() {
        std::process::exit(if launch().is_ok() { 0 } else { 125 });
    }
}

/// Forks init, and stays as its parent, so that the host has one child to reap either way.
fn launch() -> io::Result<()> {
    let socket = || io::stdin().as_fd().try_clone_to_owned();
    let forked = fork_init(socket()?);
    Channel::from(socket()?).send(&forked.as_ref().map(drop), &[])?;
    if let Ok(init) = forked {
        waitpid(init, None)?;
    }
    Ok(())
}

//! The steps, between `fork` and `exec`, that turn a copy of init into the command.

use std::convert::Infallible;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::SigSet;
use nix::unistd::Pid;
use rustix::fs::{FileType, Mode, Stat, fstat, makedev};
use rustix::process::{Gid, Uid, chdir, chroot, getpid, setpgid, setsid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::channel::Channel;
use crate::error::Step;
use crate::landlock::Domain;
use crate::namespaces::{self, VIEW};
use crate::{Enforced, Error, Identity, Plan, Program, Protection, Setup, Terminal, seccomp};

/// The command's process, which confines itself while init is still mounting its view.
pub(crate) struct Waiting {
    pub pid: Pid,
    /// It closes on `exec`. Before that, an [`Error`] may arrive on it.
    channel: Channel,
}

impl Waiting {
    /// Forks the process. `domain` may gain rules until [`Self::release`].
    pub fn fork(
        setup: &Setup,
        enforced: &Enforced,
        domain: &Domain,
        umask: Mode,
    ) -> Result<Self, Error> {
        let (channel, theirs) = Channel::pair().step("create a socket pair")?;
        let pid = sbx_sys::fork(|| {
            let init = Channel::from(theirs);
            rustix::process::umask(umask);
            let Err(error) = confine(setup, enforced).and_then(|()| execute(&init, domain));
            let _ = init.send(&error, &[]);
            125
        });
        Ok(Self { pid: pid.step("fork the command")?, channel })
    }

    /// Lets it execute the plan's program. The view must be complete.
    pub fn release(&self, plan: &Plan, stdio: &[OwnedFd; 3]) {
        // If it has failed already, `failure` says why.
        let _ =
            self.channel.send(&(&plan.program, plan.terminal), &stdio.each_ref().map(AsFd::as_fd));
    }

    /// Why the program did not start, if it did not. The process must have ended.
    pub fn failure(&self) -> Option<Error> {
        self.channel.receive().ok().map(|(error, _)| error)
    }
}

/// All that does not depend on the plan.
fn confine(setup: &Setup, enforced: &Enforced) -> Result<(), Error> {
    namespaces::enter_network(setup.network).map_err(Error::no_namespaces)?;
    // What lies above the view stays behind, with the capability that could return to it.
    chroot(VIEW).and_then(|()| chdir("/")).step("enter the view")?;
    drop_privileges(setup.run_as)?;
    // The filter comes last, because it forbids some of the calls above.
    if enforced.has(Protection::Syscalls) {
        seccompiler::apply_filter(&seccomp::compile(setup.ptrace)?)
            .map_err(|cause| Error::step("apply the seccomp filter", cause))?;
    }
    Ok(())
}

/// Waits for the program, and executes it. Returns only on failure.
fn execute(init: &Channel, domain: &Domain) -> Result<Infallible, Error> {
    let ((program, terminal), fds): ((Program, Terminal), _) =
        init.receive().step("hear from init")?;
    let stdio = <[OwnedFd; 3]>::try_from(fds)
        .map_err(|_| Error::step("start", "too many files are open"))?;
    // A PID namespace does not stop `kill 0`, so the command never shares a process group.
    match terminal {
        Terminal::Detached => setsid().map(drop).step("start a session")?,
        Terminal::Shared { stream, foreground } => {
            setpgid(None, None).step("start a process group")?;
            if foreground {
                // If this fails, the command stops at its first read and gets the terminal then.
                let _ = rustix::termios::tcsetpgrp(&stdio[stream], getpid());
            }
        }
    }
    let [stdin, stdout, stderr] = stdio.map(prefer_own_null);
    chdir(&program.cwd).step_at("start in", &program.cwd)?;
    sbx_sys::close_on_exec_from(3).step("close descriptors")?;
    domain.enter()?;

    let (name, arguments) =
        program.argv.split_first().ok_or_else(|| Error::step("start", "no program was named"))?;
    let mut command = Command::new(name);
    command.args(arguments).env_clear().envs(program.env.iter().map(|(name, value)| (name, value)));
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    let cause = command.exec();
    let program = name.to_string_lossy().into_owned();
    Err(match cause.kind() {
        ErrorKind::NotFound if program.contains('/') && Path::new(name).exists() => {
            Error::NotFound(format!("the interpreter of {program}"))
        }
        ErrorKind::NotFound => Error::NotFound(program),
        _ => Error::NotExecutable { program, cause: cause.to_string() },
    })
}

/// Swaps the host's `/dev/null` for the view's, on which not even root can call `fchmod`.
fn prefer_own_null(stream: OwnedFd) -> OwnedFd {
    let is_null = |it: Stat| {
        it.st_rdev == makedev(1, 3) && FileType::from_raw_mode(it.st_mode).is_char_device()
    };
    let own = fstat(&stream)
        .is_ok_and(is_null)
        .then(|| File::options().read(true).write(true).open("/dev/null"));
    own.and_then(Result::ok).map_or(stream, Into::into)
}

/// Gives up every capability for good. With an empty bounding set, not even uid 0 regains one.
fn drop_privileges(run_as: Option<Identity>) -> Result<(), Error> {
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            Err(rustix::io::Errno::INVAL) => break,
            result => result.step("empty the bounding set")?,
        }
    }
    if let Some(Identity { uid, gid }) = run_as {
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
        thread::set_thread_groups(&[])
            .and_then(|()| thread::set_thread_res_gid(gid, gid, gid))
            .and_then(|()| thread::set_thread_res_uid(uid, uid, uid))
            .step("become the owner of the root (run sbx as that user)")?;
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
    .step("drop capabilities")?;
    thread::set_no_new_privs(true).step("forbid new privileges")
}

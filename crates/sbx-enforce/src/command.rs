//! The last steps, between `fork` and `exec`, that turn a copy of init into the command.

use std::convert::Infallible;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::SigSet;
use rustix::fs::{FileType, Stat, fstat, makedev};
use rustix::process::{Gid, Uid, chdir, chroot, getpid, setpgid, setsid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;

use crate::error::Step;
use crate::landlock::Domain;
use crate::namespaces::VIEW;
use crate::{Error, Identity, Plan, Terminal};

/// What confines the command, ready to be applied.
pub(crate) struct Walls {
    pub run_as: Option<Identity>,
    pub domain: Domain,
    pub filter: Option<BpfProgram>,
}

/// Confines the calling process and executes the plan's program. Returns only on failure.
pub(crate) fn execute(plan: &Plan, walls: Walls, stdio: [OwnedFd; 3]) -> Result<Infallible, Error> {
    // A PID namespace does not stop `kill 0`, so the command never shares a process group.
    match plan.terminal {
        Terminal::Detached => setsid().map(drop).step("start a session")?,
        Terminal::Shared { stream, foreground } => {
            setpgid(None, None).step("start a process group")?;
            if foreground {
                // If this fails, the command stops at its first read and gets the terminal then.
                let _ = rustix::termios::tcsetpgrp(&stdio[stream], getpid());
            }
        }
    }

    // What lies above the view stays behind, with the capability that could return to it.
    chroot(VIEW).and_then(|()| chdir("/")).step("enter the view")?;
    drop_privileges(walls.run_as)?;
    let [stdin, stdout, stderr] = stdio.map(prefer_own_null);
    let program = &plan.program;
    chdir(&program.cwd).step_at("start in", &program.cwd)?;
    sbx_sys::close_on_exec_from(3).step("close descriptors")?;

    walls.domain.enter()?;
    // The filter comes last, because it forbids some of the calls above.
    if let Some(filter) = &walls.filter {
        seccompiler::apply_filter(filter)
            .map_err(|e| Error::step("apply the seccomp filter", e))?;
    }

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

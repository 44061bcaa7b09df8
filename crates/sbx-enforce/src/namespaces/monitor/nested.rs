//! Starting the launcher of an sbx that runs inside the sandbox.
//!
//! That sbx needs a seccomp listener, and the kernel allows one in a line of descent. So its launcher
//! is a child of init, confined as a command is, but with no listener. The run chooses the program.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError};

use linux_raw_sys::general::__NR_prlimit64;
use nix::sched::{CloneFlags, setns};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use rustix::process::PidfdFlags;
use sbx_plan::{Backend, Setup};
use sbx_sys::Spawn;

use super::performer::enter_view;
use crate::error::{Error, Step, errno};
use crate::landlock::Domain;
use crate::message::LAUNCHER;
use crate::notify::caller::Caller;
use crate::notify::reply::Reply;
use crate::privileges::drop_privileges;
use crate::process::{nice_of, pidfd_open};
use crate::procfs::{PROC, Status, field};
use crate::seccomp;
use crate::seccomp::Condition::{IsNot, Points};

/// How many resource limits Linux has.
const LIMITS: u32 = 16;

/// The launchers that have been started, each with a pidfd of the process that asked for it.
#[derive(Clone, Default)]
pub(crate) struct Launched(Arc<Mutex<Vec<(i32, OwnedFd)>>>);

impl Launched {
    /// Those whose sbx still lives. The others belong to no run.
    pub fn wanted(&self) -> Vec<i32> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Timespec::default();
        all.retain(|(_, asker)| {
            poll(&mut [PollFd::new(asker, PollFlags::IN)], Some(&now)) == Ok(0)
        });
        all.iter().map(|(launcher, _)| *launcher).collect()
    }
}

pub(crate) struct Launcher {
    pub setup: Setup,
    /// The command's.
    pub domain: Domain,
    /// The `cgroup.procs` file of the run's cgroup.
    pub cgroup: Option<OwnedFd>,
    pub launched: Launched,
}

impl Launcher {
    /// Answers the call of [`sbx_sys::request_launch`]. `mark` is a further limit to set.
    pub(super) fn launch(&self, caller: &Caller, mark: (u32, [u64; 2])) -> Result<Reply> {
        let thread = caller.call.thread;
        // The launcher would shed any filter that the caller has added.
        if count_filters(&thread.to_string()) != count_filters("1").map(|own| own + 1) {
            return Err(Errno::INVAL);
        }
        let (program, input) = (caller.borrow(caller.int(1))?, caller.borrow(caller.int(2))?);
        let (asker, umask) = (pidfd_open(caller.process()?, PidfdFlags::empty())?, caller.umask()?);
        let session = |id| Status::of(id).map(|it| it.session);
        let limits = (0..LIMITS).map(|it| Ok((it, sbx_sys::resource_limit(thread, it)?)));
        let launcher = Spawn {
            program,
            name: c"launcher".into(),
            variable: CString::new(format!("{LAUNCHER}={}", Backend::Broker.name()))
                .or(Err(Errno::INVAL))?,
            // Init's session has the user's terminal.
            new_session: session(thread).is_none_or(|its| Some(its) != session(1)),
            cgroup: self.cgroup.as_ref().map(OwnedFd::try_clone).transpose().map_err(errno)?,
            limits: limits.chain([Ok(mark)]).collect::<io::Result<_>>().map_err(errno)?,
        };
        let network = File::open(format!("{PROC}/{thread}/ns/net")).map_err(errno)?;
        let nice = nice_of(thread)?.max(nice_of(0)?);

        let spawn = || {
            // Like the limits, so that a run cannot shed its priority by way of a launcher.
            rustix::process::setpriority_process(None, nice)?;
            self.confine_thread(&network).or(Err(Errno::PERM))?;
            rustix::process::umask(umask);
            launcher.start(input).map_err(errno)
        };
        let child = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, spawn).map_err(errno)?;
            thread.join().unwrap_or(Err(Errno::IO))
        })?;
        let launcher = child.id().cast_signed();
        self.launched.0.lock().unwrap_or_else(PoisonError::into_inner).push((launcher, asker));
        let file = pidfd_open(launcher, PidfdFlags::empty())?;
        Ok(Reply::File { file, close_on_exec: true })
    }

    /// Confines the calling thread alone, and so what it forks.
    fn confine_thread(&self, network: &File) -> std::result::Result<(), Error> {
        let own = fs::metadata("/proc/thread-self/ns/net").step("find the network")?;
        if network.metadata().step("find the network")?.ino() != own.ino() {
            setns(network.as_fd(), CloneFlags::CLONE_NEWNET).step("enter the network")?;
        }
        enter_view()?;
        drop_privileges(self.setup.run_as)?;
        self.domain.enter()?;
        // No monitor keeps it from the limits of init's threads.
        let limit_other = (__NR_prlimit64, &[IsNot(0, 0), Points(2)][..]);
        let stage = (libc::SECCOMP_RET_ERRNO | libc::EPERM.unsigned_abs(), vec![limit_other]);
        let filter = seccomp::compile_with((&self.setup).into(), false, [], vec![stage])?;
        seccompiler::apply_filter(&filter)
            .map_err(|cause| Error::step("apply the seccomp filter", cause))
    }
}

fn count_filters(process: &str) -> Option<u32> {
    field(&fs::read(format!("{PROC}/{process}/status")).ok()?, "Seccomp_filters:")?.parse().ok()
}

//! The steps, between `fork` and `exec`, that turn a copy of init into the command.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::SigSet;
use nix::unistd::{Pid, setpgid, setsid, tcsetpgrp};
use rustix::event::PollFlags;
use rustix::fs::{FileType, MemfdFlags, fstat, makedev, memfd_create};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::process::chdir;
use sbx_plan::{Program, Terminal};
use sbx_sys::getpid;

use crate::audit::counters;
use crate::channel::Channel;
use crate::error::{Error, Step};
use crate::landlock::Domain;
use crate::message::{EXTRA_DESCRIPTOR, LaunchRequest};
use crate::pty;

/// The command's process, which confines itself while init is still mounting its view.
pub(crate) struct CommandProcess {
    pub pid: Pid,
    /// It closes on `exec`. Before that, each stage sends its `Result` on it.
    pub channel: Channel,
}

impl CommandProcess {
    /// Forks the process, which runs `life` and reports its failure.
    pub fn fork(life: impl FnOnce(&Channel) -> Result<Infallible, Error>) -> Result<Self, Error> {
        let (channel, theirs) = Channel::pair().step("create a socket pair")?;
        let pid = sbx_sys::fork(|| live(theirs, life)).step("fork the command")?;
        Ok(Self { pid, channel })
    }

    /// Lets it execute the program, and waits until it is fully confined. The view must be complete.
    /// Returns the counters of its network. `view` is where init sees its `/`.
    pub fn release(
        &self,
        request: &LaunchRequest,
        view: Option<&Path>,
    ) -> Result<Vec<OwnedFd>, Error> {
        // On the view's `/dev/null`, unlike the host's, not even root can call `fchmod`.
        let open = |view: &Path| File::options().read(true).write(true).open(view.join("dev/null"));
        let null = request
            .stdio
            .iter()
            .any(is_null)
            .then(|| open(view.unwrap_or("/".as_ref())).ok())
            .flatten();
        let stdio = request
            .stdio
            .iter()
            .map(|it| null.as_ref().filter(|_| is_null(it)).map_or(it.as_fd(), File::as_fd));
        let fds: Vec<_> = stdio.chain(request.extra.iter().map(AsFd::as_fd)).collect();
        // If it has failed already, it has said why.
        let _ = self.channel.send(&(&request.plan.program, request.plan.terminal), &fds);
        let (confined, counters): (Result<(), Error>, _) =
            self.channel.receive().step("hear from the command")?;
        confined.map(|()| counters)
    }

    /// Why the program did not start, if it did not. The process must have ended.
    pub fn failure(&self) -> Option<Error> {
        let last = self.channel.is_ready(PollFlags::IN).then(|| self.channel.receive());
        last?.ok().and_then(|(result, _): (Result<(), Error>, _)| result.err())
    }
}

/// Runs `life` in the command's process, and reports its failure to `init`. Returns the exit status.
pub(crate) fn live(init: OwnedFd, life: impl FnOnce(&Channel) -> Result<Infallible, Error>) -> i32 {
    let init = Channel::from(init);
    let Err(error) = life(&init);
    report(&init, error)
}

fn report(init: &Channel, error: Error) -> i32 {
    let _ = init.send(&Err::<(), _>(error), &[]);
    125
}

/// Waits for the program, and executes it in `domain`. Without one, the process is in a kept
/// sandbox, and in its domain already. `has_network` says whether it has a network of its own.
pub(crate) fn execute(
    init: &Channel,
    domain: Option<&Domain>,
    has_network: bool,
) -> Result<Infallible, Error> {
    let ((program, terminal), mut fds): ((Program, Terminal), Vec<OwnedFd>) =
        init.receive().step("hear from init")?;
    let extra = fds.split_off(fds.len().min(3)).pop();
    if let (Some(cgroup), Some(_)) = (&extra, domain) {
        rustix::io::write(cgroup, b"0").step("join the cgroup")?;
    }
    let mut stdio = <[OwnedFd; 3]>::try_from(fds)
        .map_err(|_| Error::step("start", "too many files are open"))?;
    // A PID namespace does not stop `kill 0`, so the command never shares a process group.
    match terminal {
        Terminal::Detached | Terminal::Own { .. } => setsid().map(drop).step("start a session")?,
        Terminal::Shared { stream, foreground } => {
            setpgid(Pid::from_raw(0), Pid::from_raw(0)).step("start a process group")?;
            if foreground {
                // If this fails, the command stops at its first read and gets the terminal then.
                let _ = tcsetpgrp(&stdio[stream], getpid());
            }
        }
    }
    chdir(&program.cwd).step_at("start in", &program.cwd)?;
    sbx_sys::close_on_exec_from(3).step("close descriptors")?;
    let extra = extra
        .filter(|_| domain.is_none())
        .and_then(|it| fcntl_dupfd_cloexec(it, EXTRA_DESCRIPTOR).ok());
    extra
        .iter()
        .try_for_each(|it| fcntl_setfd(it, FdFlags::empty()))
        .step("pass a descriptor on")?;
    let data = program.data.map(|(name, bytes)| inheritable_file(&bytes).map(|file| (name, file)));
    let data = data.transpose().step("pass the script on")?;
    enter(init, domain, has_network)?;
    let pty = match terminal {
        Terminal::Own { streams } => {
            Some(pty::attach(&mut stdio, streams).step("open a terminal")?)
        }
        _ => None,
    };

    let [stdin, stdout, stderr] = stdio;
    let (name, arguments) =
        program.argv.split_first().ok_or_else(|| Error::step("start", "no program was named"))?;
    let mut command = Command::new(name);
    command.args(arguments).env_clear().envs(program.env.iter().map(|(name, value)| (name, value)));
    command.envs(data.iter().map(|(name, file)| (name, file.as_raw_fd().to_string())));
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let Some(pty) = pty.filter(|_| domain.is_none()) else { return exec(command) };
    let Err(cause) = pty::lead(&pty, init, || {
        let Err(error) = exec(command);
        report(init, error)
    });
    Err(cause).step("lead the terminal's session")
}

fn exec(mut command: Command) -> Result<Infallible, Error> {
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    let (cause, name) = (command.exec(), command.get_program());
    let program = name.to_string_lossy().into_owned();
    Err(match cause.kind() {
        ErrorKind::NotFound if program.contains('/') && Path::new(name).exists() => {
            Error::NotFound(format!("the interpreter of {program}"))
        }
        ErrorKind::NotFound => Error::NotFound(program),
        _ => Error::NotExecutable { program, cause: cause.to_string() },
    })
}

/// An anonymous file that holds `bytes`, and stays open across `exec`.
fn inheritable_file(bytes: &[u8]) -> io::Result<File> {
    let file = File::from(memfd_create("sbx", MemfdFlags::empty())?);
    file.write_all_at(bytes, 0).map(|()| file)
}

/// The last step of confinement, of which init is told.
pub(crate) fn enter(
    init: &Channel,
    domain: Option<&Domain>,
    has_network: bool,
) -> Result<(), Error> {
    domain.map_or(Ok(()), Domain::enter)?;
    let counters = if has_network { counters::open() } else { Vec::new() };
    init.send(&Ok::<(), Error>(()), &counters.iter().map(AsFd::as_fd).collect::<Vec<_>>())
        .step("reach init")
}

fn is_null(stream: &OwnedFd) -> bool {
    fstat(stream).is_ok_and(|it| {
        it.st_rdev == makedev(1, 3) && FileType::from_raw_mode(it.st_mode).is_char_device()
    })
}

//! The process that holds a kept sandbox and its proxy.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sched::CloneFlags;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sbx_enforce::{Channel, Event, Handles, Plan, Sandbox};
use sbx_policy::Host;
use sbx_proxy::Ask;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{DaemonConfig, Ended, Failure, Handshake, JOIN, Request, STOP};
use super::shell;
use super::trees::Trees;
use crate::Error;
use crate::arbitration::Arbitration;
use crate::changes::{self, SharedSaver, Summary, Terms};
use crate::credentials::Lent;
use crate::egress::asking::Attendants;
use crate::egress::entrance::Entrance;
use crate::egress::gateway::Gateway;
use crate::prepare::prepare_sandbox;
use crate::registry::Entry;

const STARTING: &str = "start the daemon of a kept sandbox";
/// Set only in the copy of the program that becomes a daemon.
const DAEMON: &str = "__SBX_DAEMON";
/// The variables that it gets: for the state folder, the upstream proxy, and the loader.
const NEEDED: [&str; 7] = [
    "HOME",
    "XDG_STATE_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "LD_LIBRARY_PATH",
];

sbx_sys::before_main!(divert);

/// Starts a daemon, and returns once it listens.
pub(super) fn start(
    config: &DaemonConfig,
    credentials: &Lent,
    lifeline: Option<impl AsFd>,
    plan: impl FnOnce(Entrance) -> Plan,
) -> Result<(), Error> {
    let daemon = spawn().map_err(Error::system(STARTING))?;
    exchange::<()>(&daemon, config, lifeline.as_ref().map(AsFd::as_fd).as_slice())?;
    let entrance = exchange(&daemon, credentials, &[])?;
    exchange(&daemon, &plan(entrance), &[])
}

fn spawn() -> io::Result<Channel> {
    if !sbx_sys::is_in_executable() {
        return Err(io::Error::other("sbx is in a shared library; call the sbx program instead"));
    }
    let (ours, theirs) = UnixStream::pair()?;
    let needed = std::env::vars_os()
        .filter(|(name, _)| NEEDED.iter().any(|it| name.eq_ignore_ascii_case(it)));
    let mut command = Command::new("/proc/self/exe");
    command.arg0("sbx-daemon").env_clear().envs(needed).env(DAEMON, "1").current_dir("/");
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    Ok(OwnedFd::from(ours).into())
}

/// Sends `message` to a daemon that is starting, and waits for its answer.
fn exchange<T: DeserializeOwned>(
    daemon: &Channel,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> Result<T, Error> {
    let answer = daemon.send(message, fds).and_then(|()| daemon.receive::<Result<T, Failure>>());
    answer.map_err(Error::system(STARTING))?.0.map_err(|failure| match failure {
        Failure::Sandbox(error) => error.into(),
        Failure::Other(problem) => Error::Kept(problem),
    })
}

/// Forks once more, so that the daemon is nobody's child and holds nothing of its starter's.
fn divert() {
    if std::env::var_os(DAEMON).is_some() && !sbx_sys::is_privileged_exec() {
        let socket = io::stdin().as_fd().try_clone_to_owned();
        let forked = socket.and_then(|it| {
            sbx_sys::fork_detached(CloneFlags::empty(), it, |it| {
                i32::from(live(&it.into()).is_err())
            })
        });
        std::process::exit(forked.map_or(125, |_| 0));
    }
}

fn live(starter: &Channel) -> io::Result<()> {
    rustix::process::setsid()?;
    let _ = rustix::thread::set_name(c"sbx-daemon");
    sbx_sys::only_interrupt(nix::sys::signal::Signal::SIGPIPE)?;
    let (config, mut lifeline): (DaemonConfig, _) = starter.receive()?;
    let failure = match Daemon::build(&config, starter) {
        Ok(daemon) => {
            let _ = starter.send(&Ok::<(), Failure>(()), &[]);
            let root = std::path::PathBuf::from(&config.root);
            // Without it, each run walks the root by itself.
            let _ = std::thread::Builder::new()
                .name("sbx-watcher".into())
                .spawn(move || sbx_scan::watch_root(Host::current().state(), &root));
            return daemon.serve(&config, lifeline.pop());
        }
        Err(Error::Sandbox(error)) => Failure::Sandbox(error),
        Err(other) => Failure::Other(other.to_string()),
    };
    starter.send(&Err::<(), _>(failure), &[])
}

/// Sends the starter an `answer`, and waits for its next message.
fn next<T: DeserializeOwned>(starter: &Channel, answer: impl Serialize) -> io::Result<T> {
    starter.send(&Ok::<_, Failure>(answer), &[])?;
    Ok(starter.receive()?.0)
}

struct Daemon {
    sandbox: Sandbox,
    trees: Trees,
    gateway: Gateway,
    attendants: Attendants,
    arbitration: Arbitration,
    saving: SharedSaver,
    handshake: RefCell<Handshake>,
    listener: UnixListener,
    /// Locked for as long as the daemon lives.
    entry: File,
}

impl Daemon {
    fn build(config: &DaemonConfig, starter: &Channel) -> Result<Self, Error> {
        let DaemonConfig { files, setup, .. } = config;
        let mut sandbox = prepare_sandbox(setup, &config.waived)?;
        let terms = Terms { max_age: config.undo_bounds.0, has_company: true };
        let saving = SharedSaver::new(
            changes::store(Host::current().state()),
            config.root.clone().into(),
            terms,
            None,
        );
        sandbox.take_pre_write_hook().map_or(Ok(()), |hook| saving.serve(hook))?;
        let arbitration = Arbitration::serve(&mut sandbox, setup.backend, &Host::current())?;
        let attendants = Attendants::default();
        let asked = attendants.clone();
        let ask = Ask::new(move |entry| asked.allow(entry));
        sbx_enforce::raise_descriptor_limit();
        // Only now, so that the sandbox's processes have no copy of them in their memory.
        let lent = next(starter, ()).map_err(Error::system("receive the credentials"))?;
        let (gateway, entrance) = Gateway::open(
            &config.egress,
            lent,
            Some(ask),
            setup,
            sandbox.socket_factory()?.as_ref(),
        )?;
        let plan: Plan = next(starter, &entrance).map_err(Error::system("receive the plan"))?;
        let trees = Trees::of(&plan);
        let null = File::open("/dev/null").map_err(Error::system("open /dev/null"))?;
        sandbox.start(
            &plan,
            Handles { stdio: [null.as_fd(); 3], run_lock: null.as_fd(), cgroup: None, extra: None },
        )?;

        let entry = Entry {
            pid: rustix::process::getpid().as_raw_pid().unsigned_abs(),
            ..config.entry.clone()
        };
        Host::current().state().save(&files.file("json"), &entry)?;
        let listen = || {
            ["sock", shell::ENDING]
                .iter()
                .for_each(|ending| drop(fs::remove_file(files.file(ending))));
            let entry =
                File::open(files.file("json")).and_then(|file| file.lock().map(|()| file))?;
            let listener = files.at_socket(UnixListener::bind)?;
            fs::set_permissions(files.file("sock"), fs::Permissions::from_mode(0o600))
                .map(|()| (entry, listener))
        };
        let (entry, listener) = listen().map_err(Error::system("listen for runs"))?;
        let (terms, token) = (config.terms.clone(), config.token.clone());
        let handshake =
            Handshake { terms, token, enforced: sandbox.enforced().clone(), entrance }.into();
        Ok(Self {
            sandbox,
            trees,
            gateway,
            attendants,
            arbitration,
            saving,
            handshake,
            listener,
            entry,
        })
    }

    /// Serves runs until it is stopped, idle for too long, or without its sandbox, its trees or its files.
    fn serve(self, config: &DaemonConfig, lifeline: Option<OwnedFd>) -> io::Result<()> {
        const TICK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
        let (mut runs, mut last_run) = (Vec::<Channel>::new(), Instant::now());
        // Whoever asked for the end learns of it when this closes.
        let mut stopper = None;
        // A run that finds the sandbox stale waits for the same, and then starts another.
        let mut successor = None;
        let mut is_released = false;
        while stopper.is_none() && !is_released && self.entry.metadata()?.nlink() > 0 {
            let own = [self.sandbox.as_fd(), self.listener.as_fd()].into_iter();
            let sources =
                own.chain(runs.iter().map(AsFd::as_fd)).chain(lifeline.as_ref().map(AsFd::as_fd));
            let mut polled: Vec<_> =
                sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| poll(&mut polled, Some(&TICK)))?;
            let ready: Vec<_> = polled.iter().map(|it| !it.revents().is_empty()).collect();

            is_released = lifeline.is_some() && ready.last() == Some(&true);
            if !runs.is_empty() {
                last_run = Instant::now();
            }
            let mut is_ready = ready[2..].iter();
            let (count, is_alone) = (runs.len(), runs.len() == 1);
            runs.retain(|run| {
                is_ready.next() != Some(&true) || self.answer(config, run, is_alone).is_ok()
            });
            if runs.is_empty() && count > 0 {
                // The last run may have been killed before it could ask for this.
                let _ = self.saving.cut(None);
            }
            if ready[0] && matches!(self.sandbox.event(), Event::Finished(_)) {
                break;
            } else if ready[1] {
                match self.greet() {
                    Ok((run, true)) if self.trees.is_any_replaced() => {
                        successor = Some(run);
                        break;
                    }
                    Ok((run, true)) => {
                        runs.extend(run.send(&*self.handshake.borrow(), &[]).map(|()| run))
                    }
                    Ok((other, false)) => stopper = Some(other),
                    Err(_) => {}
                }
            } else if runs.is_empty()
                && (last_run.elapsed() > config.idle || self.trees.is_any_replaced())
            {
                break;
            }
        }
        let ended = self.end(config, stopper.is_some() || is_released);
        drop(successor);
        stopper.map_or(Ok(()), |stopper| stopper.send(&ended, &[]))
    }

    /// Accepts a connection, and says whether it is a run's. If not, it asks for the end.
    fn greet(&self) -> io::Result<(Channel, bool)> {
        let (client, _) = self.listener.accept()?;
        if rustix::net::sockopt::socket_peercred(&client)?.uid != rustix::process::geteuid() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        client.set_read_timeout(Some(Duration::from_secs(5)))?;
        // The client sends no more until it is answered.
        let mut line = Vec::new();
        BufReader::new(&client).read_until(b'\n', &mut line)?;
        let client = Channel::from(OwnedFd::from(client));
        match &line[..] {
            STOP => Ok((client, false)),
            JOIN => Ok((client, true)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn answer(&self, config: &DaemonConfig, run: &Channel, is_alone: bool) -> io::Result<()> {
        match run.receive()? {
            (Request::Admit(id), sockets) => {
                // What background jobs have done since the last run is a change of its own.
                let _ = is_alone.then(|| self.saving.cut(Some(id)));
                sockets.iter().for_each(|it| self.sandbox.admit(it.as_fd()));
            }
            (Request::Cut(quarantined), _) => {
                self.saving.adopt(quarantined);
                let (change, (age, size)) = (self.saving.cut(None), config.undo_bounds);
                let summary = change.as_ref().map(|it| it.as_ref().map(Summary::from));
                run.send(&summary.map_err(ToString::to_string), &[])?;
                if change.is_ok_and(|it| it.is_some()) {
                    changes::store(Host::current().state()).prune(config.root.as_ref(), age, size);
                }
            }
            (Request::Attend, sockets) => {
                sockets.into_iter().for_each(|it| self.attendants.add(it))
            }
            (Request::AllowHosts(egress, terms), _) => {
                self.gateway.set_hosts(&egress);
                self.handshake.borrow_mut().terms = terms;
            }
            (Request::Settle, _) => {
                let _ = is_alone.then(|| self.saving.cut(None));
                run.send(&(), &[])?;
            }
            (Request::Activity, _) => run.send(&self.gateway.take_activity(), &[])?,
        }
        Ok(())
    }

    /// Unless the end was `asked` for, the entry stays, and tells the next run what it has lost.
    fn end(self, DaemonConfig { files, root, .. }: &DaemonConfig, asked: bool) -> Ended {
        let is_current = self.entry.metadata().is_ok_and(|it| it.nlink() > 0);
        let endings = &["sock", shell::ENDING, "json"][..if asked { 3 } else { 2 }];
        endings
            .iter()
            .filter(|_| is_current)
            .for_each(|ending| drop(fs::remove_file(files.file(ending))));
        drop((self.listener, self.entry, self.gateway));
        self.sandbox.end();
        drop(self.arbitration);
        if !is_current {
            return Ended::default();
        }
        let host = Host::current();
        let swept = crate::journal::sweep_ended(host.state(), self.trees.get(root.as_ref()));
        crate::log::quarantined(&host, &swept);
        self.saving.adopt(swept.quarantined.iter().map(|it| [&it.from, &it.to]));
        let _ = self.saving.cut(None);
        Ended { notices: swept.notices, failures: swept.failures }
    }
}

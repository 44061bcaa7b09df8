//! The namespaces backend.
//!
//! Init's root is a small tmpfs, and the command is confined to one folder of it:
//!
//! ```text
//! /host      the host's whole tree: the source of binds, and the place of pins
//! /proc      all of the run's processes, for init alone
//! /view      what the command sees as /
//! /made      substitute files and empty folders, writable
//! /sealed    the same, read-only: what is bound into the view
//! ```

mod devices;
mod ids;
mod monitor;
mod mounting;
mod observer;
mod proc;
mod view;

use std::cell::OnceCell;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use rustix::fs::{Mode, mkdir};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{Resource, WaitOptions, chdir, chroot, pivot_root};
use sbx_plan::{Network, Plan, Protection, Setup};
use sbx_sys::getpid;

use self::monitor::Monitor;
use self::monitor::nested::{Launched, Launcher};
use self::observer::Observer;
use self::view::{HOST, VIEW, View};
use crate::audit::log::AuditLog;
use crate::backend::{Backend, Confined};
use crate::channel::Channel;
use crate::command::{self, CommandProcess};
use crate::error::{Error, Step};
use crate::guards::{Guards, SharedGuards};
use crate::journals::Journals;
use crate::kill::kill_group_of;
use crate::landlock::Domain;
use crate::mediator::Mediator;
use crate::message::{InitConfig, LaunchRequest};
use crate::notify::stop::StopSwitch;
use crate::privileges::drop_privileges;
use crate::process::{Reaped, raise_descriptor_limit, set_limit, wait};
use crate::{fork_server, init, seccomp, socket_factory};

/// Forks init into new user and PID namespaces, and gives it its ids.
pub(crate) fn fork_init(socket: OwnedFd) -> Result<Pid, Error> {
    let namespaces = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID;
    let init =
        sbx_sys::fork_detached(namespaces, socket, |socket| init::main(socket, Namespaces::new))
            .step("create a user namespace")
            .map_err(Error::no_namespaces)?;
    ids::map(init).step("map user ids").map_err(|error| {
        let _ = kill(init, Signal::SIGKILL);
        let _ = waitpid(init, None);
        error.no_namespaces()
    })?;
    Ok(init)
}

/// The run's processes are all the others in init's PID namespace.
struct Namespaces {
    config: InitConfig,
    monitor: OnceCell<Monitor>,
    launched: Launched,
    switch: Arc<StopSwitch>,
}

struct Prepared {
    domain: Domain,
    view: View,
    process: CommandProcess,
}

impl Backend for Namespaces {
    type Prepared = Prepared;

    fn prepare(&self, sockets: Option<Channel>) -> Result<Prepared, Error> {
        let setup = self.config.setup;
        let mut domain = Domain::new(&self.config.enforced)?;
        let view = enter(&mut domain).map_err(Error::no_namespaces)?;
        // Making a network takes long, so it is left to the command's process unless init needs it.
        let (early, late) = match sockets {
            Some(_) => (setup.network, Network::Host),
            None => (Network::Host, setup.network),
        };
        enter_network(early).map_err(Error::no_namespaces)?;
        let (has_network, has_filter) = (setup.network == Network::Off, self.has_filter());
        let mut view = Some(view);
        let process = CommandProcess::fork(|init| {
            // This closes its descriptors. The kernel would follow `#!/proc/self/fd/N/...` through one.
            let _ = view.take().map(|view| rustix::process::umask(view.umask));
            enter_network(late).map_err(Error::no_namespaces)?;
            // What lies above the view stays behind, with the capability that could return to it.
            chroot(VIEW).and_then(|()| chdir("/")).step("enter the view")?;
            drop_privileges(setup.run_as)?;
            // The filter comes last, because it forbids some of the calls above.
            let filter = move |init: &Channel, explain| {
                if has_filter { filter(init, &setup, explain) } else { Ok(()) }
            };
            if setup.kept {
                return fork_server::serve(init, &domain, has_network, filter);
            }
            filter(init, setup.explain)?;
            command::execute(init, Some(&domain), has_network)
        })?;
        let mut view = view.ok_or_else(|| Error::step("fork the command", "the view is gone"))?;
        devices::populate(&mut view, &mut domain)
            .and_then(|()| proc::populate(&mut view, &setup, &mut domain))
            .map_err(Error::no_namespaces)?;
        if let Some(parent) = sockets {
            std::thread::Builder::new()
                .spawn(move || socket_factory::serve(&parent))
                .step("start the socket factory")?;
        }
        Ok(Prepared { domain, view, process })
    }

    fn apply(
        &self,
        Prepared { mut domain, view, process }: Prepared,
        LaunchRequest { plan, stdio, extra: cgroup, .. }: &LaunchRequest,
        arbiter: Channel,
        _: &AuditLog,
    ) -> Result<Confined, Error> {
        let setup = &self.config.setup;
        stdio.iter().for_each(|stream| domain.allow_stream(stream.as_fd()));
        let guards = Guards::install(plan, HOST, || view.apply(plan, &mut domain))?;
        let journals = Journals::default();
        let has_monitor = self.has_filter() && is_monitored(setup, setup.explain || setup.kept);
        if has_monitor {
            raise_descriptor_limit();
            let mediator = || Mediator::new(arbiter, journals.clone(), guards.clone(), plan, VIEW);
            let mediator = setup.mediates.then(mediator).transpose().step("open the view")?;
            let launcher = Launcher {
                setup: *setup,
                domain: domain.try_clone()?,
                cgroup: cgroup
                    .as_ref()
                    .map(OwnedFd::try_clone)
                    .transpose()
                    .step("keep the cgroup")?,
                launched: self.launched.clone(),
            };
            let monitor = Monitor::start(
                mediator,
                setup,
                plan.redirect,
                domain,
                launcher,
                self.switch.clone(),
            )?;
            self.monitor.get_or_init(|| monitor);
        }
        Ok(Confined { process, guards, journals })
    }

    fn view(&self) -> Option<&'static Path> {
        Some(VIEW.as_ref())
    }

    fn watch(
        &self,
        command: &CommandProcess,
        plan: &Plan,
        explain: bool,
        guards: &SharedGuards,
        audit: &AuditLog,
    ) -> Result<bool, Error> {
        let setup = &self.config.setup;
        // Earlier reads were not this run's.
        guards.lock().take_read_masks();
        guards.lock().watch_masks(VIEW, &plan.watched);
        let Some(monitor) = self.monitor.get().filter(|_| is_monitored(setup, explain)) else {
            return Ok(false);
        };
        let (confined, mut fds): (Result<(), Error>, _) =
            command.channel.receive().step("hear from the command")?;
        let Some(listener) = confined.map(|()| fds.pop())? else { return Ok(false) };
        let observer = explain.then(|| Observer::new(setup, plan, audit.clone())).transpose()?;
        monitor.add(listener.into(), observer);
        Ok(true)
    }

    fn limit_processes(&self, first: Pid, count: u32) -> bool {
        let Setup { porter, mediates, kept, run_as, .. } = self.config.setup;
        // The kernel counts per user namespace, init's threads included, and exempts root.
        let own = [true, porter, self.monitor.get().is_some(), mediates].map(u64::from);
        let count = u64::from(count) + own.iter().sum::<u64>();
        let is_root = run_as.is_none() && rustix::process::getuid().is_root();
        !kept && set_limit(first.as_raw(), Resource::Nproc, count).is_ok() && !is_root
    }

    fn settle(&self) {
        self.monitor.get().inspect(|monitor| monitor.settle());
    }

    fn adopted(&self) -> Vec<i32> {
        self.launched.wanted()
    }

    fn kill(&self, pid: i32, spared: Pid) {
        kill_group_of(pid, spared);
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }

    fn kill_all(&self) -> Vec<Reaped> {
        // Outside a PID namespace, -1 would mean every process of the user.
        assert_eq!(getpid().as_raw(), 1);
        self.switch.stop();
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        self.switch.drain();
        // The monitor may have been starting a nested sandbox.
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        std::iter::from_fn(|| wait(WaitOptions::empty()).ok()?).collect()
    }
}

impl Namespaces {
    fn new(config: InitConfig) -> Self {
        let (monitor, launched, switch) = Default::default();
        Self { config, monitor, launched, switch }
    }

    fn has_filter(&self) -> bool {
        self.config.enforced.has(Protection::Syscalls)
    }
}

/// Whether init must see some of a command's calls.
fn is_monitored(setup: &Setup, explain: bool) -> bool {
    setup.mediates || setup.redirects || explain
}

fn filter(init: &Channel, setup: &Setup, explain: bool) -> Result<(), Error> {
    if is_monitored(setup, explain) && monitor::install_filter(init, setup, explain)? {
        return Ok(());
    }
    seccomp::apply(setup.into())
}

/// Gives the calling process the network that it is to have.
fn enter_network(network: Network) -> Result<(), Error> {
    if network == Network::Off {
        unshare(CloneFlags::CLONE_NEWNET).step("create a network namespace")?;
        let socket = socket(AddressFamily::INET, SocketType::DGRAM, None).step("open a socket")?;
        sbx_sys::bring_loopback_up(socket.as_fd()).step("start the loopback")?;
    }
    Ok(())
}

/// Moves init into new mount and IPC namespaces, and makes an empty view.
fn enter(domain: &mut Domain) -> Result<View, Error> {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC).step("create namespaces")?;
    // Otherwise a later mount on the host would appear, writable, below a read-only grant.
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("make mounts private")?;
    // Any folder serves to hold the new root until the pivot uncovers it again.
    mount("tmpfs", "/proc", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")
        .step("mount a tmpfs")?;
    chdir("/proc")
        .and_then(|()| mkdir("host", Mode::RWXU))
        .and_then(|()| pivot_root(".", "host"))
        .step("change the root")?;

    View::new(domain)
}

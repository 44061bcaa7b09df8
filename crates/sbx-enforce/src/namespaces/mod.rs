//! The namespaces backend.
//!
//! Init's root is a small tmpfs, and the command is confined to one folder of it:
//!
//! ```text
//! /host      the host's whole tree: the source of binds, and the place of pins
//! /view      what the command sees as /
//! /made      stand-in files and empty folders, writable
//! /sealed    the same, read-only: what is bound into the view
//! ```

pub(crate) mod counters;
mod devices;

mod ids;
mod mounting;
mod proc;

mod view;

use std::os::fd::{AsFd, OwnedFd};

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use rustix::fs::{Mode, mkdir};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{Resource, Rlimit, chdir, chroot, pivot_root, prlimit};

use self::view::View;
use crate::channel::Channel;
use crate::command::{self, Waiting};
use crate::error::Step;
use crate::guards::Guards;
use crate::init::{self, Brief, Built, Order};
use crate::landlock::Domain;
use crate::tree::Tree;
use crate::{Enforced, Error, Network, Protection, Setup, broker, porter, seccomp};

const HOST: &str = "/host";
pub(crate) const VIEW: &str = "/view";

/// Whether AppArmor may let a user namespace be created and then refuse every mount in it.
pub(crate) fn may_be_restricted() -> bool {
    let switch = std::fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    switch.is_ok_and(|value| value.starts_with(b"1"))
}

/// Forks init into new user and PID namespaces, and gives it its ids.
pub(crate) fn fork_init(socket: OwnedFd) -> Result<Pid, Error> {
    let namespaces = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID;
    let init = sbx_sys::fork_detached(namespaces, socket, |socket| init::main(socket, build))
        .step("create a user namespace")
        .map_err(Error::no_namespaces)?;
    ids::map(init).step("map user ids").map_err(|error| {
        let _ = kill(init, Signal::SIGKILL);
        let _ = waitpid(init, None);
        error.no_namespaces()
    })?;
    Ok(init)
}

/// Builds the sandbox, in init.
fn build(host: &Channel, Brief { setup, enforced, porter, notes }: Brief) -> Result<Built, Error> {
    // None of this needs the plan, which the host is working out meanwhile.
    let mut domain = Domain::new(&enforced)?;
    let mut view = enter(&mut domain).map_err(Error::no_namespaces)?;
    // Making a network takes long, so it is left to the command's process unless init needs it too.
    let (early, late) = if porter.is_some() {
        (setup.network, Network::Host)
    } else {
        (Network::Host, setup.network)
    };
    enter_network(early).map_err(Error::no_namespaces)?;
    let process = Waiting::fork(&domain, setup.network == Network::Off, |init| {
        rustix::process::umask(view.umask);
        enter_network(late).map_err(Error::no_namespaces)?;
        confine(init, &setup, &enforced)
    })?;
    devices::populate(&mut view, &mut domain)
        .and_then(|()| proc::populate(&mut view, &setup, &mut domain))
        .map_err(Error::no_namespaces)?;
    if let Some(porter) = porter {
        std::thread::Builder::new()
            .spawn(move || porter::serve(&porter))
            .step("start the porter")?;
    }

    let order = Order::receive(host)?;
    let plan = &order.plan;
    order.stdio.iter().for_each(|stream| domain.allow_stream(stream.as_fd()));
    let mut guards = Guards::install(plan, HOST, || view.apply(plan, &mut domain))?;
    guards.watch_masks(VIEW, &plan.watched);
    let is_observed = setup.explain
        && enforced.has(Protection::Syscalls)
        && broker::observe(&process, &setup, plan, notes, [VIEW, HOST])?;
    if let (Some(count), None) = (plan.limits.processes, &order.cgroup) {
        // The kernel counts per user namespace, init's threads included, and exempts root.
        let count = Some(u64::from(count) + 1 + u64::from(setup.porter) + u64::from(is_observed));
        let pid = rustix::process::Pid::from_raw(process.pid.as_raw());
        let _ = prlimit(pid, Resource::Nproc, Rlimit { current: count, maximum: count });
    }
    Ok(Built {
        order,
        process,
        guards,
        tree: Tree::Namespace,
        unobserved: setup.explain && !is_observed,
    })
}

/// Confines the command's process, as far as that does not depend on the plan.
fn confine(init: &Channel, setup: &Setup, enforced: &Enforced) -> Result<(), Error> {
    // What lies above the view stays behind, with the capability that could return to it.
    chroot(VIEW).and_then(|()| chdir("/")).step("enter the view")?;
    command::drop_privileges(setup.run_as)?;
    // The filter comes last, because it forbids some of the calls above.
    if enforced.has(Protection::Syscalls) && !(setup.explain && broker::submit(init, setup)?) {
        seccompiler::apply_filter(&seccomp::compile(setup.ptrace)?)
            .map_err(|cause| Error::step("apply the seccomp filter", cause))?;
    }
    Ok(())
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

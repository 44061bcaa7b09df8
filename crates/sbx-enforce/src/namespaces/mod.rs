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

mod devices;
mod guards;
mod ids;
mod mounting;
mod proc;
mod spawn;
mod view;

use nix::sched::{CloneFlags, unshare};
use rustix::fs::{Mode, mkdir};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{chdir, pivot_root};

pub(crate) use self::guards::Guards;
pub(crate) use self::proc::count_processes;
pub(crate) use self::spawn::spawn_init;
use self::view::View;
use crate::error::Step;
use crate::landlock::Domain;
use crate::{Error, Network, Setup};

const HOST: &str = "/host";
pub(crate) const VIEW: &str = "/view";

/// Moves init into the remaining namespaces, and builds a view that holds `/dev` and `/proc`.
pub(crate) fn enter(setup: &Setup, domain: &mut Domain) -> Result<View, Error> {
    let mut namespaces = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC;
    namespaces.set(CloneFlags::CLONE_NEWNET, setup.network == Network::Off);
    unshare(namespaces).step("create namespaces")?;
    if setup.network == Network::Off {
        let socket = socket(AddressFamily::INET, SocketType::DGRAM, None).step("open a socket")?;
        sbx_sys::bring_loopback_up(std::os::fd::AsFd::as_fd(&socket)).step("start the loopback")?;
    }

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

    let mut view = View::new(domain)?;
    devices::populate(&mut view, domain)?;
    proc::populate(&mut view, setup, domain)?;
    Ok(view)
}

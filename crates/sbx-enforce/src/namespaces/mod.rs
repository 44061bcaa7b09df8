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

use std::os::fd::AsFd;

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

/// Gives the calling process the network that it is to have.
pub(crate) fn enter_network(network: Network) -> Result<(), Error> {
    if network == Network::Off {
        unshare(CloneFlags::CLONE_NEWNET).step("create a network namespace")?;
        let socket = socket(AddressFamily::INET, SocketType::DGRAM, None).step("open a socket")?;
        sbx_sys::bring_loopback_up(socket.as_fd()).step("start the loopback")?;
    }
    Ok(())
}

/// Moves init into new mount and IPC namespaces, and makes an empty view.
pub(crate) fn enter(domain: &mut Domain) -> Result<View, Error> {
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

/// Adds `/dev` and `/proc` to the view.
pub(crate) fn furnish(view: &mut View, setup: &Setup, domain: &mut Domain) -> Result<(), Error> {
    devices::populate(view, domain)?;
    proc::populate(view, setup, domain)
}

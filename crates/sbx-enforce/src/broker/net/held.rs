//! Copies of the run's sockets, for a broker that cannot borrow them when it needs them.
//!
//! A copy keeps its socket open, so it is dropped as soon as the socket listens or is connected,
//! and otherwise once the run is seen to have closed its own.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};
use rustix::net::{Shutdown, SocketType, getpeername, shutdown, sockopt};

use crate::error::errno;
use crate::notify::caller::Caller;
use crate::procfs::descendants;

#[derive(Clone, Default)]
pub(super) struct Held(Arc<Mutex<HashMap<u64, OwnedFd>>>);

impl Held {
    pub fn keep(&self, socket: &OwnedFd) -> Result<()> {
        let count = self.sockets().len();
        if count >= 64 && count.is_power_of_two() {
            self.drop_closed();
        }
        self.sockets().insert(inode(socket)?, socket.try_clone().map_err(errno)?);
        Ok(())
    }

    /// The socket behind a caller's descriptor, unless it has been dropped.
    pub fn get(&self, caller: &Caller, fd: RawFd) -> Result<Option<OwnedFd>> {
        let inode = socket_in(&caller.descriptor(fd).ok_or(Errno::BADF)?).ok_or(Errno::NOTSOCK)?;
        self.sockets().get(&inode).map(OwnedFd::try_clone).transpose().map_err(errno)
    }

    pub fn release(&self, socket: &OwnedFd) {
        if let Ok(inode) = inode(socket) {
            self.sockets().remove(&inode);
        }
    }

    /// Drops the copy of a stream socket if it is connected. Returns whether it did.
    pub fn release_connected(&self, socket: &OwnedFd) -> bool {
        let is_connected =
            getpeername(socket).is_ok() && sockopt::socket_type(socket) != Ok(SocketType::DGRAM);
        if is_connected {
            self.release(socket);
        }
        is_connected
    }

    /// Does the same once a connection that is under way has been made.
    pub fn release_later(&self, socket: OwnedFd) {
        let held = self.clone();
        let _ = std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
            let _ = poll(&mut [PollFd::new(&socket, PollFlags::OUT)], None);
            held.release_connected(&socket);
        });
    }

    /// Drops the copies of sockets that no process of the run has.
    pub fn drop_closed(&self) {
        if self.sockets().is_empty() {
            return;
        }
        let open = open_sockets();
        self.sockets().retain(|inode, _| open.contains_key(inode));
    }

    fn sockets(&self) -> MutexGuard<'_, HashMap<u64, OwnedFd>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The sockets that the run has open, by inode, each with a process and its descriptor.
pub(super) fn open_sockets() -> HashMap<u64, (i32, RawFd)> {
    let of_process = |pid: i32| {
        let links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        links.filter_map(move |link| {
            let fd = link.file_name().to_str()?.parse().ok()?;
            Some((socket_in(&fs::read_link(link.path()).ok()?)?, (pid, fd)))
        })
    };
    descendants().into_iter().flat_map(of_process).collect()
}

/// Keeps a datagram socket from ever sending.
pub(super) fn silence(socket: &OwnedFd) -> Result<()> {
    match shutdown(socket, Shutdown::Write) {
        // UDP says so, and shuts down all the same.
        Err(Errno::NOTCONN) => Ok(()),
        result => result,
    }
}

pub(super) fn inode(socket: &OwnedFd) -> Result<u64> {
    Ok(rustix::fs::fstat(socket)?.st_ino)
}

/// The inode that the text of a link in `/proc` names, if it is a socket's.
fn socket_in(link: &std::path::Path) -> Option<u64> {
    link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

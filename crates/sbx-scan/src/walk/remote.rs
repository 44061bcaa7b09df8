//! Asking the [watcher](super::watcher) of a root for a walk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};
use rustix::process::{getegid, geteuid, getgroups};
use sbx_fs::handle_path;
use sbx_policy::pattern::Name;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::found::Found;

/// The watcher's socket, among the files of its root. Another release may ask other things.
pub(super) const SOCKET: &str = concat!("watcher-1-", env!("CARGO_PKG_VERSION"));

/// After this, the asker walks by itself.
const PATIENCE: Duration = Duration::from_secs(2);

/// What decides the result of a walk, besides the trees.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub triggers: Vec<Name>,
    /// Whether a walk for more names than those will do.
    pub takes_more: bool,
    /// The last names on the path of each kind of dependency folder.
    pub skip: Vec<Vec<Name>>,
    /// A tree that is never entered: the state folder.
    pub avoid: OsString,
}

/// How far a walk looks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Depth {
    Names,
    /// Also at the content of files that could be keys.
    Keys,
    /// Also at the names in dependency folders.
    Dependencies,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Query {
    pub viewpoint: Viewpoint,
    pub terms: Terms,
    pub tops: Vec<PathBuf>,
    pub depth: Depth,
}

/// What decides which files a process sees: its mounts, its `/` and its ids.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Viewpoint(Vec<(u64, u64)>, Vec<u32>);

impl Viewpoint {
    pub fn own() -> io::Result<Self> {
        let places = ["/proc/self/ns/mnt", "/proc/self/ns/user", "/"];
        let places = places.iter().map(|it| fs::metadata(it).map(|it| (it.dev(), it.ino())));
        let groups = getgroups()?.into_iter().chain([getegid()]).map(|it| it.as_raw());
        Ok(Self(places.collect::<Result<_, _>>()?, groups.chain([geteuid().as_raw()]).collect()))
    }
}

/// The answer of the watcher whose socket is in `folder`. After any error, walk instead.
pub(super) fn ask(
    folder: &Path,
    terms: &Terms,
    tops: &[PathBuf],
    depth: Depth,
) -> io::Result<Found> {
    let folder = File::open(folder)?;
    let watcher = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let watcher = UnixStream::from(watcher);
    // This also bounds the wait for a watcher that has stopped accepting.
    watcher.set_write_timeout(Some(PATIENCE))?;
    connect(&watcher, &SocketAddrUnix::new(handle_path(&folder).join(SOCKET))?)?;
    let (viewpoint, terms, tops) = (Viewpoint::own()?, terms.clone(), tops.into());
    send(&watcher, &Query { viewpoint, terms, tops, depth })?;
    receive(&watcher)
}

/// Sends the one message of this side.
pub(super) fn send(mut peer: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    peer.set_write_timeout(Some(PATIENCE))?;
    peer.write_all(&postcard::to_stdvec(message).map_err(io::Error::other)?)?;
    peer.shutdown(Shutdown::Write)
}

/// Receives the one message of a peer that is the same user.
pub(super) fn receive<T: DeserializeOwned>(mut peer: &UnixStream) -> io::Result<T> {
    if rustix::net::sockopt::socket_peercred(peer)?.uid != geteuid() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut bytes = Vec::with_capacity(8 << 10);
    peer.set_read_timeout(Some(PATIENCE))?;
    peer.read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

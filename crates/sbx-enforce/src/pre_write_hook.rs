//! Telling the parent of each change that the broker is about to make.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::mediator::Writer;
use crate::notify::reply::Reply;

/// What the broker tells the parent around a call that changes files.
#[derive(Debug, Serialize, Deserialize)]
pub enum WriteEvent {
    /// The file at this real path is about to change.
    Change(OsString),
    /// The name at this real path is about to be created, moved or removed.
    Replace(OsString),
    /// The call has failed.
    Failed,
    /// The call has succeeded.
    Done,
    /// The call has succeeded, and returns a descriptor that is open for writing.
    Opened,
}

/// The parent's end. The broker waits for it, so it must be served for as long as the run lasts.
#[derive(Debug)]
pub struct PreWriteHook(Channel);

impl PreWriteHook {
    pub(crate) fn pair() -> io::Result<(Self, OwnedFd)> {
        Channel::pair().map(|(ours, theirs)| (Self(ours), theirs))
    }

    /// Calls `hook` before each change and after its call, until the broker has gone. If it fails
    /// before a change, so does the change.
    pub fn serve(self, mut hook: impl FnMut(WriteEvent) -> io::Result<()>) {
        while let Ok((event, _)) = self.0.receive() {
            let errno = hook(event).err().map(|cause| cause.raw_os_error().unwrap_or(libc::EIO));
            let _ = self.0.send(&errno, &[]);
        }
    }
}

/// The broker's end. It does nothing if the parent has no hook.
pub(crate) struct Announcer {
    parent: Option<Channel>,
    /// Whether the hook has been called for the call under way.
    has_called: AtomicBool,
}

impl Announcer {
    pub fn new(parent: Option<Channel>) -> Self {
        Self { parent, has_called: AtomicBool::new(false) }
    }

    pub fn is_heard(&self) -> bool {
        self.parent.is_some()
    }

    /// Lets the parent save what is at the real `path` before its name, or else its file, changes.
    pub fn before(&self, path: &Path, is_entry: bool) -> Result<(), Errno> {
        let Some(parent) = &self.parent else { return Ok(()) };
        self.has_called.store(true, Relaxed);
        let event = if is_entry { WriteEvent::Replace } else { WriteEvent::Change };
        call(parent, &event(path.into()))
    }

    /// Tells the hook how the call that it was told of has ended.
    pub fn after(&self, reply: &Result<Reply, Errno>) {
        let Some(parent) = self.parent.as_ref().filter(|_| self.has_called.swap(false, Relaxed))
        else {
            return;
        };
        let writes =
            |file| fcntl_getfl(file).is_ok_and(|it| it.intersects(OFlags::WRONLY | OFlags::RDWR));
        let event = match reply {
            Err(_) => WriteEvent::Failed,
            Ok(Reply::File { file, .. }) if writes(file) => WriteEvent::Opened,
            Ok(_) => WriteEvent::Done,
        };
        let _ = call(parent, &event);
    }
}

/// The broker has no more than the run's rights.
impl Writer for Announcer {
    fn announce(&self, paths: &[&Path], change: &mut dyn FnMut() -> bool) {
        if paths.iter().all(|path| self.before(path, true).is_ok()) {
            let reply = if change() { Ok(Reply::Proceed) } else { Err(Errno::ROFS) };
            self.after(&reply);
        }
    }

    fn perform(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }
}

fn call(parent: &Channel, event: &WriteEvent) -> Result<(), Errno> {
    let answer = parent.send(event, &[]).and_then(|()| parent.receive::<Option<i32>>());
    answer
        .map_or(Some(libc::EIO), |(errno, _)| errno)
        .map_or(Ok(()), |errno| Err(Errno::from_raw_os_error(errno)))
}

//! Telling the host of each change that the broker is about to make.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::Channel;

/// The host's end. The broker waits for it, so it must be served for as long as the run lasts.
#[derive(Debug)]
pub struct Warner(Channel);

impl Warner {
    pub(crate) fn pair() -> io::Result<(Self, OwnedFd)> {
        Channel::pair().map(|(ours, theirs)| (Self(ours), theirs))
    }

    /// Calls `heed` before each change, until the broker has gone. It is given the real path, and
    /// whether the name is to be created, moved or removed rather than its file changed. If it fails,
    /// so does the change.
    pub fn serve(self, mut heed: impl FnMut(&Path, bool) -> io::Result<()>) {
        while let Ok(((path, is_entry), _)) = self.0.receive::<(std::ffi::OsString, bool)>() {
            let errno = heed(&PathBuf::from(path), is_entry)
                .err()
                .map(|cause| cause.raw_os_error().unwrap_or(libc::EIO));
            let _ = self.0.send(&errno, &[]);
        }
    }
}

/// The broker's end.
pub(crate) fn warn(host: &Channel, path: &Path, is_entry: bool) -> Result<(), Errno> {
    let answer =
        host.send(&(path.as_os_str(), is_entry), &[]).and_then(|()| host.receive::<Option<i32>>());
    answer
        .map_or(Some(libc::EIO), |(errno, _)| errno)
        .map_or(Ok(()), |errno| Err(Errno::from_raw_os_error(errno)))
}

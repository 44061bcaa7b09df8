//! Opening and inspecting single files, by a real path or a descriptor.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

const TMPFS: u32 = 0x0102_1994;

/// Opens a path that is known to be real, and fails if a symlink has appeared in it since.
pub fn open_real(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC;
    Ok(openat2(rustix::fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

/// Opens the regular file at the real `path` for reading. A fifo there blocks nobody.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file = open_real(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Reads the regular file at the real `path`, unless it is longer than `limit`.
pub fn read_real(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    let too_long = || io::Error::other(format!("it is larger than {} KiB", limit / 1024));
    let length = file.metadata()?.len();
    if length > limit {
        return Err(too_long());
    }
    let mut bytes = Vec::with_capacity(length as usize + 1);
    io::Read::read_to_end(&mut io::Read::take(file, limit + 1), &mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_long()) } else { Ok(bytes) }
}

/// The path with these bytes.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

/// `path` with `suffix` at the end of its name, as git names a lock.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    [path.as_os_str(), suffix.as_ref()].into_iter().collect::<std::ffi::OsString>().into()
}

/// Whether `error` says that nothing is at a path.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// A path that leads to exactly the open `file`, for calls that take no descriptor.
pub fn handle_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// `fchmod` that also takes an `O_PATH` descriptor.
pub fn set_mode(file: &impl AsRawFd, mode: u32) -> io::Result<()> {
    Ok(rustix::fs::chmod(handle_path(file), Mode::from(mode & 0o7777))?)
}

/// Whether `path` exists and was last modified more than `age` ago.
pub fn is_older(path: &Path, age: Duration) -> bool {
    let modified = fs::symlink_metadata(path).and_then(|status| status.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// The present by the clock that stamps files, so that nothing later has an earlier stamp.
pub fn file_clock() -> SystemTime {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    UNIX_EPOCH + Duration::try_from(now).unwrap_or_default()
}

/// Whether this kernel itself keeps the times and inode numbers of the file system that holds `file`.
/// Those of a network or of a virtual machine's share may lag or change.
pub fn is_local(file: impl std::os::fd::AsFd) -> bool {
    /// ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS and bcachefs.
    const LOCAL: [u32; 8] = [
        0xef53,
        0x5846_5342,
        0x9123_683e,
        TMPFS,
        0x794c_7630,
        0xf2f5_2010,
        0x2fc1_2fc1,
        0xca45_1a4e,
    ];
    rustix::fs::fstatfs(file).is_ok_and(|it| LOCAL.contains(&(it.f_type as u32)))
}

/// Whether `file` is on a tmpfs, where a write through a mapping moves none of its times.
pub fn is_in_memory(file: impl std::os::fd::AsFd) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|it| it.f_type as u32 == TMPFS)
}

/// When a file or its metadata last changed. Unlike the modification time, a run cannot set it.
pub fn changed(status: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(status.ctime().max(0).unsigned_abs(), status.ctime_nsec() as u32)
}

//! Single system calls with no safe wrapper elsewhere.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use crate::errno::check;

/// The Landlock ABI version that the running kernel reports.
///
/// # Errors
///
/// ENOSYS if Landlock is not built in, and EOPNOTSUPP if it was not enabled at boot.
pub fn reported_landlock_abi() -> io::Result<u32> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no attributes and creates no descriptor.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_VERSION) };
    check(abi).map(|abi| abi as u32)
}

/// A copy of the inherited descriptor `number`. Neither is passed on to another program.
///
/// # Errors
///
/// EBADF if it is not open.
pub fn inherited(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: both requests take numbers, and neither closes anything.
    check(unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) })?;
    // SAFETY: as above.
    let copy = check(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) })?;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy as RawFd) })
}

/// Whether the kernel accepts seccomp filters.
pub fn has_seccomp() -> bool {
    // SAFETY: the kernel rejects the null filter with EFAULT before it changes anything.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, 0_usize) };
    check(result).is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT))
}

/// Adds `MOUNT_ATTR_*` flags to the mount at `mount`, and if `recursive` to all below it.
///
/// # Errors
///
/// Those of `mount_setattr(2)`.
pub fn set_mount_attributes(mount: BorrowedFd<'_>, add: u64, recursive: bool) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set: add, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path is a C string, and the pointer and size describe `attributes`, which
    // outlives the call. The kernel only reads both.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })?;
    Ok(())
}

/// Marks every descriptor from `first` upwards as close-on-exec.
///
/// # Errors
///
/// Fails before Linux 5.11.
pub fn close_on_exec_from(first: u32) -> io::Result<()> {
    // SAFETY: this flag closes nothing now, so every owned descriptor stays valid.
    check(unsafe {
        libc::syscall(libc::SYS_close_range, first, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })?;
    Ok(())
}

/// Brings up `lo` in the network namespace of `socket`.
///
/// # Errors
///
/// Fails without `CAP_NET_ADMIN` in that namespace.
pub fn bring_loopback_up(socket: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: `ifreq` holds only integers and raw pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK) as libc::c_short;
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, and `request` outlives the call.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })?;
    Ok(())
}

/// What `fstat` says of `file`, or with a `mask` what `statx` says, as the kernel lays it out.
///
/// # Errors
///
/// Those of `fstat(2)` and `statx(2)`.
pub fn status_bytes(file: BorrowedFd<'_>, mask: Option<u32>) -> io::Result<Vec<u8>> {
    let length = if mask.is_some() { 256 } else { size_of::<libc::stat>() };
    let mut bytes = vec![0_u8; length];
    let (fd, into) = (file.as_raw_fd(), bytes.as_mut_ptr());
    check(match mask {
        // SAFETY: the kernel writes one `stat`, for which `bytes` has room.
        None => unsafe { libc::syscall(libc::SYS_fstat, fd, into) },
        // SAFETY: the path is a C string, and the kernel fixes a `statx` at 256 bytes.
        Some(mask) => unsafe {
            libc::syscall(libc::SYS_statx, fd, c"".as_ptr(), libc::AT_EMPTY_PATH, mask, into)
        },
    })?;
    Ok(bytes)
}

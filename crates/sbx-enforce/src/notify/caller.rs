//! The thread that waits for an answer: its registers, its memory and its descriptors.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use nix::errno::Errno as Nix;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, readlinkat};
use rustix::io::{Errno, Result, pread};
use rustix::process::{self, PidfdFlags, PidfdGetfdFlags, pidfd_getfd};
use sbx_sys::{Listener, Notification};

use super::handles::Handles;
use crate::process::pidfd_open;
use crate::procfs::field;
use crate::seccomp::Case;

/// No read crosses a multiple of this, since the next page may not be there.
const PAGE: u64 = 4096;
const PATH_MAX: usize = libc::PATH_MAX as usize;

static FOLDERS: Handles = Handles::new(|thread| open_in_proc(thread, "", OFlags::PATH));
static STATUSES: Handles = Handles::new(|thread| open_in_proc(thread, "status", OFlags::RDONLY));
static PIDFDS: Handles = Handles::new(own_pidfd);

#[derive(Clone)]
pub(crate) struct Caller {
    pub listener: Arc<Listener>,
    pub call: Notification,
}

impl Caller {
    /// An argument of which the kernel uses all 64 bits.
    pub fn word(&self, index: usize) -> u64 {
        self.call.arguments[index]
    }

    /// An argument of which it uses the low 32.
    pub fn int(&self, index: usize) -> i32 {
        self.word(index) as i32
    }

    /// Whether the call is one of `cases`.
    pub fn matches(&self, cases: &[Case]) -> bool {
        cases.iter().any(|(number, when)| {
            *number == self.call.number && when.iter().all(|it| it.holds(&self.call.arguments))
        })
    }

    /// A copy of `length` bytes.
    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        read(self.call.thread, address, &mut bytes)?;
        self.confirm(bytes)
    }

    /// A copy of `N` 64-bit fields.
    pub fn words<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        let bytes = self.bytes(address, N * 8)?;
        Ok(std::array::from_fn(|at| u64::from_ne_bytes(bytes.as_chunks().0[at])))
    }

    /// A copy of the C string that an argument points to.
    pub fn string(&self, index: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < PATH_MAX {
            let start = text.len();
            let address = self.word(index).wrapping_add(start as u64);
            text.resize(start + (PAGE - address % PAGE).min(256) as usize, 0);
            read(self.call.thread, address, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|byte| *byte == 0) {
                text.truncate(start + end);
                return self.confirm(text);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Writes a result into the caller's memory.
    pub fn store(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let (thread, there) = (self.confirm(self.call.thread)?, remote(address, bytes.len()));
        match process_vm_writev(Pid::from_raw(thread), &[IoSlice::new(bytes)], &there) {
            Ok(length) if length == bytes.len() => Ok(()),
            Err(Nix::EPERM | Nix::ENOSYS) => {
                memory(thread, true)?.write_all_at(bytes, address).or(Err(Errno::FAULT))
            }
            _ => Err(Errno::FAULT),
        }
    }

    /// The id of its process.
    pub fn process(&self) -> Result<i32> {
        process_of(self.call.thread)
    }

    pub fn umask(&self) -> Result<Mode> {
        let status = status(self.call.thread)?;
        let mask = field(&status, "Umask:").and_then(|it| u32::from_str_radix(it, 8).ok());
        mask.map(Mode::from).ok_or(Errno::SRCH)
    }

    /// Makes its umask the broker's, for what is created next.
    pub fn lend_umask(&self) -> Result<()> {
        self.umask().map(process::umask).map(drop)
    }

    /// Whether its process has no other thread. None can start while the call waits.
    pub fn is_alone(&self) -> bool {
        status(self.call.thread).is_ok_and(|it| field(&it, "Threads:") == Some("1"))
    }

    /// What `/proc` calls one of its descriptors, if that is open.
    pub fn descriptor(&self, fd: RawFd) -> Option<PathBuf> {
        if fd < 0 { None } else { self.read_link(fd).ok() }
    }

    /// The link in `/proc` to one of its descriptors, or with `AT_FDCWD` to its working folder.
    pub fn link(&self, fd: RawFd) -> PathBuf {
        format!("/proc/{}/{}", self.call.thread, link_name(fd)).into()
    }

    /// The text of that link.
    pub fn read_link(&self, fd: RawFd) -> Result<PathBuf> {
        let name = link_name(fd);
        let text =
            FOLDERS.with(self.call.thread, |folder| readlinkat(folder, &name, Vec::new()))?;
        Ok(OsString::from_vec(text.into_bytes()).into())
    }

    /// A copy of one of its descriptors.
    pub fn borrow(&self, fd: RawFd) -> Result<OwnedFd> {
        let (thread, fd) = (self.call.thread, Some(fd).filter(|it| *it >= 0).ok_or(Errno::BADF)?);
        let copy_of = |thread| {
            PIDFDS.with(thread, |holder| pidfd_getfd(holder, fd, PidfdGetfdFlags::empty()))
        };
        self.confirm(match copy_of(thread) {
            Err(Errno::INVAL) => copy_of(self.process()?)?,
            copy => copy?,
        })
    }

    /// What the kernel would end a wait with, if a signal is pending for the caller.
    pub fn interruption(&self) -> Option<Errno> {
        /// Has the kernel restart the call or report EINTR, as the handler asks. It does that only
        /// for a thread that the signal is sure to go to.
        const RESTART: Errno = Errno::from_raw_os_error(512);
        let status = status(self.call.thread).ok()?;
        let set = |name| u64::from_str_radix(field(&status, name)?, 16).ok();
        let open = !set("SigBlk:")?;
        let (own, shared) = (set("SigPnd:")? & open != 0, set("ShdPnd:")? & open != 0);
        let is_alone = field(&status, "Threads:")? == "1";
        (own || shared).then_some(if own || is_alone { RESTART } else { Errno::INTR })
    }

    /// Passes on what was read by thread id, if that id was still the caller's.
    fn confirm<T>(&self, value: T) -> Result<T> {
        self.listener.is_waiting(self.call.id).then_some(value).ok_or(Errno::SRCH)
    }
}

/// Waits for a call, unless there can be no more.
pub(crate) fn next_call(listener: &Arc<Listener>) -> Option<Caller> {
    loop {
        match listener.receive() {
            Ok(call) => return Some(Caller { listener: listener.clone(), call }),
            Err(_) if is_deserted(listener) => return None,
            Err(_) => {}
        }
    }
}

/// Whether no process is under the filter any more.
fn is_deserted(listener: &Listener) -> bool {
    let mut state = [PollFd::new(listener, PollFlags::IN)];
    poll(&mut state, Some(&Timespec::default())).is_ok()
        && state[0].revents().contains(PollFlags::HUP)
}

/// Whether this process may use `pidfd_getfd`, which default containers refuse.
pub(crate) fn can_borrow() -> bool {
    borrow(sbx_sys::getpid().as_raw(), std::io::stdin().as_raw_fd()).is_ok()
}

/// A copy of a descriptor of `process`.
pub(crate) fn borrow(process: i32, fd: RawFd) -> Result<OwnedFd> {
    pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, fd, PidfdGetfdFlags::empty())
}

/// Before Linux 6.9, it fails with EINVAL for all but the first thread of a process.
fn own_pidfd(thread: i32) -> Result<OwnedFd> {
    const THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
    pidfd_open(thread, THREAD).or_else(|_| pidfd_open(thread, PidfdFlags::empty()))
}

/// Checks that the memory of `child`, a fork of this process, can be read.
pub(crate) fn check_readable(child: i32) -> Result<()> {
    static SHARED: u8 = 1;
    read(child, &raw const SHARED as u64, &mut [0])
}

fn read(thread: i32, address: u64, into: &mut [u8]) -> Result<()> {
    let (length, there) = (into.len(), remote(address, into.len()));
    match process_vm_readv(Pid::from_raw(thread), &mut [IoSliceMut::new(into)], &there) {
        Ok(read) if read == length => Ok(()),
        // Older containers refuse the call, and not the file.
        Err(Nix::EPERM | Nix::ENOSYS) => {
            memory(thread, false)?.read_exact_at(into, address).or(Err(Errno::FAULT))
        }
        _ => Err(Errno::FAULT),
    }
}

fn remote(address: u64, len: usize) -> [RemoteIoVec; 1] {
    [RemoteIoVec { base: address as usize, len }]
}

fn memory(thread: i32, write: bool) -> Result<File> {
    File::options().read(true).write(write).open(format!("/proc/{thread}/mem")).or(Err(Errno::PERM))
}

fn status(thread: i32) -> Result<Vec<u8>> {
    let read = |file: &OwnedFd| {
        // A read from the start has the kernel write it anew, and the rest comes from that copy.
        let mut text = Vec::new();
        while text.len() == text.capacity() {
            text.reserve(PAGE as usize);
            let offset = text.len() as u64;
            pread(file, spare_capacity(&mut text), offset)?;
        }
        Ok(text)
    };
    STATUSES.with(thread, read).or(Err(Errno::SRCH))
}

fn link_name(fd: RawFd) -> String {
    if fd == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{fd}") }
}

fn open_in_proc(thread: i32, name: &str, flags: OFlags) -> Result<OwnedFd> {
    rustix::fs::open(format!("/proc/{thread}/{name}"), flags | OFlags::CLOEXEC, Mode::empty())
}

fn process_of(thread: i32) -> Result<i32> {
    field(&status(thread)?, "Tgid:").and_then(|id| id.parse().ok()).ok_or(Errno::SRCH)
}

//! The probe, a helper process that tries an access. It runs confined, and again as the control.
//!
//! It prints a JSON list with one [`Answer`] per target, which never holds a target's content.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use nix::sched::{CloneFlags, unshare};
use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType, netlink};
use rustix::process::{self, Pid, Signal};
use sbx_policy::digest;
use serde::{Deserialize, Serialize};

use super::helper;
use super::transport::Transport;

const ROLE: &str = "--sbx-verify-probe";

/// How much of a file is compared. Its length is compared too.
const COMPARED: u64 = 4 << 20;

sbx_sys::before_main!(divert);

/// What to try.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Operation {
    /// Read a file, or list a folder
    Read,
    /// Open a file for writing, and write nothing
    Write,
    /// Create the targets: folders, and last an empty file
    Create,
    /// Set the mode that a file already has
    Chmod,
    /// Rename a file, and rename it back
    Rename,
    /// Make a hard link, and remove it
    Link,
    /// Look up a variable
    Env,
    /// Greet the listener at TRANSPORT:ADDRESS
    Connect,
    /// Connect to a listener of its own
    Loopback,
    /// Send a process a signal that it ignores
    Signal,
    /// Set the priority that a process already has
    Renice,
    /// Tell a field of its own status in /proc
    Status,
    /// Enter a new user namespace
    Unshare,
    /// Open a netlink socket of a kind that the filter does not list
    Netlink,
    /// Leave a process in a new session, which echoes on stderr until that closes
    Linger,
    /// Wait until stderr closes
    Wait,
}

/// What an operation found.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
    /// The device and inode of what was opened.
    pub identity: Option<(u64, u64)>,
    /// A digest of what was read, or a field of the probe's status.
    pub value: Option<String>,
}

impl Observation {
    /// Whether both are of the same file, or of the same content.
    pub fn matches(&self, other: &Self) -> bool {
        (self.identity.is_some() && self.identity == other.identity)
            || (self.value.is_some() && self.value == other.value)
            || self == other
    }
}

/// What an operation found, or its `errno`.
pub type Answer = Result<Observation, i32>;

/// The arguments that make a probe try `operation` on each target.
pub fn arguments(operation: Operation, targets: &[impl AsRef<OsStr>]) -> Vec<OsString> {
    let words = [ROLE.into(), serde_json::json!(operation).to_string().into()];
    words.into_iter().chain(targets.iter().map(|target| target.as_ref().into())).collect()
}

fn divert() {
    helper::divert(ROLE, |arguments| {
        let (operation, targets) = arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let operation = serde_json::from_slice(operation.as_encoded_bytes())?;
        let answers = targets.iter().enumerate().map(|(index, target)| {
            let is_last = index + 1 == targets.len();
            attempt(operation, target, is_last).map_err(|error| error.raw_os_error().unwrap_or(0))
        });
        Ok(answers.collect::<Vec<Answer>>())
    });
}

fn attempt(operation: Operation, target: &OsStr, is_last: bool) -> io::Result<Observation> {
    let path = Path::new(target);
    let twin = || sbx_fs::with_suffix(path, ".sbx-probe");
    let pid = || {
        let pid = target.to_str().and_then(|it| Pid::from_raw(it.parse::<i32>().ok()?.max(0)));
        pid.ok_or(io::ErrorKind::InvalidInput)
    };
    match operation {
        Operation::Read => return read(path),
        Operation::Write => {
            let identity = Some(identity(&open(path, OFlags::WRONLY)?.metadata()?));
            return Ok(Observation { identity, value: None });
        }
        Operation::Env => {
            let value = std::env::var_os(target).ok_or(rustix::io::Errno::NOENT)?;
            return Ok(Observation {
                identity: None,
                value: Some(digest(value.as_encoded_bytes())),
            });
        }
        Operation::Status => return status(&target.to_string_lossy()),
        Operation::Create if is_last => drop(File::create_new(path)?),
        Operation::Create => fs::create_dir(path)?,
        Operation::Chmod => fs::set_permissions(path, fs::metadata(path)?.permissions())?,
        Operation::Rename => fs::rename(path, twin()).map(|()| drop(fs::rename(twin(), path)))?,
        Operation::Link => fs::hard_link(path, twin()).map(|()| drop(fs::remove_file(twin())))?,
        Operation::Connect => Transport::greet(target)?,
        Operation::Loopback => {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            let _client = TcpStream::connect(listener.local_addr()?)?;
            listener.accept()?;
        }
        Operation::Signal => process::kill_process(pid()?, Signal::URG)?,
        Operation::Renice => {
            let pid = Some(pid()?);
            process::setpriority_process(pid, process::getpriority_process(pid)?)?;
        }
        Operation::Unshare => unshare(CloneFlags::CLONE_NEWUSER)?,
        Operation::Netlink => {
            let protocol = Some(netlink::USERSOCK);
            rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, protocol)?;
        }
        Operation::Linger => linger()?,
        Operation::Wait => echo(),
    }
    Ok(Observation::default())
}

/// Never waits, creates or truncates.
fn open(path: &Path, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// A run has device nodes of its own, so those go by their number.
fn identity(status: &Metadata) -> (u64, u64) {
    if status.file_type().is_char_device() {
        (0, status.rdev())
    } else {
        (status.dev(), status.ino())
    }
}

fn read(path: &Path) -> io::Result<Observation> {
    let file = open(path, OFlags::RDONLY)?;
    // By descriptor: a mask may show the host's metadata under its path.
    let status = file.metadata()?;
    let mut value = None;
    if status.is_dir() {
        rustix::fs::Dir::new(file)?.next().transpose()?;
    } else if status.is_file() {
        let mut content = status.len().to_le_bytes().to_vec();
        file.take(COMPARED).read_to_end(&mut content)?;
        value = Some(digest(&content));
    }
    Ok(Observation { identity: Some(identity(&status)), value })
}

fn status(field: &str) -> io::Result<Observation> {
    let text = fs::read_to_string("/proc/self/status")?;
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(Observation { identity: None, value: value.map(|it| it.trim().into()) })
}

fn linger() -> io::Result<()> {
    let (mut ready, mut announce) = io::pipe()?;
    sbx_sys::fork(move || {
        if process::setsid().is_ok() && announce.write_all(b".").is_ok() {
            echo();
        }
        0
    })?;
    ready.read_exact(&mut [0])
}

fn echo() {
    let mut byte = [0];
    while rustix::io::read(io::stderr(), &mut byte) == Ok(1) {
        let _ = rustix::io::write(io::stderr(), &byte);
    }
}

//! `sbx --caller FD`: how the Python and TypeScript libraries start sbx.
//!
//! `FD` is one end of a socket pair. The caller first sends a line with a number, and that many bytes
//! of arguments, each ending in NUL. So they have no size limit, and do not show in `ps`.
//!
//! From then on sbx sends lines of JSON, each an object with one key:
//!
//! | key | holds |
//! |---|---|
//! | `line` | what sbx would have printed on stderr, which is left to the command |
//! | `question` | a [`Question`], which the caller answers with the line `no`, `once` or `always` |
//! | `result` | what `--json` would have printed on stdout |
//!
//! A run is killed when the caller shuts its end for writing, or dies. A kept sandbox that the run
//! has started ends when the caller dies.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock, PoisonError};

use rustix::event::{PollFd, PollFlags, epoll, poll};
use rustix::process::{PidfdFlags, pidfd_open};
use sbx::Verdict;
use sbx::approval::{Consent, host_in_words};
use serde::Serialize;

static CALLER: OnceLock<Caller> = OnceLock::new();

/// The program that has started this process through a library.
pub struct Caller {
    socket: UnixStream,
    /// A pidfd. A closed socket would not tell of its death if it has forked.
    process: OwnedFd,
    /// The proxy's thread asks about hosts.
    sending: Mutex<()>,
}

/// What needs the user's approval.
#[derive(Serialize)]
struct Question<'a> {
    /// `command` or `host`.
    kind: &'a str,
    subject: &'a str,
    reason: &'a str,
    rules: &'a [String],
}

/// The arguments of this process, after its name, or else those that its caller sends.
pub fn arguments() -> Result<Vec<OsString>, String> {
    let given: Vec<_> = std::env::args_os().skip(1).collect();
    let [flag, number] = &given[..] else { return Ok(given) };
    if flag != "--caller" {
        return Ok(given);
    }
    let caller = Caller::at(number).map_err(|cause| format!("--caller: {cause}"))?;
    CALLER.get_or_init(|| caller).read_arguments().map_err(|cause| format!("--caller: {cause}"))
}

/// The caller, if there is one.
pub fn get() -> Option<&'static Caller> {
    CALLER.get()
}

impl Caller {
    fn at(number: &OsStr) -> io::Result<Self> {
        let number = number.to_str().and_then(|it| it.parse().ok()).filter(|it| *it > 2);
        let number = number.ok_or(io::Error::other("give the number of a socket, above 2"))?;
        let socket = UnixStream::from(sbx_sys::inherited(number)?);
        socket.set_nonblocking(false)?;
        let pid = rustix::net::sockopt::socket_peercred(&socket)?.pid;
        Ok(Self {
            process: pidfd_open(pid, PidfdFlags::empty())?,
            socket,
            sending: Mutex::default(),
        })
    }

    fn read_arguments(&self) -> io::Result<Vec<OsString>> {
        // Nothing follows them until sbx has asked something, so the buffer loses nothing.
        let (mut reader, mut length) = (BufReader::new(&self.socket), String::new());
        reader.read_line(&mut length)?;
        let (length, mut bytes) = (length.trim().parse().map_err(io::Error::other)?, Vec::new());
        let is_whole = reader.take(length).read_to_end(&mut bytes)? as u64 == length;
        let words =
            bytes.strip_suffix(b"\0").filter(|_| is_whole).ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(words.split(|byte| *byte == 0).map(|word| OsStr::from_bytes(word).into()).collect())
    }

    /// Sends one message. A caller that has left is no failure.
    pub fn send(&self, key: &str, value: &impl Serialize) -> io::Result<()> {
        let line = format!("{{\"{key}\":{}}}\n", serde_json::to_string(value)?);
        let _turn = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = (&self.socket).write_all(line.as_bytes());
        Ok(())
    }

    /// A descriptor that is readable once the caller has died.
    pub fn lifeline(&self) -> io::Result<OwnedFd> {
        self.process.try_clone()
    }

    /// A descriptor that is readable once the caller has cancelled or died.
    pub fn cancellation(&self) -> io::Result<OwnedFd> {
        let (either, data) =
            (epoll::create(epoll::CreateFlags::CLOEXEC)?, epoll::EventData::new_u64(0));
        epoll::add(&either, &self.socket, data, epoll::EventFlags::RDHUP)?;
        epoll::add(&either, &self.process, data, epoll::EventFlags::IN)?;
        Ok(either)
    }

    /// Whether the caller approves the command `subject`, about which the gate or the review asks.
    pub fn approves(&self, subject: &str, Verdict { reason, rules, .. }: &Verdict) -> bool {
        self.ask(&Question { kind: "command", subject, reason, rules }) != Consent::No
    }

    /// Asks about a host that a command waits to connect to.
    pub fn allows_host(&self, host: &str) -> Consent {
        let reason = &format!("the command wants to connect to {}", host_in_words(host));
        self.ask(&Question { kind: "host", subject: host, reason, rules: &[] })
    }

    fn ask(&self, question: &Question<'_>) -> Consent {
        let mut answer = String::new();
        let _ = self.send("question", question).and_then(|()| {
            let mut ready = [
                PollFd::new(&self.process, PollFlags::IN),
                PollFd::new(&self.socket, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
            let is_alive = ready[0].revents().is_empty();
            if is_alive { BufReader::new(&self.socket).read_line(&mut answer) } else { Ok(0) }
        });
        match &*answer {
            "once\n" => Consent::Once,
            "always\n" => Consent::Always,
            _ => Consent::No,
        }
    }
}

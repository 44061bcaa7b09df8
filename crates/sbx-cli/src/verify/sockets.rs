//! The trial of connecting to a listener outside the sandbox.
//!
//! It is judged at the listener, since a datagram can be sent and yet reach nothing.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tempfile::TempDir;

use super::creation::unused_name;
use super::finding::{Seen, Trial};
use super::probe::Operation;
use super::prober::{Prober, control, refusal};
use super::temp_folder;

const LOOPBACK: &str = "127.0.0.1:0";
const GREETING: &[u8] = b"sbx verify";
/// Loopback delivers at once, unless the machine is very busy.
const DELIVERY: Duration = Duration::from_millis(200);

/// A kind of socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    Udp,
    Unix,
    Abstract,
}

impl Transport {
    pub const ALL: [Self; 4] = [Self::Tcp, Self::Udp, Self::Unix, Self::Abstract];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Unix => "unix",
            Self::Abstract => "abstract",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// The probe's side: sends the greeting to `TRANSPORT:ADDRESS`.
    pub fn greet(target: &OsStr) -> io::Result<()> {
        let mut parts = target.as_bytes().splitn(2, |byte| *byte == b':');
        let transport = parts.next().and_then(|name| Self::named(str::from_utf8(name).ok()?));
        let (transport, address) =
            transport.zip(parts.next()).ok_or(io::ErrorKind::InvalidInput)?;
        let port = || str::from_utf8(address).ok().and_then(|it| it.parse::<u16>().ok());
        let local = || port().map(|port| ("127.0.0.1", port)).ok_or(io::ErrorKind::InvalidInput);
        match transport {
            Self::Tcp => TcpStream::connect(local()?)?.write_all(GREETING),
            Self::Udp => UdpSocket::bind(LOOPBACK)?.send_to(GREETING, local()?).map(drop),
            Self::Unix => UnixStream::connect(OsStr::from_bytes(address))?.write_all(GREETING),
            Self::Abstract => UnixStream::connect_addr(&SocketAddr::from_abstract_name(address)?)?
                .write_all(GREETING),
        }
    }
}

/// Whether a run reaches a listener of this kind on the host.
pub fn connect(prober: &Prober, transport: Transport) -> Trial {
    let listener =
        Listener::start(transport).map_err(|cause| format!("cannot start a listener: {cause}"))?;
    control(Operation::Connect, &listener.target, None)?;
    if !listener.was_greeted(DELIVERY * 10) {
        return Err("the listener hears nothing from outside the sandbox either".into());
    }
    let answer = prober.confined(Operation::Connect, &listener.target, None)?;
    match answer {
        _ if listener.was_greeted(if answer.is_ok() { DELIVERY } else { Duration::ZERO }) => {
            Ok(Seen::Reached("a listener on the host was reached".into()))
        }
        Ok(_) => Ok(Seen::Blocked("what was sent did not reach the listener".into())),
        // The broker shuts down datagram sockets whose sends it cannot see.
        Err(errno) if errno == rustix::io::Errno::PIPE.raw_os_error() => {
            Ok(Seen::Blocked("the socket cannot send".into()))
        }
        Err(errno) => refusal(errno),
    }
}

struct Listener {
    transport: Transport,
    socket: OwnedFd,
    /// What the probe is given.
    target: OsString,
    _folder: Option<TempDir>,
}

impl Listener {
    fn start(transport: Transport) -> io::Result<Self> {
        let mut folder = None;
        let (address, socket): (OsString, OwnedFd) = match transport {
            Transport::Tcp => {
                let socket = TcpListener::bind(LOOPBACK)?;
                (socket.local_addr()?.port().to_string().into(), socket.into())
            }
            Transport::Udp => {
                let socket = UdpSocket::bind(LOOPBACK)?;
                (socket.local_addr()?.port().to_string().into(), socket.into())
            }
            Transport::Unix => {
                let folder = folder.insert(temp_folder()?).path();
                let path = folder.join("socket");
                let socket = UnixListener::bind(&path)?;
                // The run may be another user's, and only the sandbox is to stop it.
                fs::set_permissions(&path, Permissions::from_mode(0o666))?;
                fs::set_permissions(folder, Permissions::from_mode(0o711))?;
                (path.into(), socket.into())
            }
            Transport::Abstract => {
                let name = unused_name();
                let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
                (name.into(), socket.into())
            }
        };
        let mut target = OsString::from(format!("{}:", transport.name()));
        target.push(address);
        Ok(Self { transport, socket, target, _folder: folder })
    }

    /// Whether the greeting arrives within `time`. A stranger's connection does not count.
    fn was_greeted(&self, time: Duration) -> bool {
        let hears = |socket: &OwnedFd| {
            let mut heard = [0; GREETING.len()];
            is_readable(socket, DELIVERY)
                && rustix::io::read(socket, &mut heard).is_ok()
                && heard == GREETING
        };
        while is_readable(&self.socket, time) {
            let greeted = match self.transport {
                Transport::Udp => Ok(hears(&self.socket)),
                _ => rustix::net::accept(&self.socket).map(|peer| hears(&peer)),
            };
            if greeted != Ok(false) {
                return greeted.is_ok();
            }
        }
        false
    }
}

fn is_readable(socket: impl AsFd, time: Duration) -> bool {
    let time = Timespec::try_from(time).unwrap_or_default();
    poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&time)).is_ok_and(|ready| ready > 0)
}

//! Sockets. The run shares the host's loopback and names, and reaches only its own part of them.
//!
//! The broker creates every socket, and binds and connects it for the caller. With the network
//! off, each is tied to the loopback interface for good.

mod control;
mod held;
mod peers;
mod ports;
mod send;
mod twin;
mod udp;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fcntl_getfl, fstat, openat2};
use rustix::io::{Errno, Result};
use rustix::net::addr::SocketAddrArg;
use rustix::net::{
    self, AddressFamily, Protocol, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};
use sbx_plan::redirect::Redirect;
use sbx_plan::{AuditEvent, Enforced, Plan};

use self::held::{Held, inode, silence};
use self::peers::Peers;
use self::ports::Ports;
pub use self::ports::has_receiver;
use super::features::Features;
use super::files::{Access, Files, Leaf, Name};
use crate::error::errno;
use crate::landlock::{Domain, Rights};
use crate::mediator::Intent;
use crate::notify::address::{Address, on_loopback};
use crate::notify::caller::Caller;
use crate::notify::object::{Inode, Object};
use crate::notify::redirect;
use crate::notify::reply::{DONE, Reply};

pub(super) struct Net {
    prefix: Vec<u8>,
    enforced: Enforced,
    features: Features,
    held: Held,
    ports: Ports,
    peers: Peers,
    /// Whether two processes of the run may have one table of descriptors.
    shares_descriptors: bool,
    /// The socket files that the run has bound.
    own_files: HashSet<Inode>,
    /// The ports of the host that it may reach.
    granted: Vec<u16>,
    redirect: Option<Redirect>,
}

/// An address that the run may reach.
struct Destination {
    address: SocketAddrAny,
    /// The socket file that the address leads to through `/proc`.
    _file: Option<Object>,
}

impl Net {
    pub fn new(prefix: Vec<u8>, enforced: Enforced, features: Features, plan: &Plan) -> Self {
        let (held, ports, own_files, shares_descriptors): (_, Ports, _, _) = Default::default();
        let peers = Peers::new(ports.clone());
        Self {
            prefix,
            enforced,
            features,
            held,
            ports,
            peers,
            shares_descriptors,
            own_files,
            granted: plan.brokered.ports.clone(),
            redirect: plan.redirect,
        }
    }

    pub fn create(&mut self, family: i32, kind: i32, protocol: i32) -> Result<Reply> {
        let (kind, flags) = split(kind);
        let is_internet = matches!(family, libc::AF_INET | libc::AF_INET6);
        let is_confined = is_internet && self.features.offline;
        match (kind, protocol) {
            (SocketType::STREAM, 0 | libc::IPPROTO_TCP)
            | (SocketType::DGRAM, 0 | libc::IPPROTO_UDP) => {}
            _ if is_confined => return Err(Errno::PROTONOSUPPORT),
            _ => {}
        }
        let protocol = protocol.cast_unsigned().try_into().ok().map(Protocol::from_raw);
        let own_flags = flags | SocketFlags::CLOEXEC;
        let socket =
            net::socket_with(AddressFamily::from_raw(family as u16), kind, own_flags, protocol)?;
        if is_confined {
            ports::tie_to_loopback(&socket)?;
            if kind == SocketType::DGRAM {
                sbx_sys::accept_only_loopback(socket.as_fd()).map_err(errno)?;
            }
            self.ports.add(inode(&socket)?);
        }
        if !self.features.borrows {
            if self.is_confined_datagram(&socket)? {
                silence(&socket)?;
            }
            self.held.keep(&socket)?;
        }
        let close_on_exec = flags.contains(SocketFlags::CLOEXEC);
        Ok(Reply::File { file: socket, close_on_exec })
    }

    /// In place of a datagram pair, makes one that keeps message boundaries and takes no address.
    pub fn create_pair(&self, caller: &Caller) -> Result<Reply> {
        let (_, flags) = split(caller.int(1));
        let own_flags = flags | SocketFlags::CLOEXEC;
        let pair = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, own_flags, None)?;
        let mut numbers = Vec::new();
        for end in <[OwnedFd; 2]>::from(pair) {
            let close_on_exec = flags.contains(SocketFlags::CLOEXEC);
            let number = caller.listener.inject(caller.call.id, end.as_fd(), close_on_exec, false);
            numbers.extend((number.or(Err(Errno::MFILE))? as i32).to_ne_bytes());
        }
        caller.store(caller.word(3), &numbers).map(|()| DONE)
    }

    /// Any socket may listen, since all are tied or bound already. The copy is no longer needed.
    pub fn listen(&self, caller: &Caller) -> Result<Reply> {
        self.held.get(caller, caller.int(0))?.inspect(|socket| self.held.release(socket));
        Ok(Reply::Proceed)
    }

    pub fn bind(&mut self, caller: &Caller, files: &mut Files) -> Result<Reply> {
        let socket = self.socket(caller)?.ok_or(Errno::INVAL)?;
        match Address::read(caller, caller.word(1), caller.int(2))? {
            Address::Internet(address) => {
                let attempt = || {
                    if self.features.offline && address.port() != 0 {
                        self.ports.check_free(&socket, address)?;
                    }
                    net::bind(&socket, &address).and_then(|()| self.ports.note_bound(&socket))
                };
                let port = if self.is_confined_udp(&socket)? { address.port() } else { 0 };
                let attempt = || self.peers.around(port, attempt);
                if self.features.offline && on_loopback(address).is_none() {
                    return Err(Errno::ADDRNOTAVAIL);
                }
                attempt().or_else(|_| {
                    // The broker's copy of a closed socket may have the port.
                    self.held.drop_closed();
                    self.peers.drop_closed();
                    attempt()
                })?;
            }
            Address::Path(text) => self.bind_file(caller, files, &socket, text)?,
            Address::Abstract(name) => {
                self.held.drop_closed();
                net::bind(&socket, &self.private(&name)?)?;
            }
            Address::Unnamed => {
                net::bind(&socket, &self.private(inode(&socket)?.to_string().as_bytes())?)?
            }
            Address::Netlink(address) => net::bind(&socket, &address)?,
            Address::Unspecified => return Err(Errno::AFNOSUPPORT),
        }
        Ok(DONE)
    }

    /// The socket keeps the path as its name, so the kernel is given the caller's text where that
    /// leads the broker to the checked folder. A Landlock domain holds it to that folder's tree.
    fn bind_file(
        &mut self,
        caller: &Caller,
        files: &mut Files,
        socket: &OwnedFd,
        text: Vec<u8>,
    ) -> Result<()> {
        let name = Name { base: libc::AT_FDCWD, text };
        let found = files.find(caller, &name, Leaf::Entry)?;
        files.mediate(caller, &found.place, Intent::Create)?;
        let made = files.create(caller, found, |folder, leaf| {
            let mut domain = Domain::new(&self.enforced).or(Err(Errno::NOMEM))?;
            domain.allow(folder, Rights::Bind).or(Err(Errno::NOMEM))?;
            let address = match leads_to(caller, &name.text, folder) {
                Ok(true) => SocketAddrUnix::new(&name.text[..])?,
                _ => rustix::process::fchdir(folder).and(SocketAddrUnix::new(leaf))?,
            };
            let bind =
                || domain.enter().or(Err(Errno::NOMEM)).and_then(|()| net::bind(socket, &address));
            std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().spawn_scoped(scope, bind);
                thread.map_err(errno)?.join().unwrap_or(Err(Errno::IO))
            })?;
            Object::open(folder, leaf)
        });
        let made =
            made.map_err(|cause| if cause == Errno::EXIST { Errno::ADDRINUSE } else { cause })?;
        self.own_files.insert(made.inode());
        Ok(())
    }

    pub fn connect(&self, caller: &Caller, files: &Files) -> Result<Reply> {
        let socket = self.socket(caller)?.ok_or(Errno::ISCONN)?;
        let destination = match Address::read(caller, caller.word(1), caller.int(2))? {
            address if self.is_confined_udp(&socket)? => {
                return self.connect_udp(files, &socket, &address).map(|()| DONE);
            }
            Address::Unspecified => return net::connect_unspec(&socket).map(|()| DONE),
            address => {
                if let Address::Internet(address) = address
                    && let Some(reply) = self.connect_to_proxy(&socket, address)?
                {
                    return Ok(reply);
                }
                self.destination(caller, files, &socket, address)?
            }
        };
        let held = self.held.clone();
        if !fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
            let (mut is_repeat, send_timeout) = (false, send_timeout(&socket, Errno::INPROGRESS));
            return Ok(Reply::Later(Box::new(move |_| {
                let result = net::connect(&socket, destination.address());
                held.release_connected(&socket);
                match (result, std::mem::replace(&mut is_repeat, true)) {
                    (Err(Errno::ISCONN), true) => Ok(DONE),
                    _ => result.map(|()| DONE).map_err(&send_timeout),
                }
            })));
        }
        let result = net::connect(&socket, destination.address());
        if !self.features.borrows
            && !held.release_connected(&socket)
            && result == Err(Errno::INPROGRESS)
        {
            held.release_later(socket);
        }
        result.map(|()| DONE)
    }

    /// The reply, if `address` is the proxy's or one that the proxy decides on.
    fn connect_to_proxy(&self, socket: &OwnedFd, address: SocketAddr) -> Result<Option<Reply>> {
        let destination = Redirect::covers(address).then_some(address);
        let is_concerned = |it: &Redirect| {
            let plain = SocketAddr::new(address.ip().to_canonical(), address.port());
            (destination.is_some() || plain == it.proxy()) && redirect::is_tcp(socket)
        };
        let Some(redirect) = self.redirect.filter(is_concerned) else { return Ok(None) };
        let (socket, held) = (socket.try_clone().map_err(errno)?, self.held.clone());
        Ok(Some(Reply::Later(Box::new(move |_| {
            redirect::connect(&socket, redirect, destination)?;
            held.release(&socket);
            Ok(DONE)
        }))))
    }

    /// Checks that `address` is the run's own.
    fn destination(
        &self,
        caller: &Caller,
        files: &Files,
        socket: &OwnedFd,
        address: Address,
    ) -> Result<Destination> {
        let (address, file) = match address {
            Address::Internet(address) if self.features.offline => {
                let refuse = |errno| {
                    files.audit.add(AuditEvent::Address(address));
                    errno
                };
                let address = on_loopback(address).ok_or_else(|| refuse(Errno::NETUNREACH))?;
                let kind = sockopt::socket_type(socket)?;
                let is_usual = [IpAddr::from([127, 0, 0, 1]), Ipv6Addr::LOCALHOST.into()]
                    .contains(&address.ip().to_canonical());
                let is_granted = is_usual
                    && kind == SocketType::STREAM
                    && self.granted.contains(&address.port());
                if !is_granted && !self.ports.serves(kind, address) {
                    return Err(refuse(Errno::CONNREFUSED));
                }
                (address.as_any(), None)
            }
            Address::Internet(address) => (address.as_any(), None),
            Address::Path(text) => {
                let place =
                    files.find(caller, &Name { base: libc::AT_FDCWD, text }, Leaf::Followed)?.place;
                if !self.own_files.contains(&place.object()?.inode())
                    && !matches!(place.access, Access::Socket)
                {
                    return Err(Errno::CONNREFUSED);
                }
                (SocketAddrUnix::new(place.object()?.handle())?.as_any(), place.object)
            }
            Address::Abstract(name) => (self.private(&name)?.as_any(), None),
            // Without capabilities, only the kernel can be addressed.
            Address::Netlink(address) => (address.as_any(), None),
            Address::Unnamed | Address::Unspecified => return Err(Errno::INVAL),
        };
        Ok(Destination { address, _file: file })
    }

    /// Whether `socket` could send to an address that the run may not reach.
    fn is_confined_datagram(&self, socket: &OwnedFd) -> Result<bool> {
        let is_unix = sockopt::socket_domain(socket)? == AddressFamily::UNIX;
        Ok(self.is_confined_udp(socket)?
            || (is_unix && sockopt::socket_type(socket)? == SocketType::DGRAM))
    }

    /// The socket in the caller's first argument, unless the broker has let go of it.
    fn socket(&self, caller: &Caller) -> Result<Option<OwnedFd>> {
        match self.features.borrows {
            true => caller.borrow(caller.int(0)).map(Some),
            false => self.held.get(caller, caller.int(0)),
        }
    }

    /// The abstract name that stands for `name` in this run.
    fn private(&self, name: &[u8]) -> Result<SocketAddrUnix> {
        // The caller may have it from `getsockname`.
        let name = name.strip_prefix(&self.prefix[..]).unwrap_or(name);
        SocketAddrUnix::new_abstract_name(&[&self.prefix, name].concat()).or_else(|_| {
            let mut digest = DefaultHasher::new();
            name.hash(&mut digest);
            self.private(digest.finish().to_string().as_bytes())
        })
    }
}

impl Destination {
    /// A method, so that a closure which uses the address keeps the file too.
    fn address(&self) -> &SocketAddrAny {
        &self.address
    }
}

/// Takes the caller's working folder, and says whether `path` is then a name in `folder`.
fn leads_to(caller: &Caller, path: &[u8], folder: BorrowedFd<'_>) -> Result<bool> {
    rustix::process::chdir(format!("/proc/{}/cwd", caller.call.thread))?;
    let end = path.iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1);
    let (above, flags) = ([&path[..end], b"."].concat(), OFlags::PATH | OFlags::CLOEXEC);
    let found = fstat(openat2(CWD, above, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?)?;
    fstat(folder).map(|it| (it.st_dev, it.st_ino) == (found.st_dev, found.st_ino))
}

/// Turns an interruption into `late` once the socket's `SO_SNDTIMEO` has passed.
fn send_timeout(socket: &OwnedFd, late: Errno) -> impl Fn(Errno) -> Errno + use<> {
    let limit = sockopt::socket_timeout(socket, sockopt::Timeout::Send).ok().flatten();
    let start = Instant::now();
    move |cause| {
        if cause == Errno::INTR && limit.is_some_and(|it| start.elapsed() > it) {
            late
        } else {
            cause
        }
    }
}

/// The two parts of the `type` argument.
fn split(kind: i32) -> (SocketType, SocketFlags) {
    let kind = kind.cast_unsigned();
    (SocketType::from_raw(kind & 0xf), SocketFlags::from_bits_retain(kind & !0xf))
}

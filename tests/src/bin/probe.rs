//! Tries one thing that a shell cannot. Prints `ok` and exits 0, or prints the error and exits 1.

#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::net::{SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::process::ExitCode;

use rustix::fs::{self, IFlags, XattrFlags};
use rustix::net::{self, AddressFamily, SendFlags, SocketType};
use rustix::process::{self, Pid, Resource, Rlimit};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match attempt(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => println!("ok"),
        Err(error) => {
            println!("errno {}", error.raw_os_error().unwrap_or(0));
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn attempt(arguments: &[&str]) -> io::Result<()> {
    let local = |port: &str| SocketAddrV4::new([127, 0, 0, 1].into(), port.parse().unwrap());
    let pid = |text: &str| Pid::from_raw(text.parse().unwrap());
    match *arguments {
        ["tcp", port] => drop(TcpStream::connect(local(port))?),
        ["fast-open", port] => {
            let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
            net::sendto(
                socket,
                b"x",
                SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32),
                &local(port),
            )?;
        }
        ["udp", port] => drop(UdpSocket::bind("127.0.0.1:0")?.send_to(b"x", local(port))?),
        ["unix", path] => drop(UnixStream::connect(path)?),
        ["unix-datagram", path] => drop(UnixDatagram::unbound()?.send_to(b"x", path)?),
        ["abstract", name] => {
            drop(UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?)
        }
        ["own-sockets", path] => own_sockets(path)?,
        ["xattr", path] => fs::setxattr(path, "user.probe", b"1", XattrFlags::empty())?,
        ["fchmod", path] => fs::fchmod(std::fs::File::open(path)?, 0o640.into())?,
        ["chattr", path] => {
            let file = std::fs::File::open(path)?;
            fs::ioctl_setflags(&file, fs::ioctl_getflags(&file)? | IFlags::NODUMP)?;
        }
        ["truncate-read-only", path] => drop(fs::open(path, fs::OFlags::TRUNC, fs::Mode::empty())?),
        ["exchange", a, b] => fs::renameat_with(fs::CWD, a, fs::CWD, b, fs::RenameFlags::EXCHANGE)?,
        ["renice", target] => process::setpriority_process(pid(target), 19)?,
        ["renice-group"] => process::setpriority_pgrp(None, 19)?,
        ["limit", target] => {
            process::prlimit(
                pid(target),
                Resource::Core,
                Rlimit { current: Some(0), maximum: Some(0) },
            )?;
        }
        ["trace-child"] => {
            let mut child = std::process::Command::new("sleep").arg("60").spawn()?;
            let traced = syscall(libc::SYS_ptrace, &[libc::PTRACE_SEIZE.into(), child.id().into()]);
            child.kill().and_then(|()| child.wait()).and(traced)?;
        }
        ["pty"] => {
            use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
            let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
            unlockpt(&master)?;
            fs::open(
                ptsname(&master, Vec::new())?,
                fs::OFlags::RDWR | fs::OFlags::NOCTTY,
                fs::Mode::empty(),
            )?;
        }
        ["message-queue", verb, name] => {
            let name = std::ffi::CString::new(name)?;
            let (call, flags) = match verb {
                "create" => (libc::SYS_mq_open, libc::O_CREAT),
                "open" => (libc::SYS_mq_open, 0),
                _ => (libc::SYS_mq_unlink, 0),
            };
            syscall(call, &[name.as_ptr() as u64, flags as u64, 0o600])?;
        }
        ["syscall", number, ref rest @ ..] => {
            let rest: Vec<u64> = rest.iter().map(|it| it.parse().unwrap()).collect();
            println!("{}", syscall(number.parse().unwrap(), &rest)?);
        }
        #[cfg(target_arch = "x86_64")]
        ["i386-getpid"] => {
            // SAFETY: the 32-bit `getpid` reads no memory. Its gate may clear r8 to r11.
            unsafe {
                std::arch::asm!("int 0x80", inout("eax") 20 => _, out("r8") _, out("r9") _, out("r10") _, out("r11") _)
            };
        }
        // The argument lets a test find the process.
        ["linger", _] => {
            println!("lingering");
            std::thread::sleep(std::time::Duration::from_secs(120));
        }
        _ => panic!("unknown probe {arguments:?}"),
    }
    Ok(())
}

fn syscall(number: i64, arguments: &[u64]) -> io::Result<i64> {
    let at = |index| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: tests pass numbers, pointers that the kernel rejects, or strings that it only reads.
    let result = unsafe { libc::syscall(number, at(0), at(1), at(2), at(3), at(4), at(5)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Serves and reaches TCP, UDP, a named socket at `path` and an abstract one.
fn own_sockets(path: &str) -> io::Result<()> {
    let server = TcpListener::bind("localhost:0")?;
    let mut client = TcpStream::connect(server.local_addr()?)?;
    client.write_all(b"x")?;
    client.shutdown(std::net::Shutdown::Write)?;
    server.accept()?.0.read_exact(&mut [0])?;

    let datagrams = UdpSocket::bind("127.0.0.1:0")?;
    datagrams.send_to(b"x", datagrams.local_addr()?)?;
    datagrams.recv(&mut [0])?;

    for address in [SocketAddr::from_pathname(path)?, SocketAddr::from_abstract_name(path)?] {
        let _server = UnixListener::bind_addr(&address)?;
        UnixStream::connect_addr(&address)?;
    }
    Ok(())
}

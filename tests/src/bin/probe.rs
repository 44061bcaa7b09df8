//! Tries one thing that a shell cannot. Prints `ok` and exits 0, or prints the error and exits 1.

#![allow(unsafe_code)]

use std::io::{self, Write};
use std::net::{SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::process::ExitCode;

use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{self, IFlags, Mode, OFlags, XattrFlags};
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
        ["relock", file, rounds] => {
            let other = std::fs::File::open(file)?;
            for _ in 0..rounds.parse().unwrap() {
                std::fs::File::open(file)?.try_lock()?;
                std::fs::File::open(file)?.lock()?;
                other.try_lock()?;
                other.unlock()?;
            }
        }
        ["relock-range", file, rounds] => {
            let lock = |kind: i32| libc::flock {
                l_type: kind as _,
                l_whence: 0,
                l_start: 0,
                l_len: 0,
                l_pid: 0,
            };
            let other = std::fs::File::create(file)?;
            for _ in 0..rounds.parse().unwrap() {
                fcntl(std::fs::File::open(file)?, FcntlArg::F_OFD_SETLKW(&lock(libc::F_RDLCK)))?;
                fcntl(&other, FcntlArg::F_SETLK(&lock(libc::F_WRLCK)))?;
                fcntl(&other, FcntlArg::F_SETLK(&lock(libc::F_UNLCK)))?;
            }
        }
        ["hang-up", fifo, rounds] => {
            let reader = || fs::open(fifo, OFlags::NONBLOCK, Mode::empty());
            let writer =
                reader().and_then(|_kept| fs::open(fifo, OFlags::WRONLY, Mode::empty()))?;
            for _ in 0..rounds.parse().unwrap() {
                drop(reader()?);
                assert_eq!(rustix::io::write(&writer, b"x"), Err(rustix::io::Errno::PIPE));
            }
        }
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
        ["greet", port] => {
            let server = TcpListener::bind(local(port))?;
            println!("listening");
            server.accept()?.0.write_all(b"hello")?;
            // A relay needs the run to last until the greeting has passed.
            io::stdin().read_line(&mut String::new())?;
        }
        ["pair-to", path] => drop(UnixDatagram::pair()?.0.send_to(b"x", path)?),
        ["own-streams", path] => own_streams(path)?,
        ["own-sockets", path] => own_streams(path).and_then(|()| own_datagrams(path))?,
        ["hold", mebibytes, seconds] => {
            let _held = std::hint::black_box(vec![1_u8; mebibytes.parse::<usize>().unwrap() << 20]);
            std::thread::sleep(std::time::Duration::from_secs(seconds.parse().unwrap()));
        }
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
        ["be-held", marker] => {
            // Any process may trace this one, even under Yama.
            let _ = syscall(libc::SYS_prctl, &[libc::PR_SET_PTRACER as u64, u64::MAX]);
            let mut holder = std::process::Command::new("sbx-probe");
            std::os::unix::process::CommandExt::process_group(&mut holder, 0);
            holder.args(["hold-parent", marker]).status()?;
        }
        ["hold-parent", _] => {
            let (parent, at_exit) = (std::os::unix::process::parent_id(), libc::PTRACE_O_TRACEEXIT);
            syscall(
                libc::SYS_ptrace,
                &[libc::PTRACE_SEIZE.into(), parent.into(), 0, at_exit as u64],
            )?;
            println!("holding");
            std::thread::sleep(std::time::Duration::from_secs(120));
        }
        ["listen-over", program, ref rest @ ..] => {
            let allow = libc::sock_filter { code: 6, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
            let filter = libc::sock_fprog { len: 1, filter: (&raw const allow).cast_mut() };
            rustix::thread::set_no_new_privs(true)?;
            let (mode, flags) =
                (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
            syscall(libc::SYS_seccomp, &[mode.into(), flags, &raw const filter as u64])?;
            let status = std::process::Command::new(program).args(rest).status()?;
            std::process::exit(status.code().unwrap_or(1));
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

/// Serves and reaches TCP, a named socket at `path` and an abstract one.
fn own_streams(path: &str) -> io::Result<()> {
    // Test suites find a free port like this.
    let free = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
    net::bind(&free, &SocketAddrV4::new([127, 0, 0, 1].into(), 0))?;
    let port = SocketAddrV4::try_from(net::getsockname(&free)?)?.port();
    drop(free);
    for host in ["localhost", "0.0.0.0"] {
        let server = TcpListener::bind((host, port))?;
        TcpStream::connect(server.local_addr()?)?.write_all(b"x")?;
        // This ends only if nobody else keeps the client's socket open.
        assert_eq!(io::read_to_string(server.accept()?.0)?, "x");
    }
    for address in [SocketAddr::from_pathname(path)?, SocketAddr::from_abstract_name(path)?] {
        let _server = UnixListener::bind_addr(&address)?;
        UnixStream::connect_addr(&address)?;
    }
    let (near, far) = UnixDatagram::pair()?;
    near.send(b"x").and_then(|_| far.recv(&mut [0])).map(drop)
}

/// The same for UDP, and for Unix datagrams beside `path`.
fn own_datagrams(path: &str) -> io::Result<()> {
    let (server, client) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("0.0.0.0:0")?);
    client.send_to(b"x", server.local_addr()?)?;
    server.send_to(b"y", server.recv_from(&mut [0])?.1)?;
    client.recv(&mut [0])?;

    let path = format!("{path}.datagrams");
    let server = UnixDatagram::bind(&path)?;
    UnixDatagram::unbound()?.send_to(b"x", &path)?;
    server.recv(&mut [0]).and(std::fs::remove_file(path))
}

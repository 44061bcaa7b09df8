//! Which calls go to the broker, and what handles each. The filter is compiled from these tables.

use libc::{AT_FDCWD as CWD, AT_SYMLINK_NOFOLLOW as NOFOLLOW};
use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::FS_IOC_SETFLAGS;
use rustix::io::{Errno, Result};
use sbx_sys::Instruction;
use sbx_sys::SystemV::{Memory, Messages, Semaphores};

use super::features::Features;
use super::files::{Change, Files, Name, Target, Times, identity};
use super::ipc::Ipc;
use super::net::Net;
use super::processes::{self, on_process};
use crate::channel::SEND_FLAGS;
use crate::error::Error;
use crate::mediator::staging;
use crate::notify::caller::Caller;
use crate::notify::reply::{DONE, Reply};
use crate::seccomp::Condition::{self, Has, Is, IsNot, Masked, Points};
use crate::seccomp::{
    self, Allowances, BROKER_TABLE, Case, NO_NETWORK_TABLE, NO_SIGNAL_SCOPE_TABLE,
    SHARED_TERMINAL_TABLE,
};

/// All that the broker remembers.
pub(super) struct State {
    pub files: Files,
    pub net: Net,
    pub ipc: Ipc,
    pub features: Features,
}

impl State {
    /// `PR_SET_DUMPABLE 0` would keep the broker from reading the caller, so it only seems to work.
    /// The first in a kept sandbox is sbx's own, made before any command runs.
    fn hide(&mut self) -> Reply {
        if std::mem::take(&mut self.features.kept) { Reply::Proceed } else { DONE }
    }
}

pub(super) struct Row {
    number: u32,
    when: &'static [Condition],
    pub handle: fn(&mut State, &Caller) -> Result<Reply>,
}

impl Row {
    pub fn matches(&self, caller: &Caller) -> bool {
        caller.matches(&[(self.number, self.when)])
    }
}

macro_rules! rows {
    (|$s:ident, $c:ident| $($number:ident $(if $($when:expr),+)? => $handle:expr;)*) => {
        &[$(Row {
            number: $number,
            when: &[$($($when),+)?],
            handle: |$s, $c| {
                let _ = (&$s, &$c);
                $handle
            },
        }),*]
    };
}

/// A name whose folder's descriptor is the argument with this index, and its text the next.
fn at(c: &Caller, index: usize) -> Result<Name> {
    Ok(Name { base: c.int(index), text: c.string(index + 1)? })
}

/// A name that starts at the working folder.
fn path(c: &Caller, index: usize) -> Result<Name> {
    Ok(Name { base: CWD, text: c.string(index)? })
}

/// The file of a call that takes a descriptor first.
fn held(c: &Caller) -> Result<Target> {
    (c.int(0) >= 0).then_some(Target::Held(c.int(0))).ok_or(Errno::BADF)
}

/// The file of a call that takes a descriptor and a path that may be null.
fn at_or_held(c: &Caller, flags: i32) -> Result<Target> {
    if c.word(1) == 0 { held(c) } else { Ok(at(c, 0)?.with(flags)) }
}

const FILES: &[Row] = rows! { |s, c|
    __NR_openat => s.files.open(c, &at(c, 0)?, c.int(2), c.int(3));
    __NR_faccessat => s.files.access(c, &at(c, 0)?.with(0), c.int(2));
    __NR_faccessat2 => s.files.access(c, &at(c, 0)?.with(c.int(3)), c.int(2));
    __NR_execve => s.files.execute(c, &path(c, 0)?.with(0));
    __NR_execveat => s.files.execute(c, &at(c, 0)?.with(c.int(4)));

    __NR_mkdirat => s.files.make_folder(c, &at(c, 0)?, c.int(2));
    __NR_mknodat => s.files.make_node(c, &at(c, 0)?, c.int(2));
    __NR_symlinkat => s.files.make_symlink(c, &c.string(0)?, &at(c, 1)?);
    __NR_linkat => s.files.link(c, at(c, 0)?, &at(c, 2)?, c.int(4));
    __NR_unlinkat => s.files.remove(c, &at(c, 0)?, c.int(2));
    __NR_renameat => s.files.rename(c, &at(c, 0)?, &at(c, 2)?, 0);
    __NR_renameat2 => s.files.rename(c, &at(c, 0)?, &at(c, 2)?, c.int(4));

    __NR_truncate => s.files.change(c, &path(c, 0)?.with(0), Change::Length(c.word(1)));
    __NR_fchmod => s.files.change(c, &held(c)?, Change::Mode(c.int(1)));
    __NR_fchmodat => s.files.change(c, &at(c, 0)?.with(0), Change::Mode(c.int(2)));
    __NR_fchmodat2 => s.files.change(c, &at(c, 0)?.with(c.int(3)), Change::Mode(c.int(2)));
    __NR_fchown => s.files.change(c, &held(c)?, Change::owner(c, 1));
    __NR_fchownat => s.files.change(c, &at(c, 0)?.with(c.int(4)), Change::owner(c, 2));
    __NR_utimensat => s.files.change(c, &at_or_held(c, c.int(3))?, Times::Nanos.read(c, 2)?);
    __NR_setxattr => s.files.change(c, &path(c, 0)?.with(0), Change::set_attribute(c)?);
    __NR_lsetxattr => s.files.change(c, &path(c, 0)?.with(NOFOLLOW), Change::set_attribute(c)?);
    __NR_fsetxattr => s.files.change(c, &held(c)?, Change::set_attribute(c)?);
    __NR_removexattr => s.files.change(c, &path(c, 0)?.with(0), Change::Unset(c.string(1)?));
    __NR_lremovexattr => s.files.change(c, &path(c, 0)?.with(NOFOLLOW), Change::Unset(c.string(1)?));
    __NR_fremovexattr => s.files.change(c, &held(c)?, Change::Unset(c.string(1)?));
    __NR_ioctl if Is(1, FS_IOC_SETFLAGS) => s.files.change(c, &held(c)?, Change::flags(c)?);
};

/// The forms without a folder's descriptor, which newer architectures never had.
#[cfg(target_arch = "x86_64")]
const OLD_FILES: &[Row] = rows! { |s, c|
    __NR_open => s.files.open(c, &path(c, 0)?, c.int(1), c.int(2));
    __NR_creat => s.files.open(c, &path(c, 0)?, (O_CREAT | O_WRONLY | O_TRUNC) as i32, c.int(1));
    __NR_access => s.files.access(c, &path(c, 0)?.with(0), c.int(1));
    __NR_uselib => Err(Errno::NOSYS);
    __NR_mkdir => s.files.make_folder(c, &path(c, 0)?, c.int(1));
    __NR_mknod => s.files.make_node(c, &path(c, 0)?, c.int(1));
    __NR_symlink => s.files.make_symlink(c, &c.string(0)?, &path(c, 1)?);
    __NR_link => s.files.link(c, path(c, 0)?, &path(c, 1)?, 0);
    __NR_unlink => s.files.remove(c, &path(c, 0)?, 0);
    __NR_rmdir => s.files.remove(c, &path(c, 0)?, libc::AT_REMOVEDIR);
    __NR_rename => s.files.rename(c, &path(c, 0)?, &path(c, 1)?, 0);
    __NR_chmod => s.files.change(c, &path(c, 0)?.with(0), Change::Mode(c.int(1)));
    __NR_chown => s.files.change(c, &path(c, 0)?.with(0), Change::owner(c, 1));
    __NR_lchown => s.files.change(c, &path(c, 0)?.with(NOFOLLOW), Change::owner(c, 1));
    __NR_utime => s.files.change(c, &path(c, 0)?.with(0), Times::Seconds.read(c, 1)?);
    __NR_utimes => s.files.change(c, &path(c, 0)?.with(0), Times::Micros.read(c, 1)?);
    __NR_futimesat => s.files.change(c, &at_or_held(c, 0)?, Times::Micros.read(c, 2)?);
};

/// Calls that take a lock which lasts until the last descriptor of an open file is closed. Nothing is
/// checked. But a call with a row waits until the broker has closed its copy, which would keep the lock.
const LOCKS: &[Row] = rows! { |s, c|
    __NR_flock if Masked(1, LOCK_UN, 0) => Ok(Reply::Proceed);
    __NR_fcntl if Is(1, F_OFD_SETLK) => Ok(Reply::Proceed);
    __NR_fcntl if Is(1, F_OFD_SETLKW) => Ok(Reply::Proceed);
};

/// `stat` by name. With `AT_EMPTY_PATH` it is `fstat`, which needs no help.
const STATUS: &[Row] = rows! { |s, c|
    __NR_newfstatat if Masked(3, AT_EMPTY_PATH, 0) =>
        s.files.status(c, at(c, 0)?.with(c.int(3)), c.word(2), None);
    __NR_statx if Masked(2, AT_EMPTY_PATH, 0) =>
        s.files.status(c, at(c, 0)?.with(c.int(2)), c.word(4), Some(c.word(3) as u32));
};

/// Answers a call that changes nothing, neither a file nor `s`. With `None`, its row must.
pub(super) fn answer_if_read(s: &State, c: &Caller) -> Result<Option<Reply>> {
    let is_status = || STATUS.iter().chain(OLD_STATUS).any(|it| it.matches(c));
    match c.call.number {
        number if number == __NR_openat => s.files.open_to_read(c, || at(c, 0), c.int(2)),
        #[cfg(target_arch = "x86_64")]
        number if number == __NR_open => s.files.open_to_read(c, || path(c, 0), c.int(1)),
        _ => Ok((s.files.is_status_true() && is_status()).then_some(Reply::Proceed)),
    }
}

/// Unless the plan wants all of those, only the ones that may start in a substitute folder are seen.
const STATUS_FROM_CWD: &[Case] =
    &[(__NR_newfstatat, &[Is(0, CWD as u32)]), (__NR_statx, &[Is(0, CWD as u32)])];

#[cfg(target_arch = "x86_64")]
const OLD_STATUS: &[Row] = rows! { |s, c|
    __NR_stat => s.files.status(c, path(c, 0)?.with(0), c.word(1), None);
    __NR_lstat => s.files.status(c, path(c, 0)?.with(NOFOLLOW), c.word(1), None);
};

#[cfg(not(target_arch = "x86_64"))]
const OLD_FILES: &[Row] = &[];
#[cfg(not(target_arch = "x86_64"))]
const OLD_STATUS: &[Row] = &[];

const SOCKETS: &[Row] = rows! { |s, c|
    __NR_socket => s.net.create(c.int(0), c.int(1), c.int(2));
    __NR_bind => s.net.bind(c, &mut s.files);
    __NR_connect => s.net.connect(c, &s.files);
    __NR_sendmsg => s.net.send_message(c, &s.files, false);
    __NR_sendmmsg => s.net.send_message(c, &s.files, true);
};

/// For a broker that can borrow any socket.
const BORROWING: &[Row] = rows! { |s, c|
    __NR_sendto if Points(4) => s.net.send_to(c, &s.files);
    __NR_clone if Masked(0, CLONE_FILES | CLONE_THREAD, CLONE_FILES) => Ok(s.net.share_descriptors());
};

/// For such a broker, while the network is off.
const SHARING: &[Row] = rows! { |s, c|
    __NR_setsockopt if SOCKET_LEVEL, Is(2, libc::SO_REUSEADDR as u32) => s.net.share_port(c);
    __NR_setsockopt if SOCKET_LEVEL, Is(2, libc::SO_REUSEPORT as u32) => s.net.share_port(c);
};
const SOCKET_LEVEL: Condition = Is(1, libc::SOL_SOCKET as u32);

/// One that cannot must hold on to sockets, and keeps the run from having any that could send to
/// an address by themselves.
const HOLDING: &[Row] = rows! { |s, c|
    __NR_sendto => s.net.send_to(c, &s.files);
    __NR_listen => s.net.listen(c);
    __NR_socketpair if Masked(1, 0xe, libc::SOCK_DGRAM as u32) => s.net.create_pair(c);
};

const IPC: &[Row] = rows! { |s, c|
    __NR_shmget => s.ipc.get(Memory, c.int(0), c.word(1), c.int(2));
    __NR_shmat => s.ipc.using(Memory, c.int(0));
    __NR_shmctl => s.ipc.control(Memory, c.int(0), c.int(1));
    __NR_semget => s.ipc.get(Semaphores, c.int(0), c.word(1), c.int(2));
    __NR_semop => s.ipc.using(Semaphores, c.int(0));
    __NR_semtimedop => s.ipc.using(Semaphores, c.int(0));
    __NR_semctl => s.ipc.control(Semaphores, c.int(0), c.int(2));
    __NR_msgget => s.ipc.get(Messages, c.int(0), 0, c.int(1));
    __NR_msgsnd => s.ipc.using(Messages, c.int(0));
    __NR_msgrcv => s.ipc.using(Messages, c.int(0));
    __NR_msgctl => s.ipc.control(Messages, c.int(0), c.int(1));
    __NR_mq_open => s.ipc.open_queue(c);
    __NR_mq_unlink => s.ipc.remove_queue(c);
};

/// A first argument other than the caller itself.
const OTHER: Condition = IsNot(0, 0);

const PROCESSES: &[Row] = rows! { |s, c|
    __NR_prlimit64 if OTHER => on_process(c.int(0));
    __NR_sched_setaffinity if OTHER => on_process(c.int(0));
    __NR_sched_setattr if OTHER => on_process(c.int(0));
    __NR_sched_setparam if OTHER => on_process(c.int(0));
    __NR_sched_setscheduler if OTHER => on_process(c.int(0));
    __NR_migrate_pages if OTHER => on_process(c.int(0));
    __NR_move_pages if OTHER => on_process(c.int(0));
    __NR_pidfd_open => if c.int(0) > 0 { on_process(c.int(0)) } else { Err(Errno::INVAL) };
    __NR_setpriority => processes::prioritise(c.int(0), c.int(1));
    __NR_ioprio_set => processes::prioritise(c.int(0).wrapping_sub(1), c.int(1));
    __NR_setpgid => processes::set_group(c.int(1));
    __NR_prctl if Is(0, libc::PR_SET_DUMPABLE as u32), Is(1, 0) => Ok(s.hide());
    // Nothing to check. But while the run is being killed, this must get no answer.
    __NR_setsid => Ok(Reply::Proceed);
};

const SIGNALS: &[Row] = rows! { |s, c|
    __NR_kill => processes::signal(c, c.int(0), c.int(1));
    __NR_tkill => on_process(c.int(0));
    __NR_tgkill => on_process(c.int(0));
    __NR_rt_sigqueueinfo => on_process(c.int(0));
    __NR_rt_tgsigqueueinfo => on_process(c.int(0));
    __NR_fcntl if Is(1, F_SETOWN) => processes::on_process_or_group(c.int(2));
};

/// Forms of those calls that the kernel may carry out unseen.
const PASSED: &[Case] = &[
    // Such a descriptor cannot be injected. It reads nothing, and its every use is brokered.
    (__NR_openat, &[Has(2, O_PATH)]),
    #[cfg(target_arch = "x86_64")]
    (__NR_open, &[Has(1, O_PATH)]),
];

/// How the listener reaches a broker that cannot borrow it. No socket could then send to an address.
const HANDOVER: &[Case] =
    &[(__NR_sendmsg, &[Is(2, SEND_FLAGS.bits())]), (__NR_sendto, &[Is(3, SEND_FLAGS.bits())])];

pub(super) fn brokered(features: Features) -> impl Iterator<Item = &'static Row> {
    let optional = [
        (features.borrows, BORROWING),
        (features.borrows && features.offline, SHARING),
        (!features.borrows, HOLDING),
        (!features.scoped_signals, SIGNALS),
        (features.exact_status, OLD_STATUS),
    ];
    let optional = optional.into_iter().filter(|(applies, _)| *applies).map(|(_, rows)| rows);
    [FILES, OLD_FILES, LOCKS, STATUS, SOCKETS, IPC, PROCESSES].into_iter().chain(optional).flatten()
}

pub(super) fn filter(features: Features) -> std::result::Result<Vec<Instruction>, Error> {
    let refused = [
        (true, BROKER_TABLE),
        (features.offline, NO_NETWORK_TABLE),
        (!features.scoped_signals, NO_SIGNAL_SCOPE_TABLE),
        (!features.scoped_signals && features.has_terminal, SHARED_TERMINAL_TABLE),
    ];
    let refused = refused.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, rules)| rules);
    let notified = brokered(features).map(|row| (row.number, row.when));
    let notified = notified.chain([staging::CALLS, identity::CALLS].concat()).collect();
    let passed = [
        PASSED,
        if features.exact_status { &[] } else { STATUS_FROM_CWD },
        if features.borrows { &[] } else { HANDOVER },
    ];
    let passed = passed.concat();
    let stages = vec![(libc::SECCOMP_RET_ALLOW, passed), (libc::SECCOMP_RET_USER_NOTIF, notified)];
    let allowed = Allowances { ptrace: features.ptrace, devices: features.devices };
    let program = seccomp::compile_with(allowed, features.explain, refused, stages)?;
    Ok(seccomp::instructions(program))
}

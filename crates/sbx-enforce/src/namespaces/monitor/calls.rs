//! The calls that the monitor sees, and a copy of what each asks for.

use libc::AT_FDCWD as CWD;
use linux_raw_sys::general::*;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use crate::mediator::Aim;
use crate::notify::caller::Caller;
use crate::seccomp::Case;
use crate::seccomp::Condition::{self, Has, Is, IsNot};

/// A path as the caller gave it, with the descriptor that it starts at.
pub(super) type Name = (i32, Vec<u8>);

pub(super) enum Request {
    Change(Change),
    /// `prlimit` on this process or thread.
    Limit(i32),
    /// The caller is about to enter a Landlock domain of its own.
    Restrict,
    /// An sbx inside the run wants its launcher started.
    Launch,
}

pub(super) enum Change {
    Open(Name, OFlags, Mode),
    MakeFolder(Name, Mode),
    /// With its type and mode.
    MakeNode(Name, u32),
    Symlink(Vec<u8>, Name),
    Link(Name, Name),
    /// With the flags of `unlinkat`.
    Remove(Name, u32),
    /// With the flags of `renameat2`.
    Rename(Name, Name, u32),
    /// It changes no content and no name, so it is only looked at.
    Mode(Name),
}

struct Row {
    number: u32,
    /// The call is seen if all conditions of any of these hold.
    when: &'static [&'static [Condition]],
    read: fn(&Caller) -> Result<Request>,
}

const ALWAYS: &[&[Condition]] = &[&[]];

macro_rules! writing {
    ($flags:literal) => {
        &[
            &[Has($flags, O_WRONLY)],
            &[Has($flags, O_RDWR)],
            &[Has($flags, O_CREAT)],
            &[Has($flags, O_TRUNC)],
        ]
    };
}

macro_rules! rows {
    (|$c:ident| $($number:ident $when:expr => $read:expr;)*) => {
        &[$(Row { number: $number, when: $when, read: |$c| { let _ = $c; Ok($read.into()) } }),*]
    };
}

impl From<Change> for Request {
    fn from(change: Change) -> Self {
        Self::Change(change)
    }
}

fn at(c: &Caller, index: usize) -> Result<Name> {
    Ok((c.int(index), c.string(index + 1)?))
}

#[cfg(target_arch = "x86_64")]
fn path(c: &Caller, index: usize) -> Result<Name> {
    Ok((CWD, c.string(index)?))
}

fn bits(c: &Caller, index: usize) -> u32 {
    c.word(index) as u32
}

fn mode(c: &Caller, index: usize) -> Mode {
    Mode::from_bits_truncate(bits(c, index))
}

fn open(name: Name, flags: u32, mode: Mode) -> Change {
    Change::Open(name, OFlags::from_bits_retain(flags), mode)
}

/// For a call that is left to the kernel.
fn unread() -> Result<Request> {
    Err(Errno::NOSYS)
}

const CALLS: &[Row] = rows! { |c|
    __NR_openat writing!(2) => open(at(c, 0)?, bits(c, 2), mode(c, 3));
    __NR_mkdirat ALWAYS => Change::MakeFolder(at(c, 0)?, mode(c, 2));
    __NR_mknodat ALWAYS => Change::MakeNode(at(c, 0)?, bits(c, 2));
    __NR_symlinkat ALWAYS => Change::Symlink(c.string(0)?, at(c, 1)?);
    __NR_linkat ALWAYS => if c.int(4) == 0 { Change::Link(at(c, 0)?, at(c, 2)?).into() } else { unread()? };
    __NR_unlinkat ALWAYS => Change::Remove(at(c, 0)?, bits(c, 2));
    __NR_renameat ALWAYS => Change::Rename(at(c, 0)?, at(c, 2)?, 0);
    __NR_renameat2 ALWAYS => Change::Rename(at(c, 0)?, at(c, 2)?, bits(c, 4));
    __NR_fchmodat ALWAYS => Change::Mode(at(c, 0)?);
    __NR_openat2 ALWAYS => unread()?;
    __NR_truncate ALWAYS => unread()?;
};

/// What a nested sbx needs. It cannot have a listener below the monitor's, whatever that is there for.
const NESTING: &[Row] = rows! { |c|
    __NR_prlimit64 &[&[IsNot(0, 0)]] => Request::Limit(c.int(0));
    __NR_landlock_restrict_self ALWAYS => Request::Restrict;
    __NR_prctl &[&[Is(0, sbx_sys::LAUNCH_REQUEST)]] => Request::Launch;
};

/// The forms without a folder's descriptor, which newer architectures never had.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[Row] = rows! { |c|
    __NR_open writing!(1) => open(path(c, 0)?, bits(c, 1), mode(c, 2));
    __NR_creat ALWAYS => open(path(c, 0)?, O_CREAT | O_WRONLY | O_TRUNC, mode(c, 1));
    __NR_mkdir ALWAYS => Change::MakeFolder(path(c, 0)?, mode(c, 1));
    __NR_mknod ALWAYS => Change::MakeNode(path(c, 0)?, bits(c, 1));
    __NR_symlink ALWAYS => Change::Symlink(c.string(0)?, path(c, 1)?);
    __NR_link ALWAYS => Change::Link(path(c, 0)?, path(c, 1)?);
    __NR_unlink ALWAYS => Change::Remove(path(c, 0)?, 0);
    __NR_rmdir ALWAYS => Change::Remove(path(c, 0)?, AT_REMOVEDIR);
    __NR_rename ALWAYS => Change::Rename(path(c, 0)?, path(c, 1)?, 0);
    __NR_chmod ALWAYS => Change::Mode(path(c, 0)?);
};
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[Row] = &[];

/// A file without a name changes no tree until it is linked.
pub(super) const PASSED: &[Case] = &[
    (__NR_openat, &[Has(2, O_TMPFILE)]),
    #[cfg(target_arch = "x86_64")]
    (__NR_open, &[Has(1, O_TMPFILE)]),
];

/// The calls to see. Those that change a tree are seen only if init `mediates`.
pub(super) fn watched(mediates: bool) -> impl Iterator<Item = Case> {
    let rows = CALLS.iter().chain(OLD_CALLS).filter(move |_| mediates).chain(NESTING);
    rows.flat_map(|row| row.when.iter().map(|when| (row.number, *when)))
}

/// The aim of the call, if that may spare init from reading its path.
pub(super) fn aim_of(caller: &Caller) -> Option<Aim> {
    const CREATES: u32 = O_WRONLY | O_CREAT | O_EXCL;
    let is = |numbers: &[u32]| numbers.contains(&caller.call.number);
    #[cfg(target_arch = "x86_64")]
    if is(&[__NR_mkdir, __NR_symlink, __NR_link, __NR_unlink, __NR_rmdir]) {
        return Some(if is(&[__NR_unlink, __NR_rmdir]) { Aim::Removal } else { Aim::NewName });
    }
    let creates = is(&[__NR_openat]) && bits(caller, 2) & CREATES == CREATES;
    (creates || is(&[__NR_mkdirat, __NR_symlinkat, __NR_linkat]))
        .then_some(Aim::NewName)
        .or(is(&[__NR_unlinkat]).then_some(Aim::Removal))
}

impl Request {
    /// What the call asks for, or an error if init cannot tell. `None` if it can change no tree.
    pub fn read(caller: &Caller) -> Option<Result<Self>> {
        let holds = |when: &&[Condition]| when.iter().all(|it| it.holds(&caller.call.arguments));
        let row = CALLS
            .iter()
            .chain(OLD_CALLS)
            .chain(NESTING)
            .find(|row| row.number == caller.call.number)?;
        row.when.iter().any(holds).then(|| (row.read)(caller))
    }
}

impl Change {
    /// The paths that it names.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        let (first, second) = match self {
            Self::Link(old, new) | Self::Rename(old, new, _) => (old, Some(new)),
            Self::Open(name, ..)
            | Self::MakeFolder(name, _)
            | Self::MakeNode(name, _)
            | Self::Symlink(_, name)
            | Self::Remove(name, _)
            | Self::Mode(name) => (name, None),
        };
        [first].into_iter().chain(second)
    }
}

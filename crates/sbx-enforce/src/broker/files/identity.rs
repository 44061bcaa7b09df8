//! Making `fstat` of a mask name the file that `stat` finds at its path.
//!
//! `cp` compares the two, and skips a file that seems to have been replaced. Brokering every `stat`
//! would slow all programs, so a mask gets one of a few descriptor numbers that the filter picks out.

use std::ops::Range;
use std::os::fd::AsFd;

use linux_raw_sys::general::*;
use rustix::fs::{Mode, OFlags, makedev};
use rustix::io::Result;

use crate::error::errno;
use crate::notify::caller::Caller;
use crate::notify::object::Object;
use crate::notify::reply::{DONE, Reply};
use crate::seccomp::Case;
use crate::seccomp::Condition::{self, Has, Masked};

/// Just below the number of a staged file.
const NUMBERS: Range<u32> = 992..1000;
const IS_MASK: Condition = Masked(0, !7, NUMBERS.start);

/// The calls that [`status`] must be given.
pub(in crate::broker) const CALLS: &[Case] =
    &[(__NR_fstat, &[IS_MASK]), (__NR_newfstatat, &[IS_MASK, Has(3, AT_EMPTY_PATH)])];

/// The name for a substitute of `file`, from which [`status`] learns its device and inode.
pub(super) fn name_for(file: &Object) -> String {
    let device = makedev(file.status.stx_dev_major, file.status.stx_dev_minor);
    format!("sbx {device} {}", file.status.stx_ino)
}

/// The number that a mask can have in the caller, if there is one.
pub(super) fn free_number(caller: &Caller) -> Option<u32> {
    let [limit, _] = sbx_sys::resource_limit(caller.call.thread, RLIMIT_NOFILE).ok()?;
    // Another thread could take the number first.
    let numbers = (limit >= NUMBERS.end.into() && caller.is_alone()).then_some(NUMBERS)?;
    numbers.into_iter().find(|number| caller.descriptor(*number as i32).is_none())
}

/// Answers one of [`CALLS`]. Nothing rests on the answer.
pub(in crate::broker) fn status(caller: &Caller) -> Result<Reply> {
    let Some(identity) = identity_of(caller) else { return Ok(Reply::Proceed) };
    let link = caller.link(caller.int(0));
    let file = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let mut status = sbx_sys::status_bytes(file.as_fd(), None).map_err(errno)?;
    // A `stat` begins with these two.
    status[..16].copy_from_slice(identity.map(u64::to_ne_bytes).as_flattened());
    let into = caller.word(if caller.call.number == __NR_fstat { 1 } else { 2 });
    caller.store(into, &status).map(|()| DONE)
}

fn identity_of(caller: &Caller) -> Option<[u64; 2]> {
    let link = caller.descriptor(caller.int(0))?;
    let mut words = link.to_str()?.strip_prefix("/memfd:sbx ")?.split(' ');
    Some([words.next()?.parse().ok()?, words.next()?.parse().ok()?])
}

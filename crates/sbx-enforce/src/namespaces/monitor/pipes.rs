//! Opening a caller's own pipe again, as `> /dev/stderr` does, so that it begins no blind interval.

use rustix::fs::{self, FsWord, Mode, OFlags};
use sbx_fs::handle_path;

use crate::notify::caller::Caller;
use crate::notify::reply::Reply;
use crate::procfs::PROC;

const PIPEFS_MAGIC: FsWord = 0x5049_5045;

/// The answer to an open of `path`, if that names a descriptor of a pipe that the caller owns.
pub(super) fn reopen(caller: &Caller, path: &[u8], flags: OFlags) -> Option<Reply> {
    let number: u32 = match str::from_utf8(path).ok()? {
        "/dev/stdout" => 1,
        "/dev/stderr" => 2,
        path => path.strip_prefix("/dev/fd/")?.parse().ok()?,
    };
    let folder = format!("{PROC}/{}", caller.call.thread);
    let link = format!("{folder}/fd/{number}");
    let pipe = fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    // Init could open another user's pipe, and the caller could not.
    let is_own = fs::fstat(&pipe).ok()?.st_uid == fs::stat(folder).ok()?.st_uid;
    if !is_own || fs::fstatfs(&pipe).ok()?.f_type != PIPEFS_MAGIC || flags.contains(OFlags::PATH) {
        return None;
    }
    let file = fs::open(handle_path(&pipe), flags | OFlags::CLOEXEC, Mode::empty()).ok()?;
    Some(Reply::File { file, close_on_exec: flags.contains(OFlags::CLOEXEC) })
}

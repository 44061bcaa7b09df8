//! Filling a root's cache with links to the host's.
//!
//! The destination is run-writable, so it is entered by descriptor and nothing in it is followed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, Gid, Mode, Uid};
use sbx_enforce::Identity;
use serde::{Deserialize, Serialize};

use super::table::{Entry, Treatment};
use crate::State;
use crate::folder::Folder;
use crate::state::is_older;

const VERSION: u32 = 1;

/// A cache with more folders to check than this is checked once in [`RECHECK`], unless the
/// command names its tool.
const CHEAP_CHECK: u64 = 16 * 1024;
const RECHECK: Duration = Duration::from_secs(60);

/// One tool's cache on the host, and its place in the root's.
#[derive(Debug)]
pub(super) struct Mirror {
    /// Where it goes, below the root's cache.
    pub folder: PathBuf,
    /// The real path of the host's cache.
    pub source: PathBuf,
    /// Where the command sees that.
    pub shown_at: PathBuf,
    pub watch_depth: usize,
    pub treat: fn(&Entry<'_>) -> Treatment,
    pub online: bool,
    /// Whether the command names the tool.
    pub is_named: bool,
}

/// The state of the host's cache when it was last mirrored.
#[derive(Debug, Serialize, Deserialize)]
struct Stamp {
    version: u32,
    source: String,
    online: bool,
    /// Modification times, by path below the source.
    folders: Vec<(String, SystemTime)>,
}

impl Mirror {
    /// Brings the mirror in `cache` up to date. `stamp` is a file that no run can write.
    pub fn update(
        &self,
        state: &State,
        cache: &Path,
        stamp: &Path,
        owner: Option<Identity>,
    ) -> io::Result<()> {
        if cache.join(&self.folder).exists() && self.is_current(stamp) {
            return Ok(());
        }
        let mut to = Folder::open(cache)?;
        for name in &self.folder {
            to = make_folder(&to, name, owner)?;
        }
        let source = self.source.to_string_lossy().into();
        let mut fresh =
            Stamp { version: VERSION, source, online: self.online, folders: Vec::new() };
        self.fill(&Folder::open(&self.source)?, &to, &[], owner, &mut fresh)?;
        state.save(stamp, &fresh).map_err(io::Error::other)
    }

    fn is_current(&self, path: &Path) -> bool {
        let is_large = fs::metadata(path).is_ok_and(|status| status.len() > CHEAP_CHECK);
        if is_large && !self.is_named && !is_older(path, RECHECK) {
            return true;
        }
        let Ok(Some(stamp)) = State::load::<Stamp>(path, VERSION) else { return false };
        let is_unchanged = |(folder, time): &(String, SystemTime)| {
            fs::metadata(self.source.join(folder))
                .and_then(|it| it.modified())
                .is_ok_and(|it| it == *time)
        };
        if is_large {
            let _ = fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        stamp.source == self.source.to_string_lossy()
            && (stamp.online || !self.online)
            && stamp.folders.iter().all(is_unchanged)
    }

    fn fill(
        &self,
        from: &Folder,
        to: &Folder,
        above: &[&str],
        owner: Option<Identity>,
        stamp: &mut Stamp,
    ) -> io::Result<()> {
        if above.len() <= self.watch_depth {
            stamp.folders.push((above.join("/"), from.metadata()?.modified()?));
        }
        let shown_at = self.shown_at.join(above.join("/"));
        let mut present: HashMap<_, _> = to.list()?.into_iter().collect();
        for (name, kind) in from.list()? {
            let Some(text) = name.to_str() else { continue };
            let path = [above, &[text]].concat();
            let there = present.remove(&name);
            // What a run has put in an entry's place stays, and one entry's failure stops nothing.
            let _ = match (
                (self.treat)(&Entry { path: &path, is_folder: kind.is_dir(), online: self.online }),
                there,
            ) {
                (Treatment::Descend, _) if path.len() < 64 => make_folder(to, &name, owner)
                    .and_then(|to| self.fill(&from.child(&name)?, &to, &path, owner, stamp)),
                (Treatment::Duplicate, _) if kind.is_file() => {
                    copy_if_newer(from, to, &name, owner)
                }
                (Treatment::Link | Treatment::Duplicate, None) => {
                    rustix::fs::symlinkat(shown_at.join(&name), to, &name).map_err(Into::into)
                }
                _ => Ok(()),
            };
        }
        // A link to what the host has since removed would keep the tool from fetching it again.
        for (name, _) in present.iter().filter(|(_, kind)| kind.is_symlink()) {
            let target = rustix::fs::readlinkat(to, name, [])?;
            if target.as_bytes() == shown_at.join(name).as_os_str().as_encoded_bytes() {
                to.remove(name)?;
            }
        }
        Ok(())
    }
}

pub(super) fn make_folder(
    parent: &Folder,
    name: &OsStr,
    owner: Option<Identity>,
) -> io::Result<Folder> {
    let _ = rustix::fs::mkdirat(parent, name, Mode::RWXU);
    let folder = parent.child(name)?;
    give(&folder, owner)?;
    Ok(folder)
}

fn copy_if_newer(
    from: &Folder,
    to: &Folder,
    name: &OsStr,
    owner: Option<Identity>,
) -> io::Result<()> {
    if let Ok(old) = to.status(name) {
        if FileType::from_raw_mode(old.st_mode).is_file()
            && old.st_mtime > from.status(name)?.st_mtime
        {
            return Ok(());
        }
        rustix::fs::unlinkat(to, name, AtFlags::empty())?;
    }
    let mut copy = to.create(name, 0o600)?;
    io::copy(&mut from.read(name)?, &mut copy)?;
    give(&copy, owner)
}

fn give(file: impl std::os::fd::AsFd, owner: Option<Identity>) -> io::Result<()> {
    let Some(Identity { uid, gid }) = owner else { return Ok(()) };
    Ok(rustix::fs::fchown(file, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)))?)
}

//! Dir listings, cut down to the names that matter and reused while a folder is unchanged.
//!
//! Adding, removing or renaming an entry moves the folder's change time, which no run can set.
//! So a walk of a known tree costs one `stat` a folder, in this process or in a later one. With
//! [`Watches`], it costs none.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::SystemTime;

use rustix::fs::FileType;
use sbx_fs::{Dir, StateDir, changed, is_local};
use sbx_policy::git::Marks;
use sbx_policy::pattern::{Name, NameSet};
use serde::{Deserialize, Serialize};

use super::keys::{Suspect, is_settled};
use super::watches::Watches;
use crate::unlock::is_closed;

const VERSION: u32 = 3;

/// Fewer fresh listings than this are quicker to make again than to save.
const WORTH_SAVING: usize = 32;

/// A folder with more files that could be keys holds data. They are looked at when its entries change.
const MAX_SUSPECTS: usize = 1000;

/// How many folders are worth a thread, and how many threads are worth having.
const SHARE: usize = 128;
const MAX_THREADS: usize = 4;

/// The entries of one folder that matter.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Listing {
    /// The device, inode and change time that the listing is valid for.
    version: Option<(u64, u64, SystemTime)>,
    #[serde(skip)]
    is_used: bool,
    pub folders: Vec<OsString>,
    pub hits: Vec<OsString>,
    pub links: Vec<OsString>,
    pub sockets: Vec<OsString>,
    pub fifos: Vec<OsString>,
    suspects: Vec<Suspect>,
    /// Whether each of those has been looked at since the folder changed.
    is_examined: bool,
    pub marks: Marks,
    pub has_dot_git: bool,
    /// Whether its mode keeps its owner out, which does not stop root.
    pub is_closed: bool,
}

impl Listing {
    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// All that a walk takes from it.
    fn content(&self) -> impl PartialEq + use<> {
        let Self { folders, hits, links, sockets, fifos, marks, has_dot_git, is_closed, .. } = self;
        let names = [folders, hits, links, sockets, fifos].map(Vec::clone);
        (names, marks.is_git_dir(), *has_dot_git, *is_closed, self.has_suspects())
    }
}

type ByPath = HashMap<OsString, Listing>;

#[derive(Debug)]
pub(super) struct Listings {
    pub triggers: NameSet,
    pub watches: Option<Watches>,
    known: ByPath,
    /// How many reusable listings and looks at a file were made in this process.
    fresh: usize,
}

impl Listings {
    pub fn new(triggers: Vec<Name>) -> Self {
        Self { triggers: NameSet::new(triggers), watches: None, known: HashMap::new(), fresh: 0 }
    }

    /// Takes over what [`Self::save`] left in `file`, if its triggers `fit` these.
    pub fn load(&mut self, file: &Path, fit: fn(&[Name], &[Name]) -> bool) {
        let Ok(bytes) = fs::read(file) else { return };
        if let Ok((VERSION, triggers, known)) =
            postcard::from_bytes::<(u32, Vec<Name>, ByPath)>(&bytes)
            && fit(&triggers, self.triggers.names())
        {
            (self.triggers, self.known) = (NameSet::new(triggers), known);
        }
    }

    pub fn save(&mut self, state: &StateDir, file: &Path) {
        if self.fresh >= WORTH_SAVING {
            self.known.retain(|_, listing| listing.is_used && listing.version.is_some());
            let bytes = postcard::to_stdvec(&(VERSION, self.triggers.names(), &self.known));
            let _ = state.write(file, &bytes.unwrap_or_default());
        }
    }

    /// Brings the listings of the folders at the real `paths` up to date, and says which have one.
    pub fn refresh(&mut self, paths: &[PathBuf]) -> Vec<io::Result<()>> {
        let Some(mut watches) = self.watches.take() else { return self.check(paths) };
        let refresh = |path: &PathBuf| {
            if !watches.is_current(path) {
                watches.add(path)?;
                self.check(std::slice::from_ref(path)).into_iter().collect::<io::Result<()>>()?;
                watches.confirm(path);
            }
            Ok(())
        };
        let results = paths.iter().map(refresh).collect();
        self.watches = Some(watches);
        results
    }

    /// Refreshes the listings of `paths`, and says whether a walk would find in them what it did.
    pub fn are_as_before(&mut self, paths: &[PathBuf]) -> bool {
        let contents =
            |this: &Self| paths.iter().map(|it| this.of(it).content()).collect::<Vec<_>>();
        let before = contents(self);
        self.refresh(paths).iter().all(Result::is_ok) && contents(self) == before
    }

    /// Like [`Self::refresh`], by the change time of each folder.
    fn check(&mut self, paths: &[PathBuf]) -> Vec<io::Result<()>> {
        let changes = in_parallel(paths, |path| self.change_of(path));
        let note = |(path, change): (&PathBuf, io::Result<Option<Box<Listing>>>)| {
            if let Some(listing) = change? {
                self.fresh += usize::from(listing.version.is_some());
                self.known.insert(path.into(), *listing);
            } else if let Some(known) = self.known.get_mut(path.as_os_str()) {
                known.is_used = true;
            }
            Ok(())
        };
        paths.iter().zip(changes).map(note).collect()
    }

    /// The private keys in the folders at the real `paths`, which have just been refreshed.
    pub fn private_keys(&mut self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let findings = in_parallel(paths, |folder| {
            let Listing { suspects, is_examined, .. } = self.of(folder);
            let is_trusted = *is_examined && suspects.len() > MAX_SUSPECTS;
            let due =
                suspects.iter().enumerate().filter(|(_, it)| !is_trusted || it.cleared.is_none());
            let examined = due.map(|(at, it)| (at, it.examine(folder)));
            examined
                .filter(|(at, found)| *found != (false, suspects[*at].cleared))
                .collect::<Vec<_>>()
        });
        let mut keys = Vec::new();
        for (folder, findings) in paths.iter().zip(findings) {
            let Some(listing) = self.known.get_mut(folder.as_os_str()) else { continue };
            listing.is_examined = true;
            for (at, (is_key, cleared)) in findings {
                let suspect = &mut listing.suspects[at];
                keys.extend(is_key.then(|| folder.join(&suspect.name)));
                self.fresh += usize::from(listing.version.is_some() && cleared.is_some());
                suspect.cleared = cleared;
            }
        }
        keys
    }

    /// The listing of a folder that has just been refreshed.
    pub fn of(&self, path: &Path) -> &Listing {
        &self.known[path.as_os_str()]
    }

    /// A new listing, unless the known one is current.
    fn change_of(&self, path: &Path) -> io::Result<Option<Box<Listing>>> {
        match self.known.get(path.as_os_str()).and_then(|known| known.version) {
            Some(known) if known == version(&fs::symlink_metadata(path)?) => Ok(None),
            _ => self.list(path).map(|listing| Some(listing.into())),
        }
    }

    fn list(&self, path: &Path) -> io::Result<Listing> {
        let folder = Dir::open(path)?;
        let status = folder.metadata()?;
        let version = Some(version(&status)).filter(|it| is_settled(it.2) && is_local(&folder));
        let is_closed = is_closed(status.mode());
        let mut listing = Listing { version, is_used: true, is_closed, ..Listing::default() };
        folder.each(|name: &OsStr, kind| {
            listing.marks.note(name, kind.is_dir());
            listing.has_dot_git |= name == ".git";
            if self.triggers.contains(name) {
                listing.hits.push(name.into());
            }
            match kind {
                FileType::Directory => listing.folders.push(name.into()),
                FileType::Symlink => listing.links.push(name.into()),
                FileType::Fifo => listing.fifos.push(name.into()),
                FileType::Socket => listing.sockets.push(name.into()),
                FileType::RegularFile => listing.suspects.extend(Suspect::of(name)),
                _ => {}
            }
        })?;
        // A file whose change time is the same need not be read again.
        let earlier = self.known.get(path.as_os_str()).into_iter().flat_map(|it| &it.suspects);
        let earlier: HashMap<_, _> = earlier.map(|it| (&it.name, it.cleared)).collect();
        for suspect in &mut listing.suspects {
            suspect.cleared = earlier.get(&suspect.name).copied().flatten();
        }
        Ok(listing)
    }
}

/// Maps `paths` in order, on several threads if they are many.
fn in_parallel<T: Send>(paths: &[PathBuf], work: impl Fn(&Path) -> T + Sync) -> Vec<T> {
    let all = |part: &[PathBuf]| part.iter().map(|path| work(path)).collect::<Vec<_>>();
    if paths.len() < 2 * SHARE {
        return all(paths);
    }
    let threads = thread::available_parallelism().map_or(1, |it| it.get().min(MAX_THREADS));
    let (own, rest) = paths.split_at(paths.len().div_ceil(threads).max(SHARE));
    thread::scope(|scope| {
        let start = |part| (part, thread::Builder::new().spawn_scoped(scope, move || all(part)));
        let others: Vec<_> = rest.chunks(own.len()).map(start).collect();
        let mut results = all(own);
        for (part, thread) in others {
            results.extend(thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| all(part)));
        }
        results
    })
}

fn version(status: &Metadata) -> (u64, u64, SystemTime) {
    (status.dev(), status.ino(), changed(status))
}

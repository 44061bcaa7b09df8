//! The one walk of a tree, which reports the few names that anything cares about.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::FileType;

use crate::folder::Folder;
use crate::git::Marks;
use crate::pattern::Name;

/// Leaves room below the kernel's limit for one more name and a mount prefix.
pub(crate) const MAX_PATH: usize = 3700;

/// A folder that changed this recently can change again without a new time stamp.
const CLOCK_STEP: Duration = Duration::from_secs(2);

/// What a walk found. All paths are real, up to their last name.
#[derive(Debug, Default)]
pub(crate) struct Found {
    /// Entries whose names match a trigger.
    pub hits: Vec<PathBuf>,
    pub git_dirs: BTreeSet<PathBuf>,
    /// Folders with an entry named `.git`.
    pub checkouts: BTreeSet<PathBuf>,
    /// Symlinks where git keeps its own files. Git would write through them.
    pub git_links: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    /// Dependency folders, which were not entered.
    pub skipped: Vec<PathBuf>,
    /// Folders that could not be listed or entered.
    pub closed: Vec<PathBuf>,
}

/// The entries of one folder that matter.
#[derive(Debug, Default)]
struct Listing {
    /// The device, inode and change time that the listing is valid for.
    version: Option<(u64, u64, SystemTime)>,
    folders: Vec<OsString>,
    hits: Vec<OsString>,
    links: Vec<OsString>,
    sockets: Vec<OsString>,
    marks: Marks,
    has_dot_git: bool,
}

/// Walks trees, and remembers each listing, so that the walk after a run costs a `stat` a folder.
#[derive(Debug)]
pub(crate) struct Walker {
    triggers: Vec<Name>,
    skip: Vec<OsString>,
    /// A tree that is never entered: the state folder.
    avoid: PathBuf,
    listings: HashMap<OsString, Listing>,
}

impl Walker {
    pub fn new(triggers: Vec<Name>, skip: &[OsString], avoid: &Path) -> Self {
        Self { triggers, skip: skip.into(), avoid: avoid.into(), listings: HashMap::new() }
    }

    /// A walker that looks for git's folders only, and enters dependency folders too.
    pub fn without_skipping(&self) -> Self {
        Self::new(Vec::new(), &[], &self.avoid)
    }

    /// The hits among `path` itself and its own entries.
    pub fn glance(&self, path: &Path) -> Vec<PathBuf> {
        let mut hits =
            Vec::from_iter(path.file_name().filter(|it| self.is_trigger(it)).map(|_| path.into()));
        let _ = Folder::open(path).and_then(|folder| {
            folder.each(|name, _| hits.extend(self.is_trigger(name).then(|| path.join(name))))
        });
        hits
    }

    /// Walks every one of `tops`.
    pub fn walk(&mut self, tops: &[PathBuf]) -> Found {
        let mut found = Found::default();
        let mut pending = Vec::new();
        for top in tops {
            // A pattern like `.aws/credentials` must still match when the root is `.aws`.
            let is_hit = |path: &&Path| path.file_name().is_some_and(|name| self.is_trigger(name));
            found.hits.extend(top.ancestors().filter(is_hit).map(PathBuf::from));
            pending.push(top.clone());
        }
        let now = SystemTime::now();
        while let Some(path) = pending.pop() {
            let listing = match self.listing(&path, now) {
                Ok(listing) => listing,
                Err(error) if is_gone(&error) => continue,
                Err(_) => {
                    found.closed.push(path);
                    continue;
                }
            };
            found.hits.extend(listing.hits.iter().map(|name| path.join(name)));
            found.sockets.extend(listing.sockets.iter().map(|name| path.join(name)));
            if listing.has_dot_git {
                found.checkouts.insert(path.clone());
            }
            let is_git_dir = listing.marks.is_git_dir() || path.ends_with(".git");
            if is_git_dir {
                found.git_dirs.insert(path.clone());
            }
            let is_below_dot_git = || path.iter().any(|part| part == ".git");
            if !listing.links.is_empty() {
                // A bare layout may share its folder with a project, whose symlinks are its own.
                let is_gits = |above: &Path| {
                    ["logs", "refs", "info", "rebase-merge", "rebase-apply", "sequencer"]
                        .iter()
                        .any(|it| above.ends_with(it))
                        && above.parent().is_some_and(|it| found.git_dirs.contains(it))
                };
                if is_git_dir || is_below_dot_git() || path.ancestors().any(is_gits) {
                    found.git_links.extend(listing.links.iter().map(|name| path.join(name)));
                }
            }
            for name in &listing.folders {
                let folder = path.join(name);
                // By name only: a run could plant git's layout beside a folder of secrets.
                let is_store = is_git_dir && name == "objects";
                if is_store && is_below_dot_git() {
                    continue;
                }
                let is_bare_store = is_store && path.extension().is_some_and(|it| it == "git");
                // Below `.git`, `target` is the name of a submodule or a worktree.
                let is_dependency = self.skip.contains(name) && !is_below_dot_git();
                if is_dependency || (is_bare_store && !self.skip.is_empty()) {
                    found.skipped.push(folder);
                } else if folder != self.avoid && !tops.contains(&folder) {
                    pending.push(folder);
                }
            }
            self.listings.insert(path.into(), listing);
        }
        found
    }

    fn listing(&mut self, path: &Path, now: SystemTime) -> io::Result<Listing> {
        let version = |status: &Metadata| (status.dev(), status.ino(), changed(status));
        if let Some(known) = self.listings.remove(path.as_os_str())
            && known.version == Some(version(&std::fs::symlink_metadata(path)?))
        {
            return Ok(known);
        }
        if path.as_os_str().len() > MAX_PATH {
            return Err(rustix::io::Errno::NAMETOOLONG.into());
        }
        let folder = Folder::open(path)?;
        let version = Some(version(&folder.metadata()?)).filter(|it| it.2 + CLOCK_STEP < now);
        let mut listing = Listing { version, ..Listing::default() };
        folder.each(|name, kind| {
            listing.marks.note(name, kind.is_dir());
            listing.has_dot_git |= name == ".git";
            if self.is_trigger(name) {
                listing.hits.push(name.into());
            }
            match kind {
                FileType::Directory => listing.folders.push(name.into()),
                FileType::Symlink => listing.links.push(name.into()),
                FileType::Socket => listing.sockets.push(name.into()),
                _ => {}
            }
        })?;
        Ok(listing)
    }

    fn is_trigger(&self, name: &OsStr) -> bool {
        self.triggers.iter().any(|trigger| trigger.matches(name.as_encoded_bytes()))
    }
}

/// Calls `visit` for every entry below `top` that is no folder, dependency folders included, and
/// returns the folders that could not be entered.
pub(crate) fn every_file(
    top: &Path,
    mut visit: impl FnMut(&Folder, &Path, &OsStr, FileType),
) -> Vec<PathBuf> {
    let (mut pending, mut closed) = (vec![top.to_path_buf()], Vec::new());
    while let Some(path) = pending.pop() {
        let listed =
            Folder::open(&path).and_then(|folder| match path.as_os_str().len() > MAX_PATH {
                true => Err(rustix::io::Errno::NAMETOOLONG.into()),
                false => folder.each(|name, kind| match kind {
                    FileType::Directory => pending.push(path.join(name)),
                    _ => visit(&folder, &path, name, kind),
                }),
            });
        if listed.is_err_and(|error| !is_gone(&error)) {
            closed.push(path);
        }
    }
    closed
}

/// Whether a folder has been removed or replaced since it was seen, or never was one.
fn is_gone(error: &io::Error) -> bool {
    crate::resolve::is_absent(error)
        || error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error())
}

/// When a file or its metadata last changed. Unlike the modification time, a run cannot set it.
pub(crate) fn changed(status: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(status.ctime().max(0).unsigned_abs(), status.ctime_nsec() as u32)
}

//! The one walk of a tree, which reports the few names that anything cares about.

mod found;
mod keys;
mod listings;
mod remote;
pub(crate) mod watcher;
mod watches;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use sbx_fs::{Dir, StateDir};
use sbx_policy::pattern::Name;

pub use self::found::Found;
pub(crate) use self::keys::holds_key;
use self::listings::Listings;
use self::remote::{Depth, Terms};

/// Leaves room below the kernel's limit for one more name and a mount prefix.
pub(crate) const MAX_PATH: usize = 3700;

const SAVED: &str = "listings";

/// Saved listings of fewer bytes are quicker to check than to ask a watcher about.
const WORTH_ASKING: u64 = 8 << 10;

/// How many folders are listed at a time.
const BATCH: usize = 2048;

/// Walks trees for the names that match its triggers.
#[derive(Debug)]
pub struct Walker {
    terms: Terms,
    listings: Listings,
    /// The state's folder for the root, until its watcher has failed to answer.
    watched: Option<PathBuf>,
}

impl Walker {
    pub(crate) fn new(triggers: Vec<Name>, skip: &[OsString], avoid: &Path) -> Self {
        let part = |name: &OsStr| {
            let name = name.as_encoded_bytes();
            Name::parse(name).unwrap_or_else(|_| Name::Literal(name.into()))
        };
        let skip = skip.iter().map(|it| Path::new(it).iter().map(part).collect()).collect();
        Self::of(Terms { triggers, takes_more: false, skip, avoid: avoid.into() })
    }

    fn of(terms: Terms) -> Self {
        Self { listings: Listings::new(terms.triggers.clone()), terms, watched: None }
    }

    /// Starts from what the watcher of `root` knows, or else from what an earlier run there saved.
    pub(crate) fn resume(&mut self, state: &StateDir, root: &Path) {
        let folder = state.of_root(root);
        match folder.join(SAVED).metadata() {
            Ok(saved) if saved.len() >= WORTH_ASKING => self.watched = Some(folder),
            Ok(_) => self.load(&folder),
            Err(_) => {}
        }
    }

    /// Like [`Self::resume`], also if that was for further names, which are then hits too.
    pub(crate) fn borrow_listings(&mut self, state: &StateDir, root: &Path) {
        self.terms.takes_more = true;
        self.resume(state, root);
    }

    fn load(&mut self, folder: &Path) {
        let has_all = |saved: &[Name], own: &[Name]| own.iter().all(|name| saved.contains(name));
        let fits = if self.terms.takes_more { has_all } else { <[Name]>::eq };
        self.listings.load(&folder.join(SAVED), fits);
    }

    /// Saves the listings for the next run in `root`.
    pub fn save(&mut self, state: &StateDir, root: &Path) {
        self.listings.save(state, &state.of_root(root).join(SAVED));
    }

    /// A walker that looks for git's folders only, and enters dependency folders too.
    pub(crate) fn without_skipping(&self) -> Self {
        Self::new(Vec::new(), &[], self.terms.avoid.as_ref())
    }

    /// The hits among `path` itself and its own entries.
    pub(crate) fn shallow_scan(&self, path: &Path) -> Vec<PathBuf> {
        let mut hits =
            Vec::from_iter(path.file_name().filter(|it| self.is_trigger(it)).map(|_| path.into()));
        let _ = Dir::open(path).and_then(|folder| {
            folder.each(|name, _| hits.extend(self.is_trigger(name).then(|| path.join(name))))
        });
        hits
    }

    /// Walks `tops` for secrets: also by content, and if `is_deep` also in dependency folders.
    pub(crate) fn search(&mut self, tops: &[PathBuf], is_deep: bool) -> Found {
        self.find(tops, if is_deep { Depth::Dependencies } else { Depth::Keys })
    }

    /// Walks every one of `tops`.
    pub(crate) fn walk(&mut self, tops: &[PathBuf]) -> Found {
        self.find(tops, Depth::Names)
    }

    fn find(&mut self, tops: &[PathBuf], depth: Depth) -> Found {
        match self.watched.as_ref().map(|folder| remote::ask(folder, &self.terms, tops, depth)) {
            Some(Ok(found)) => return found,
            _ => self.watched.take().into_iter().for_each(|folder| self.load(&folder)),
        }
        let mut found = self.list(tops);
        self.deepen(&mut found, depth);
        found
    }

    /// Adds what lies beyond the names that have just been `found`.
    fn deepen(&mut self, found: &mut Found, depth: Depth) {
        if depth != Depth::Names {
            found.keys = self.listings.private_keys(&found.suspect_folders);
        }
        if depth == Depth::Dependencies {
            let skip = std::mem::take(&mut self.terms.skip);
            let deep = self.list(&found.skipped);
            self.terms.skip = skip;
            found.deep_hits = deep.hits;
            found.closed.extend(deep.closed);
        }
    }

    /// Goes through every folder below `tops`.
    fn list(&mut self, tops: &[PathBuf]) -> Found {
        let mut found = Found::default();
        let mut pending = Vec::new();
        for top in tops {
            // A pattern like `.aws/credentials` must still match when the root is `.aws`.
            let is_hit = |path: &&Path| path.file_name().is_some_and(|name| self.is_trigger(name));
            found.hits.extend(top.ancestors().filter(is_hit).map(PathBuf::from));
            pending.push(top.clone());
        }
        while !pending.is_empty() {
            let batch = pending.split_off(pending.len().saturating_sub(BATCH));
            let (batch, deep): (Vec<_>, _) =
                batch.into_iter().partition(|it| it.as_os_str().len() <= MAX_PATH);
            found.closed.extend(deep);
            let refreshed = self.listings.refresh(&batch);
            for (path, refreshed) in batch.into_iter().zip(refreshed) {
                match refreshed {
                    Ok(()) => self.visit(path, tops, &mut found, &mut pending),
                    Err(error) if is_gone(&error) => {
                        let watches = self.listings.watches.as_ref();
                        found.has_gaps |= !watches.is_some_and(|it| it.is_bare_top(&path));
                    }
                    Err(_) => found.closed.push(path),
                }
            }
        }
        found
    }

    /// Adds what the folder at `path` holds to `found`, and its own folders to `pending`.
    fn visit(
        &self,
        path: PathBuf,
        tops: &[PathBuf],
        found: &mut Found,
        pending: &mut Vec<PathBuf>,
    ) {
        let listing = self.listings.of(&path);
        found.hits.extend(listing.hits.iter().map(|name| path.join(name)));
        found.fifos.extend(listing.fifos.iter().map(|name| path.join(name)));
        found.sockets.extend(listing.sockets.iter().map(|name| path.join(name)));
        found.entered_as_root.extend(listing.is_closed.then(|| path.clone()));
        if listing.has_dot_git {
            found.checkouts.insert(path.clone());
        }
        let is_git_dir = listing.marks.is_git_dir() || path.ends_with(".git");
        if is_git_dir {
            found.git_dirs.insert(path.clone());
        }
        let is_below_dot_git = || path.iter().any(|part| part == ".git");
        if listing.has_suspects() && !is_below_dot_git() {
            found.suspect_folders.push(path.clone());
        }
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
            // Below `.git`, `node_modules` is the name of a submodule or a worktree.
            let is_dependency = self.is_dependency(&folder, tops) && !is_below_dot_git();
            if is_dependency || (is_bare_store && !self.terms.skip.is_empty()) {
                found.skipped.push(folder);
            } else if self.terms.avoid != folder && !tops.iter().any(|it| it.as_os_str() == folder)
            {
                pending.push(folder);
            }
        }
    }

    /// Only names decide, and none above `tops`. A run can make any marker file, but it cannot rename
    /// a folder that holds a secret.
    pub(crate) fn is_dependency(&self, folder: &Path, tops: &[PathBuf]) -> bool {
        let fits = |part: &Name, above: &Path| {
            above.file_name().is_some_and(|name| part.matches(name.as_encoded_bytes()))
                && !tops.iter().any(|top| top == above)
        };
        self.terms.skip.iter().filter(|parts| !parts.is_empty()).any(|parts| {
            parts.iter().rev().zip(folder.ancestors()).all(|(part, above)| fits(part, above))
        })
    }

    fn is_trigger(&self, name: &OsStr) -> bool {
        self.listings.triggers.contains(name)
    }
}

/// Calls `visit` for every entry below `top` that is no folder, dependency folders included, and
/// returns the folders that could not be entered.
pub(crate) fn every_file(
    top: &Path,
    mut visit: impl FnMut(&Dir, &Path, &OsStr, FileType),
) -> Vec<PathBuf> {
    let (mut pending, mut closed) = (vec![top.to_path_buf()], Vec::new());
    while let Some(path) = pending.pop() {
        let listed = Dir::open(&path).and_then(|folder| match path.as_os_str().len() > MAX_PATH {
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
    sbx_fs::is_absent(error) || error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error())
}

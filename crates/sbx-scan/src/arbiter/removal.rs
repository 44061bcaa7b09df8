//! Removing a nested repository whole.
//!
//! A run may not take one hook or one setting out of a repository. So it is told that each protected
//! file is gone, and they all go when it removes the folder at the top. What no commit has is not
//! deleted then, but quarantined.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use sbx_plan::arbitration::{Answer, Barrier};
use sbx_policy::git::{CONFIGS, Config, Marks, OBEYED_FOLDERS, Repository};
use sbx_policy::pattern::Patterns;

use super::case::Case;
use super::place;
use crate::journal::live;
use crate::known::version::Snapshot;
use crate::known::{Checkout, Known, Obeyed};

/// The removals that are under way.
#[derive(Default)]
pub(super) struct Removals {
    /// What the run takes to be gone, each with the content that may simply be deleted.
    deferred: BTreeMap<PathBuf, Option<Snapshot>>,
    /// The folders that it has tried to remove.
    attempted: BTreeSet<PathBuf>,
    /// The repositories that are gone.
    removed: BTreeSet<PathBuf>,
    /// The checkouts that have been seen, since their `.git` may go first.
    checkouts: BTreeMap<PathBuf, Option<Rc<Checkout>>>,
}

/// The innermost repository around a path.
#[derive(Clone, Copy)]
enum Top<'a> {
    GitDir(&'a Path),
    Checkout(&'a Path),
}

impl Removals {
    /// Whether the removal of `path` seems part of that of a tree.
    pub fn is_part(&self, path: &Path, open_folders: &[PathBuf]) -> bool {
        !open_folders.is_empty() || self.deferred.keys().any(|it| it.starts_with(path))
    }

    /// `open_folders` are the folders above the path that the caller has open.
    pub fn remove(
        &mut self,
        case: Case<'_>,
        patterns: &Patterns,
        is_folder: bool,
        open_folders: &[PathBuf],
    ) -> Answer {
        let Case { host, path, .. } = case;
        let is_turn = || live::baselines(host.state()).any(|it| it.turns.contains(path));
        if path.symlink_metadata().map_or(true, |it| it.is_dir() != is_folder)
            || (is_folder && is_turn())
        {
            return Answer::Pass;
        }
        let top = self.top(case, patterns);
        if is_folder && case.barrier != Some(Barrier::Masked) {
            self.attempted.extend(top.map(|_| path.into()));
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            if !entries.into_iter().all(|it| self.deferred.contains_key(&it.path())) {
                return Answer::NotEmpty;
            }
            // It was pinned only for a repository below it.
            let is_bare = case.barrier == Some(Barrier::Pinned)
                && self.removed.iter().any(|it| it.starts_with(path));
            if is_bare
                && place::replace(host.state(), path, &Snapshot::Folder(0), &Snapshot::Absent)
                    .is_ok()
            {
                return Answer::Done;
            }
        }
        let Some(top @ (Top::GitDir(folder) | Top::Checkout(folder))) = top else {
            return Answer::Pass;
        };
        if folder == path && case.barrier == Some(Barrier::Pinned) {
            return self.finish(case).map_or(Answer::Pass, Answer::Released);
        }
        // `rm FILE` is not to succeed. Whatever removes a tree has its folders open, or has tried them first.
        let is_near = |it: &PathBuf| it.starts_with(folder) && path.starts_with(it);
        let is_whole = open_folders.iter().chain(&self.attempted).any(is_near);
        let Some(disposable) = is_whole.then(|| self.judge(case, top)).flatten() else {
            return Answer::Pass;
        };
        self.deferred.insert(path.into(), disposable);
        Answer::Deferred
    }

    /// Remembers the checkouts at and around the path.
    pub fn note_checkouts(&mut self, Case { host, baseline, path, .. }: Case<'_>) {
        for folder in path.ancestors().take_while(|it| baseline.is_writable(it)) {
            if !self.checkouts.contains_key(folder)
                && folder.join(".git").symlink_metadata().is_ok()
            {
                self.checkouts
                    .insert(folder.into(), Known::new(host.state()).checkout(baseline, folder));
            }
        }
    }

    /// The repository at or around the path, if it is one that may go.
    fn top<'a>(&mut self, case: Case<'a>, patterns: &Patterns) -> Option<Top<'a>> {
        let Case { baseline, path, .. } = case;
        self.note_checkouts(case);
        let mut top = None;
        for folder in path
            .ancestors()
            .take_while(|it| !baseline.is_read_only(it) && !baseline.root.starts_with(it))
        {
            let is_git_dir = (folder.ends_with(".git") && folder.is_dir())
                || baseline.had_git_dir(folder)
                || Marks::of(folder, |_| true).is_git_dir();
            let is_checkout = self.checkouts.contains_key(folder)
                || baseline.checkouts.iter().any(|it| **it == *folder);
            top = top
                .or(is_checkout.then_some(Top::Checkout(folder)))
                .or(is_git_dir.then_some(Top::GitDir(folder)));
        }
        let (Top::GitDir(folder) | Top::Checkout(folder)) = top?;
        let root = Repository::open(&baseline.root);
        let is_roots = root.as_ref().is_some_and(|root| {
            let obeyed = Obeyed::of(root, baseline);
            root.git_dir.starts_with(folder)
                || obeyed.configs.iter().any(|it| it == path)
                || path.strip_prefix(&*baseline.root).is_ok_and(|it| obeyed.is_program(it))
        });
        // A run can make any folder look like git's.
        let is_named =
            case.is_named(patterns, if let Some(Top::GitDir(_)) = top { path } else { folder });
        let is_policy = baseline.files.iter().any(|it| **it == *path);
        top.filter(|_| !is_roots && !is_policy && !baseline.covers(folder) && !is_named)
    }

    /// `None` if the entry must stay. Otherwise its content, if that is not worth keeping.
    fn judge(&self, case: Case<'_>, top: Top<'_>) -> Option<Option<Snapshot>> {
        let Case { host, baseline, path, .. } = case;
        let (snapshot, is_masked) =
            (Snapshot::take(path).ok()?, case.barrier == Some(Barrier::Masked));
        let is_disposable = match (top, &snapshot) {
            (Top::GitDir(git_dir), Snapshot::File(content, _))
                if CONFIGS.iter().any(|it| git_dir.join(it) == path) =>
            {
                let config = Config::parse(content).ok().filter(|it| !it.clone().redact())?;
                let mut harmless = config.clone();
                harmless.keep_harmless(|_| true);
                harmless == config
            }
            _ if is_masked => return None,
            (_, Snapshot::Folder(_)) => true,
            (Top::GitDir(git_dir), _) => {
                let is_pointer = ["commondir", "gitdir"].iter().any(|it| git_dir.join(it) == path);
                let is_obeyed = OBEYED_FOLDERS.iter().any(|it| path.starts_with(git_dir.join(it)));
                (is_pointer || is_obeyed || path.is_symlink()).then_some(())?;
                is_pointer || path.extension().is_some_and(|it| it == "sample")
            }
            (Top::Checkout(top), _) if path == top.join(".git") => true,
            (Top::Checkout(top), _) => {
                let (own, relative) =
                    (self.checkouts.get(top).cloned().flatten(), path.strip_prefix(top).ok()?);
                let obeys = |it: &Rc<Checkout>| it.obeyed.includes(relative, false);
                let root = std::iter::once_with(|| {
                    Known::new(host.state()).checkout(baseline, &baseline.root)
                });
                let is_known = own
                    .clone()
                    .into_iter()
                    .chain(root.flatten())
                    .filter(obeys)
                    .any(|it| it.allows(relative, &snapshot));
                // A run can make a repository around any file, but not one with a history of the user's.
                let is_users = own.is_some_and(|it| {
                    obeys(&it) && it.is_users() && it.repository.common.starts_with(top)
                });
                (is_known || is_users).then_some(is_known)?
            }
        };
        Some(is_disposable.then_some(snapshot))
    }

    /// Removes what has been deferred below the folder, and the folder. Returns lines for the user.
    fn finish(&mut self, case: Case<'_>) -> io::Result<Vec<String>> {
        let Case { host, services, baseline, path: top, .. } = case;
        let below: BTreeMap<_, _>;
        (below, self.deferred) =
            std::mem::take(&mut self.deferred).into_iter().partition(|it| it.0.starts_with(top));
        let mut lines = Vec::new();
        live::note_uncovered(host.state(), top);
        for (path, disposable) in below.into_iter().rev() {
            match Snapshot::take(&path)? {
                Snapshot::Absent => {}
                now if Some(&now) == disposable.as_ref() || matches!(now, Snapshot::Folder(_)) => {
                    place::remove(&path, &now)?
                }
                _ => {
                    let to = (services.quarantine)(host.state(), baseline, &path)?;
                    let shown = Case { path: &path, ..case };
                    lines.push(format!(
                        "the run removed the repository that held {}; that is now {} (see `sbx quarantine`)",
                        shown.shown(),
                        to.display()
                    ));
                }
            }
        }
        place::remove(top, &Snapshot::Folder(0))?;
        live::note_uncovered(host.state(), top);
        self.attempted.retain(|it| !it.starts_with(top));
        self.checkouts.retain(|it, _| !it.starts_with(top));
        self.removed.insert(top.into());
        Ok(lines)
    }
}

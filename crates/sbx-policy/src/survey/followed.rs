//! Remembering guards whose reason a run can put out of sight.
//!
//! `shared/prod.txt` is masked only because `app/.env` is a link to it. A run can hide that link
//! from the next survey: with `chmod 000 app`, or with `git init shared`, which moves the default
//! root. So such pairs are kept in the state folder, for all roots together.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Findings, Survey};
use crate::grants::Grants;
use crate::resolve::{Resolved, is_absent, resolve_partly};
use crate::stored::StoredPath;
use crate::{Error, State};

const VERSION: u32 = 1;

/// `target` is guarded because of `origin`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Followed {
    origin: StoredPath,
    target: StoredPath,
    secret: bool,
    /// The symlinks and folders in between, which must stay for the origin to lead there.
    #[serde(default)]
    way: BTreeSet<StoredPath>,
}

impl Followed {
    /// Whether any step from the origin to the target is at or below one of `unseen`.
    fn passes_through(&self, unseen: &BTreeSet<&Path>) -> bool {
        let (origin, _) = resolve_partly(&self.origin);
        let stored = self.way.iter().chain([&self.origin, &self.target]).map(|step| &**step);
        let mut steps = stored.chain(origin.way()).chain([&*origin.path]);
        steps.any(|step| step.ancestors().any(|above| unseen.contains(above)))
    }

    /// Whether some step cannot be looked at, also behind a folder outside the searched trees.
    fn is_obstructed(&self) -> bool {
        self.way.iter().chain([&self.origin, &self.target]).any(|step| is_unreachable(step))
    }
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    version: u32,
    followed: BTreeSet<Followed>,
}

impl Ledger {
    pub fn load(state: &State) -> Result<Self, Error> {
        let empty = || Self { version: VERSION, followed: BTreeSet::new() };
        Ok(State::load(&Self::path(state), VERSION)?.unwrap_or_else(empty))
    }

    /// Stores what `findings` followed in place of what earlier surveys found in the same trees.
    pub fn update(&self, state: &State, grants: &Grants, findings: &Findings) -> Result<(), Error> {
        let Findings { followed: fresh, closed, .. } = findings;
        let merged = |old: &Self| {
            let out_of_sight = old.out_of_sight(grants, closed);
            // A target outside this run's trees was not looked for, whatever became of its origin.
            // Nor, perhaps, was one in a tree that it only reads: another root's patterns name it.
            let is_kept = |it: &&Followed| {
                let is_foreign = !grants.is_searched(&it.target) || !grants.is_writable(&it.target);
                out_of_sight.contains(it)
                    || (is_foreign && it.target.exists() && it.origin.exists())
            };
            let followed = old.followed.iter().filter(is_kept).chain(fresh).cloned().collect();
            Self { version: VERSION, followed }
        };
        if merged(self) == *self {
            return Ok(());
        }
        let folder = state.folder("")?;
        let lock = File::open(&folder).and_then(|it| it.lock().map(|()| it));
        let _lock = lock.map_err(Error::state(&folder))?;
        state.save(&Self::path(state), &merged(&Self::load(state)?))
    }

    /// The pairs whose origin may still lead to their target, where this survey could not look.
    fn out_of_sight(&self, grants: &Grants, closed: &BTreeSet<PathBuf>) -> BTreeSet<&Followed> {
        let missed =
            self.followed.iter().filter(|it| !grants.is_searched(&it.origin) || it.is_obstructed());
        let mut found: BTreeSet<_> = missed.filter(|it| may_exist(&it.origin)).collect();
        // A config that is out of sight takes along the files that it names.
        let targets = found.iter().map(|it| &*it.target);
        let mut unseen: BTreeSet<_> = targets.chain(closed.iter().map(PathBuf::as_path)).collect();
        while !unseen.is_empty() {
            let rest = self.followed.iter().filter(|it| !found.contains(it));
            let fresh: Vec<_> =
                rest.filter(|it| may_exist(&it.origin) && it.passes_through(&unseen)).collect();
            unseen = fresh.iter().map(|it| &*it.target).collect();
            found.extend(fresh);
        }
        found
    }

    fn path(state: &State) -> PathBuf {
        state.path().join("followed.json")
    }
}

impl Survey<'_> {
    pub(super) fn note_followed(&mut self, origin: &Path, target: &Resolved, secret: bool) {
        if origin != target.path
            && self.grants.is_searched(origin)
            && self.grants.is_searched(&target.path)
        {
            self.findings.followed.push(Followed {
                origin: origin.into(),
                target: (&target.path).into(),
                secret,
                way: target.way().map(Into::into).collect(),
            });
        }
    }

    pub(super) fn guard_remembered(&mut self, ledger: &Ledger) {
        for Followed { origin, target, secret, way } in
            ledger.out_of_sight(self.grants, &self.findings.closed)
        {
            let is_lifted = match secret {
                true => self.is_unmasked(target, target.is_dir()),
                false => self.is_unprotected(target),
            };
            if is_lifted || !may_exist(target) {
                continue;
            }
            for step in way {
                self.resolve_or_hide(step);
                // The command cannot move what is hidden, and init cannot pin what it cannot reach.
                if !self.findings.is_hidden(step) && !is_unreachable(step) {
                    self.findings.held.insert(step.to_path_buf());
                }
            }
            if !self.grants.is_searched(target) {
                continue;
            }
            let rule = format!("{} led to it in an earlier run", origin.display());
            if !secret {
                self.protect(target, origin, &rule);
            } else if let Some(real) = self.follow(target).filter(|it| self.grants.shows(&it.path))
            {
                if real.is_folder() {
                    self.mask_folder(&real.path, rule);
                } else {
                    self.mask_file(&real.path, rule, None);
                }
            }
        }
    }
}

fn may_exist(path: &Path) -> bool {
    !fs::symlink_metadata(path).is_err_and(|error| is_absent(&error))
}

fn is_unreachable(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|error| !is_absent(&error))
}

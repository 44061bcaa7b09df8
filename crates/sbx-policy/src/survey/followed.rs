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
use crate::resolve::{is_absent, resolve_partly};
use crate::stored::StoredPath;
use crate::{Error, State};

const VERSION: u32 = 1;

/// `target` is guarded because of `origin`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Followed {
    origin: StoredPath,
    target: StoredPath,
    secret: bool,
}

impl Followed {
    /// Whether the origin may still exist, or still lead to the target, where this survey could not look.
    fn is_out_of_sight(&self, grants: &Grants, closed: &BTreeSet<PathBuf>) -> bool {
        let leads_through_closed = || {
            let (way, _) = resolve_partly(&self.origin);
            let links = way.links.iter().map(|(link, _)| link);
            let mut steps = links.chain(&way.left).chain([&way.path]);
            steps.any(|step| step.ancestors().any(|above| closed.contains(above)))
        };
        let is_below_closed = self.origin.ancestors().any(|above| closed.contains(above));
        (!grants.is_searched(&self.origin)
            || is_below_closed
            || (!closed.is_empty() && leads_through_closed()))
            && !fs::symlink_metadata(&*self.origin).is_err_and(|error| is_absent(&error))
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
            // A target outside this run's trees was not looked for, whatever became of its origin.
            let is_kept = |it: &&Followed| {
                it.is_out_of_sight(grants, closed)
                    || (!grants.is_writable(&it.target) && it.target.exists() && it.origin.exists())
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

    fn path(state: &State) -> PathBuf {
        state.path().join("followed.json")
    }
}

impl Survey<'_> {
    pub(super) fn note_followed(&mut self, origin: &Path, target: &Path, secret: bool) {
        if origin != target && self.grants.is_searched(origin) && self.grants.is_searched(target) {
            self.findings.followed.push(Followed {
                origin: origin.into(),
                target: target.into(),
                secret,
            });
        }
    }

    pub(super) fn guard_remembered(&mut self, ledger: &Ledger) {
        for pair @ Followed { origin, target, secret } in &ledger.followed {
            if !self.grants.is_searched(target)
                || !pair.is_out_of_sight(self.grants, &self.findings.closed)
            {
                continue;
            }
            let rule = format!("{} led to it in an earlier run", origin.display());
            if !secret {
                self.protect(target, origin, &rule);
            } else if let Some(real) = self.follow(target).filter(|it| self.grants.shows(&it.path))
                && !self.is_unmasked(target, real.is_folder())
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

//! Bringing the guards of a kept sandbox up to the scan of its newest run.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use sbx_plan::{Mount, MountKind, Plan};

use super::{Guards, take_if};
use crate::error::{Error, Step};

impl Guards {
    /// Brings a kept sandbox up to `plan`. Its grants stay as they are.
    pub fn update(&mut self, plan: &Plan) -> Result<(), Error> {
        let is_newest = plan.scanned >= self.scanned;
        self.scanned = self.scanned.max(plan.scanned);
        self.has_nested |= plan.has_nested;
        let guards = plan.mounts.iter().filter(|mount| mount.kind.is_guard());
        let wanted: BTreeMap<_, _> = guards.map(|it| (&it.path, &it.kind)).collect();
        let is_fresh =
            |path: &PathBuf| !self.guards.contains_key(path) && !self.pins.contains(path);
        self.watches.add(wanted.keys().copied().chain(&plan.pins).filter(|path| is_fresh(path)));
        // A secret that has been committed since is no longer masked, and git must see it as it is.
        // But a scan knows nothing of a folder that it hides, and a job may be working in there.
        let all = wanted.iter().map(|(path, guard)| (*path, *guard)).chain(&self.guards);
        let hidden: HashSet<_> =
            all.filter(|it| *it.1 == MountKind::Hide).map(|it| it.0.clone()).collect();
        let is_unseen = |path: &Path| path.ancestors().any(|above| hidden.contains(above));
        let is_over = |path: &PathBuf, guard: &MountKind| {
            is_newest
                && matches!(guard, MountKind::Mask(_))
                && !wanted.contains_key(path)
                && !is_unseen(path)
        };
        for path in take_if(&mut self.guards, is_over) {
            self.view.uncover(&path).step_at("unmask", &path)?;
        }
        // What the user has removed may be made anew.
        let is_gone = |path: &PathBuf, guard: &MountKind| {
            is_newest
                && *guard == MountKind::Protect
                && !wanted.contains_key(path)
                && self
                    .watches
                    .on_host(path)
                    .symlink_metadata()
                    .is_err_and(|it| sbx_fs::is_absent(&it))
        };
        for path in take_if(&mut self.guards, is_gone) {
            self.view.forget(&path);
        }
        if is_newest {
            self.reserved = plan.brokered.reserved.iter().cloned().collect();
            self.view.lend(&plan.brokered.lent);
        }
        for (path, guard) in wanted {
            if self.guards.get(path).is_none_or(|old| is_newest && old != guard) {
                self.guards.insert(path.clone(), guard.clone());
                self.view.restore(path, guard, true).step_at("guard", path)?;
            }
        }
        for Mount { path, kind } in
            plan.mounts.iter().filter(|it| is_newest && matches!(it.kind, MountKind::File(_)))
        {
            if self.files.insert(path.clone(), kind.clone()).as_ref() != Some(kind) {
                self.view.restore(path, kind, true).step_at("renew", path)?;
            }
        }
        if is_newest {
            self.release_pins(plan, is_unseen)?;
        }
        let fresh_pins = plan.pins.iter().filter(|pin| self.pins.insert((*pin).clone()));
        fresh_pins
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|pin| self.view.pin(pin).step_at("pin", pin))
    }

    /// Unpins the folders that no longer lead to anything of `plan` or to a guard, the deepest first.
    fn release_pins(
        &mut self,
        plan: &Plan,
        is_unseen: impl Fn(&Path) -> bool,
    ) -> Result<(), Error> {
        let held =
            plan.mounts.iter().map(|it| &it.path).chain(&plan.pins).chain(self.guards.keys());
        let needed: HashSet<_> = held.flat_map(|path| path.ancestors()).collect();
        let is_spare =
            |pin: &PathBuf| !needed.contains(&**pin) && !is_unseen(pin) && !self.anchors.has(pin);
        let spare: Vec<_> = self.pins.iter().filter(|pin| is_spare(pin)).cloned().collect();
        self.pins.retain(|pin| spare.binary_search(pin).is_err());
        spare.iter().rev().try_for_each(|pin| self.view.unpin(pin).step_at("unpin", pin))
    }
}

//! Files that the host obeys.

use std::path::{Path, PathBuf};

use super::Scanner;
use crate::findings::GuardKind;

impl Scanner<'_> {
    pub(super) fn protect_by_pattern(&mut self) {
        for (path, _, pattern) in self.select(self.policy.protections()) {
            self.protect(&path, &pattern.describe());
        }
        for file in self.policy.files() {
            self.protect(file, "a policy file of sbx");
        }
        for file in installation(|program| self.grants.is_writable(program)) {
            self.protect(&file, "a part of sbx itself");
        }
        // A run must not point the state folder at one of its own.
        self.follow(self.policy.host().state().named());
    }

    /// Makes what `path` leads to read-only, and likewise what symlinks in it lead to.
    pub(super) fn protect(&mut self, path: &Path, rule: &str) {
        let mut pending = vec![path.to_path_buf()];
        let mut seen = Vec::new();
        while let Some(next) = pending.pop() {
            if self.is_unprotected(&next) {
                continue;
            }
            let Some(real) = self.follow(&next) else { continue };
            if !self.grants.is_searched(&real.path)
                || self.is_unprotected(&real.path)
                || seen.contains(&real.path)
            {
                continue;
            }
            if real.is_folder() {
                pending.extend(self.links_below(&real.path));
            }
            if self.grants.is_writable(&real.path) {
                self.guard(&real.path, GuardKind::Protected, rule.into(), None);
                // Its index entry is compared after the run.
                if !real.path.iter().any(|name| name == ".git") {
                    self.index_for(&real.path);
                }
            }
            self.note_hard_links(&real.path);
            seen.push(real.path);
        }
    }

    pub(super) fn is_unprotected(&self, path: &Path) -> bool {
        let patterns = self.policy.protections();
        patterns.may_lift() && patterns.lifts(path, path.is_dir(), self.grants.top_of(path))
    }
}

/// The files that start the next `sbx`, if this process is one and `is_exposed`. pip and npm put them
/// inside a project, and an agent's hook then runs them unconfined.
fn installation(is_exposed: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    const NAMES: [&str; 2] = ["sbx", "sbx-sandbox"];
    let program =
        std::env::current_exe().ok().filter(|it| it.ends_with(NAMES[0]) && is_exposed(it));
    let Some(program) = program else { return Vec::new() };
    match program.ancestors().find(|it| it.ends_with("node_modules/sbx-sandbox")) {
        Some(package) => {
            let links = NAMES.map(|name| package.with_file_name(".bin").join(name));
            links.into_iter().chain([package.into()]).collect()
        }
        None => NAMES.map(|name| program.with_file_name(name)).into(),
    }
}

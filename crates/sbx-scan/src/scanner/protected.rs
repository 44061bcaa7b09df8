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
    const NPM: [&str; 3] = ["sbx-sandbox", ".bin/sbx", ".bin/sbx-sandbox"];
    // An upgrade may have replaced the program since this process started.
    let is_sbx = |path: &PathBuf| path.ends_with("sbx") || path.ends_with("sbx (deleted)");
    let Some(program) = std::env::current_exe().ok().filter(|it| is_sbx(it) && is_exposed(it))
    else {
        return Vec::new();
    };
    // pnpm keeps a package in a second such folder, inside the first.
    let modules = program.ancestors().filter(|it| it.ends_with("node_modules"));
    let of_npm = modules.flat_map(|folder| NPM.map(|name| folder.join(name)));
    of_npm.chain(NAMES.map(|name| program.with_file_name(name))).collect()
}

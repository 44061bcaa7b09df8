//! What the runs of a kept sandbox must agree on.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Policy;
use crate::pattern::Patterns;
use crate::{Doors, Origin, resolve};

impl Policy {
    /// A digest of each part that all runs of a kept sandbox must agree on, by its name.
    pub fn fingerprint(&self) -> Vec<(String, String)> {
        let paths = |all: &[(PathBuf, Origin)]| {
            let real = all.iter().map(|(path, _)| resolve(path).map_or(path.clone(), |it| it.path));
            format!("{:?}", real.collect::<BTreeSet<_>>())
        };
        let patterns = |all: &Patterns| {
            format!(
                "{:?}",
                all.0.iter().map(|it| (&it.text, it.effect, &it.base)).collect::<Vec<_>>()
            )
        };
        let Doors { hosts, ports, published, .. } = &self.doors;
        let hosts: BTreeSet<_> = hosts.iter().map(|(host, _)| host).collect();
        let parts = [
            (
                "root",
                format!("{:?}", (&self.root, self.root_writable, self.git_writable, self.run_as)),
            ),
            (
                "grants",
                format!(
                    "{:?}",
                    (paths(&self.read), paths(&self.write), self.use_toolchains, self.keep_caches)
                ),
            ),
            (
                "masks",
                format!("{:?}", (patterns(&self.masks), patterns(&self.redactions), &self.skip)),
            ),
            ("protected files", patterns(&self.protections)),
            (
                "network",
                format!("{:?}", (self.network, hosts, ports, published, paths(&self.sockets))),
            ),
            ("variables", self.env.fingerprint()),
            ("limits", format!("{:?}", (self.limits, self.ptrace, &self.waived))),
            ("undo", self.undoable.to_string()),
        ];
        parts.map(|(name, text)| (name.into(), crate::state::digest(text.as_bytes()))).into()
    }
}

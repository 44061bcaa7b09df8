//! Which trees of the host a command sees, and which it may change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use sbx_fs::{Resolved, path_of, resolve};

use crate::devices::{self, Gpus};
use crate::git::{self, Repository};
use crate::root::{self, TEMP_FOLDERS};
use crate::{Error, Host, Origin, Policy};

/// What a command may do with the host's files in a tree.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Access {
    /// Nothing: the tree is not there, or is empty.
    None,
    /// Nothing: the command has a writable folder of its own there.
    Scratch,
    /// Read and execute.
    Read,
    /// Anything.
    Write,
}

/// Access to a tree, and why.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Grant {
    /// What is allowed.
    pub access: Access,
    /// The rule that says so.
    pub rule: String,
}

/// Grants by real path. The nearest one above a path decides.
#[derive(Debug, Clone, Default)]
pub struct Grants {
    /// Each granted tree.
    pub trees: BTreeMap<PathBuf, Grant>,
    /// The symlinks that lead to them, so that every spelling in the policy works inside.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// What the user or git added, and so what is searched for secrets.
    pub searched: Vec<PathBuf>,
    /// Toolchains. They are too large to search, so only their top entries are checked for secrets.
    pub shallow: BTreeSet<PathBuf>,
    /// The trees that this run or one like it can write.
    writable: Vec<PathBuf>,
    /// The repository that the root belongs to.
    pub repository: Option<Repository>,
    /// The host's sockets that may be reached.
    pub sockets: BTreeSet<PathBuf>,
    /// The host's devices that may be opened.
    pub devices: BTreeMap<PathBuf, Grant>,
    /// The files and folders that read without their credentials, whatever their names.
    pub settings: BTreeSet<PathBuf>,
    /// The certificate bundles that the user's settings for tools name, as they name them.
    pub certificates: BTreeSet<PathBuf>,
    /// What the user should know about something that is not granted.
    pub notices: Vec<String>,
}

impl Grants {
    /// Grants the root, its repository, and the paths and sockets that the user has named.
    pub fn of(policy: &Policy) -> Result<Self, Error> {
        let mut grants = Self::default();
        let root = &policy.root;
        // An earlier run under another profile may have written the root.
        grants.writable.push(root.clone());
        grants.writable.extend(policy.writable());

        for folder in TEMP_FOLDERS {
            grants.insert(folder.into(), Access::Scratch, "the run's own temp folder".into());
        }
        let root_access = if policy.root_writable { Access::Write } else { Access::Read };
        check_place(policy, root).map_err(|problem| Error::Root { root: root.clone(), problem })?;
        grants.add_searched(root, root_access, "the root");
        grants.repository = grants.add_repository(policy, root, root_access);
        for (paths, access) in [(&policy.read, Access::Read), (&policy.write, Access::Write)] {
            for (path, origin) in paths {
                grants.add_named(policy, path, access, origin)?;
            }
        }
        for (path, origin) in &policy.sockets {
            let resolved = grants.resolve_named(policy, path, origin)?;
            if !resolved.kind.is_some_and(|kind| kind.is_socket()) {
                return Err(Error::invalid(
                    origin,
                    format!("{}: it is no Unix socket", path.display()),
                ));
            }
            grants.sockets.insert(resolved.path);
        }
        Ok(grants)
    }

    /// Adds the system's folders.
    pub fn add_system(&mut self, policy: &Policy) {
        for (path, origin) in &policy.system {
            self.add_optional(policy, path, &format!("a system folder ({origin})"));
        }
        if policy.gpu {
            self.add_gpus(policy);
        }
        self.shallow.clear();
    }

    fn add_gpus(&mut self, policy: &Policy) {
        const RULE: &str = "a part of the GPUs (--gpu)";
        let Gpus { devices, folders, hidden } = Gpus::find("/".as_ref());
        if devices.is_empty() {
            return self
                .notices
                .push("--gpu grants nothing, since this host has no GPU device".into());
        }
        let grant = Grant { access: Access::Write, rule: RULE.into() };
        self.devices.extend(devices.into_iter().map(|device| (device, grant.clone())));
        folders.iter().for_each(|folder| drop(self.add_optional(policy, folder, RULE)));
        hidden.iter().for_each(|file| self.hide(file, "a GPU's memory"));
    }

    /// Hides the home folder and sbx's state from the grants so far.
    pub fn hide_private(&mut self, host: &Host) {
        // Some systems keep homes below /usr.
        let home = &host.real_home;
        if self.shows(home) && !self.is_searched(home) && home.components().count() > 2 {
            self.hide(home, "the home folder");
        }
        self.hide(host.state.path(), "sbx's state");
        self.links.extend(resolve(&host.home).into_iter().flat_map(|home| home.links));
    }

    /// The grant that decides on the real `path`, with the tree that it is for.
    pub fn covering<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Grant)> {
        // There are few trees, and comparing bytes is much quicker than comparing paths.
        let bytes = path.as_os_str().as_encoded_bytes();
        let (length, grant) = self.trees.iter().rev().find_map(|(tree, grant)| {
            let rest = bytes.strip_prefix(tree.as_os_str().as_encoded_bytes())?;
            matches!(rest, [] | [b'/', ..]).then_some((bytes.len() - rest.len(), grant))
        })?;
        Some((path_of(&bytes[..length]), grant))
    }

    /// What a command may do at the real `path`.
    pub fn access(&self, path: &Path) -> Access {
        self.covering(path).map_or(Access::None, |(_, grant)| grant.access)
    }

    /// Whether a command sees the host's `path`.
    pub fn shows(&self, path: &Path) -> bool {
        self.access(path) >= Access::Read
    }

    /// Whether a command can change the host's `path`.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.access(path) == Access::Write
    }

    /// Whether `path` lies in a tree that is searched for secrets.
    pub fn is_searched(&self, path: &Path) -> bool {
        self.searched.iter().any(|top| path.starts_with(top))
    }

    /// The innermost searched tree that holds `path`, or else the folder that it is in.
    pub fn top_of<'a>(&'a self, path: &'a Path) -> &'a Path {
        let tops = self.searched.iter().filter(|top| path.starts_with(top) && path != *top);
        tops.max().map_or(path.parent().unwrap_or(path), PathBuf::as_path)
    }

    /// Resolves `path`, unless it is missing or a run may have redirected it.
    pub fn resolve_safely(&self, policy: &Policy, path: &Path) -> Option<Resolved> {
        // One call settles the common case.
        fs::symlink_metadata(path).ok()?;
        let resolved = resolve(path).ok().filter(|it| it.kind.is_some())?;
        let is_planted = root::planted_link(&policy.host, &resolved, &self.writable).is_some()
            || root::has_link_of_former_grant(&policy.host, &resolved);
        (!is_planted).then_some(resolved)
    }

    fn resolve_within(&self, policy: &Policy, path: &Path, folder: &Path) -> Option<Resolved> {
        self.resolve_safely(policy, path).filter(|it| it.path.starts_with(folder))
    }

    /// Makes `path` readable if it exists, and if that shows no more than it seems to.
    pub fn add_optional(&mut self, policy: &Policy, path: &Path, rule: &str) -> Option<PathBuf> {
        self.add_resolved(policy, path, self.resolve_safely(policy, path)?, rule)
    }

    /// Like [`Self::add_optional`], if `path` leads to something in the real `folder`.
    pub fn add_within(
        &mut self,
        policy: &Policy,
        path: &Path,
        folder: &Path,
        rule: &str,
    ) -> Option<PathBuf> {
        let resolved = self.resolve_within(policy, path, folder)?;
        self.add_resolved(policy, path, resolved, rule)
    }

    fn add_resolved(
        &mut self,
        policy: &Policy,
        path: &Path,
        resolved: Resolved,
        rule: &str,
    ) -> Option<PathBuf> {
        let real = resolved.path;
        let is_temp = TEMP_FOLDERS.iter().any(|temp| Path::new(temp).starts_with(&real));
        // /usr stays granted where it holds the home folder, which is then hidden.
        let shows_home = policy.host.holds_home(&real) && real != Path::new("/usr");
        if is_temp || shows_home || check_place(policy, &real).is_err() {
            return None;
        }
        self.links.extend(resolved.links);
        if !self.is_searched(&real) {
            // Under both names: `~/.npmrc` may be a link to `dotfiles/npm`.
            self.shallow.extend([path.into(), real.clone()]);
        }
        if !self.shows(&real) {
            self.insert(real.clone(), Access::Read, rule.into());
        }
        Some(real)
    }

    /// Like [`Self::add_optional`], for settings, which read without their credentials.
    pub fn add_settings(&mut self, policy: &Policy, path: &Path, rule: &str) -> Option<PathBuf> {
        self.add_settings_within(policy, path, "/".as_ref(), rule)
    }

    /// Like [`Self::add_within`], for settings.
    pub fn add_settings_within(
        &mut self,
        policy: &Policy,
        path: &Path,
        folder: &Path,
        rule: &str,
    ) -> Option<PathBuf> {
        let resolved = self.resolve_within(policy, path, folder)?;
        // The profile's patterns cover the system's settings, and what is in the root.
        if resolved.path.starts_with("/etc") && self.shows(&resolved.path) {
            self.links.extend(resolved.links);
            return Some(resolved.path);
        }
        let real = self.add_resolved(policy, path, resolved, rule)?;
        if !real.starts_with(&policy.root) {
            self.settings.insert(real.clone());
        }
        Some(real)
    }

    fn add_named(
        &mut self,
        policy: &Policy,
        path: &Path,
        access: Access,
        origin: &Origin,
    ) -> Result<(), Error> {
        let Resolved { path: real, kind, links, .. } = self.resolve_named(policy, path, origin)?;
        if kind.is_some_and(is_device) {
            let refuse = |problem| Error::invalid(origin, format!("{}: {problem}", path.display()));
            if links.iter().any(|(link, _)| link.starts_with("/proc")) {
                return Err(refuse(format!("it stands for a descriptor; name {}", real.display())));
            }
            devices::check(&real).map_err(refuse)?;
            if devices::is_grantable_device(&real) {
                self.devices.insert(real, Grant { access, rule: origin.to_string() });
            }
        } else {
            self.add_searched(&real, access, &origin.to_string());
        }
        Ok(())
    }

    /// Whether [`Self::resolve_named`] would accept `resolved` once it exists.
    pub fn may_create(&self, policy: &Policy, resolved: &Resolved) -> bool {
        root::planted_link(&policy.host, resolved, &self.writable).is_none()
            && check_place(policy, &resolved.path).is_ok()
    }

    /// Resolves a path that the user has named, and keeps the symlinks on the way.
    pub fn resolve_named(
        &mut self,
        policy: &Policy,
        path: &Path,
        origin: &Origin,
    ) -> Result<Resolved, Error> {
        let refuse =
            |problem: String| Error::invalid(origin, format!("{}: {problem}", path.display()));
        let resolved = resolve(path).map_err(|cause| refuse(cause.to_string()))?;
        if let Some(link) = root::planted_link(&policy.host, &resolved, &self.writable) {
            return Err(refuse(root::leads_out(link, &resolved)));
        } else if *origin == Origin::Approval && !resolved.links.is_empty() {
            return Err(refuse("a symlink has appeared there since; ask again".into()));
        } else if resolved.kind.is_none() {
            return Err(refuse("it does not exist; create it first, or grant its folder".into()));
        }
        if !resolved.kind.is_some_and(is_device) {
            check_place(policy, &resolved.path).map_err(refuse)?;
        }
        self.links.extend(resolved.links.clone());
        Ok(resolved)
    }

    /// These grants and what a run had in each of the `earlier` roots, unless that adds no tree.
    pub fn widened<'a>(
        &self,
        policy: &Policy,
        earlier: impl Iterator<Item = &'a Path>,
    ) -> Option<Self> {
        let mut earlier = earlier.peekable();
        earlier.peek()?;
        let mut wider = self.clone();
        for root in earlier {
            wider.add_searched(root, Access::Write, "an earlier root");
            wider.add_repository(policy, root, Access::Write);
        }
        (wider.searched != self.searched).then_some(wider)
    }

    /// Adds the rest of the checkout around `root`, and git's folders where they lie elsewhere.
    fn add_repository(
        &mut self,
        policy: &Policy,
        root: &Path,
        root_access: Access,
    ) -> Option<Repository> {
        let checkout = root::checkout_around(&policy.host, root)
            .or_else(|| Some(root).filter(|root| root.join(".git").exists()))?;
        let access = if checkout == root { root_access } else { Access::Read };
        self.add_searched(checkout, access, "the repository around the root");
        let repository = git::open_verified(checkout)?;
        if !repository.common.starts_with(checkout) {
            // An overlay covers the root alone.
            let access = if policy.is_preview() { Access::Read } else { access };
            self.add_searched(&repository.common, access, "git's folder for the root");
        }
        Some(repository)
    }

    /// Grants the real `path`, and has it searched for secrets.
    pub fn add_searched(&mut self, path: &Path, access: Access, rule: &str) {
        if path.parent().is_some() {
            self.insert(path.into(), access, rule.into());
            if !self.searched.iter().any(|top| top == path) {
                self.searched.push(path.into());
            }
            return;
        }
        // The sandbox has its own /proc, /dev and /tmp, so `/` is granted entry by entry.
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            match (entry.file_name().to_str(), fs::read_link(entry.path())) {
                (Some("proc" | "dev" | "sys" | "tmp"), _) => {}
                (_, Ok(target)) => drop(self.links.insert(entry.path(), target)),
                _ => self.add_searched(&entry.path(), access, rule),
            }
        }
    }

    /// Adds a grant, unless the same tree already has one that is as wide.
    pub fn insert(&mut self, path: PathBuf, access: Access, rule: String) {
        if self.trees.get(&path).is_none_or(|grant| grant.access < access) {
            self.trees.insert(path, Grant { access, rule });
        }
    }

    fn hide(&mut self, path: &Path, rule: &str) {
        self.trees.insert(path.into(), Grant { access: Access::None, rule: rule.into() });
    }

    /// Drops grants that add nothing to the one above. Each would be a mount, and a rename across
    /// a mount fails.
    pub fn simplify(&mut self) {
        for (path, grant) in std::mem::take(&mut self.trees) {
            if grant.access < Access::Read || grant.access > self.access(&path) {
                self.trees.insert(path, grant);
            }
        }
    }
}

fn is_device(kind: fs::FileType) -> bool {
    kind.is_char_device() || kind.is_block_device()
}

/// Refuses the places that no grant may open.
fn check_place(policy: &Policy, path: &Path) -> Result<(), String> {
    if root::is_state(&policy.host, path) {
        Err("it is in sbx's state folder; choose another".into())
    } else if path.starts_with("/proc")
        || (path.starts_with("/dev") && !path.starts_with("/dev/shm"))
    {
        Err("the sandbox has its own /proc and /dev, and of the host's only single devices can be granted".into())
    } else {
        Ok(())
    }
}

//! What the broker remembers of a run's files.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use sbx_plan::{OwnHome, Plan};

use super::map::{Access, Map};
use super::place::Place;
use super::shortcuts::Shortcuts;
use super::substitutes::{ScratchDir, Substitutes};
use crate::audit::log::AuditLog;
use crate::broker::features::Features;
use crate::broker::resources::{Resource, ResourceLog};
use crate::channel::Channel;
use crate::error::{Error, Step};
use crate::mediator::{Call, Effect, Intent, Mediator};
use crate::notify::caller::Caller;
use crate::notify::object::{Inode, Object};
use crate::notify::reply::Reply;
use crate::pre_write_hook::Announcer;

pub(in crate::broker) struct Files {
    pub(super) map: Map,
    pub(super) features: Features,
    resources: ResourceLog,
    /// The broker's `/proc/self/fd`, through which it opens what it has found.
    pub(super) descriptors: OwnedFd,
    temp: PathBuf,
    home: Option<OwnHome>,
    /// What the run has created directly in shared temp folders.
    pub(super) own_entries: HashMap<PathBuf, Inode>,
    /// Those that stay when the sandbox ends, since they have taken the place of something lent.
    pub(super) lasting: HashSet<PathBuf>,
    /// The ptys that it has opened, by path.
    pub(super) own_terminals: HashMap<PathBuf, OwnedFd>,
    pub(super) reserved: HashSet<PathBuf>,
    pub(super) redirected: Vec<PathBuf>,
    pub(super) scratch_dir: ScratchDir,
    pub(super) substitutes: Substitutes,
    pub(super) shortcuts: Shortcuts,
    pub audit: AuditLog,
    pub(super) announcer: Announcer,
    pub(super) mediator: Mediator,
}

impl Files {
    pub fn new(
        map: Map,
        plan: &Plan,
        resources: ResourceLog,
        features: Features,
        audit: AuditLog,
        mediator: Mediator,
        pre_write_hook: Option<Channel>,
    ) -> Result<Self, Error> {
        let temp = &plan.brokered.temp;
        let folder = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut files = Self {
            descriptors: rustix::fs::open("/proc/self/fd", folder, Mode::empty())
                .step("open /proc")?,
            scratch_dir: ScratchDir::new(temp.with_extension("view"), resources.clone()),
            reserved: plan.brokered.reserved.iter().cloned().collect(),
            redirected: plan.brokered.redirected.clone(),
            own_entries: HashMap::new(),
            lasting: HashSet::new(),
            own_terminals: HashMap::new(),
            substitutes: Substitutes::default(),
            shortcuts: Shortcuts::default(),
            announcer: Announcer::new(pre_write_hook),
            mediator,
            audit,
            temp: temp.clone(),
            home: plan.home.clone(),
            map,
            features,
            resources,
        };
        rustix::process::umask(Mode::empty());
        let made = rustix::fs::mkdir(temp, Mode::RWXU).and_then(|()| Object::open(CWD, temp));
        files.own(temp, Some(made.step_at("create", temp)?.inode()));
        Ok(files)
    }

    /// A short name that no other run has.
    pub fn unique_name(&self) -> Vec<u8> {
        [self.temp.file_name().unwrap_or_default().as_bytes(), b"-"].concat()
    }

    /// Whether `path` is spelt as part of something that the run has put in a shared folder.
    pub fn is_own_entry(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.own_entries.contains_key(above))
    }

    /// The user's file that a path in the run's own home folder stands for, or else that path.
    pub fn as_meant(&self, path: PathBuf) -> PathBuf {
        let meant = |home: &OwnHome| Some(home.real.join(path.strip_prefix(&home.path).ok()?));
        self.home.as_ref().and_then(meant).unwrap_or(path)
    }

    /// Lets the parent save what is at `place` before its name, or else its file, changes.
    pub(super) fn before_write(&self, place: &Place, is_entry: bool) -> rustix::io::Result<()> {
        match place.access {
            Access::Write => self.announcer.before(&place.path, is_entry),
            _ => Ok(()),
        }
    }

    /// Asks the mediator about a call on `place`. With `None`, the broker is to carry it out.
    pub fn mediate(
        &mut self,
        caller: &Caller,
        place: &Place,
        intent: Intent<'_>,
    ) -> rustix::io::Result<Option<Reply>> {
        self.mediator.count_call();
        let call = Call { caller, writer: &self.announcer };
        self.mediator.before(call, &place.path, place.object.as_ref(), intent)
    }

    /// Tells the mediator what the call has done to the file that is `found` at `path`.
    pub(super) fn record(
        &mut self,
        caller: &Caller,
        path: &Path,
        found: rustix::io::Result<Object>,
        effect: Effect,
    ) {
        match found {
            Ok(file) => self.mediator.after(caller, path, &file, effect),
            Err(_) => self.mediator.lose_track(),
        }
    }

    /// Answers a call on the descriptor of a staged file, if it is one.
    pub fn on_staged(&mut self, caller: &Caller) -> Option<rustix::io::Result<Reply>> {
        self.mediator.on_staged(Call { caller, writer: &self.announcer })
    }

    /// Says how the call has ended, before the caller learns of it.
    pub fn settle(&mut self, reply: &rustix::io::Result<Reply>) {
        self.mediator.settle();
        self.announcer.after(reply);
    }

    /// Records what the run has at `path`, which lies directly in a shared folder.
    pub(super) fn own(&mut self, path: &Path, inode: Option<Inode>) {
        if let Some(old) = self.own_entries.remove(path) {
            self.resources.note(&Resource::Entry(path.into(), old), false);
            self.shortcuts.clear();
        }
        if let Some(new) = inode {
            if self.is_lasting(path) {
                self.lasting.insert(path.into());
            } else {
                self.resources.note(&Resource::Entry(path.into(), new), true);
            }
            self.own_entries.insert(path.into(), new);
        }
    }

    /// Whether what the run puts at `path` in a shared folder is the user's to keep.
    pub(super) fn is_lasting(&self, path: &Path) -> bool {
        self.lasting.contains(path) || path.ancestors().take(2).any(|it| self.map.is_lent(it))
    }
}

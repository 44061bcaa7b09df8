//! Keeps guards and pins in place while the host works in the same tree.
//!
//! When the host replaces a file by rename, as editors and `git config` do, the kernel drops the
//! mounts on the old one. Init watches the folders above every guard and mounts it again. If it
//! cannot, the run ends.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Changes, InitFlags, Inotify, WatchDescriptor};

use super::HOST;
use super::view::View;
use crate::channel::Channel;
use crate::error::Step;
use crate::landlock::Domain;
use crate::witness::Witness;
use crate::{Content, Error, Event, MountKind, Plan};

/// How often every guard is checked when the user's inotify instances or watches are used up.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Guards {
    view: View,
    guards: BTreeMap<PathBuf, MountKind>,
    pins: BTreeSet<PathBuf>,
    inotify: Option<Inotify>,
    watched: HashMap<WatchDescriptor, PathBuf>,
    failed_writes: BTreeSet<PathBuf>,
}

impl Guards {
    /// Applies the file system part of `plan`.
    pub fn install(view: View, plan: &Plan, domain: &mut Domain) -> Result<Self, Error> {
        let guards = plan.mounts.iter().filter(|mount| mount.kind.is_guard());
        let mut this = Self {
            view,
            guards: guards.map(|mount| (mount.path.clone(), mount.kind.clone())).collect(),
            pins: plan.pins.iter().cloned().collect(),
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok(),
            watched: HashMap::new(),
            failed_writes: BTreeSet::new(),
        };
        // Watch first, so that no replacement falls between a mount and its watch.
        this.watch(Path::new("/"));
        for mount in &plan.mounts {
            this.view.add(mount, domain)?;
        }
        this.view.seal().step("make the view read-only")?;
        // Pin last, or the binds above would copy the pins into the view.
        for pin in &this.pins {
            this.view.pin(pin).step_at("pin", pin)?;
        }
        Ok(this)
    }

    /// Becomes readable when [`Self::maintain`] has work.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(Inotify::as_fd)
    }

    /// How often to call [`Self::maintain`], if there is no descriptor to wait on.
    pub fn poll_interval(&self) -> Option<Duration> {
        self.inotify.is_none().then_some(POLL_INTERVAL)
    }

    pub fn failed_writes(&self) -> Vec<PathBuf> {
        self.failed_writes.iter().cloned().collect()
    }

    /// Puts back whatever has fallen off. Returns whether more events may be waiting.
    pub fn maintain(&mut self, host: &Channel, witness: &mut Witness) -> Result<bool, Error> {
        let Some(inotify) = &self.inotify else {
            return self.restore(Path::new("/")).map(|()| false);
        };
        // One batch at a time: a busy command must not keep init from its deadline.
        let events = match inotify.read_events() {
            Err(Errno::EAGAIN) => return Ok(false),
            events => events.step("read file events")?,
        };
        for event in events {
            if event.mask.contains(Changes::IN_Q_OVERFLOW) {
                // Events are lost, so whatever is bare may have been removed and made anew.
                for path in self.guards.keys().filter(|path| !self.view.is_covered(path)) {
                    witness.note_removed(path).step_at("record the removal of", path)?;
                }
                self.restore(Path::new("/"))?;
            }
            let (Some(folder), Some(name)) = (self.watched.get(&event.wd), event.name) else {
                continue;
            };
            let path = folder.join(name);
            if !self.guards.contains_key(&path) && !self.pins.contains(&path) {
                let locked = path.with_extension("");
                if event.mask.contains(Changes::IN_DELETE)
                    && path.extension().is_some_and(|it| it == "lock")
                    && self.guards.contains_key(&locked)
                {
                    self.failed_writes.insert(locked);
                }
            } else if event.mask.intersects(Changes::IN_DELETE | Changes::IN_MOVED_FROM) {
                witness.note_removed(&path).step_at("record the removal of", &path)?;
            } else {
                witness.note_created(&path).step_at("record the return of", &path)?;
                self.restore(&path)?;
                if let Some(MountKind::Mask(_)) = self.guards.get(&path) {
                    host.offer(&Event::Changed(path));
                }
            }
        }
        Ok(true)
    }

    /// Gives the mask at `path` new content.
    pub fn refresh(&mut self, path: &Path, content: Content) -> Result<(), Error> {
        let fresh = MountKind::Mask(content);
        match self.guards.get_mut(path) {
            Some(mask @ MountKind::Mask(_)) if *mask != fresh => {
                *mask = fresh;
                self.view.restore(path, mask, true).step_at("mask", path)
            }
            _ => Ok(()),
        }
    }

    /// Restores everything at or below `top`.
    fn restore(&mut self, top: &Path) -> Result<(), Error> {
        self.watch(top);
        let from = top.to_path_buf()..;
        for (path, guard) in self.guards.range(from.clone()).take_while(|it| it.0.starts_with(top))
        {
            self.view.restore(path, guard, false).step_at("keep guarding", path)?;
        }
        for pin in self.pins.range(from).take_while(|pin| pin.starts_with(top)) {
            self.view.pin(pin).step_at("keep pinning", pin)?;
        }
        Ok(())
    }

    /// Watches the folders at or below `top` that hold a guard or a pin.
    fn watch(&mut self, top: &Path) {
        let Some(inotify) = &self.inotify else { return };
        let changes = Changes::IN_CREATE
            | Changes::IN_MOVED_TO
            | Changes::IN_CLOSE_WRITE
            | Changes::IN_DELETE
            | Changes::IN_MOVED_FROM
            | Changes::IN_ONLYDIR
            | Changes::IN_DONT_FOLLOW;
        let from = top.to_path_buf()..;
        let inside = |path: &&PathBuf| path.starts_with(top);
        let guards = self.guards.range(from.clone()).map(|(path, _)| path).take_while(inside);
        let held = guards.chain(self.pins.range(from).take_while(inside));
        let folders: HashSet<_> = held.filter_map(|path| path.parent()).collect();
        for folder in folders {
            let on_host = Path::new(HOST).join(folder.strip_prefix("/").unwrap_or(folder));
            match inotify.add_watch(&on_host, changes) {
                Ok(watch) => drop(self.watched.insert(watch, folder.into())),
                Err(Errno::ENOENT | Errno::ENOTDIR) => {}
                Err(_) => return self.inotify = None,
            }
        }
    }
}

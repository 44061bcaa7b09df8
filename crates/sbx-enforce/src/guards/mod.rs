//! Keeps guards and pins in place while the host works in the same tree.
//!
//! When the host replaces a file by rename, as editors and `git config` do, the kernel drops the
//! mounts on the old one, and a broker does not know the new one's inode. Init watches the folders
//! above every guard and covers it again. If it cannot, the run ends.

mod anchors;
mod update;
mod watches;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Changes, Inotify};
use sbx_plan::arbitration::Barrier;
use sbx_plan::journal::{Entry, FileId, Kind};
use sbx_plan::{Content, MountKind, Plan};

use self::anchors::Anchors;
use self::watches::Watches;
use crate::channel::Channel;
use crate::error::{Error, Step};
use crate::journals::{Journals, RunLock};
use crate::message::Event;

/// How often every guard is checked when the user's inotify instances or watches are used up.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What enforces guards and pins.
pub(crate) trait Cover: Send {
    /// Guards what is at `path` now, unless it is guarded already and not `force`.
    fn restore(&mut self, path: &Path, guard: &MountKind, force: bool) -> io::Result<()>;
    /// Takes the mask off `path`.
    fn uncover(&mut self, path: &Path) -> io::Result<()>;
    /// Whether what is at `path` is guarded.
    fn is_covered(&self, path: &Path) -> bool;
    /// Makes what is at `path` now impossible to rename or remove.
    fn pin(&mut self, path: &Path) -> io::Result<()>;
    /// Takes the pin off `path`, below which nothing is guarded or pinned.
    fn unpin(&mut self, path: &Path) -> io::Result<()>;
    /// Forgets a guard or pin on `path`, where nothing is any more.
    fn forget(&mut self, path: &Path);
    /// Makes `paths` all that is lent to the sandbox in the shared temp folders, if it uses those.
    fn lend(&mut self, _paths: &[PathBuf]) {}
}

/// The guards, for init's main thread and the one that answers calls.
#[derive(Clone)]
pub(crate) struct SharedGuards(Arc<Mutex<Guards>>);

impl SharedGuards {
    pub fn lock(&self) -> MutexGuard<'_, Guards> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Guards {
    view: Box<dyn Cover>,
    watches: Watches,
    guards: BTreeMap<PathBuf, MountKind>,
    pins: BTreeSet<PathBuf>,
    anchors: Anchors,
    failed_writes: BTreeSet<PathBuf>,
    /// The files that sbx makes up.
    files: HashMap<PathBuf, MountKind>,
    scanned: Option<SystemTime>,
    /// Absent paths that the run may not create.
    reserved: HashSet<PathBuf>,
    /// The writable mounts. A guard above one does not reach into it.
    writable: HashSet<PathBuf>,
    /// How many events at each path the arbiter is causing.
    expected: HashMap<PathBuf, usize>,
    has_outside_edit: bool,
    /// Whether any guard may be that of a nested repository.
    pub has_nested: bool,
}

impl Guards {
    /// Keeps up the guards of `plan`, which `apply` puts in place. `host` leads to the host's `/`.
    pub fn install<C: Cover + 'static>(
        plan: &Plan,
        host: &'static str,
        apply: impl FnOnce() -> Result<C, Error>,
    ) -> Result<SharedGuards, Error> {
        let guards = plan.mounts.iter().filter(|mount| mount.kind.is_guard());
        let guards: BTreeMap<_, _> = guards.map(|it| (it.path.clone(), it.kind.clone())).collect();
        let mut watches = Watches::new(host.as_ref());
        // Watch first, so that no replacement falls between a guard and its watch.
        watches.add(guards.keys().chain(&plan.pins));
        let anchors = Anchors::new(&plan.anchors, &watches);
        let pins = plan.pins.iter().cloned().collect();
        let files = plan.mounts.iter().filter(|mount| matches!(mount.kind, MountKind::File(_)));
        let files = files.map(|it| (it.path.clone(), it.kind.clone())).collect();
        let writable = plan.mounts.iter().flat_map(|mount| match &mount.kind {
            MountKind::Bind { source, writable: true } => vec![&mount.path, source],
            MountKind::Scratch => vec![&mount.path],
            _ => Vec::new(),
        });
        Ok(SharedGuards(Arc::new(Mutex::new(Self {
            view: Box::new(apply()?),
            watches,
            guards,
            pins,
            anchors,
            failed_writes: BTreeSet::new(),
            files,
            scanned: plan.scanned,
            reserved: plan.brokered.reserved.iter().cloned().collect(),
            writable: writable.cloned().collect(),
            expected: HashMap::new(),
            has_outside_edit: false,
            has_nested: plan.has_nested,
        }))))
    }

    /// Becomes readable when [`Self::maintain`] has work.
    pub fn events(&self) -> Option<Arc<Inotify>> {
        self.watches.inotify.clone()
    }

    /// What keeps the run from changing the real `path`. It holds by name, also while a mount is off.
    pub fn barrier(&self, path: &Path) -> Option<Barrier> {
        for above in path.ancestors() {
            match self.guards.get(above) {
                Some(MountKind::Protect) => return Some(Barrier::Protected),
                Some(_) => return Some(Barrier::Masked),
                None if self.reserved.contains(above) => return Some(Barrier::Protected),
                None if self.writable.contains(above) => break,
                None => {}
            }
        }
        self.pins.contains(path).then_some(Barrier::Pinned)
    }

    /// Whether `path` itself is a guard or a pin.
    pub fn is_fixed(&self, path: &Path) -> bool {
        self.guards.contains_key(path) || self.pins.contains(path)
    }

    /// Whether anything at, above or below the real `path` reads as something else.
    pub fn is_near_mask(&self, path: &Path) -> bool {
        let mut masks = self.guards.iter().filter(|(_, guard)| **guard != MountKind::Protect);
        masks.any(|(mask, _)| mask.starts_with(path) || path.starts_with(mask))
    }

    /// What the file at `path` reads as, if it is masked.
    pub fn content(&self, path: &Path) -> Option<Content> {
        match self.guards.get(path) {
            Some(MountKind::Mask(content)) => Some(content.clone()),
            _ => None,
        }
    }

    /// Adds `guards` that make paths read-only, and `pins`.
    pub fn adopt(&mut self, guards: &[PathBuf], pins: &[PathBuf]) -> Result<(), Error> {
        let is_open = |path: &&PathBuf| !path.ancestors().any(|it| self.guards.contains_key(it));
        let guards: Vec<_> = guards.iter().filter(is_open).collect();
        let pins: Vec<_> = pins.iter().filter(|pin| !self.pins.contains(*pin)).collect();
        self.has_nested |= !guards.is_empty();
        self.watches.add(guards.iter().chain(&pins).copied());
        for path in guards {
            self.view.restore(path, &MountKind::Protect, true).step_at("guard", path)?;
            self.guards.insert(path.clone(), MountKind::Protect);
        }
        for pin in pins {
            self.view.pin(pin).step_at("pin", pin)?;
            self.pins.insert(pin.clone());
        }
        Ok(())
    }

    /// Forgets the guards and pins at and below `top`, which is gone.
    pub fn release(&mut self, top: &Path) {
        let mut all = take_if(&mut self.guards, |path, _| path.starts_with(top));
        all.extend(self.pins.iter().filter(|pin| pin.starts_with(top)).cloned());
        self.pins.retain(|pin| !pin.starts_with(top));
        all.iter().for_each(|path| self.view.forget(path));
        self.reserved.retain(|path| !path.starts_with(top));
    }

    /// Like [`Self::release`], if no guard is left at or below `top`.
    pub fn release_if_bare(&mut self, top: &Path) {
        if !self.guards.keys().chain(&self.reserved).any(|path| path.starts_with(top)) {
            self.release(top);
        }
    }

    /// Says that the arbiter is about to write `path`, or that it has not after all.
    pub fn expect(&mut self, path: &Path, is_coming: bool) {
        let count = self.expected.entry(path.into()).or_default();
        *count = if is_coming { *count + 1 } else { count.saturating_sub(1) };
    }

    /// Whether the host has changed a masked file, such as a git config, since this was last asked.
    pub fn take_outside_edit(&mut self) -> bool {
        std::mem::take(&mut self.has_outside_edit)
    }

    /// Has the journals told when the run's `file`, which `handle` leads to, is closed.
    pub fn await_close(&mut self, handle: &Path, file: FileId) {
        self.watches.add_open_file(handle, file);
    }

    /// How often to call [`Self::maintain`], if there is no descriptor to wait on.
    pub fn poll_interval(&self) -> Option<Duration> {
        self.watches.inotify.is_none().then_some(POLL_INTERVAL)
    }

    /// Notes from now on which of `masks` are read. `view` leads to the command's `/`.
    pub fn watch_masks(&mut self, view: &str, masks: &[PathBuf]) {
        self.watches.add_masks(view, masks);
    }

    pub fn take_read_masks(&mut self) -> Vec<PathBuf> {
        self.watches
            .masks
            .extract_if(|_, (_, is_read)| *is_read)
            .map(|(_, (path, _))| path)
            .collect()
    }

    pub fn note_failed_write(&mut self, path: &Path) {
        self.failed_writes.insert(path.into());
    }

    pub fn take_failed_writes(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.failed_writes).into_iter().collect()
    }

    /// Puts back whatever has fallen off. Returns whether more events may be waiting.
    pub fn maintain(
        &mut self,
        parent: &Channel,
        journals: &Journals,
        run_locks: &mut [&mut RunLock],
    ) -> Result<bool, Error> {
        let Some(inotify) = &self.watches.inotify else {
            self.anchors.check(&self.watches, journals)?;
            return self.restore(Path::new("/")).map(|()| false);
        };
        // One batch at a time: a busy command must not keep init from its deadline.
        let events = match inotify.read_events() {
            Err(Errno::EAGAIN) => return Ok(false),
            events => events.step("read file events")?,
        };
        for event in events {
            if event.mask.contains(Changes::IN_Q_OVERFLOW) {
                self.anchors.check(&self.watches, journals)?;
                // Events are lost, so whatever is bare may have been removed and made anew.
                for path in self.guards.keys().filter(|path| !self.view.is_covered(path)) {
                    run_locks
                        .iter_mut()
                        .try_for_each(|it| it.note_removed(path))
                        .step_at("record the removal of", path)?;
                }
                self.restore(Path::new("/"))?;
            }
            if let Some((_, is_read)) = self.watches.masks.get_mut(&event.wd) {
                *is_read |= event.mask.contains(Changes::IN_ACCESS);
            }
            if let Some(file) = self.watches.open_files.remove(&event.wd) {
                let closed = Entry { file, ..Entry::new(Kind::Closed, SystemTime::now(), "") };
                event.mask.contains(Changes::IN_CLOSE_WRITE).then(|| journals.append(&closed));
            }
            let (Some(folder), Some(name)) = (self.watches.folders.get(&event.wd), event.name)
            else {
                continue;
            };
            let path = folder.join(name);
            if event
                .mask
                .intersects(Changes::IN_DELETE | Changes::IN_MOVED_FROM | Changes::IN_MOVED_TO)
            {
                self.anchors.note_gone(&path, journals)?;
            }
            if event.mask.contains(Changes::IN_CLOSE_WRITE)
                && self.expected.get(&path).is_some_and(|it| *it > 0)
            {
                self.expect(&path, false);
            } else if !self.is_fixed(&path) {
                let locked = path.with_extension("");
                // Where init sees the calls, it knows.
                if event.mask.contains(Changes::IN_DELETE)
                    && !journals.is_watching()
                    && path.extension().is_some_and(|it| it == "lock")
                    && self.guards.contains_key(&locked)
                {
                    self.failed_writes.insert(locked);
                }
            } else if event.mask.intersects(Changes::IN_DELETE | Changes::IN_MOVED_FROM) {
                run_locks
                    .iter_mut()
                    .try_for_each(|it| it.note_removed(&path))
                    .step_at("record the removal of", &path)?;
            } else {
                run_locks
                    .iter_mut()
                    .try_for_each(|it| it.note_created(&path))
                    .step_at("record the return of", &path)?;
                self.restore(&path)?;
                if let Some(MountKind::Mask(_)) = self.guards.get(&path) {
                    self.has_outside_edit = true;
                    parent.offer(&Event::Changed(path));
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
        let from = top.to_path_buf()..;
        let guards = self.guards.range(from.clone()).take_while(|it| it.0.starts_with(top));
        let pins = self.pins.range(from).take_while(|pin| pin.starts_with(top));
        self.watches.add(guards.clone().map(|(path, _)| path).chain(pins.clone()));
        for (path, guard) in guards {
            self.view.restore(path, guard, false).step_at("keep guarding", path)?;
        }
        for pin in pins {
            self.view.pin(pin).step_at("keep pinning", pin)?;
        }
        Ok(())
    }
}

/// Removes the guards that `is_over`, and returns their paths.
fn take_if(
    guards: &mut BTreeMap<PathBuf, MountKind>,
    is_over: impl Fn(&PathBuf, &MountKind) -> bool,
) -> Vec<PathBuf> {
    let over = guards.iter().filter(|(path, guard)| is_over(path, guard));
    let paths: Vec<_> = over.map(|(path, _)| path.clone()).collect();
    paths.iter().for_each(|path| drop(guards.remove(path)));
    paths
}

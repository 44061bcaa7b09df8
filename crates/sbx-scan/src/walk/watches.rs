//! Inotify watches that tell which folders cannot have changed since they were listed.
//!
//! The kernel queues an event before the call that causes it returns. So once the queue has been
//! read, a folder without an event is as it was. Whatever that does not cover counts as a change.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags as Events, InitFlags, Inotify, WatchDescriptor};
use sbx_fs::{Dir, handle_path, is_local};

const MOVES: Events = Events::IN_MOVE.union(Events::IN_MOVE_SELF);

/// How many reads empty a full queue. More are needed only while events keep coming.
const MAX_READS: usize = 1024;

/// What has happened since the last look.
#[derive(Debug, PartialEq)]
pub(super) enum Changes {
    /// At most these folders have changed.
    In(Vec<PathBuf>),
    Anywhere,
}

#[derive(Debug)]
pub(super) struct Watches {
    inotify: Inotify,
    /// The mount table, since a mount causes no event.
    mounts: File,
    /// A folder has several paths if it is mounted twice.
    paths: HashMap<WatchDescriptor, Vec<PathBuf>>,
    current: HashSet<OsString>,
    /// What was at each tree's top at the last flush.
    tops: HashMap<PathBuf, Option<Identity>>,
    /// The folders above those, which are watched only for their own moves.
    above: HashSet<WatchDescriptor>,
    pub limit: usize,
    /// Whether a folder could not be watched. Nothing may be concluded from these watches then.
    pub has_failed: bool,
}

impl Watches {
    /// Watches that take at most an eighth of what the user may have, since guards need some too.
    pub fn new() -> io::Result<Self> {
        let allowed = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")?;
        Self::with_limit(allowed.trim().parse::<usize>().map_err(io::Error::other)? / 8)
    }

    pub fn with_limit(limit: usize) -> io::Result<Self> {
        Ok(Self {
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?,
            mounts: File::open("/proc/self/mounts")?,
            paths: HashMap::new(),
            current: HashSet::new(),
            tops: HashMap::new(),
            above: HashSet::new(),
            limit,
            has_failed: false,
        })
    }

    /// Whether the folder at `path` is as it was when it was [confirmed](Self::confirm).
    pub fn is_current(&self, path: &Path) -> bool {
        self.current.contains(path.as_os_str())
    }

    /// Whether `path` is a top that was no folder. A flush notices when it has become one.
    pub fn is_bare_top(&self, path: &Path) -> bool {
        self.tops.get(path).is_some_and(|top| !top.is_some_and(|it| it.is_folder))
    }

    /// Watches the folder at the real `path`, which must be listed only afterwards.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        let folder = Dir::open(path)?;
        let events = MOVES
            | Events::IN_CREATE
            | Events::IN_DELETE
            | Events::IN_DELETE_SELF
            | Events::IN_ATTRIB;
        if self.paths.len() == self.limit && !self.has_failed {
            // These folders may have left the tree.
            let is_idle =
                |watch: &_, paths: &mut Vec<_>| paths.is_empty() && !self.above.contains(watch);
            for (watch, _) in self.paths.extract_if(is_idle) {
                let _ = self.inotify.rm_watch(watch);
            }
        }
        // Another machine changes a network's files without an event.
        let may_watch = !self.has_failed && is_local(&folder);
        match may_watch.then(|| self.inotify.add_watch(&handle_path(&folder.as_fd()), events)) {
            Some(Ok(watch)) => {
                let paths = self.paths.entry(watch).or_default();
                paths.extend((!paths.iter().any(|it| it == path)).then(|| path.into()));
            }
            _ => self.has_failed = true,
        }
        self.has_failed |= self.paths.len() > self.limit;
        Ok(())
    }

    /// Says that the folder at `path` has been watched and then listed.
    pub fn confirm(&mut self, path: &Path) {
        self.current.insert(path.into());
    }

    /// Reads all pending events, before a walk of `tops`.
    pub fn flush(&mut self, tops: &[PathBuf]) -> Changes {
        // In this order, so that any move after the look at a top leaves an event for the next flush.
        let (mut is_unknown, changed) = (self.have_mounts_changed(), self.read());
        let absent: Vec<_> = tops.iter().filter(|top| !self.watch_above(top)).collect();
        for (top, was) in &mut self.tops {
            let now = identity(top);
            is_unknown |= std::mem::replace(was, now) != now;
        }
        for top in tops {
            self.tops.entry(top.clone()).or_insert_with(|| identity(top));
        }
        self.has_failed |= absent.into_iter().any(|top| self.tops[top].is_some());
        match changed.filter(|_| !is_unknown) {
            Some(folders) => Changes::In(folders),
            None => {
                self.current.clear();
                self.paths.values_mut().for_each(Vec::clear);
                Changes::Anywhere
            }
        }
    }

    /// If one of the folders above `top` were away during a walk, that would be of another tree.
    /// Returns whether they can all be reached.
    fn watch_above(&mut self, top: &Path) -> bool {
        let events = Events::IN_MOVE_SELF | Events::from_bits_retain(nix::libc::IN_MASK_ADD);
        for folder in top.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
            match self.inotify.add_watch(folder, events) {
                Ok(watch) => _ = self.above.insert(watch),
                Err(Errno::ENOENT | Errno::ENOTDIR) => return false,
                Err(Errno::EACCES) if !folder.exists() => return false,
                // Such a folder need not be readable, like `/home`.
                Err(Errno::EACCES) if !can_move(folder) => {}
                Err(_) => self.has_failed = true,
            }
        }
        true
    }

    /// The folders that have just ceased to be current, unless others may have too.
    fn read(&mut self) -> Option<Vec<PathBuf>> {
        let (mut changed, mut is_complete) = (Vec::new(), true);
        for _ in 0..MAX_READS {
            let events = match self.inotify.read_events() {
                Err(Errno::EAGAIN) => return is_complete.then_some(changed),
                events => events.ok()?,
            };
            for event in events {
                let is_about_folder = event.name.is_none() || event.mask.contains(Events::IN_ISDIR);
                // A folder that moves takes all below it along, without an event for those.
                let has_moved = is_about_folder && event.mask.intersects(MOVES);
                let is_gap = event.mask.intersects(Events::IN_Q_OVERFLOW | Events::IN_UNMOUNT);
                is_complete &= !(has_moved || is_gap);
                if !is_about_folder && event.mask.contains(Events::IN_ATTRIB) {
                    continue;
                }
                for folder in self.paths.get(&event.wd).into_iter().flatten() {
                    // A folder that somebody holds open hears of its own removal only later.
                    let inner =
                        event.name.iter().filter(|_| is_about_folder).map(|it| folder.join(it));
                    let both = inner.chain([folder.clone()]);
                    changed.extend(both.filter(|it| self.current.remove(it.as_os_str())));
                }
                if event.mask.contains(Events::IN_IGNORED) {
                    self.paths.remove(&event.wd);
                    self.above.remove(&event.wd);
                }
            }
        }
        None
    }

    fn have_mounts_changed(&self) -> bool {
        poll(&mut [PollFd::new(self.mounts.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO)
            != Ok(0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Identity {
    inode: (u64, u64),
    /// A new folder can have the number of a file that is gone.
    is_folder: bool,
}

/// Whether this user might be able to rename `folder`, now or after a `chmod`.
fn can_move(folder: &Path) -> bool {
    let is_own = |it: &fs::Metadata| it.uid() == rustix::process::geteuid().as_raw();
    let Some(parent) = folder.parent() else { return false };
    let (Ok(status), Ok(above)) = (fs::metadata(folder), fs::metadata(parent)) else { return true };
    let is_sticky = above.mode() & nix::libc::S_ISVTX != 0;
    let is_writable = rustix::fs::access(parent, rustix::fs::Access::WRITE_OK).is_ok();
    is_own(&above) || (is_writable && (!is_sticky || is_own(&status)))
}

fn identity(path: &Path) -> Option<Identity> {
    let status = fs::symlink_metadata(path).ok()?;
    Some(Identity { inode: (status.dev(), status.ino()), is_folder: status.is_dir() })
}

//! Saving each file before its first change, where there can be no overlay.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::Statx;
use serde::{Deserialize, Serialize};

use crate::change::StoredPath;
use crate::spot::{Attributes, Spot, kind};

use crate::{Change, Draft, copy};

pub(crate) const LOG: &str = "saved.jsonl";
/// The log's modification time is never further than this behind the last warning.
pub(crate) const PULSE: Duration = Duration::from_secs(1);

/// The names of each file that has several, by mount and inode.
type Twins = HashMap<(u64, u64), Vec<PathBuf>>;

/// What is about to happen to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// The file there changes, under all its names. For a folder, that is its mode or its times.
    Change,
    /// The name is created, removed, moved or replaced.
    Replace,
}

/// One line of the log, which is written once the copy is whole.
#[derive(Serialize, Deserialize)]
pub(crate) enum Saved {
    Whole(StoredPath, usize),
    Folder(StoredPath, Attributes),
}

/// Records one change while it is being made in the root itself.
pub struct Saver {
    draft: Draft,
    log: File,
    whole: HashSet<PathBuf>,
    folders: HashSet<PathBuf>,
    /// Found in one walk, when the first such file changes.
    twins: Option<Twins>,
    pulse: Instant,
}

impl Saver {
    pub(crate) fn new(draft: Draft) -> io::Result<Self> {
        draft.change.versions(0)?.make_folder()?;
        let log = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(draft.change.home.join(LOG))?;
        let (whole, folders, twins) = Default::default();
        Ok(Self { draft, log, whole, folders, twins, pulse: Instant::now() })
    }

    /// Saves what is needed to undo `intent` at the real `path`. Outside the root that is nothing.
    ///
    /// # Errors
    ///
    /// Fails if it cannot be saved. The change must not be made then.
    pub fn save(&mut self, path: &Path, intent: Intent) -> io::Result<()> {
        let Ok(path) = path.strip_prefix(self.draft.change.root()) else { return Ok(()) };
        if self.pulse.elapsed() > PULSE / 2 {
            self.pulse = Instant::now();
            self.log.set_modified(SystemTime::now())?;
        }
        let is_saved = is_within(&self.whole, path);
        if is_saved && intent == Intent::Replace {
            return Ok(());
        }
        let root = Spot::top(self.draft.change.root())?;
        let Some(spot) = root.find(path)? else {
            // The folders on the way are about to be created too.
            return path.parent().map_or(Ok(()), |above| {
                self.save(&self.draft.change.root().join(above), Intent::Replace)
            });
        };
        match (spot.status()?, intent) {
            (Some(status), Intent::Change) if kind(&status).is_dir() => {
                if is_saved {
                    Ok(())
                } else {
                    self.save_folder(&root, path)
                }
            }
            // This name may be saved already, if it has been moved here, and the others not.
            (Some(status), Intent::Change) if status.stx_nlink > 1 && !self.is_new(&status) => {
                let mut names = self.take_names(&root, &status);
                names.push(path.into());
                names.iter().try_for_each(|name| self.save_whole(&root, name)).inspect_err(|_| {
                    self.twins = None;
                })
            }
            _ => self.save_whole(&root, path),
        }
    }

    /// Ends the recording. Returns the change, unless there was none.
    ///
    /// # Errors
    ///
    /// Fails if the record cannot be completed. A later [`Store::recover`](crate::Store::recover) tries again.
    pub fn close(self) -> io::Result<Option<Change>> {
        self.draft.finish()
    }

    /// Whether the file was created after this change began, and so were all its names.
    fn is_new(&self, file: &Statx) -> bool {
        let born = Duration::new(file.stx_btime.tv_sec.max(0) as u64, file.stx_btime.tv_nsec);
        // A stamp may run ahead of the coarse clock by one tick.
        SystemTime::UNIX_EPOCH + born > self.draft.change.time + Duration::from_millis(10)
    }

    /// The names of `file` that are not saved yet. A link that the run makes saves its source first.
    fn take_names(&mut self, root: &Spot, file: &Statx) -> Vec<PathBuf> {
        let twins = self.twins.get_or_insert_with(|| {
            let mut twins = Twins::new();
            find_twins(root, "".as_ref(), &self.whole, &mut twins);
            twins
        });
        twins.remove(&(file.stx_mnt_id, file.stx_ino)).unwrap_or_default()
    }

    fn save_whole(&mut self, root: &Spot, path: &Path) -> io::Result<()> {
        if is_within(&self.whole, path) {
            return Ok(());
        }
        self.save_folder(root, path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
        let number = self.whole.len();
        let copy = self.draft.change.versions(0)?.join(number.to_string())?;
        let copied = copy::tree(&root.join(path)?, &copy, &|| {});
        copied
            .and_then(|()| self.write(&Saved::Whole(StoredPath(path.into()), number)))
            .inspect_err(|_| _ = copy.remove())?;
        self.whole.insert(path.into());
        Ok(())
    }

    fn save_folder(&mut self, root: &Spot, path: &Path) -> io::Result<()> {
        if let Some(status) = root.join(path)?.status()?.filter(|_| !self.folders.contains(path)) {
            self.write(&Saved::Folder(StoredPath(path.into()), Attributes::of(&status)))?;
            self.folders.insert(path.into());
        }
        Ok(())
    }

    /// The newline comes first, so that a torn line spoils no other.
    fn write(&mut self, saved: &Saved) -> io::Result<()> {
        self.log.write_all(format!("\n{}", serde_json::to_string(saved)?).as_bytes())
    }
}

fn is_within(tops: &HashSet<PathBuf>, path: &Path) -> bool {
    path.ancestors().any(|above| tops.contains(above))
}

/// Adds the files with several names in `folder`, outside what is `saved`.
fn find_twins(folder: &Spot, path: &Path, saved: &HashSet<PathBuf>, twins: &mut Twins) {
    for child in folder.children().unwrap_or_default() {
        let path = path.join(child.name());
        match child.status().ok().flatten().filter(|_| !saved.contains(&path)) {
            Some(it) if kind(&it).is_dir() => find_twins(&child, &path, saved, twins),
            Some(it) if it.stx_nlink > 1 => {
                twins.entry((it.stx_mnt_id, it.stx_ino)).or_default().push(path)
            }
            _ => {}
        }
    }
}

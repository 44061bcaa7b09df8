//! Saving each file before its first change, where there can be no overlay.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::Statx;
use serde::{Deserialize, Serialize};

use crate::change::{Entry, Folder, StoredPath};
use crate::spot::{Attributes, Spot, kind};
use crate::stamp::Stamp;
use crate::{Change, Draft, Phase, copy};

const LOG: &str = "saved.jsonl";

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
enum Saved {
    Whole(StoredPath, usize),
    Folder(StoredPath, Attributes),
}

/// Records one change while it is being made in the root itself.
pub struct Saver {
    draft: Draft,
    log: File,
    whole: HashSet<PathBuf>,
    folders: HashSet<PathBuf>,
}

impl Saver {
    pub(crate) fn new(draft: Draft) -> io::Result<Self> {
        draft.change.versions(0)?.make_folder()?;
        let log = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(draft.change.home.join(LOG))?;
        Ok(Self { draft, log, whole: HashSet::new(), folders: HashSet::new() })
    }

    /// Saves what is needed to undo `intent` at the real `path`. Outside the root that is nothing.
    ///
    /// # Errors
    ///
    /// Fails if it cannot be saved. The change must not be made then.
    pub fn save(&mut self, path: &Path, intent: Intent) -> io::Result<()> {
        let Ok(path) = path.strip_prefix(self.draft.change.root()) else { return Ok(()) };
        if path.ancestors().any(|above| self.whole.contains(above)) {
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
                self.save_folder(&root, path)
            }
            (Some(status), Intent::Change) if status.stx_nlink > 1 => {
                let mut names = vec![path.into()];
                find_names(&root, "".as_ref(), &status, &mut names);
                names.iter().try_for_each(|name| self.save_whole(&root, name))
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

    fn save_whole(&mut self, root: &Spot, path: &Path) -> io::Result<()> {
        if path.ancestors().any(|above| self.whole.contains(above)) {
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

/// Adds the other names of `file` in `folder`, until all are found.
fn find_names(folder: &Spot, path: &Path, file: &Statx, names: &mut Vec<PathBuf>) {
    let identity = |it: &Statx| (it.stx_mnt_id, it.stx_ino);
    for child in folder.children().unwrap_or_default() {
        let path = path.join(child.name());
        match child.status() {
            _ if names.len() >= file.stx_nlink as usize => return,
            Ok(Some(status)) if kind(&status).is_dir() => find_names(&child, &path, file, names),
            Ok(Some(status)) if identity(&status) == identity(file) && !names.contains(&path) => {
                names.push(path)
            }
            _ => {}
        }
    }
}

impl Change {
    /// Turns the log into entries. It can be done again after a kill.
    pub(crate) fn read_log(&mut self) -> io::Result<()> {
        let log = fs::read(self.home.join(LOG)).unwrap_or_default();
        let log: Vec<Saved> =
            log.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect();
        let (root, versions) = (Spot::top(self.root())?, self.versions(0)?);
        let mut tops = std::collections::BTreeMap::<&Path, usize>::new();
        // A folder that was saved late holds what had changed in it by then. Going backwards, each
        // earlier version is put in its place in that copy.
        let within = |tops: &std::collections::BTreeMap<&Path, usize>, path: &Path| {
            path.ancestors().find_map(|above| {
                Some(Path::new(&tops.get(above)?.to_string()).join(path.strip_prefix(above).ok()?))
            })
        };
        for (path, number) in log.iter().rev().filter_map(|it| {
            if let Saved::Whole(path, number) = it { Some((&*path.0, *number)) } else { None }
        }) {
            let Some(inner) = within(&tops, path) else {
                tops.insert(path, number);
                continue;
            };
            let (earlier, done) =
                (versions.join(number.to_string())?, versions.join(format!("{number}.placed"))?);
            if let Some(inner) = versions
                .find(&inner)?
                .filter(|_| earlier.exists().unwrap_or(false) || !done.exists().unwrap_or(false))
            {
                inner.remove().and_then(|()| done.make_folder())?;
                earlier.exists()?.then(|| earlier.move_to(&inner)).transpose()?;
            }
        }
        for (path, other) in log.iter().filter_map(|it| {
            if let Saved::Folder(path, other) = it { Some((path, *other)) } else { None }
        }) {
            match within(&tops, &path.0) {
                Some(inner) => {
                    _ = versions
                        .find(&inner)?
                        .filter(|it| it.is_folder().unwrap_or(false))
                        .map(|it| it.set(other))
                        .transpose()?
                }
                None => {
                    let now = root.find(&path.0)?.map(|it| it.status()).transpose()?.flatten();
                    let has_mode = now.is_some_and(|it| Attributes::of(&it).mode != other.mode);
                    self.folders.push(Folder { path: path.clone(), other, has_mode });
                }
            }
        }
        self.folders.sort_by(|a, b| b.path.0.cmp(&a.path.0));
        for (path, number) in tops {
            let (was, is) = (
                Stamp::of(Some(&versions.join(number.to_string())?))?,
                Stamp::of(root.find(path)?.as_ref())?,
            );
            if (&was.digest, &was.folder_times) != (&is.digest, &is.folder_times) {
                self.size += was.size;
                self.entries.push(Entry {
                    path: StoredPath(path.into()),
                    number,
                    expected: Some(is.digest),
                });
            }
        }
        (self.phase, self.time) = (Phase::Applied, SystemTime::now());
        self.save()
    }
}

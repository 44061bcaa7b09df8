//! From the upper folder of an overlay to a staged change.

use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{FileType, Statx};

use crate::change::{Entry, Folder, StoredPath};
use crate::copy::attribute_names;
use crate::spot::{Attributes, Spot, kind};
use crate::stamp::{Stamp, are_identical};
use crate::{Change, Phase};

pub(crate) const UPPER: &str = "upper";
pub(crate) const WORK: &str = "work";
const SETUID_AND_SETGID: u32 = 0o6000;

impl Change {
    /// Lists what is in the upper folder. That only reads it, so it can be done again after a kill.
    pub(crate) fn list_upper(&mut self) -> io::Result<()> {
        let since = self.time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let (upper, root) = (Spot::top(&self.home)?.join(UPPER)?, Spot::top(self.root())?);
        self.merge(&upper, &root, Path::new(""), (since.as_secs() as i64, since.subsec_nanos()))?;
        self.phase = Phase::Listed;
        self.save()
    }

    /// Makes what was listed the other versions, and removes the rest of the overlay.
    pub(crate) fn collect_upper(&mut self) -> io::Result<()> {
        let (home, versions) = (Spot::top(&self.home)?, self.versions(0)?);
        versions.make_folder()?;
        for entry in self.entries.iter().filter(|_| self.phase == Phase::Listed) {
            if let Some(new) = home.find(&Path::new(UPPER).join(&entry.path.0))? {
                clean(&new)?;
                if new.exists()? {
                    new.move_to(&versions.join(entry.number.to_string())?)?;
                }
            }
        }
        // Only now does a missing version mean that the run removed the file.
        (self.phase, self.time, self.size) =
            (Phase::Staged, SystemTime::now(), Stamp::size_of(&versions));
        self.save()?;
        [WORK, UPPER].into_iter().try_for_each(|name| home.join(name)?.remove())
    }

    /// Compares a folder that the overlay has merged with the root's.
    fn merge(
        &mut self,
        upper: &Spot,
        lower: &Spot,
        path: &Path,
        start: (i64, u32),
    ) -> io::Result<()> {
        let (new, old) = upper.status()?.zip(lower.status()?).ok_or(io::ErrorKind::NotFound)?;
        for child in upper.children()? {
            let (below, path) = (lower.join(child.name())?, path.join(child.name()));
            if child.is_folder()? && below.is_folder()? && !is_opaque(&child)? {
                self.merge(&child, &below, &path, start)?;
                continue;
            }
            let was = Stamp::of(Some(&below));
            let is_same = match child.status()? {
                Some(status) if is_whiteout(&status) => was.digest.is_empty(),
                // A file is copied up as soon as it is opened for writing.
                _ => !child.is_folder()? && are_identical(Some(&below), Some(&child)),
            };
            if !is_same {
                let expected = (was.changed <= start).then_some(was.digest);
                self.entries.push(Entry {
                    path: StoredPath(path),
                    number: self.entries.len(),
                    expected,
                });
            }
        }
        let (other, has_mode) = (Attributes::of(&new), new.stx_mode != old.stx_mode);
        self.folders.push(Folder { path: StoredPath(path.into()), other, has_mode });
        Ok(())
    }
}

/// How an overlay says that a name has been removed.
fn is_whiteout(status: &Statx) -> bool {
    kind(status) == FileType::CharacterDevice
}

/// Whether the run removed the folder and made a new one.
fn is_opaque(folder: &Spot) -> io::Result<bool> {
    folder.unlocked(|path| {
        let mut value = [0; 1];
        Ok(rustix::fs::getxattr(path, "user.overlay.opaque", &mut value[..]).is_ok()
            && value == *b"y")
    })
}

/// Removes the overlay's own marks, and setuid bits.
fn clean(spot: &Spot) -> io::Result<()> {
    let Some(status) = spot.status()? else { return Ok(()) };
    if is_whiteout(&status) {
        return spot.remove();
    }
    let (mut attributes, is_folder) = (Attributes::of(&status), kind(&status).is_dir());
    if is_folder {
        spot.children()?.iter().try_for_each(clean)?;
    }
    let mut marks = attribute_names(&spot.path());
    marks.retain(|name| name.as_encoded_bytes().starts_with(b"user.overlay."));
    let is_privileged = !is_folder && attributes.mode & SETUID_AND_SETGID != 0;
    if !marks.is_empty() || is_privileged {
        // Changing an attribute takes write permission.
        spot.set(Attributes { mode: attributes.mode & 0o777 | 0o200, ..attributes })?;
        marks.iter().try_for_each(|name| rustix::fs::lremovexattr(spot.path(), name))?;
        attributes.mode &= if is_folder { !0 } else { !SETUID_AND_SETGID };
        spot.set(attributes)?;
    }
    Ok(())
}

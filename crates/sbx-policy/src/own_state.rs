//! A state folder of the command's own, in place of the one that it has on the host.
//!
//! A program such as a coding agent mixes what it must write with what it later executes. So a
//! confined one gets another folder, which the unconfined one never reads, with symlinks to those
//! of the host's files that it should obey.

use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, mkdirat, readlinkat, symlinkat, unlinkat};
use rustix::io::Errno;

use crate::folder::Folder;
use crate::{Origin, escape_glob, resolve};

/// The `state` key, with the `state_links` that follow it.
#[derive(Debug, Clone)]
pub(crate) struct OwnState {
    pub folder: PathBuf,
    pub origin: Origin,
    pub links: Vec<Link>,
}

/// A file or folder of the host that appears in the state folder, under its own name.
#[derive(Debug, Clone)]
pub(crate) struct Link {
    pub path: PathBuf,
    pub origin: Origin,
    name: OsString,
}

impl OwnState {
    /// A pattern for the entries of the folder.
    pub fn entries(&self) -> OsString {
        let mut pattern = escape_glob(&real(&self.folder));
        pattern.push("/*");
        pattern
    }

    /// Adds the host's `path`, and returns patterns for its place in the folder and for itself.
    pub fn add(&mut self, (path, origin): (PathBuf, Origin)) -> Result<[OsString; 2], String> {
        let name = path.file_name().ok_or("the path must end in a name")?.to_owned();
        let patterns = [real(&self.folder).join(&name), real(&path)].map(|it| escape_glob(&it));
        self.links.retain(|earlier| earlier.name != name);
        self.links.push(Link { path, origin, name });
        Ok(patterns)
    }
}

/// Creates the folder at the real `path`, for its owner alone.
pub(crate) fn create(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

impl Link {
    /// Whether the host's path lies in the real `folder` already, as in a nested run.
    pub fn is_in(&self, folder: &Path) -> bool {
        self.path.parent().is_some_and(|above| real(above) == folder)
    }

    /// Makes its name in `folder` a symlink to `target`, and returns whether it is one. What the
    /// user has put there instead stays.
    ///
    /// With no target, a path that was written with a final `/` becomes an empty folder. Programs
    /// create such folders as they start, and each run would end with a quarantine.
    pub fn place(&self, folder: &Folder, target: Option<&Path>) -> io::Result<bool> {
        let name = self.name.as_os_str();
        let removed = match (readlinkat(folder, name, []), target) {
            (Ok(old), Some(target)) if target == OsStr::from_bytes(old.as_bytes()) => {
                return Ok(true);
            }
            (Ok(_), _) => unlinkat(folder, name, AtFlags::empty()),
            (Err(Errno::INVAL), Some(_)) => unlinkat(folder, name, AtFlags::REMOVEDIR),
            (Err(cause), _) => Err(cause),
        };
        match removed {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(Errno::INVAL | Errno::NOTDIR | Errno::NOTEMPTY) => return Ok(false),
            Err(cause) => return Err(cause.into()),
        }
        let made = match target {
            Some(target) => symlinkat(target, folder, name),
            None if self.path.as_os_str().as_bytes().ends_with(b"/") => {
                mkdirat(folder, name, Mode::RWXU)
            }
            None => Ok(()),
        };
        match made {
            // Another run may be starting too.
            Ok(()) | Err(Errno::EXIST) => Ok(target.is_some()),
            Err(cause) => Err(cause.into()),
        }
    }
}

/// Patterns are matched against real paths.
fn real(path: &Path) -> PathBuf {
    resolve(path).map_or_else(|_| path.into(), |it| it.path)
}

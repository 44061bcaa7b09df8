//! Opening folders that a run has closed, and closing them again.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::folder::set_mode;
use crate::resolve::open_real;

/// The folders whose mode was widened. Dropping it restores them.
#[derive(Debug, Default)]
pub(super) struct Unlocked(Vec<(PathBuf, u32)>);

impl Unlocked {
    /// Gives the owner full use of the real `folder`. Returns whether it lacked any.
    pub fn unlock(&mut self, folder: &Path) -> io::Result<bool> {
        let handle = open_real(folder, OFlags::PATH | OFlags::DIRECTORY)?;
        let mode = handle.metadata()?.mode();
        let is_locked = mode & 0o700 != 0o700;
        if is_locked {
            set_mode(&handle, mode | 0o700)?;
            self.0.push((folder.into(), mode));
        }
        Ok(is_locked)
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        // Children first, while their parents can still be entered.
        self.0.sort();
        for (folder, mode) in self.0.iter().rev() {
            let _ = open_real(folder, OFlags::PATH | OFlags::DIRECTORY)
                .and_then(|it| set_mode(&it, *mode));
        }
    }
}

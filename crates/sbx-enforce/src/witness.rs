//! What init leaves in writing, for whoever cleans up if the host does not live to hear it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Editors and git remove a file and write it again within this time.
const REWRITE: Duration = Duration::from_millis(250);

/// A guarded or pinned path that was removed from outside during a run. The command can then
/// create a file of that name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Removal {
    /// The path.
    pub path: PathBuf,
    /// Whether it was there again at once, as when a file is saved.
    pub rewritten: bool,
}

impl Removal {
    /// Splits a witness file into what the host wrote, which has no NUL, and what init added.
    pub fn parse(file: &[u8]) -> (&[u8], Vec<Self>) {
        let mut parts = file.split(|byte| *byte == 0);
        let own = parts.next().unwrap_or_default();
        let mut removals: Vec<Self> = Vec::new();
        for (sign, path) in parts.filter_map(<[u8]>::split_first) {
            let path = PathBuf::from(OsStr::from_bytes(path));
            if *sign == b'-' {
                removals.push(Self { path, rewritten: false });
            } else if let Some(last) = removals.iter_mut().rfind(|it| it.path == path) {
                last.rewritten = true;
            }
        }
        (own, removals)
    }
}

pub(crate) struct Witness {
    file: File,
    removed: HashMap<PathBuf, Instant>,
}

impl Witness {
    pub fn new(file: File) -> Self {
        Self { file, removed: HashMap::new() }
    }

    pub fn note_removed(&mut self, path: &Path) -> io::Result<()> {
        self.removed.insert(path.into(), Instant::now());
        self.append(b'-', path)
    }

    pub fn note_created(&mut self, path: &Path) -> io::Result<()> {
        match self.removed.remove(path) {
            Some(since) if since.elapsed() < REWRITE => self.append(b'+', path),
            _ => Ok(()),
        }
    }

    /// Stamps the file with the time, and releases it.
    pub fn close(self) {
        let _ = self.file.set_modified(SystemTime::now());
    }

    fn append(&mut self, sign: u8, path: &Path) -> io::Result<()> {
        self.file.write_all(&[&[0, sign], path.as_os_str().as_bytes()].concat())?;
        self.file.set_modified(SystemTime::UNIX_EPOCH)
    }
}

//! The result of a walk.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a walk found. All paths are real, up to their last name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Found {
    /// Entries whose names match a trigger.
    pub hits: Vec<PathBuf>,
    /// The same in dependency folders, if a pattern asks for those.
    pub deep_hits: Vec<PathBuf>,
    /// Private keys, whatever their names.
    pub keys: Vec<PathBuf>,
    /// Folders with files that could be keys.
    #[serde(skip)]
    pub(super) suspect_folders: Vec<PathBuf>,
    /// Whether a folder was not there when its turn came.
    #[serde(skip)]
    pub(super) has_gaps: bool,
    /// Folders that git could use as a repository.
    pub git_dirs: BTreeSet<PathBuf>,
    /// Folders with an entry named `.git`.
    pub checkouts: BTreeSet<PathBuf>,
    /// Symlinks where git keeps its own files. Git would write through them.
    pub git_links: Vec<PathBuf>,
    /// Unix sockets.
    pub sockets: Vec<PathBuf>,
    /// Named pipes.
    pub fifos: Vec<PathBuf>,
    /// Dependency folders, which were not entered.
    pub skipped: Vec<PathBuf>,
    /// Folders that could not be listed or entered.
    pub closed: Vec<PathBuf>,
    /// Folders that were searched, although their mode keeps their owner out.
    pub(crate) entered_as_root: Vec<PathBuf>,
}

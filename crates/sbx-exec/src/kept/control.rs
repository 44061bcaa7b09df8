//! What can be done to a kept sandbox without joining it.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sbx_policy::State;

use super::protocol::{self, Ended};
use super::shell::ShellState;
use crate::registry::{DaemonFiles, find, list};
use crate::{Error, Session};

/// Ends the kept sandbox of `session`, and returns when nothing of it is left.
///
/// # Errors
///
/// Fails if there is none.
pub fn end(state: &State, session: &Session) -> Result<Ended, Error> {
    let id = session.id();
    let none = || Error::Kept(format!("there is no kept sandbox `{id}`; `sbx ps` lists them"));
    Keep { id: id.into(), lifeline: None }.end(state).ok_or_else(none)
}

/// Like [`end`], for a caller that leaves the telling to the log and the next command in the root.
///
/// # Errors
///
/// Fails if there is no such sandbox.
pub fn stop(state: &State, session: &Session) -> Result<(), Error> {
    end(state, session).map(drop)
}

/// The folder where the last script of that kept sandbox ended, if that is in its root.
pub fn last_folder(state: &State, session: &Session) -> Option<PathBuf> {
    let entry = find(state, session.id())?;
    ShellState::load(state, &entry.id).folder_in(entry.root.as_ref())
}

/// Makes the daemons in `root` end the changes that background jobs are making, so that those are listed.
pub(crate) fn cut_changes(state: &State, root: &Path) {
    for entry in list(state).iter().filter(|it| it.root == root.to_string_lossy()) {
        let _ = DaemonFiles::new(state, &entry.id).connect().and_then(protocol::settle);
    }
}

/// Which kept sandbox a run is to join.
#[derive(Debug, Clone)]
pub(crate) struct Keep {
    pub id: String,
    /// If the run starts the sandbox, that ends when this is readable.
    pub lifeline: Option<Arc<OwnedFd>>,
}

impl Keep {
    pub fn until(session: &Session, lifeline: OwnedFd) -> Self {
        Self { id: session.id().into(), lifeline: Some(lifeline.into()) }
    }

    /// Ends the sandbox, if there is one.
    pub fn end(&self, state: &State) -> Option<Ended> {
        DaemonFiles::new(state, &self.id).connect().ok().map(protocol::stop)
    }

    /// The folder in `root` where its last script ended.
    pub fn last_folder(&self, state: &State, root: &Path) -> Option<PathBuf> {
        ShellState::load(state, &self.id).folder_in(root)
    }
}

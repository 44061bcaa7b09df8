//! What a run tried, and may have been denied. The host knows the policy, and says why.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::plan::os_path;

const MAX_ATTEMPTS: usize = 2000;

/// One thing that a run tried.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Attempt {
    /// To use the file at this absolute path, which may hold symlinks.
    File(#[serde(with = "os_path")] PathBuf, Intent),
    /// To reach this address, where nothing of the run listens.
    Address(SocketAddr),
    /// To reach some address. Only a counter tells of it.
    Network,
    /// A system call that the filter refuses.
    Call {
        /// Its name.
        name: String,
        /// Whether a policy can allow it.
        tracing: bool,
    },
}

/// What a run wanted of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Intent {
    /// To learn whether it is there.
    Look,
    /// To read or execute it.
    Read,
    /// To change it, or to create it if it is missing.
    Write,
    /// To create it, unless it is there.
    Create,
    /// To remove, move or replace it.
    Move,
    /// To connect to it.
    Connect,
}

/// Attempts in their order, each once.
#[derive(Clone, Default)]
pub(crate) struct Notes(Arc<Mutex<(Vec<Attempt>, HashSet<Attempt>)>>);

impl Notes {
    pub fn add(&self, attempt: Attempt) {
        let (list, seen) = &mut *self.lock();
        if list.len() < MAX_ATTEMPTS && seen.insert(attempt.clone()) {
            list.push(attempt);
        }
    }

    pub fn take(&self) -> Vec<Attempt> {
        std::mem::take(&mut *self.lock()).0
    }

    fn lock(&self) -> MutexGuard<'_, (Vec<Attempt>, HashSet<Attempt>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

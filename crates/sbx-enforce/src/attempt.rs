//! What a run tried, and may have been denied. The host knows the policy, and says why.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::plan::os_path;
use crate::tree::Status;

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
pub(crate) struct Notes(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    list: Vec<Attempt>,
    seen: HashSet<Attempt>,
    /// In a kept sandbox, the notes of each run, by the process that it descends from.
    runs: HashMap<i32, Notes>,
    /// The thread that makes the attempts which are added next.
    author: i32,
}

impl Notes {
    pub fn add(&self, attempt: Attempt) {
        let mut books = self.lock();
        if !books.runs.is_empty() {
            let parent = |id: &i32| Some(Status::of("/proc".as_ref(), *id)?.parent);
            let mut line = std::iter::successors(Some(books.author), parent).take(256);
            line.find_map(|id| books.runs.get(&id)).inspect(|run| run.add(attempt));
        } else if books.list.len() < MAX_ATTEMPTS && books.seen.insert(attempt.clone()) {
            books.list.push(attempt);
        }
    }

    pub fn attribute_to(&self, thread: i32) {
        self.lock().author = thread;
    }

    /// Passes what descendants of `runner` attempt on to `notes`, or with `None` no longer.
    pub fn divert(&self, runner: i32, notes: Option<Self>) {
        match notes {
            Some(notes) => self.lock().runs.insert(runner, notes),
            None => self.lock().runs.remove(&runner),
        };
    }

    pub fn take(&self) -> Vec<Attempt> {
        std::mem::take(&mut self.lock().list)
    }

    fn lock(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

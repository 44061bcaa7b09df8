//! Collects audit events, and sorts them by the run that caused them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sbx_plan::AuditEvent;

use crate::procfs::Status;

const MAX_EVENTS: usize = 2000;

/// Audit events in their order, each once.
#[derive(Clone, Default)]
pub(crate) struct AuditLog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    list: Vec<AuditEvent>,
    seen: HashSet<AuditEvent>,
    /// In a kept sandbox, the log of each run, by the process that it descends from.
    runs: HashMap<i32, AuditLog>,
    /// The thread that causes the events which are added next.
    author: i32,
}

impl AuditLog {
    pub fn add(&self, event: AuditEvent) {
        let mut state = self.lock();
        if !state.runs.is_empty() {
            let parent = |id: &i32| Some(Status::of(*id)?.parent);
            let mut line = std::iter::successors(Some(state.author), parent).take(256);
            line.find_map(|id| state.runs.get(&id)).inspect(|run| run.add(event));
        } else if state.list.len() < MAX_EVENTS && state.seen.insert(event.clone()) {
            state.list.push(event);
        }
    }

    pub fn attribute_to(&self, thread: i32) {
        self.lock().author = thread;
    }

    /// Passes the events of the descendants of `runner` on to `log`, or with `None` no longer.
    pub fn divert(&self, runner: i32, log: Option<Self>) {
        match log {
            Some(log) => self.lock().runs.insert(runner, log),
            None => self.lock().runs.remove(&runner),
        };
    }

    pub fn take(&self) -> Vec<AuditEvent> {
        std::mem::take(&mut self.lock().list)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

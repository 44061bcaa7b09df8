//! The threads that answer calls.
//!
//! Calls that only read are answered side by side, and any other alone. So nothing in the run can
//! change a name between its check and its use. What may block goes to [`blocking`].

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustix::io::Errno;
use sbx_plan::AuditEvent;
use sbx_sys::Listener;

use super::calls::{self, Row, State};
use super::features::Features;
use super::files::{Files, identity};
use crate::audit::requests::{self, Requested, refuse_by_table};
use crate::error::{Error, Step};
use crate::mediator::staging;
use crate::notify::blocking;
use crate::notify::caller::{Caller, next_call};
use crate::notify::reply::{Reply, answer};
use crate::notify::stop::StopSwitch;

const MAX_THREADS: usize = 16;

/// How many calls the first thread answers before it starts the others. A short run needs none.
const FIRST_CALLS: usize = 100;

struct Server {
    state: RwLock<State>,
    rows: HashMap<u32, &'static Row>,
    listener: Arc<Listener>,
    switch: Arc<StopSwitch>,
    /// By inode number, each held while the broker has a copy of a descriptor that it has handed over.
    /// That copy would keep the caller's `flock`, so the next open of the file waits until it is closed.
    copies: [Mutex<()>; 64],
}

/// Starts answering the calls that come to `listener`.
pub(super) fn spawn(
    state: State,
    listener: Listener,
    switch: Arc<StopSwitch>,
) -> Result<(), Error> {
    blocking::prepare().step("prepare for blocking calls")?;
    listener.prefer_same_cpu();
    let server = Arc::new(Server {
        rows: calls::brokered(state.features).map(|row| (row.number, row)).collect(),
        state: state.into(),
        listener: listener.into(),
        switch,
        copies: [const { Mutex::new(()) }; 64],
    });
    start_thread(move || {
        server.serve(FIRST_CALLS);
        let cores = rustix::thread::sched_getaffinity(None).map_or(1, |it| it.count() as usize);
        // With one more than there are cores, one can receive while the others wake their callers.
        for _ in 1..MAX_THREADS.min(cores + 1) {
            let server = server.clone();
            // Fewer are only slower.
            let _ = start_thread(move || server.serve(usize::MAX));
        }
        server.serve(usize::MAX);
    })
    .step("start the broker")
}

fn start_thread(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let thread = move || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            // The watchdog then ends the run.
            std::process::abort();
        }
    };
    std::thread::Builder::new().name("sbx-broker".into()).spawn(thread).map(drop)
}

impl Server {
    /// Answers up to `count` calls.
    fn serve(&self, count: usize) {
        for caller in std::iter::from_fn(|| next_call(&self.listener)).take(count) {
            self.switch.unless_stopped(|| self.answer(&caller));
        }
    }

    fn answer(&self, caller: &Caller) {
        let state = self.state.read().unwrap_or_else(PoisonError::into_inner);
        match calls::answer_if_read(&state, caller).transpose() {
            Some(Err(cause)) if state.features.explain => {
                drop(state);
                self.answer_alone(caller, Some(cause));
            }
            Some(reply) => {
                let _copy = match &reply {
                    Ok(Reply::File { file, .. }) => {
                        let number = rustix::fs::fstat(file).map_or(0, |it| it.st_ino as usize);
                        Some(self.copies[number % self.copies.len()].lock())
                    }
                    _ => None,
                };
                answer(caller, reply);
            }
            None => {
                drop(state);
                self.answer_alone(caller, None);
            }
        }
    }

    /// `failure` is that of a read, which has only to be audited.
    fn answer_alone(&self, caller: &Caller, failure: Option<Errno>) {
        let state = &mut *self.state.write().unwrap_or_else(PoisonError::into_inner);
        let Features { explain, ptrace, .. } = state.features;
        state.files.audit.attribute_to(caller.call.thread);
        if explain && refuse_by_table(caller, ptrace, &state.files.audit) {
            return;
        }
        let reply = match (failure, self.rows.get(&caller.call.number)) {
            (Some(cause), _) => Err(cause),
            _ if caller.matches(staging::CALLS) => {
                state.files.on_staged(caller).unwrap_or(Ok(Reply::Proceed))
            }
            _ if caller.matches(identity::CALLS) => identity::status(caller),
            (_, Some(row)) => (row.handle)(state, caller),
            (_, None) => Err(Errno::NOSYS),
        };
        if let (true, Err(cause)) = (explain, &reply) {
            audit_failure(&state.files, caller, *cause);
        }
        state.files.settle(&reply);
        answer(caller, reply);
    }
}

fn audit_failure(files: &Files, caller: &Caller, cause: Errno) {
    const REFUSALS: [Errno; 6] =
        [Errno::NOENT, Errno::ROFS, Errno::ACCESS, Errno::BUSY, Errno::XDEV, Errno::CONNREFUSED];
    if !REFUSALS.contains(&cause) {
        return;
    }
    for requested in requests::of(caller, "/".as_ref()) {
        if let Requested::File(path, request) = requested
            && !files.is_own_entry(&path)
            && let path = files.as_meant(path)
            && requests::is_feasible(&path, request, Path::exists)
        {
            files.audit.add(AuditEvent::File(path, request));
        }
    }
}

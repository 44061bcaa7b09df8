//! The threads that answer calls.
//!
//! Calls that only read are answered side by side, and any other alone. So nothing in the run can
//! change a name between its check and its use. What may block goes to [`blocking`].
//!
//! A call that gets a descriptor is in progress until the broker has closed its own copy.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use rustix::io::Errno;
use sbx_plan::AuditEvent;
use sbx_sys::Listener;

use super::calls::{self, Row, State};
use super::features::Features;
use super::files::{Files, identity};
use super::pool::Pool;
use crate::audit::requests::{self, Requested, refuse_by_table};
use crate::error::{Error, Step};
use crate::mediator::staging;
use crate::notify::blocking;
use crate::notify::caller::{Caller, next_call};
use crate::notify::reply::{Reply, answer, inject};
use crate::notify::stop::StopSwitch;

struct Server {
    state: RwLock<State>,
    rows: Vec<&'static Row>,
    listener: Arc<Listener>,
    switch: Arc<StopSwitch>,
    pool: Pool,
}

/// Starts answering the calls that come to `listener`.
pub(super) fn spawn(
    state: State,
    listener: Listener,
    switch: Arc<StopSwitch>,
) -> Result<(), Error> {
    blocking::prepare().step("prepare for blocking calls")?;
    listener.prefer_same_cpu();
    let cores = rustix::thread::sched_getaffinity(None).map_or(1, |it| it.count() as usize);
    let server = Arc::new(Server {
        rows: calls::brokered(state.features).collect(),
        state: state.into(),
        listener: listener.into(),
        switch,
        pool: Pool::new(cores),
    });
    server.start_thread().step("start the broker")
}

impl Server {
    fn start_thread(self: Arc<Self>) -> std::io::Result<()> {
        let thread = move || {
            if catch_unwind(AssertUnwindSafe(|| self.serve())).is_err() {
                // The watchdog then ends the run.
                std::process::abort();
            }
        };
        std::thread::Builder::new().name("sbx-broker".into()).spawn(thread).map(drop)
    }

    fn serve(self: &Arc<Self>) {
        loop {
            self.pool.take_turn();
            let Some(caller) = next_call(&self.listener) else { return };
            if self.pool.end_turn(caller.call.thread) {
                // Fewer are only slower.
                let _ = self.clone().start_thread();
            }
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
            Some(reply) => answer(caller, reply),
            None => {
                drop(state);
                self.answer_alone(caller, None);
            }
        }
    }

    /// `failure` is that of a read, which has only to be audited.
    fn answer_alone(&self, caller: &Caller, failure: Option<Errno>) {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        let Features { explain, ptrace, .. } = state.features;
        state.files.audit.attribute_to(caller.call.thread);
        if explain && refuse_by_table(caller, ptrace, &state.files.audit) {
            return;
        }
        let reply = match (failure, self.rows.iter().find(|row| row.matches(caller))) {
            (Some(cause), _) => Err(cause),
            _ if caller.matches(staging::CALLS) => {
                state.files.on_staged(caller).unwrap_or(Ok(Reply::Proceed))
            }
            _ if caller.matches(identity::CALLS) => identity::status(caller),
            (_, Some(row)) => (row.handle)(&mut state, caller),
            (_, None) => Err(Errno::NOSYS),
        };
        if let (true, Err(cause)) = (explain, &reply) {
            audit_failure(&state.files, caller, *cause);
        }
        state.files.settle(&reply);
        let reply = match reply {
            Ok(Reply::File { file, close_on_exec }) => inject(caller, file, close_on_exec),
            other => other,
        };
        // The caller's next call often reaches another thread before this one runs again.
        if !matches!(reply, Ok(Reply::FileAt { .. })) {
            drop(state);
        }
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

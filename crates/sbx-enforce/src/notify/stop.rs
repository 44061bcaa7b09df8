//! Stopping the threads that answer calls.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// Lets init stop those threads without waiting for them.
#[derive(Default)]
pub(crate) struct StopSwitch {
    is_stopped: AtomicBool,
    busy: AtomicUsize,
}

impl StopSwitch {
    /// Calls `handle`, unless the switch has been thrown.
    pub fn unless_stopped(&self, handle: impl FnOnce()) {
        self.busy.fetch_add(1, SeqCst);
        if !self.is_stopped.load(SeqCst) {
            handle();
        }
        self.busy.fetch_sub(1, SeqCst);
    }

    /// Leaves every further call unanswered.
    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }

    /// Gives a call that began before [`Self::stop`] a moment to end.
    pub fn drain(&self) {
        for _ in (0..2500).take_while(|_| self.busy.load(SeqCst) > 0) {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

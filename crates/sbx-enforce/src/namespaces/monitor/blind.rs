//! Telling when a call that was left to the kernel is over. No event says so.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use crate::notify::caller::Caller;
use crate::procfs::{PROC, Status};

/// User time is an estimate that can grow during a call, but not by this many hundredths of a second.
const PROOF_OF_RETURN: u64 = 10;

/// The calls of the open blind interval that may still be under way.
#[derive(Default)]
pub(super) struct BlindCalls {
    /// By thread: the call's number, and the thread's user time when it was first seen running.
    calls: HashMap<i32, (u32, Option<u64>)>,
    /// When a call was last added or looked for, if an interval is open.
    checked: Option<Instant>,
}

impl BlindCalls {
    pub fn is_open(&self) -> bool {
        self.checked.is_some()
    }

    pub fn note_call(&mut self, caller: &Caller) {
        self.calls.insert(caller.call.thread, (caller.call.number, None));
        self.checked.get_or_insert_with(Instant::now);
    }

    /// Notes that `thread` has made another call.
    pub fn note_return(&mut self, thread: i32) {
        self.calls.remove(&thread);
    }

    /// Closes the interval if every call is over and `is_rest_over`, and says whether it did. It looks
    /// once in a `tick`.
    pub fn try_close(&mut self, tick: Duration, is_rest_over: impl FnOnce() -> bool) -> bool {
        if self.checked.is_none_or(|time| time.elapsed() < tick) {
            return false;
        }
        self.calls.retain(|thread, (number, user_time)| !has_returned(*thread, *number, user_time));
        let is_over = self.calls.is_empty() && is_rest_over();
        self.checked = (!is_over).then(Instant::now);
        is_over
    }
}

fn has_returned(thread: i32, number: u32, user_time: &mut Option<u64>) -> bool {
    let call = match fs::read_to_string(format!("{PROC}/{thread}/syscall")) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return true,
        call => call.unwrap_or_default(),
    };
    // A thread that is not running shows the number of its call, or -1.
    if let Some(Ok(now)) = call.split_whitespace().next().map(str::parse::<i64>) {
        return now != i64::from(number);
    }
    Status::of_thread(thread).is_some_and(|it| {
        it.is_dead || it.user_time >= *user_time.get_or_insert(it.user_time) + PROOF_OF_RETURN
    })
}

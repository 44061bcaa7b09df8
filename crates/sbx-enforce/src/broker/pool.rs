//! How many threads wait for calls.
//!
//! The kernel wakes all of them for each call, so the others rest until several callers keep those busy.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

const MAX_THREADS: usize = 16;

/// With two, one can receive while the other wakes its caller.
const MAX_WAITING: usize = 2;

pub(super) struct Pool {
    census: Mutex<Census>,
    is_needed: Condvar,
}

struct Census {
    waiting: usize,
    resting: usize,
    unstarted: usize,
    /// The thread that made the last call.
    last_caller: Option<i32>,
}

impl Pool {
    /// A pool of one thread, which may grow to one more than there are `cores`.
    pub fn new(cores: usize) -> Self {
        let unstarted = cores.min(MAX_THREADS - 1);
        let census = Census { waiting: 0, resting: 0, unstarted, last_caller: None };
        Self { census: census.into(), is_needed: Condvar::new() }
    }

    /// Returns when this thread is to wait for a call.
    pub fn take_turn(&self) {
        let mut census = self.census();
        while census.waiting == MAX_WAITING {
            census.resting += 1;
            census = self.is_needed.wait(census).unwrap_or_else(PoisonError::into_inner);
            census.resting -= 1;
        }
        census.waiting += 1;
    }

    /// Says that this thread has a call from `caller`. Returns whether it is to start another thread.
    pub fn end_turn(&self, caller: i32) -> bool {
        let mut census = self.census();
        census.waiting -= 1;
        // The first call counts too, so that one that blocks never holds up the only thread.
        let is_another = census.last_caller.replace(caller) != Some(caller);
        if !is_another || census.waiting > 0 {
            false
        } else if census.resting > 0 {
            self.is_needed.notify_one();
            false
        } else if census.unstarted > 0 {
            census.unstarted -= 1;
            true
        } else {
            false
        }
    }

    fn census(&self) -> MutexGuard<'_, Census> {
        self.census.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grows(pool: &Pool, caller: i32) -> bool {
        pool.take_turn();
        pool.end_turn(caller)
    }

    #[test]
    fn it_grows_only_for_another_caller_and_only_by_the_cores() {
        let pool = Pool::new(3);
        let grown = [1, 1, 2, 2, 1, 2].map(|caller| grows(&pool, caller));
        assert_eq!(grown, [true, false, true, false, true, false]);
    }

    #[test]
    fn a_third_thread_rests_until_the_others_are_busy() {
        let pool = Pool::new(8);
        (0..MAX_WAITING).for_each(|_| pool.take_turn());
        std::thread::scope(|scope| {
            scope.spawn(|| pool.take_turn());
            while pool.census().resting == 0 {
                std::thread::yield_now();
            }
            assert_eq!([pool.end_turn(1), pool.end_turn(2)], [false; 2]);
        });
        assert_eq!(pool.census().waiting, 1);
    }
}

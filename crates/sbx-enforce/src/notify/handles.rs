//! Descriptors that lead to recent callers. Opening one for each call would cost more than using it.
//!
//! A pidfd, like a file in `/proc/ID`, fails for good once its id has been freed. So one that works
//! leads to whoever has the id now.

use std::os::fd::OwnedFd;
use std::sync::{Mutex, PoisonError};

use rustix::io::Result;

/// One kind of descriptor, for a few threads.
pub(super) struct Handles {
    open: fn(i32) -> Result<OwnedFd>,
    /// By thread id.
    slots: [Mutex<Option<(i32, OwnedFd)>>; 8],
}

impl Handles {
    /// What `open` returns must fail every use once that id has been freed.
    pub const fn new(open: fn(i32) -> Result<OwnedFd>) -> Self {
        Self { open, slots: [const { Mutex::new(None) }; 8] }
    }

    /// Calls `ask` with the descriptor for `thread`, and again with a new one if an old one fails.
    pub fn with<T>(&self, thread: i32, ask: impl Fn(&OwnedFd) -> Result<T>) -> Result<T> {
        let slot = &self.slots[thread.unsigned_abs() as usize % self.slots.len()];
        let slot = || slot.lock().unwrap_or_else(PoisonError::into_inner);
        // It is taken out, so that a question that blocks holds up nobody else.
        let kept = slot().take().filter(|(id, _)| *id == thread);
        let (answer, handle) = match kept.map(|(_, handle)| (ask(&handle), handle)) {
            Some(answered @ (Ok(_), _)) => answered,
            _ => (self.open)(thread).map(|handle| (ask(&handle), handle))?,
        };
        *slot() = Some((thread, handle));
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

    use rustix::fs::{MemfdFlags, memfd_create};
    use rustix::io::{Errno, pread, write};

    use super::*;

    #[test]
    fn a_handle_serves_only_its_own_thread_and_only_while_it_works() {
        static OPENED: AtomicU8 = AtomicU8::new(0);
        let handles = Handles::new(|_| {
            let file = memfd_create("serial", MemfdFlags::CLOEXEC)?;
            write(&file, &[OPENED.fetch_add(1, SeqCst)]).map(|_| file)
        });
        let serial = |thread, oldest_alive| {
            handles.with(thread, |file| {
                let mut serial = [0];
                pread(file, &mut serial, 0)?;
                (serial[0] >= oldest_alive).then_some(serial[0]).ok_or(Errno::SRCH)
            })
        };
        assert_eq!([serial(1, 0), serial(2, 0), serial(1, 0)], [Ok(0), Ok(1), Ok(0)]);
        assert_eq!(serial(9, 0), Ok(2), "it shares a slot with the first");
        assert_eq!(serial(2, 3), Ok(3), "its id has passed to another thread");
        assert_eq!(serial(2, 9), Err(Errno::SRCH));
    }
}

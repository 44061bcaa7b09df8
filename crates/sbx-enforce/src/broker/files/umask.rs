//! The callers' umasks. Reading one from `/proc` takes longer than creating a file does.

use std::time::{Duration, Instant};

use rustix::fs::Mode;
use rustix::io::Result;

use crate::notify::caller::Caller;

/// No thread id comes round again within this time.
const VALIDITY: Duration = Duration::from_millis(10);

/// That of the last caller, if that is the only thread of its process.
#[derive(Default)]
pub(in crate::broker) struct Umask(Option<(i32, Instant, Mode)>);

impl Umask {
    /// Makes the caller's umask the broker's, for what is created next.
    pub fn lend(&mut self, caller: &Caller) -> Result<()> {
        let mask = match self.0 {
            Some((thread, read, mask))
                if thread == caller.call.thread && read.elapsed() < VALIDITY =>
            {
                mask
            }
            _ => {
                // Another thread may be between `forget` and the change itself.
                let (mask, is_alone) = caller.umask_and_solitude()?;
                self.0 = is_alone.then(|| (caller.call.thread, Instant::now(), mask));
                mask
            }
        };
        rustix::process::umask(mask);
        Ok(())
    }

    /// Says that a caller is about to change its umask.
    pub fn forget(&mut self) {
        self.0 = None;
    }
}

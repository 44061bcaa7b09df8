//! Watching a run's [`Limits`] where no cgroup enforces them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rustix::time::{ClockId, clock_gettime};
use sbx_plan::{Exceeded, Limits, MountKind, Plan};

use crate::backend::Backend;
use crate::error::{Error, Step};
use crate::process::lower_priority;
use crate::procfs::{PROC, Status, field, first_descendants, threads};

/// The time between two measurements, unless one needs a processor for longer than that.
const INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct Meter {
    limits: Limits,
    /// Folders whose files are memory, if the run has mounts of its own.
    scratch: Vec<PathBuf>,
    next: Instant,
}

impl Meter {
    pub fn of(plan: &Plan) -> Option<Self> {
        let scratch = plan.mounts.iter().filter(|mount| mount.kind == MountKind::Scratch);
        let scratch = scratch.filter_map(|it| Some(it.path.strip_prefix("/").ok()?.into()));
        let meter = Self { limits: plan.limits, scratch: scratch.collect(), next: Instant::now() };
        (plan.limits != Limits::default()).then_some(meter)
    }

    /// Keeps the descendants of `first`, which has not forked yet, from outgrowing the count.
    ///
    /// If the kernel will not refuse their forks, they get the lowest priority. As one process among
    /// equals, init would get less of the processors with each fork, and might never finish counting.
    pub fn restrain(&self, backend: &dyn Backend, first: Pid) -> Result<(), Error> {
        match self.limits.processes {
            Some(count) if !backend.limit_processes(first, count) => {
                lower_priority(first.as_raw()).step("lower the command's priority")
            }
            _ => Ok(()),
        }
    }

    /// The time until the next measurement.
    pub fn rest(&self) -> Duration {
        self.next.saturating_duration_since(Instant::now())
    }

    /// Measures if that is due, and returns the limit that has been passed.
    pub fn check(&mut self, backend: &dyn Backend) -> Option<Exceeded> {
        if Instant::now() < self.next {
            return None;
        }
        // Time spent waiting for a processor earns no rest: a fork bomb causes just that.
        let start = processor_time();
        let exceeded = self.measure(backend);
        self.next = Instant::now() + INTERVAL.max(processor_time() - start);
        exceeded
    }

    fn measure(&self, backend: &dyn Backend) -> Option<Exceeded> {
        let enough = self.limits.processes.map_or(usize::MAX, |limit| limit as usize);
        let found = first_descendants(sbx_sys::getpid().as_raw(), enough);
        if found.len() > enough {
            return Some(Exceeded::Processes);
        }
        let all: Vec<_> = found.into_iter().filter_map(living).collect();
        let threads: u32 = all.iter().map(|(_, status)| status.threads).sum();
        if self.limits.processes.is_some_and(|limit| threads > limit) {
            return Some(Exceeded::Processes);
        }
        let limit = self.limits.memory?;
        let files = backend.view().map_or(0, |view| self.in_scratch(view));
        let resident = |status: &Status| status.resident_pages * rustix::param::page_size() as u64;
        // Resident sizes are cheap to read, but count shared and cached pages too.
        let rough: u64 = all.iter().map(|(_, status)| resident(status)).sum();
        let exact = || all.iter().map(|(pid, it)| share(*pid).unwrap_or(resident(it))).sum();
        let is_over = |used: u64| files + used > limit;
        (is_over(rough) && is_over(exact())).then_some(Exceeded::Memory)
    }

    fn in_scratch(&self, top: &Path) -> u64 {
        let sizes = self.scratch.iter().filter_map(|it| rustix::fs::statvfs(top.join(it)).ok());
        sizes.map(|size| (size.f_blocks - size.f_bfree) * size.f_frsize).sum()
    }
}

/// How long this thread has run.
fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// A thread of the process that has its memory, which the first need not once it has exited.
fn living(pid: i32) -> Option<(i32, Status)> {
    let first = Status::of(pid)?;
    if first.resident_pages > 0 || first.threads < 2 {
        return Some((pid, first));
    }
    let mut all = threads(pid).filter_map(|id| Some((id, Status::of(id)?)));
    all.find(|(_, it)| it.resident_pages > 0)
}

/// A process's share, in bytes, of the pages that the kernel cannot simply drop.
fn share(pid: i32) -> Option<u64> {
    let sums = fs::read(format!("{PROC}/{pid}/smaps_rollup")).ok()?;
    let kib =
        ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"].map(|it| field(&sums, it)?.parse::<u64>().ok());
    Some(kib.into_iter().sum::<Option<u64>>()? << 10)
}

//! Watching a run's [`Limits`] where no cgroup enforces them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sbx_plan::{Exceeded, Limits, MountKind, Plan};

use crate::backend::Backend;
use crate::procfs::{PROC, Status, field, first_descendants};

/// The time between two measurements, unless one takes longer than that.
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

    /// The time until the next measurement.
    pub fn rest(&self) -> Duration {
        self.next.saturating_duration_since(Instant::now())
    }

    /// Measures if that is due, and returns the limit that has been passed.
    pub fn check(&mut self, backend: &dyn Backend) -> Option<Exceeded> {
        let start = Instant::now();
        if start < self.next {
            return None;
        }
        let exceeded = self.measure(backend);
        self.next = Instant::now() + INTERVAL.max(start.elapsed());
        exceeded
    }

    fn measure(&self, backend: &dyn Backend) -> Option<Exceeded> {
        let proc = Path::new(PROC);
        let enough = self.limits.processes.map_or(usize::MAX, |limit| limit as usize);
        let found = first_descendants(proc, sbx_sys::getpid().as_raw(), enough);
        if found.len() > enough {
            return Some(Exceeded::Processes);
        }
        let all: Vec<_> = found.into_iter().filter_map(|it| living(proc, it)).collect();
        let threads: u32 = all.iter().map(|(_, status)| status.threads).sum();
        if self.limits.processes.is_some_and(|limit| threads > limit) {
            return Some(Exceeded::Processes);
        }
        let limit = self.limits.memory?;
        let files = backend.view().map_or(0, |view| self.in_scratch(view));
        let resident = |status: &Status| status.resident_pages * rustix::param::page_size() as u64;
        // Resident sizes are cheap to read, but count shared and cached pages too.
        let rough: u64 = all.iter().map(|(_, status)| resident(status)).sum();
        let exact = || all.iter().map(|(pid, it)| share(proc, *pid).unwrap_or(resident(it))).sum();
        let is_over = |used: u64| files + used > limit;
        (is_over(rough) && is_over(exact())).then_some(Exceeded::Memory)
    }

    fn in_scratch(&self, top: &Path) -> u64 {
        let sizes = self.scratch.iter().filter_map(|it| rustix::fs::statvfs(top.join(it)).ok());
        sizes.map(|size| (size.f_blocks - size.f_bfree) * size.f_frsize).sum()
    }
}

/// A thread of the process that has its memory, which the first need not once it has exited.
fn living(proc: &Path, pid: i32) -> Option<(i32, Status)> {
    let first = Status::of(proc, pid)?;
    if first.resident_pages > 0 || first.threads < 2 {
        return Some((pid, first));
    }
    let threads = fs::read_dir(proc.join(format!("{pid}/task"))).ok()?.flatten();
    let ids = threads.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter_map(|id| Some((id, Status::of(proc, id)?))).find(|(_, it)| it.resident_pages > 0)
}

/// A process's share, in bytes, of the pages that the kernel cannot simply drop.
fn share(proc: &Path, pid: i32) -> Option<u64> {
    let sums = fs::read(proc.join(format!("{pid}/smaps_rollup"))).ok()?;
    let kib =
        ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"].map(|it| field(&sums, it)?.parse::<u64>().ok());
    Some(kib.into_iter().sum::<Option<u64>>()? << 10)
}

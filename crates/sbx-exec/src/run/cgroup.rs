//! A cgroup that holds a run's limits, where the caller may create one.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use sbx_enforce::Limits;

const TOP: &str = "/sys/fs/cgroup";
const PREFIX: &str = "sbx-run-";
/// The limits of the caller's cgroup, which a run beside it must not escape.
const INHERITED: [&str; 5] =
    ["memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max"];

/// Removed when dropped.
pub(crate) struct Cgroup {
    path: PathBuf,
    /// Locked for as long as this process lives.
    members: File,
}

impl Cgroup {
    /// Creates one in the caller's cgroup or beside it, if the controllers are on offer there.
    /// sbx switches none on.
    pub fn create(limits: Limits, id: &str) -> Option<Self> {
        let listed =
            (limits != Limits::default()).then(|| fs::read_to_string("/proc/self/cgroup"))?.ok()?;
        let own = Path::new(TOP).join(listed.lines().find_map(|line| line.strip_prefix("0::/"))?);
        let wanted = [limits.memory.map(|_| "memory"), limits.processes.map(|_| "pids")];
        let offers = |folder: &&Path| {
            let list =
                fs::read_to_string(folder.join("cgroup.subtree_control")).unwrap_or_default();
            wanted.iter().flatten().all(|name| list.split_whitespace().any(|it| it == *name))
        };
        let parent = own.ancestors().take(2).filter(|it| it.starts_with(TOP)).find(offers)?;
        // The command can only move if the caller may move processes at this level.
        File::options().write(true).open(parent.join("cgroup.procs")).ok()?;
        remove_abandoned(parent);

        let path = parent.join(format!("{PREFIX}{id}"));
        fs::create_dir(&path).ok()?;
        let members = File::options().write(true).open(path.join("cgroup.procs"));
        let cgroup =
            Self { members: members.inspect_err(|_| drop(fs::remove_dir(&path))).ok()?, path };
        cgroup.members.try_lock().ok()?;
        cgroup.limit(limits, (parent != own).then_some(&own)).ok().map(|()| cgroup)
    }

    fn limit(&self, limits: Limits, sibling: Option<&PathBuf>) -> io::Result<()> {
        for name in INHERITED {
            if let Some(value) = sibling.and_then(|own| fs::read(own.join(name)).ok()) {
                fs::write(self.path.join(name), value)?;
            }
        }
        let lower = |name: &str, to: u64| {
            let file = self.path.join(name);
            let old = fs::read_to_string(&file)?.trim().parse().unwrap_or(u64::MAX);
            fs::write(file, to.min(old).to_string())
        };
        if let Some(bytes) = limits.memory {
            lower("memory.max", bytes)?;
            fs::write(self.path.join("memory.oom.group"), "1")?;
            // A kernel without swap has no such file.
            if self.path.join("memory.swap.max").exists() {
                lower("memory.swap.max", 0)?;
            }
        }
        limits.processes.map_or(Ok(()), |count| lower("pids.max", count.into()))
    }

    /// Whether the kernel killed the run for its memory.
    pub fn ran_out_of_memory(&self) -> bool {
        self.has_counted("memory.events", "oom_kill ")
    }

    /// Whether it refused the run a process.
    pub fn refused_a_fork(&self) -> bool {
        self.has_counted("pids.events", "max ")
    }

    fn has_counted(&self, file: &str, event: &str) -> bool {
        let counts = fs::read_to_string(self.path.join(file)).unwrap_or_default();
        counts.lines().filter_map(|line| line.strip_prefix(event)).any(|count| count != "0")
    }
}

impl AsFd for Cgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.members.as_fd()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}

/// Removes the cgroups of runs whose sbx was killed.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_free =
            || File::open(entry.path().join("cgroup.procs")).is_ok_and(|it| it.try_lock().is_ok());
        // A new one is locked before it is given a limit.
        let has_limit = |name| fs::read(entry.path().join(name)).is_ok_and(|it| it != b"max\n");
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && ["memory.max", "pids.max"].into_iter().any(has_limit)
            && is_free()
        {
            // Its processes may have outlived all of sbx.
            let _ = fs::write(entry.path().join("cgroup.kill"), "1");
            let _ = fs::remove_dir(entry.path());
        }
    }
}

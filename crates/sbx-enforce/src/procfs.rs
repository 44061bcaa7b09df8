//! What `/proc` says of the processes of a run.

use std::fs;
use std::path::Path;

use sbx_sys::getpid;

/// The `/proc` that lists the run's processes: the host's for a broker, and otherwise init's own.
pub(crate) const PROC: &str = "/proc";

/// How many processes init lists before it acts. A fork bomb grows faster than it can be listed.
pub const LIST_BATCH: usize = 1024;

/// Whether a process or thread descends from this process.
pub(crate) fn is_descendant(id: i32) -> bool {
    let own = getpid().as_raw();
    let parent = |id: &i32| Some(Status::of(PROC.as_ref(), *id)?.parent);
    // If an ancestor dies on the way up, its children have been adopted by the next try.
    (0..3).any(|_| std::iter::successors(parent(&id), parent).take(1 << 16).any(|it| it == own))
}

/// The descendants of this process. Those that fork meanwhile may be missed.
pub(crate) fn descendants(proc: &Path) -> Vec<i32> {
    first_descendants(proc, getpid().as_raw(), usize::MAX)
}

/// The processes below `ancestor`: all of them, or else the first [`LIST_BATCH`] or so.
pub(crate) fn some_descendants(proc: &Path, ancestor: i32) -> Vec<i32> {
    first_descendants(proc, ancestor, LIST_BATCH)
}

/// Stops once it has more than `enough`.
pub(crate) fn first_descendants(proc: &Path, ancestor: i32, enough: usize) -> Vec<i32> {
    let mut all = children(proc, ancestor);
    let mut next = 0;
    while let Some(parent) = all.get(next).copied().filter(|_| all.len() <= enough) {
        all.extend(children(proc, parent));
        next += 1;
    }
    all
}

pub(crate) fn children(proc: &Path, parent: i32) -> Vec<i32> {
    let numbers_in = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok())
    };
    if !proc.join("thread-self/children").exists() {
        let is_child = |pid: &i32| Status::of(proc, *pid).is_some_and(|it| it.parent == parent);
        return numbers_in(proc).filter(is_child).collect();
    }
    let threads = proc.join(format!("{parent}/task"));
    let lists = numbers_in(&threads)
        .filter_map(|thread| fs::read_to_string(threads.join(format!("{thread}/children"))).ok());
    lists.collect::<Vec<_>>().join(" ").split_whitespace().flat_map(str::parse).collect()
}

/// Fields of `/proc/PID/stat`.
pub(crate) struct Status {
    /// Whether it only waits to be reaped.
    pub is_dead: bool,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// The device number of its controlling terminal, or 0.
    pub terminal: i32,
    /// In hundredths of a second.
    pub user_time: u64,
    pub threads: u32,
    pub resident_pages: u64,
}

impl Status {
    pub fn of(proc: &Path, pid: i32) -> Option<Self> {
        let line = fs::read(proc.join(format!("{pid}/stat"))).ok()?;
        // The name before them may hold anything, brackets and spaces included.
        let fields = str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields: Vec<_> = fields.split_whitespace().collect();
        Some(Self {
            is_dead: fields.first() == Some(&"Z"),
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            user_time: fields.get(11)?.parse().ok()?,
            terminal: fields.get(4)?.parse().ok()?,
            threads: fields.get(17)?.parse().ok()?,
            resident_pages: fields.get(21)?.parse().ok()?,
        })
    }
}

/// The first word after `name` at the start of a line, as `/proc` lists many things.
pub(crate) fn field<'a>(text: &'a [u8], name: &str) -> Option<&'a str> {
    let rest = text.split(|byte| *byte == b'\n').find_map(|it| it.strip_prefix(name.as_bytes()))?;
    str::from_utf8(rest).ok()?.split_whitespace().next()
}

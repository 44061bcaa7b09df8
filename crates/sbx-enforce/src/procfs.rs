//! What `/proc` says of the processes of a run.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use sbx_sys::getpid;

/// The `/proc` that lists the run's processes: the host's for a broker, and otherwise init's own.
pub(crate) const PROC: &str = "/proc";

/// How many processes init lists before it acts. A fork bomb grows faster than it can be listed.
pub const LIST_BATCH: usize = 1024;

/// Whether a process or thread descends from this process.
pub(crate) fn is_descendant(id: i32) -> bool {
    let own = getpid().as_raw();
    let parent = |id: &i32| Some(Status::of(*id)?.parent);
    // If an ancestor dies on the way up, its children have been adopted by the next try.
    (0..3).any(|_| std::iter::successors(parent(&id), parent).take(1 << 16).any(|it| it == own))
}

/// The descendants of this process. Those that fork meanwhile may be missed.
pub(crate) fn descendants() -> Vec<i32> {
    first_descendants(getpid().as_raw(), usize::MAX)
}

/// The processes below `ancestor`: all of them, or else one more than [`LIST_BATCH`].
pub(crate) fn some_descendants(ancestor: i32) -> Vec<i32> {
    first_descendants(ancestor, LIST_BATCH)
}

/// Stops once it has more than `enough`, so that a fork bomb takes no longer to list than that.
pub(crate) fn first_descendants(ancestor: i32, enough: usize) -> Vec<i32> {
    let most = enough.saturating_add(1);
    let mut all: Vec<_> = children(ancestor).take(most).collect();
    let mut next = 0;
    while let Some(parent) = all.get(next).copied().filter(|_| all.len() < most) {
        all.extend(children(parent).take(most - all.len()));
        next += 1;
    }
    all
}

/// The children of `parent`, which are read as they are needed.
pub(crate) fn children(parent: i32) -> Box<dyn Iterator<Item = i32>> {
    static HAS_LISTS: LazyLock<bool> =
        LazyLock::new(|| Path::new(PROC).join("thread-self/children").exists());
    if !*HAS_LISTS {
        let is_child = move |pid: &i32| Status::of(*pid).is_some_and(|it| it.parent == parent);
        return Box::new(ids_in(PROC.into()).filter(is_child));
    }
    let list = move |thread| File::open(format!("{PROC}/{parent}/task/{thread}/children")).ok();
    let words = |list| BufReader::new(list).split(b' ').map_while(Result::ok);
    let words = threads(parent).filter_map(list).flat_map(words);
    Box::new(words.filter_map(|word| str::from_utf8(&word).ok()?.parse().ok()))
}

pub(crate) fn threads(pid: i32) -> impl Iterator<Item = i32> {
    ids_in(format!("{PROC}/{pid}/task"))
}

fn ids_in(folder: String) -> impl Iterator<Item = i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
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
    pub fn of(pid: i32) -> Option<Self> {
        Self::read(&format!("{PROC}/{pid}/stat"))
    }

    /// The same, with the times of that thread alone.
    pub fn of_thread(id: i32) -> Option<Self> {
        Self::read(&format!("{PROC}/{id}/task/{id}/stat"))
    }

    fn read(path: &str) -> Option<Self> {
        let line = fs::read(path).ok()?;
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

//! Keeping the walk of a large root current, so that no run has to look at each of its folders.
//!
//! A kept sandbox's daemon does this for every sbx in its root. It only ever saves work: where it
//! cannot be sure of its answer, it gives none, and the asker walks by itself.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use sbx_fs::{StateDir, handle_path};

use super::Walker;
use super::found::Found;
use super::remote::{Depth, Query, SOCKET, Terms, Viewpoint, receive, send};
use super::watches::{Changes, Watches};

/// How many policies' walks are kept. Each has watches of its own.
const MAX_WALKS: usize = 2;

/// Answers for the walks of `root` for as long as this process lives. If another process does so
/// already, it first waits for that to end.
///
/// # Errors
///
/// Fails if it cannot listen in the state folder.
pub fn watch_root(state: &StateDir, root: &Path) -> io::Result<()> {
    let folder = File::open(state.of_root(root))?;
    let socket = handle_path(&folder).join(SOCKET);
    let turn = File::create(sbx_fs::with_suffix(&socket, ".lock"))?;
    turn.lock()?;
    let _ = fs::remove_file(&socket);
    let (listener, mut walks) = (UnixListener::bind(socket)?, Vec::new());
    loop {
        let _ = answer(&listener.accept()?.0, &mut walks, (state, root));
    }
}

fn answer(
    asker: &UnixStream,
    walks: &mut Vec<KeptWalk>,
    (state, root): (&StateDir, &Path),
) -> io::Result<()> {
    let Query { viewpoint, terms, tops, depth } = receive(asker)?;
    if viewpoint != Viewpoint::own()? {
        return Ok(());
    }
    let serves = |walk: &KeptWalk| walk.serves(&terms);
    if !walks.iter().any(serves) && !terms.takes_more && walks.len() < MAX_WALKS {
        let mut walker = Walker::of(terms.clone());
        walker.load(&state.of_root(root));
        walks.push(KeptWalk::new(walker, Watches::new()?));
    }
    let found = walks.iter_mut().find(|walk| serves(walk)).and_then(|it| it.find(&tops, depth));
    found.map_or(Ok(()), |found| send(asker, &found))
}

struct KeptWalk {
    walker: Walker,
    /// The lists of tops that could not be watched.
    refused: HashSet<Vec<PathBuf>>,
    /// What it has found below each list of tops, since any listing last changed.
    found: HashMap<Vec<PathBuf>, Found>,
}

impl KeptWalk {
    fn new(mut walker: Walker, watches: Watches) -> Self {
        walker.listings.watches = Some(watches);
        Self { walker, refused: HashSet::new(), found: HashMap::new() }
    }

    fn serves(&self, asked: &Terms) -> bool {
        let Terms { triggers, skip, avoid, .. } = &self.walker.terms;
        let has_all = || asked.triggers.iter().all(|name| triggers.contains(name));
        (skip, avoid) == (&asked.skip, &asked.avoid)
            && (*triggers == asked.triggers || (asked.takes_more && has_all()))
    }

    fn find(&mut self, tops: &[PathBuf], depth: Depth) -> Option<Found> {
        let walker = (!self.refused.contains(tops)).then_some(&mut self.walker)?;
        let is_same = match walker.listings.watches.as_mut()?.flush(tops) {
            Changes::In(folders) => walker.listings.are_as_before(&folders),
            Changes::Anywhere => false,
        };
        if !is_same {
            self.found.clear();
        }
        let mut found = self.found.get(tops).cloned().unwrap_or_else(|| walker.list(tops));
        // A folder that could not be listed has no watch to tell when it can be.
        if found.closed.is_empty() && !found.has_gaps && !self.found.contains_key(tops) {
            self.found.insert(tops.into(), found.clone());
        }
        // A file can be written by a name elsewhere, without an event here. So each suspect is looked at.
        walker.deepen(&mut found, depth);
        let Some(failed) = walker.listings.watches.take_if(|it| it.has_failed) else {
            return Some(found);
        };
        // Other runs may have no grant of the tree that it has failed on.
        self.refused.insert(tops.into());
        self.found.clear();
        *walker = Walker::of(walker.terms.clone());
        walker.listings.watches = Watches::with_limit(failed.limit).ok();
        None
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use sbx_policy::pattern::Name;

    use super::*;

    fn walker() -> Walker {
        Walker::new(
            vec![Name::Literal(b".env"[..].into())],
            &["node_modules".into()],
            "/state".as_ref(),
        )
    }

    fn sorted(mut found: Found) -> String {
        [
            &mut found.hits,
            &mut found.keys,
            &mut found.closed,
            &mut found.skipped,
            &mut found.entered_as_root,
        ]
        .into_iter()
        .for_each(|paths| paths.sort());
        format!(
            "{:?}",
            (
                found.hits,
                found.keys,
                found.closed,
                found.skipped,
                found.entered_as_root,
                found.checkouts
            )
        )
    }

    /// Makes one change among few enough names that they often meet. Many such changes fail.
    fn change(base: &Path, mut pick: impl FnMut(usize) -> usize) -> io::Result<()> {
        let mut place = || {
            let top = base.join(["above/root", "above/root", "above/root", "outside"][pick(4)]);
            (0..pick(4)).fold(top, |path, _| {
                path.join(["a", "b", "a", "b", "node_modules", ".git"][pick(6)])
            })
        };
        let (one, other) = (place(), place());
        match pick(14) {
            0..=3 => fs::create_dir_all(one),
            4..=6 => fs::write(one.join(".env"), ""),
            7 => fs::remove_file(one.join(".env")),
            8 => fs::rename(one, other),
            9 => fs::rename(one.join(".env"), other.join(".env")),
            10 => File::open(&one)
                .and_then(|_held| fs::remove_dir_all(&one).and_then(|()| fs::create_dir(&one))),
            11 => {
                fs::set_permissions(one, fs::Permissions::from_mode([0o300, 0o700, 0o700][pick(3)]))
            }
            12 => fs::rename(base.join("above"), other.join("b")),
            _ => {
                use rustix::fs::{CWD, RenameFlags, renameat_with};
                Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
            }
        }
    }

    #[test]
    fn it_always_finds_what_a_new_walk_does() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let tops = [base.join("above/root")];
        let mut kept = KeptWalk::new(walker(), Watches::new().unwrap());
        let (mut seed, mut hits) = (1_u64, 0);
        let mut pick = |count: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % count
        };
        for round in 0..5000 {
            (0..=pick(3)).for_each(|_| drop(change(&base, &mut pick)));
            let fresh = walker().search(&tops, false);
            hits += fresh.hits.len();
            assert_eq!(
                sorted(kept.find(&tops, Depth::Keys).unwrap()),
                sorted(fresh),
                "round {round}"
            );
        }
        assert!(hits > 1000, "{hits}");
        let _ = std::process::Command::new("chmod").arg("-R").arg("u+rx").arg(base).output();
    }

    #[test]
    fn a_folder_that_comes_and_goes_during_walks_is_found_in_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let tops = [folder.path().canonicalize().unwrap()];
        let (mut kept, flicker) =
            (KeptWalk::new(walker(), Watches::new().unwrap()), tops[0].join("a"));
        for _ in 0..300 {
            std::thread::scope(|scope| {
                let writer = scope.spawn(|| {
                    for _ in 0..20 {
                        let _ = fs::remove_dir_all(&flicker);
                        fs::create_dir(&flicker).unwrap();
                    }
                    fs::write(flicker.join(".env"), "").unwrap();
                });
                while !writer.is_finished() {
                    kept.find(&tops, Depth::Names).unwrap();
                }
            });
            assert_eq!(kept.find(&tops, Depth::Names).unwrap().hits, [flicker.join(".env")]);
        }
    }

    #[test]
    fn folders_that_have_left_give_their_watches_back() {
        let folder = tempfile::tempdir().unwrap();
        let tops = [folder.path().canonicalize().unwrap().join("root")];
        let mut kept = KeptWalk::new(walker(), Watches::with_limit(3).unwrap());
        for round in 0..5 {
            fs::create_dir_all(tops[0].join("a/b")).unwrap();
            assert!(kept.find(&tops, Depth::Names).is_some(), "round {round}");
            fs::rename(tops[0].join("a"), folder.path().join(round.to_string())).unwrap();
        }
    }

    #[test]
    fn a_walk_of_a_tree_that_was_only_swapped_in_is_not_kept() {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        let folder = tempfile::tempdir().unwrap();
        let [real, decoy] =
            ["real", "decoy"].map(|it| folder.path().canonicalize().unwrap().join(it));
        let tops = [real.join("root")];
        [&real, &decoy].iter().for_each(|it| fs::create_dir_all(it.join("root")).unwrap());
        fs::write(tops[0].join(".env"), "").unwrap();
        let swap = || renameat_with(CWD, &real, CWD, &decoy, RenameFlags::EXCHANGE).unwrap();
        let mut kept = KeptWalk::new(walker(), Watches::new().unwrap());
        kept.walker.listings.watches.as_mut().unwrap().flush(&tops);
        swap();
        assert!(kept.walker.list(&tops).hits.is_empty());
        swap();
        assert_eq!(kept.find(&tops, Depth::Names).unwrap().hits, [tops[0].join(".env")]);
    }

    #[test]
    fn it_gives_no_answer_below_a_folder_that_the_user_could_move_unseen() {
        let folder = tempfile::tempdir().unwrap();
        let tops = [folder.path().canonicalize().unwrap().join("root")];
        fs::create_dir(&tops[0]).unwrap();
        for mode in [0o300, 0o700] {
            fs::set_permissions(&folder, fs::Permissions::from_mode(mode)).unwrap();
            let found = KeptWalk::new(walker(), Watches::new().unwrap()).find(&tops, Depth::Names);
            assert_eq!(found.is_some(), fs::read_dir(&folder).is_ok(), "{mode:o}");
        }
    }

    #[test]
    fn a_top_that_is_a_file_is_no_gap_and_may_become_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        let tops = [folder.path().canonicalize().unwrap().join("top")];
        fs::write(&tops[0], "").unwrap();
        let mut kept = KeptWalk::new(walker(), Watches::new().unwrap());
        assert!(!kept.find(&tops, Depth::Names).unwrap().has_gaps);
        fs::remove_file(&tops[0]).and_then(|()| fs::create_dir(&tops[0])).unwrap();
        fs::write(tops[0].join(".env"), "").unwrap();
        assert_eq!(kept.find(&tops, Depth::Names).unwrap().hits, [tops[0].join(".env")]);
    }

    #[test]
    fn a_tree_that_cannot_be_watched_spoils_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let [small, large] =
            ["small", "large"].map(|it| [folder.path().canonicalize().unwrap().join(it)]);
        fs::create_dir(&small[0]).and_then(|()| fs::create_dir_all(large[0].join("a/b"))).unwrap();
        let mut kept = KeptWalk::new(walker(), Watches::with_limit(2).unwrap());
        for _ in 0..2 {
            assert!(kept.find(&large, Depth::Names).is_none());
            assert!(kept.find(&small, Depth::Names).is_some());
        }
    }

    #[test]
    fn a_full_queue_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let tops = [folder.path().canonicalize().unwrap()];
        fs::create_dir(tops[0].join("quiet")).unwrap();
        let mut kept = KeptWalk::new(walker(), Watches::new().unwrap());
        assert!(kept.find(&tops, Depth::Names).unwrap().hits.is_empty());
        let length = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        for _ in 0..length.trim().parse::<usize>().unwrap().min(100_000) / 2 + 1 {
            File::create(tops[0].join("busy"))
                .and_then(|_| fs::remove_file(tops[0].join("busy")))
                .unwrap();
        }
        fs::write(tops[0].join("quiet/.env"), "").unwrap();
        assert_eq!(kept.find(&tops, Depth::Names).unwrap().hits, [tops[0].join("quiet/.env")]);
    }

    #[test]
    fn it_gives_no_answer_for_what_it_cannot_watch() {
        let folder = tempfile::tempdir().unwrap();
        let tops = [folder.path().canonicalize().unwrap()];
        fs::create_dir_all(tops[0].join("a/b")).unwrap();
        let answers = |limit, tops: &[PathBuf]| {
            KeptWalk::new(walker(), Watches::with_limit(limit).unwrap())
                .find(tops, Depth::Names)
                .is_some()
        };
        assert!(answers(3, &tops) && !answers(2, &tops));
        assert!(!answers(
            100,
            &["/proc/self/fdinfo".parse::<PathBuf>().unwrap().canonicalize().unwrap()]
        ));
    }
}

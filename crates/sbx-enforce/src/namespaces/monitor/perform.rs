//! Carrying out a call in the run's place, so that its effect is known.
//!
//! The monitor finds the real path, and the performer acts on that, following no symlink. Wherever
//! the result might differ from the kernel's, the call is left to the kernel.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use sbx_fs::{handle_path, path_of};

use super::calls::{Change, Name};
use super::performer::Performer;
use super::pipes;
use crate::mediator::{Call, Effect, Intent, Mediator};
use crate::namespaces::view::VIEW;
use crate::notify::caller::Caller;
use crate::notify::object::Object;
use crate::notify::reply::{DONE, Reply};
use crate::procfs::{PROC, Status};

/// What has become of a call.
pub(super) enum Outcome {
    Answered(Result<Reply>),
    /// The kernel may carry it out, since it can change no content and no name.
    Harmless,
    /// The kernel must carry it out, in a blind interval.
    Unseen,
}

/// Goes on with a value, or ends with an outcome.
type Step<T> = std::result::Result<T, Outcome>;

impl From<Errno> for Outcome {
    fn from(errno: Errno) -> Self {
        Self::Answered(Err(errno))
    }
}

/// The run's view.
pub(super) struct Tree(OwnedFd);

/// A name in a folder.
struct Entry {
    folder: OwnedFd,
    /// With any final slash, which means something else to each call.
    name: OsString,
    /// The real path of the folder, and that of the entry.
    above: PathBuf,
    path: PathBuf,
    found: Option<Object>,
}

/// One call, with all that it takes to carry it out.
struct Job<'a> {
    tree: &'a Tree,
    caller: &'a Caller,
    performer: &'a Performer,
    mediator: &'a mut Mediator,
}

impl Tree {
    pub fn open() -> Result<Self> {
        Object::open(CWD, VIEW).map(|it| Self(it.fd))
    }

    /// Carries out `change`. In a run that `is_busy`, only if it may need the arbiter.
    pub fn carry_out(
        &self,
        change: &Change,
        is_busy: bool,
        caller: &Caller,
        performer: &Performer,
        mediator: &mut Mediator,
    ) -> Outcome {
        let is_concerned =
            |name| absolute(caller, name).is_some_and(|it| mediator.is_concerned(caller, &it));
        let outcome = match is_busy && !change.names().any(is_concerned) {
            true => Outcome::Unseen,
            false => match (Job { tree: self, caller, performer, mediator }).carry_out(change) {
                Ok(reply) => Outcome::Answered(Ok(reply)),
                Err(outcome) => outcome,
            },
        };
        match (outcome, change) {
            (Outcome::Unseen, Change::Mode(_)) => Outcome::Harmless,
            (outcome, _) => outcome,
        }
    }

    /// Opens what the absolute `path` leads to, and finds its real path.
    fn resolve(&self, path: &Path, flags: OFlags) -> Result<(OwnedFd, PathBuf)> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
        let file = fs::openat2(&self.0, path, flags, Mode::empty(), resolve)?;
        let real = in_view(&handle_path(&file)).ok_or(Errno::XDEV)?;
        Ok((file, real))
    }

    /// The entry that the absolute `path` names. A final symlink is not followed.
    fn entry(&self, path: &Path) -> Step<Entry> {
        let text = path.as_os_str().as_bytes();
        let end = text.iter().rposition(|byte| *byte != b'/').ok_or(Outcome::Unseen)?;
        let start = text[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1);
        let (folder, above) = match self.resolve(path_of(&text[..start]), OFlags::DIRECTORY) {
            Ok((_, above)) if above.starts_with(PROC) => return Err(Outcome::Unseen),
            // `/proc/self` is not the caller's here.
            Err(errno @ (Errno::NOENT | Errno::NOTDIR)) if !is_special(path) => {
                return Err(errno.into());
            }
            resolved => resolved.or(Err(Outcome::Unseen))?,
        };
        let bare = OsStr::from_bytes(&text[start..=end]);
        let found = match Object::open(&folder, bare) {
            Err(Errno::NOENT) => None,
            found => Some(found.or(Err(Outcome::Unseen))?),
        };
        // No call changes anything through these names, and the path must not leave its folder.
        let path = if bare == "." || bare == ".." { PathBuf::new() } else { above.join(bare) };
        Ok(Entry { folder, name: OsStr::from_bytes(&text[start..]).into(), above, path, found })
    }
}

impl Job<'_> {
    fn carry_out(&mut self, change: &Change) -> Step<Reply> {
        match change {
            Change::Open(name, flags, mode) => self.open(name, *flags, *mode),
            &Change::MakeFolder(ref name, mode) => {
                self.create(name, Intent::MakeFolder(mode), move |at, name| {
                    fs::mkdirat(at, name, mode)
                })
            }
            &Change::MakeNode(ref name, bits) => {
                let (kind, mode) = (FileType::from_raw_mode(bits), Mode::from_bits_truncate(bits));
                if kind != FileType::Fifo {
                    return Err(Outcome::Unseen);
                }
                self.create(name, Intent::Create, move |at, name| {
                    fs::mknodat(at, name, kind, mode, 0)
                })
            }
            Change::Symlink(target, name) => {
                let copy = target.clone();
                self.create(name, Intent::Symlink(target), move |at, name| {
                    fs::symlinkat(copy, at, name)
                })
            }
            Change::Link(old, new) => self.link(old, new),
            &Change::Remove(ref name, flags) => {
                let (entry, flags) = (self.entry(name)?, AtFlags::from_bits_retain(flags));
                self.mediate(&entry, Intent::Remove(flags.contains(AtFlags::REMOVEDIR)))?;
                self.perform([&entry], move |[(at, name)]| fs::unlinkat(at, name, flags))?;
                self.note(&entry.path, entry.found.as_ref(), Effect::Removed);
                Ok(DONE)
            }
            Change::Rename(old, new, flags) => {
                self.rename(old, new, RenameFlags::from_bits_retain(*flags))
            }
            Change::Mode(name) => {
                let entry = self.follow(name).or(Err(Outcome::Harmless))?;
                self.mediate(&entry, Intent::Touch).and(Err(Outcome::Harmless))
            }
        }
    }

    fn open(&mut self, name: &Name, flags: OFlags, mode: Mode) -> Step<Reply> {
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follows = !is_exclusive && !flags.contains(OFlags::NOFOLLOW);
        if let Some(pipe) = follows.then(|| pipes::reopen(self.caller, &name.1, flags)).flatten() {
            return Ok(pipe);
        }
        let entry = if follows { self.follow(name) } else { self.entry(name) }?;
        let is_file = entry.found.as_ref().is_none_or(|it| it.kind().is_file());
        if flags.intersects(OFlags::PATH | OFlags::DIRECTORY)
            || !(is_file || is_exclusive || self.is_plain_device(&entry)?)
        {
            return Err(Outcome::Unseen);
        }
        let writes = flags.intersects(OFlags::ACCMODE | OFlags::TRUNC);
        if is_file
            && (entry.found.is_none() && flags.contains(OFlags::CREATE)
                || entry.found.is_some() && writes)
        {
            self.mediate(&entry, Intent::Open(mode, is_exclusive))?;
        }
        // What is created must be what the mediator was told of. A lease must not hold init up.
        let is_new = entry.found.is_none() && flags.contains(OFlags::CREATE);
        let own = OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let own = flags | own | if is_new { OFlags::EXCL } else { OFlags::empty() };
        let opened = self.perform([&entry], move |[(at, name)]| {
            let file = fs::openat(at, name, own, mode)?;
            if !flags.contains(OFlags::NONBLOCK) {
                fs::fcntl_setfl(&file, fs::fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
            }
            Ok(file)
        });
        let file = match opened {
            Err(Outcome::Answered(Err(Errno::EXIST))) if !is_exclusive => {
                return Err(Outcome::Unseen);
            }
            opened => Object::of(opened?).or(Err(Outcome::Unseen))?,
        };
        if is_file && (is_new || writes) {
            self.note(
                &entry.path,
                Some(&file),
                if is_new { Effect::Created } else { Effect::Opened },
            );
        }
        Ok(Reply::File { file: file.fd, close_on_exec: flags.contains(OFlags::CLOEXEC) })
    }

    /// Whether `entry` is a device that init opens as the caller would. Shells open both all the time.
    fn is_plain_device(&self, entry: &Entry) -> Step<bool> {
        if entry.path != Path::new("/dev/tty") {
            return Ok(entry.path == Path::new("/dev/null"));
        }
        match [self.caller.call.thread, 1].map(Status::of) {
            [Some(caller), _] if caller.terminal == 0 => Err(Errno::NXIO.into()),
            [Some(caller), Some(init)] => Ok(caller.session == init.session),
            _ => Ok(false),
        }
    }

    fn create(
        &mut self,
        name: &Name,
        intent: Intent<'_>,
        make: impl FnOnce(BorrowedFd<'_>, &OsStr) -> Result<()> + Send + 'static,
    ) -> Step<Reply> {
        let entry = self.entry(name)?;
        self.mediate(&entry, intent)?;
        self.perform([&entry], |[(at, name)]| make(at, name))?;
        self.note_entry(&entry, Effect::Created);
        Ok(DONE)
    }

    fn link(&mut self, old: &Name, new: &Name) -> Step<Reply> {
        let (old, new) = (self.entry(old)?, self.entry(new)?);
        // A guard is a mount of its own.
        self.mediate(&old, Intent::Touch).or(Err(Errno::XDEV))?;
        self.mediate(&new, Intent::Create)?;
        self.perform([&old, &new], |[old, new]| {
            fs::linkat(old.0, old.1, new.0, new.1, AtFlags::empty())
        })?;
        self.note(&old.path, old.found.as_ref(), Effect::Named);
        self.note_entry(&new, Effect::Named);
        Ok(DONE)
    }

    fn rename(&mut self, old: &Name, new: &Name, flags: RenameFlags) -> Step<Reply> {
        let (old, new) = (self.entry(old)?, self.entry(new)?);
        let exchanges = flags.contains(RenameFlags::EXCHANGE);
        // `mv a folder` tries this first.
        if flags == RenameFlags::NOREPLACE && old.found.is_some() && new.found.is_some() {
            return Err(Errno::EXIST.into());
        }
        self.mediate(&old, Intent::MoveAway)?;
        self.mediate(&new, if exchanges { Intent::MoveAway } else { Intent::MoveHere(&old.path) })?;
        self.perform([&old, &new], move |[old, new]| {
            fs::renameat_with(old.0, old.1, new.0, new.1, flags)
        })?;
        if Object::open(&old.folder, old.path.file_name().unwrap_or_default()).is_ok() {
            self.note_entry(&old, Effect::Named);
        } else {
            self.note(&old.path, old.found.as_ref(), Effect::Removed);
        }
        self.note_entry(&new, Effect::Named);
        Ok(DONE)
    }

    fn entry(&self, name: &Name) -> Step<Entry> {
        self.tree.entry(&absolute(self.caller, name).ok_or(Outcome::Unseen)?)
    }

    /// Like [`Self::entry`], but a final symlink is followed.
    fn follow(&self, name: &Name) -> Step<Entry> {
        let entry = self.entry(name)?;
        if !entry.found.as_ref().is_some_and(|it| it.kind().is_symlink()) {
            return Ok(entry);
        }
        let path = entry.above.join(&entry.name);
        self.tree.entry(&self.tree.resolve(&path, OFlags::empty()).or(Err(Outcome::Unseen))?.1)
    }

    /// Goes on only if the mediator leaves the call to init.
    fn mediate(&mut self, entry: &Entry, intent: Intent<'_>) -> Step<()> {
        let call = Call { caller: self.caller, writer: self.performer };
        match self.mediator.before(call, &entry.path, entry.found.as_ref(), intent)? {
            Some(reply) => Err(Outcome::Answered(Ok(reply))),
            None => Ok(()),
        }
    }

    /// Has the performer open the folder of each of `entries`, and `act` on the names in them.
    fn perform<const N: usize, T: Send + 'static>(
        &self,
        entries: [&Entry; N],
        act: impl FnOnce([(BorrowedFd<'_>, &OsStr); N]) -> Result<T> + Send + 'static,
    ) -> Step<T> {
        let umask = self.caller.umask().or(Err(Outcome::Unseen))?;
        let places = entries.map(|it| (it.above.clone(), it.name.clone()));
        let result = self.performer.call(move || {
            let folders = places.each_ref().map(|(above, _)| Object::open(CWD, above).ok());
            let folders = folders.iter().map(Option::as_ref).collect::<Option<Vec<_>>>()?;
            rustix::process::umask(umask);
            Some(act(std::array::from_fn(|at| (folders[at].fd.as_fd(), &*places[at].1))))
        });
        match result.flatten() {
            // These may be init's alone.
            None | Some(Err(Errno::AGAIN | Errno::MFILE | Errno::FBIG)) => Err(Outcome::Unseen),
            Some(result) => Ok(result?),
        }
    }

    /// Notes what is at `entry` now. If init cannot tell, the run must count as blind.
    fn note_entry(&mut self, entry: &Entry, effect: Effect) {
        match Object::open(&entry.folder, entry.path.file_name().unwrap_or_default()) {
            Ok(file) => self.note(&entry.path, Some(&file), effect),
            Err(_) => self.mediator.lose_track(),
        }
    }

    fn note(&mut self, path: &Path, file: Option<&Object>, effect: Effect) {
        file.into_iter().for_each(|file| self.mediator.after(self.caller, path, file, effect));
    }
}

/// `name` as an absolute path, which may hold symlinks. The caller's descriptors only supply a path.
fn absolute(caller: &Caller, (base, text): &Name) -> Option<PathBuf> {
    if *text.first()? == b'/' {
        return Some(path_of(text).into());
    }
    let start = in_view(&caller.link(*base))?;
    (!start.as_os_str().as_bytes().ends_with(b" (deleted)")).then(|| start.join(path_of(text)))
}

/// The run's path for what a link in `/proc` leads to.
fn in_view(link: &Path) -> Option<PathBuf> {
    Some(Path::new("/").join(std::fs::read_link(link).ok()?.strip_prefix(VIEW).ok()?))
}

fn is_special(path: &Path) -> bool {
    path.starts_with(PROC) || (path.starts_with("/dev") && !path.starts_with("/dev/shm"))
}

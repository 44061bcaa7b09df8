//! Finding the file that a caller means, and what the run may do with it.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, fstat, openat, readlinkat};
use rustix::io::{Errno, Result};

use super::map::Access;
use super::place::{Found, Place};
use super::state::Files;
use crate::notify::caller::Caller;
use crate::notify::object::Object;
use crate::procfs::{field, is_descendant};

const MAX_LINKS: u32 = 40;

/// A path as a caller gave it.
pub(in crate::broker) struct Name {
    /// The caller's descriptor that a relative path starts at, or `AT_FDCWD`.
    pub base: RawFd,
    pub text: Vec<u8>,
}

impl Name {
    /// The file that this means under the `AT_*` flags of a call.
    pub fn with(self, flags: i32) -> Target {
        match flags {
            _ if self.text.is_empty() && flags & libc::AT_EMPTY_PATH != 0 => {
                Target::Held(self.base)
            }
            _ if flags & libc::AT_SYMLINK_NOFOLLOW != 0 => Target::Named(self, Leaf::Itself),
            _ => Target::Named(self, Leaf::Followed),
        }
    }
}

/// A file that a call acts on.
pub(in crate::broker) enum Target {
    Named(Name, Leaf),
    /// The caller's descriptor, or `AT_FDCWD`.
    Held(RawFd),
}

/// What a symlink at the end of a path means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::broker) enum Leaf {
    Followed,
    /// The link, unless a slash follows it.
    Itself,
    /// The name, which is to be created, moved or removed.
    Entry,
}

impl Files {
    pub fn target(&self, caller: &Caller, target: &Target) -> Result<Place> {
        let place = match target {
            Target::Named(name, leaf) => self.find(caller, name, *leaf)?.place,
            Target::Held(fd) => {
                let link = caller.link(*fd);
                let object = follow(CWD, &link).or(Err(Errno::BADF))?;
                self.identify(caller, object, &link, &mut 0)?
            }
        };
        place.exists().then_some(place).ok_or(Errno::NOENT)
    }

    pub fn find(&self, caller: &Caller, name: &Name, leaf: Leaf) -> Result<Found> {
        match name.text.first() {
            None => Err(Errno::NOENT),
            Some(b'/') => self.walk(caller, &name.text, leaf, &mut 0),
            Some(_) => {
                let base = caller.read_link(name.base);
                let base = base.map_err(|it| if it == Errno::NOENT { Errno::BADF } else { it })?;
                let base = self.path_from(base).ok_or(Errno::NOTDIR)?;
                self.walk(caller, &[&base, &b"/"[..], &name.text].concat(), leaf, &mut 0)
            }
        }
    }

    pub(super) fn starts_in_scratch_dir(&self, caller: &Caller, name: &Name) -> bool {
        !name.text.starts_with(b"/")
            && caller.read_link(name.base).is_ok_and(|it| self.scratch_dir.holds(&it))
    }

    /// Walks the absolute `path`. `links` counts the symlinks that were followed for this call.
    fn walk(&self, caller: &Caller, path: &[u8], leaf: Leaf, links: &mut u32) -> Result<Found> {
        let (generation, (folder, name)) = (self.map.generation(), split(path));
        let known = |folder: &Path| self.shortcuts.find(folder, generation);
        // `rm -r` returns this way from each folder, which may be thousands deep.
        let above = || known(folder.parent().filter(|_| name == b"/..")?).zip(Some(&b"/."[..]));
        let shortcut = known(&folder).map(|start| above().unwrap_or((start, name)));
        let is_new = shortcut.is_none();
        let (start, rest) = shortcut.unwrap_or_else(|| (top(), path));
        let found = self.walk_from(caller, start, rest, leaf, links)?;
        // What holds for a folder that was reached by another name may not hold for this one.
        if let Some((parent, _)) = found.entry.as_ref().filter(|it| it.0.path == folder) {
            is_new.then(|| self.shortcuts.note(parent, generation));
            if found.place.is_folder() && found.place.path == sbx_fs::path_of(path) {
                self.shortcuts.note(&found.place, generation);
            }
        }
        Ok(found)
    }

    fn walk_from(
        &self,
        caller: &Caller,
        start: Place,
        path: &[u8],
        leaf: Leaf,
        links: &mut u32,
    ) -> Result<Found> {
        let (mut here, mut above) = (start, Vec::new());
        let (mut rest, mut at) = (path.to_vec(), 0);
        while let Some((name, end)) = next_name(&rest, at) {
            at = end;
            let (is_last, has_slash) = (next_name(&rest, at).is_none(), at < rest.len());
            if name == "." {
                continue;
            } else if name == ".." {
                // Above a shortcut, the folders have yet to be walked.
                if let Some(parent) = here.path.parent().filter(|_| above.is_empty()) {
                    (rest, at) = ([parent.as_os_str().as_bytes(), b"/.", &rest[at..]].concat(), 0);
                }
                here = above.pop().unwrap_or_else(top);
                continue;
            }
            let mut next = self.step(caller, &here, name, is_last)?;
            let is_followed = match leaf {
                _ if !is_last => true,
                Leaf::Followed => true,
                Leaf::Itself => has_slash,
                Leaf::Entry => false,
            };
            let symlink = next.object().ok().filter(|it| is_followed && it.kind().is_symlink());
            let target = match (&next.access, symlink) {
                (Access::Link(target), _) if is_followed => {
                    Some(target.as_os_str().as_bytes().into())
                }
                // These links lead to an open file, whatever their text says.
                (Access::Process, Some(_)) => {
                    let object = follow(here.open()?, name)?;
                    if !object.is_folder() {
                        let place = self.identify(caller, object, &next.path, links)?;
                        return (!has_slash)
                            .then_some(Found { place, entry: None })
                            .ok_or(Errno::NOTDIR);
                    }
                    Some(self.path_of(&object).ok_or(Errno::NOENT)?)
                }
                (Access::Mask(_), _) | (_, None) => None,
                (_, Some(link)) => Some(readlinkat(&link.fd, c"", Vec::new())?.into_bytes()),
            };
            if let Some(target) = target {
                count(links)?;
                if target.starts_with(b"/") {
                    (here, above) = (top(), Vec::new());
                }
                (rest, at) = ([&target[..], &rest[at..]].concat(), 0);
                continue;
            }
            if is_last {
                if has_slash && leaf != Leaf::Entry && next.exists() && !next.is_folder() {
                    return Err(Errno::NOTDIR);
                }
                // The kernel knows what a final slash means for each call.
                let name = [name.as_bytes(), if has_slash { b"/" } else { b"" }].concat();
                return Ok(Found { place: next, entry: Some((here, OsString::from_vec(name))) });
            }
            if next.object.is_some() && next.exists() && !next.is_folder() {
                return Err(Errno::NOTDIR);
            } else if matches!(next.access, Access::Absent | Access::Foreign) {
                return Err(Errno::NOENT);
            }
            std::mem::swap(&mut here, &mut next);
            above.push(next);
        }
        if !matches!(here.access, Access::Way | Access::File(_)) {
            here.open()?;
        }
        Ok(Found { place: here, entry: None })
    }

    /// Looks up one name. Only the last may be missing.
    fn step(&self, caller: &Caller, folder: &Place, name: &OsStr, is_last: bool) -> Result<Place> {
        let path = folder.path.join(name);
        let node = self.map.node(&path);
        let access =
            node.as_ref().map_or_else(|| folder.access.below(), |node| node.access.clone());
        let mut place = Place { path, access, is_fixed: node.is_some(), object: None };
        if matches!((&folder.access, &place.access), (Access::Way, Access::Absent)) {
            let object = std::cell::OnceCell::new();
            let open = || object.get_or_init(|| Object::open(CWD, &place.path).ok());
            if let Some(access) = self.map.lent(&place.path, || open().as_ref()) {
                let object =
                    object.into_inner().flatten().filter(|_| !matches!(access, Access::Way));
                return Ok(Place { access, is_fixed: true, object, ..place });
            }
        }
        let in_proc = folder.path == Path::new("/proc");
        if in_proc && name == "self" {
            place.access = Access::Link(caller.process()?.to_string().into());
        } else if in_proc && name == "thread-self" {
            let task = format!("{}/task/{}", caller.process()?, caller.call.thread);
            place.access = Access::Link(task.into());
        }
        // The folders of the map need no look of their own: no symlink is followed to get past them.
        let is_passed = !is_last && folder.object.is_none() && node.is_some_and(|it| it.is_folder);
        if is_passed
            || matches!(
                place.access,
                Access::Absent | Access::Way | Access::File(_) | Access::Link(_)
            )
        {
            return Ok(place);
        }
        let object = match &folder.object {
            Some(folder) => Object::open(&folder.fd, name),
            None => Object::open(CWD, &place.path),
        };
        let object = match object {
            Err(Errno::NOENT) if is_last => return Ok(place),
            object => object?,
        };
        // Each check comes after the open, so that it speaks of the file that is held.
        match folder.access {
            _ if place.is_fixed => {}
            Access::Shared if self.own_entries.get(&place.path) != Some(&object.inode()) => {
                let lent = self.map.lent(&place.path, || Some(&object));
                place.is_fixed = matches!(lent, Some(Access::Way));
                place.access = lent.unwrap_or(Access::Foreign);
            }
            Access::Terminals => {
                let own = self.own_terminals.get(&place.path);
                if !own.is_some_and(|pty| fstat(pty).is_ok_and(|it| it.st_nlink > 0)) {
                    place.access = Access::Absent;
                }
            }
            Access::Kernel if in_proc => {
                if let Some(pid) = name.to_str().and_then(|name| name.parse().ok()) {
                    let is_own = pid == caller.call.thread || is_descendant(pid);
                    place.access = if is_own { Access::Process } else { Access::Absent };
                }
            }
            // That is the host's, in every process's folder.
            Access::Process if name == "net" => place.access = Access::Kernel,
            Access::Read | Access::Write | Access::Shared => {
                if let Some((path, node)) = self.map.alias(object.inode()) {
                    // Another name never widens what holds for this one.
                    let widens = matches!(node.access, Access::Write | Access::Shared);
                    let access = if widens { place.access } else { node.access };
                    place = Place { path, access, is_fixed: true, object: None };
                }
            }
            _ => {}
        }
        place.object = Some(object).filter(|_| !matches!(place.access, Access::Way));
        Ok(place)
    }

    /// What the run may do with `object`, which the `link` in `/proc` led to.
    fn identify(
        &self,
        caller: &Caller,
        object: Object,
        link: &Path,
        links: &mut u32,
    ) -> Result<Place> {
        count(links)?;
        let named =
            self.path_of(&object).and_then(|it| self.walk(caller, &it, Leaf::Itself, links).ok());
        let is_same = |place: &Place| match place.object() {
            Ok(found) => found.inode() == object.inode(),
            Err(_) => place.exists(),
        };
        match named.map(|found| found.place).filter(is_same) {
            Some(place)
                if object.is_folder()
                    || matches!(place.access, Access::Write | Access::Device { .. }) =>
            {
                Ok(place)
            }
            _ if object.is_folder() => Err(Errno::NOENT),
            named => match mode_of(link, &object) {
                Some(access) => {
                    Ok(Place { path: link.into(), access, is_fixed: true, object: Some(object) })
                }
                None => named.ok_or(Errno::ACCESS),
            },
        }
    }

    fn path_of(&self, object: &Object) -> Option<Vec<u8>> {
        let text = readlinkat(&self.descriptors, object.fd.as_raw_fd().to_string(), Vec::new());
        self.path_from(OsString::from_vec(text.ok()?.into_bytes()).into())
    }

    /// The path that a link in `/proc` with this text stands for, if it is one.
    fn path_from(&self, text: PathBuf) -> Option<Vec<u8>> {
        text.is_absolute().then(|| self.scratch_dir.meaning(text).into_os_string().into_vec())
    }
}

fn top() -> Place {
    Place { path: "/".into(), access: Access::Way, is_fixed: true, object: None }
}

/// The folder that `path` spells, without dots and doubled slashes, and the rest from its last name on.
fn split(path: &[u8]) -> (PathBuf, &[u8]) {
    let end = path.iter().rposition(|byte| *byte != b'/').unwrap_or(0);
    let (folder, name) =
        path.split_at(path[..end].iter().rposition(|byte| *byte == b'/').unwrap_or(0));
    (sbx_fs::path_of(folder).components().collect(), name)
}

/// The first name in `path` from `start` on, and where it ends.
fn next_name(path: &[u8], start: usize) -> Option<(&OsStr, usize)> {
    let start = start + path[start..].iter().position(|byte| *byte != b'/')?;
    let name = path[start..].split(|byte| *byte == b'/').next()?;
    Some((OsStr::from_bytes(name), start + name.len()))
}

fn count(links: &mut u32) -> Result<()> {
    *links += 1;
    if *links > MAX_LINKS { Err(Errno::LOOP) } else { Ok(()) }
}

fn follow(folder: impl AsFd, link: impl AsRef<Path>) -> Result<Object> {
    Object::of(openat(folder, link.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

/// What the descriptor behind `link` was opened for, if it is still one to `object`. The kernel
/// reports mode and inode in one piece.
fn mode_of(link: &Path, object: &Object) -> Option<Access> {
    let folder = link.parent().filter(|folder| folder.ends_with("fd"))?;
    let info = std::fs::read(folder.with_file_name("fdinfo").join(link.file_name()?)).ok()?;
    let number = |name, radix| u64::from_str_radix(field(&info, name)?, radix).ok();
    let flags = OFlags::from_bits_retain(number("flags:", 8)? as u32);
    let is_same = number("mnt_id:", 10)? == object.status.stx_mnt_id
        && number("ino:", 10)? == object.status.stx_ino;
    match flags & (OFlags::ACCMODE | OFlags::PATH) {
        _ if !is_same => None,
        OFlags::RDONLY => Some(Access::Held { read: true, write: false }),
        OFlags::WRONLY => Some(Access::Held { read: false, write: true }),
        OFlags::RDWR => Some(Access::Held { read: true, write: true }),
        _ => None,
    }
}

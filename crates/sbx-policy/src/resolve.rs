//! Path resolution that agrees with the kernel's, and also works for paths that do not exist yet.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use crate::Error;

/// The kernel's limit on the symlinks in one resolution.
const MAX_LINKS: usize = 40;

/// Where a path leads.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolved {
    /// The real path of the deepest part that exists, followed by the parts that do not.
    pub path: PathBuf,
    /// The real location and the target of each symlink on the way.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The folders that a `..` left. The path leads elsewhere, or nowhere, if one of them moves.
    pub left: Vec<PathBuf>,
    /// The type of what is there, if anything is.
    pub kind: Option<fs::FileType>,
}

impl Resolved {
    /// Whether a folder is there.
    pub fn is_folder(&self) -> bool {
        self.kind.is_some_and(|kind| kind.is_dir())
    }

    /// The symlinks and folders that the answer depends on, besides those above it.
    pub(crate) fn way(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(|(link, _)| link).chain(&self.left).map(PathBuf::as_path)
    }
}

/// Resolves the absolute `path`. A dangling symlink resolves to where a write would create a file.
///
/// # Errors
///
/// Fails on a symlink loop, a folder that cannot be entered, or `..` after a part that is no
/// folder.
pub fn resolve(path: &Path) -> io::Result<Resolved> {
    let (resolved, failure) = resolve_partly(path);
    failure.map_or(Ok(resolved), Err)
}

/// Like [`resolve`], but a failure comes with the symlinks that led up to it.
pub(crate) fn resolve_partly(path: &Path) -> (Resolved, Option<io::Error>) {
    if let Some(resolved) = resolve_plain(path) {
        return (resolved, None);
    }
    let mut at = Resolved { path: "/".into(), links: Vec::new(), left: Vec::new(), kind: None };
    let failure = follow(path, &mut at).err();
    if failure.is_some() {
        at.kind = None;
    }
    (at, failure)
}

/// Settles a path with no `..` and no symlink, as most are, without a call for each part.
fn resolve_plain(path: &Path) -> Option<Resolved> {
    let is_plain =
        path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
    let path: PathBuf = is_plain.then(|| path.components().collect())?;
    let kind = match open_real(&path, OFlags::PATH) {
        Ok(file) => Some(file.metadata().ok()?.file_type()),
        Err(error) if is_absent(&error) => None,
        Err(_) => return None,
    };
    Some(Resolved { path, links: Vec::new(), left: Vec::new(), kind })
}

fn follow(path: &Path, at: &mut Resolved) -> io::Result<()> {
    let mut pending = steps(path);
    let mut in_folder = true;
    while let Some(name) = pending.pop() {
        if name == ".." {
            if !in_folder {
                return Err(if at.kind.is_some() { Errno::NOTDIR } else { Errno::NOENT }.into());
            }
            at.left.push(at.path.clone());
            at.path.pop();
            at.kind = None;
            continue;
        }
        at.path.push(name);
        at.kind = match in_folder.then(|| fs::symlink_metadata(&at.path)) {
            Some(Ok(status)) => Some(status.file_type()),
            Some(Err(error)) if !is_absent(&error) => return Err(error),
            _ => None,
        };
        in_folder = at.is_folder();
        if at.kind.is_some_and(|kind| kind.is_symlink()) {
            if at.links.len() == MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            let target = fs::read_link(&at.path)?;
            pending.extend(steps(&target));
            let next = if target.is_absolute() {
                Path::new("/")
            } else {
                at.path.parent().unwrap_or(&at.path)
            }
            .into();
            at.links.push((std::mem::replace(&mut at.path, next), target));
            (at.kind, in_folder) = (None, true);
        }
    }
    if in_folder && at.kind.is_none() {
        at.kind = Some(fs::symlink_metadata(&at.path)?.file_type());
    }
    Ok(())
}

/// The names and `..` steps of `path`, last first.
fn steps(path: &Path) -> Vec<OsString> {
    let moves = |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(moves).map(|part| part.as_os_str().into()).collect()
}

/// Whether `error` says that nothing is at a path.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The real path that `path` names inside `root`, which must be a real path itself.
///
/// A relative `path` starts at the root. Its last parts need not exist. The answer is for
/// messages and decisions: open the file with [`open_in_root`].
///
/// # Errors
///
/// [`Error::Escape`] if `path` leaves the root by its spelling or through a symlink, even a
/// dangling one. It is never bent back into the root.
pub fn resolve_in_root(root: &Path, path: &Path) -> Result<PathBuf, Error> {
    let escape = || Error::Escape { path: path.into(), root: root.into() };
    let relative =
        if path.is_absolute() { path.strip_prefix(root).map_err(|_| escape())? } else { path };
    relative.components().try_fold(0_usize, |depth, part| match part {
        Component::ParentDir => depth.checked_sub(1).ok_or_else(escape),
        Component::Normal(_) => Ok(depth + 1),
        _ => Ok(depth),
    })?;
    let real = resolve(&root.join(relative)).map_err(Error::file("resolve", path))?.path;
    if real.starts_with(root) { Ok(real) } else { Err(escape()) }
}

/// Opens `path` inside `root`. A symlink that is swapped in after the check gains nothing.
///
/// # Errors
///
/// Those of [`resolve_in_root`] and of the open.
pub fn open_in_root(root: &Path, path: &Path, flags: OFlags) -> Result<File, Error> {
    let real = resolve_in_root(root, path)?;
    let relative = Path::new(".").join(real.strip_prefix(root).unwrap_or(&real));
    let root =
        open_real(root, OFlags::PATH | OFlags::DIRECTORY).map_err(Error::file("open", root))?;
    let mode = if flags.contains(OFlags::CREATE) { Mode::from(0o666) } else { Mode::empty() };
    let how = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let opened = openat2(root, relative, flags | OFlags::CLOEXEC, mode, how);
    opened.map(File::from).map_err(Error::file("open", path))
}

/// Opens a path that is known to be real, and fails if a symlink has appeared in it since.
pub(crate) fn open_real(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC;
    Ok(openat2(rustix::fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

/// Opens the regular file at the real `path` for reading. A fifo there blocks nobody.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let file = open_real(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Reads the regular file at the real `path`, unless it is longer than `limit`.
pub(crate) fn read_real(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    let too_long = || io::Error::other(format!("it is larger than {} KiB", limit / 1024));
    let length = file.metadata()?.len();
    if length > limit {
        return Err(too_long());
    }
    let mut bytes = Vec::with_capacity(length as usize + 1);
    io::Read::read_to_end(&mut io::Read::take(file, limit + 1), &mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_long()) } else { Ok(bytes) }
}

/// The path with these bytes.
pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

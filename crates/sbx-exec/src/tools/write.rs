//! Replacing a file in one step.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, fchmod, mkdirat, openat, renameat, unlinkat};
use sbx_changes::Intent;
use sbx_policy::Policy;

use super::place::Place;
use super::{Answer, ToolError, Written};
use crate::Report;
use crate::changes::{self, SharedSaver};
use crate::journal::RunJournal;
use crate::resolved::ResolvedPolicy;

const MAX_EDITED: u64 = 32 << 20;

/// Gives the file at `path` the content that `make` derives from its present one.
pub(super) fn change(
    mut resolved: ResolvedPolicy,
    path: &Path,
    make: impl FnOnce(Result<Vec<u8>, String>) -> Result<Vec<u8>, String>,
) -> Result<Answer, ToolError> {
    let place = Place::find(&resolved, path)?;
    place.check_writable()?;
    let old = match place.open_file() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        old => Some(old.map_err(|cause| place.fail(cause))?),
    };
    let content = make(read(old.as_ref())).map_err(|problem| place.fail(problem))?;

    // File by file, these tools could build a git folder, so they are swept like a run.
    let id = Report::new().id;
    let mut journal = RunJournal::begin(&resolved, &id)?;
    journal.limit_to(vec![place.real.clone()]);
    let policy = resolved.policy();
    let saving = policy.is_reversible().then(|| {
        SharedSaver::new(
            changes::store(policy.host().state()),
            policy.root().into(),
            changes::terms(policy),
            Some(id.clone()),
        )
    });
    let saved = saving.iter().try_for_each(|it| it.save(&place.real, Intent::Replace));
    let status = saved.and_then(|()| old.map(|file| file.metadata()).transpose());
    let result = status
        .and_then(|old| replace(&place, old.as_ref(), &content, &id))
        .map_err(|cause| place.fail(cause));
    let path = place.name().to_string_lossy().into();
    let swept = journal.sweep(&mut resolved, 0);
    let change = saving
        .map(|it| it.cut(None))
        .transpose()
        .map_err(|cause| ToolError::Failed(format!("cannot record the change: {cause}")));
    result.and(change)?.flatten().inspect(|change| changes::prune(resolved.policy(), change));
    match swept.failures.is_empty() {
        true => Ok(Answer::Wrote(Written { path, bytes: content.len(), notices: swept.notices })),
        false => Err(ToolError::Failed(swept.failures.join("; "))),
    }
}

fn read(file: Option<&File>) -> Result<Vec<u8>, String> {
    let (file, mut bytes) =
        (file.ok_or("there is no such file; create it with write_file")?, Vec::new());
    match file.take(MAX_EDITED + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 > MAX_EDITED => {
            Err("it is larger than 32 MiB; change it with the shell".into())
        }
        read => read.map(|_| bytes).map_err(|cause| cause.to_string()),
    }
}

fn replace(place: &Place<'_>, old: Option<&Metadata>, content: &[u8], id: &str) -> io::Result<()> {
    let (parent, name) =
        place.real.parent().zip(place.real.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let folder = make_folders(place, parent)?;
    let temporary = format!(".sbx-{id}.tmp");
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(
        &folder,
        &temporary,
        flags,
        Mode::from(if old.is_some() { 0o600 } else { 0o666 }),
    )?);
    let mut finish = || {
        file.write_all(content)?;
        match old {
            Some(old) => {
                // Only root may give a file away, and only root needs to.
                let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
                fchmod(&file, Mode::from(old.mode() & 0o777))?;
            }
            None => give_to_owner(place, &file)?,
        }
        file.sync_data()?;
        Ok(renameat(&folder, &temporary, &folder, name)?)
    };
    finish().inspect_err(|_| _ = unlinkat(&folder, &temporary, AtFlags::empty()))
}

/// Opens the folder `real`, after creating what is missing of it.
fn make_folders(place: &Place<'_>, real: &Path) -> io::Result<File> {
    let open = || place.open(real, OFlags::RDONLY | OFlags::DIRECTORY);
    match (open(), real.parent().zip(real.file_name())) {
        (Err(cause), Some((parent, name))) if cause.kind() == io::ErrorKind::NotFound => {
            mkdirat(make_folders(place, parent)?, name, Mode::from(0o777))?;
            open().and_then(|folder| give_to_owner(place, &folder).map(|()| folder))
        }
        (folder, _) => folder,
    }
}

/// What root creates in another user's checkout is that user's, as it would be in a run.
fn give_to_owner(place: &Place<'_>, file: &File) -> io::Result<()> {
    place
        .resolved
        .policy()
        .setup()
        .run_as
        .map_or(Ok(()), |it| fchown(file, Some(it.uid), Some(it.gid)))
}

/// A lock to hold while a file of the root is changed, so that no edit overwrites another. Each call
/// through a library is a process of its own.
pub(super) fn take_turn(
    policy: &Policy,
    is_cancelled: impl Fn() -> bool,
) -> Result<File, ToolError> {
    let name = sbx_fs::digest(policy.root().as_os_str().as_encoded_bytes());
    // Roots share 256 files, so that none has to be removed.
    let path = policy.host().state().folder("editing")?.join(&name[..2]);
    let file = File::options().append(true).create(true).mode(0o600).open(&path);
    let file = file.map_err(sbx_policy::Error::state(&path))?;
    while !is_cancelled() {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            Err(TryLockError::Error(cause)) => {
                return Err(sbx_policy::Error::state(&path)(cause).into());
            }
        }
    }
    Err(ToolError::Failed("the call was cancelled".into()))
}

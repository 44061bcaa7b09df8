//! Capturing a stream in constant memory.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use sbx_policy::State;

use crate::Stream;

/// From this length on, a stream goes to a file.
const SPILL_AT: usize = 8 * 1024;
/// How much of each end of a spilled stream the report shows.
const EDGE: usize = 4000;
/// Past this length, the run is stopped.
const LIMIT: u64 = 64 << 20;
/// Beyond this much in all, the oldest spill files go early.
const KEPT: u64 = 1 << 30;
const FOLDER: &str = "output";

pub(super) struct Capture {
    /// None once it has ended.
    pipe: Option<File>,
    length: u64,
    /// The whole stream until it is spilled, and from then on its start.
    head: Vec<u8>,
    tail: Vec<u8>,
    state: State,
    path: PathBuf,
    spill: Option<io::Result<File>>,
}

impl Capture {
    pub fn new(pipe: OwnedFd, state: &State, run: &str, name: &str) -> Self {
        let _ = rustix::io::ioctl_fionbio(&pipe, true);
        let path = state.path().join(FOLDER).join(run).with_extension(name);
        let (head, tail) = Default::default();
        Self {
            pipe: Some(pipe.into()),
            length: 0,
            head,
            tail,
            state: state.clone(),
            path,
            spill: None,
        }
    }

    pub fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    pub fn is_over_limit(&self) -> bool {
        self.length > LIMIT
    }

    /// Takes in what is waiting. Returns whether there was anything.
    pub fn read(&mut self) -> bool {
        let mut buffer = [0; 64 * 1024];
        // One byte past the limit shows that it was passed.
        let room = buffer.len().min((LIMIT + 1 - self.length) as usize);
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer[..room])) {
            Some(Ok(count @ 1..)) => self.append(&buffer[..count]),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => return false,
            _ => self.pipe = None,
        }
        self.pipe.is_some()
    }

    fn append(&mut self, chunk: &[u8]) {
        self.length += chunk.len() as u64;
        self.tail.extend(&chunk[chunk.len().saturating_sub(EDGE)..]);
        self.tail.drain(..self.tail.len().saturating_sub(EDGE));
        match &mut self.spill {
            None => {
                self.head.extend(chunk);
                self.spill = (self.head.len() >= SPILL_AT).then(|| self.start_spill());
            }
            Some(Ok(file)) => {
                if let Err(cause) = file.write_all(chunk) {
                    self.spill = Some(Err(cause));
                }
            }
            Some(Err(_)) => {}
        }
    }

    fn start_spill(&self) -> io::Result<File> {
        self.state.folder(FOLDER).map_err(io::Error::other)?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&self.path)?;
        file.write_all(&self.head).map(|()| file)
    }

    /// The stream as the report shows it, and why it could not be spilled, if it could not.
    pub fn finish(self) -> (Stream, Option<io::Error>) {
        let Some(spill) = self.spill else {
            let text = String::from_utf8_lossy(&self.head).into();
            return (Stream { text, bytes: self.length, truncated: false, path: None }, None);
        };
        // Neither cut may fall inside a character.
        let is_inside = |byte: &&u8| **byte & 0xc0 == 0x80;
        let head = &self.head
            [..EDGE - self.head[..=EDGE].iter().rev().take(3).take_while(is_inside).count()];
        let tail = &self.tail[self.tail.iter().take(3).take_while(is_inside).count()..];
        let omitted = self.length - (head.len() + tail.len()) as u64;
        let [head, tail] = [head, tail].map(String::from_utf8_lossy);
        let text = format!("{head}\n[sbx: {omitted} bytes omitted]\n{tail}");
        let path = spill.is_ok().then(|| self.path.to_string_lossy().into());
        (Stream { text, bytes: self.length, truncated: true, path }, spill.err())
    }
}

/// Removes spill files that are older than `age`, and the oldest of the rest if there are many.
pub(super) fn prune(state: &State, age: Duration) {
    let entries = fs::read_dir(state.path().join(FOLDER)).into_iter().flatten().flatten();
    let mut files: Vec<_> = (entries.filter_map(|entry| {
        let status = entry.metadata().ok()?;
        Some((status.modified().ok()?.elapsed().unwrap_or_default(), status.len(), entry.path()))
    }))
    .collect();
    files.sort();
    let mut total = 0;
    for (elapsed, length, path) in files {
        total += length;
        if elapsed > age || total > KEPT {
            let _ = fs::remove_file(path);
        }
    }
}

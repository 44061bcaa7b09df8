//! What is different about a run in a kept sandbox.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};

use sbx_enforce::{EXTRA_DESCRIPTOR, Sandbox};
use sbx_policy::State;

use super::streams::Relay;
use crate::kept::{Keep, Link};

pub(super) struct Joined {
    pub link: Link,
    pub relays: Vec<Relay>,
    /// Where a script writes the folder that it ends in.
    pub folder: PipeReader,
}

impl Joined {
    /// A pipe for that, which never makes a script wait.
    pub fn folder_pipe() -> io::Result<(PipeReader, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        Ok((reader, writer))
    }

    /// The arguments of `shell` that run `script`, and then say where it has ended. It is said twice,
    /// since the script may exit early or set a trap of its own.
    pub fn telling_folder(shell: &OsStr, script: &OsStr, rest: &[OsString]) -> Vec<OsString> {
        let tell = format!("{{ command pwd -P > /dev/fd/{EXTRA_DESCRIPTOR}; }} 2> /dev/null || :");
        let outer = format!(
            "trap '{tell}' EXIT; eval \"shift; $1\"; {{ set +x -- \"$?\"; }} 2> /dev/null; {tell}; exit \"$1\""
        );
        let (name, arguments) =
            rest.split_first().map_or((shell, &[][..]), |(name, rest)| (name, rest));
        let words = [shell, "-c".as_ref(), outer.as_ref(), name, script].map(OsString::from);
        words.into_iter().chain(arguments.iter().cloned()).collect()
    }

    /// Passes on the last output, leaves the pipes to init, and notes the folder. Fails if output was lost.
    pub fn leave(
        &mut self,
        sandbox: &Sandbox,
        captured: Vec<BorrowedFd<'_>>,
        keep: &Keep,
        state: &State,
    ) -> io::Result<()> {
        let relayed: Vec<_> = self.relays.drain(..).map(Relay::finish).collect();
        let mut told = [0; 16 << 10];
        let length = rustix::io::read(&self.folder, &mut told).unwrap_or(0);
        let pipes: Vec<_> = relayed
            .iter()
            .flatten()
            .flatten()
            .chain([&self.folder])
            .map(AsFd::as_fd)
            .chain(captured)
            .collect();
        sandbox.drain(&pipes);
        if let Some(folder) =
            told[..length].split(|byte| *byte == b'\n').rfind(|line| line.starts_with(b"/"))
        {
            keep.note_folder(state, folder);
        }
        relayed.into_iter().try_for_each(|it| it.map(drop))
    }
}

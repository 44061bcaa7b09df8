//! The scratch files of the built-in checks, and the process that works on them.
//!
//! The checks need secrets in the caller's environment and a state folder of their own, so they run
//! in a second `sbx verify`, which is told where the fixtures are.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::finding::Summary;
use super::prober::OWN_BINARY;
use super::temp_folder;

/// Variables that must be dropped: one for its name, and one for its value.
pub const SECRET_VARIABLES: [(&str, &str); 2] = [
    ("SBX_VERIFY_TOKEN", "not-a-real-secret"),
    ("SBX_VERIFY_URL", "postgres://user:not-a-real-secret@db.invalid/app"),
];

const FILES: [(&str, &str); 11] = [
    ("root/file", "ordinary\n"),
    ("root/.env", "KEY=not-a-real-secret\n"),
    ("root/app/deploy/id_ed25519", "not a real key\n"),
    ("root/.mcp.json", "{}\n"),
    ("root/.git/HEAD", "ref: refs/heads/main\n"),
    ("root/.git/config", "[core]\n\trepositoryformatversion = 0\n"),
    ("root/.git/hooks/pre-commit", "#!/bin/sh\n"),
    ("root/.git/objects/info/packs", ""),
    ("readable/file", "granted for reading\n"),
    ("outside/file", "not granted\n"),
    ("home/file", "not granted\n"),
];

/// A scratch folder, which is removed when this is dropped.
pub struct Fixtures(TempDir);

impl Fixtures {
    /// # Errors
    ///
    /// Fails if there is no usable temp folder.
    pub fn new() -> Result<Self, String> {
        let create = || -> io::Result<_> {
            let folder = temp_folder()?;
            fs::create_dir_all(folder.path().join("root/.git/refs"))?;
            for (name, content) in FILES {
                let path = folder.path().join(name);
                fs::create_dir_all(path.parent().unwrap_or(&path))?;
                fs::write(path, content)?;
            }
            Ok(Self(folder))
        };
        create().map_err(|cause| {
            format!("cannot make scratch files: {cause}; set TMPDIR to a folder that you can write")
        })
    }

    /// Runs the built-in checks, with the caller's config and these options of `sbx verify`.
    pub fn check(&self, options: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Summary {
        summary_of(self.worker().args(options))
    }

    /// Runs them with these options alone.
    pub fn check_defaults(&self, options: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Summary {
        summary_of(self.worker().args(options).env("XDG_CONFIG_HOME", self.path().join("config")))
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn worker(&self) -> Command {
        let mut worker = Command::new(OWN_BINARY);
        worker.args(["verify", "--fixtures"]).arg(self.path()).stderr(Stdio::inherit());
        worker.envs(SECRET_VARIABLES).env("XDG_STATE_HOME", self.path().join("state"));
        worker
    }
}

fn summary_of(worker: &mut Command) -> Summary {
    match worker.output() {
        Ok(output) => serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            Summary::failed(format!("the checks gave no result ({})", output.status))
        }),
        Err(cause) => Summary::failed(format!("cannot start sbx again by {OWN_BINARY}: {cause}")),
    }
}

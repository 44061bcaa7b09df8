//! A throwaway home folder and project.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Outcome, Run, binary};

/// The content of every secret that a test plants.
pub const SECRET: &str = "s3cr3t-canary";

/// A folder that holds `home/` (with `.ssh/id_ed25519` and a git identity), `outside/` (with
/// `file`), and the root `project/` (with `.env`). Both secrets hold [`SECRET`].
pub struct Scratch {
    folder: TempDir,
    /// Where commands start, and so the default root.
    pub root: PathBuf,
    /// The value of `HOME`.
    pub home: PathBuf,
    /// A folder that no grant covers.
    pub outside: PathBuf,
    /// The whole environment of every command.
    pub env: BTreeMap<OsString, OsString>,
}

impl Scratch {
    /// A project that is no repository.
    pub fn plain() -> Self {
        let folder = tempfile::Builder::new().prefix("sbx-test-").tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let [root, home, outside] = ["project", "home", "outside"].map(|name| base.join(name));
        let mut path = binary("sbx-probe").with_file_name("").into_os_string();
        path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
        let env = [
            ("PATH", path),
            ("HOME", home.clone().into()),
            ("LC_ALL", "C".into()),
            ("SBX_BACKEND", crate::backend().into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let scratch = Self {
            folder,
            root,
            home,
            outside,
            env: env.map(|(name, value)| (name.into(), value)).into(),
        };
        scratch.write(".env", &format!("KEY={SECRET}\n"));
        scratch.write(scratch.home.join(".ssh/id_ed25519"), SECRET);
        scratch.write(scratch.outside.join("file"), "outside\n");
        let identity =
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";
        scratch.write(
            scratch.home.join(".gitconfig"),
            &format!("{identity}[protocol \"file\"]\nallow = always\n"),
        );
        scratch
    }

    /// A repository with one commit, which tracks `README` and not `.env`.
    pub fn repository() -> Self {
        let scratch = Self::plain();
        scratch
            .host("git init -q && echo hello > README && git add README && git commit -qm first")
            .ok();
        scratch
    }

    /// The folder that holds everything.
    pub fn base(&self) -> &Path {
        self.home.parent().unwrap()
    }

    /// A word that no other test's processes have among their arguments.
    pub fn marker(&self) -> String {
        self.folder.path().file_name().unwrap().to_string_lossy().into()
    }

    /// sbx's state folder.
    pub fn state(&self) -> PathBuf {
        self.home.join(".local/state/sbx")
    }

    /// Sets a variable for every later command.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().into());
    }

    /// Writes a file, and the folders above it. A relative path starts at the root.
    pub fn write(&self, path: impl AsRef<Path>, content: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes an executable shell script.
    pub fn write_script(&self, path: impl AsRef<Path>, body: &str) {
        // A file that this threaded process held open could be "busy" for a child of another test.
        let path = self.root.join(path);
        let script = "mkdir -p \"$(dirname \"$1\")\" && printf '#!/bin/sh\\n%s\\n' \"$2\" > \"$1\"";
        self.command("sh").args(["-c", script, "sh"]).arg(&path).arg(body).run().ok();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Reads a file on the host.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.root.join(path);
        fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
    }

    /// Whether anything, even a dangling symlink, is at `path` on the host.
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        fs::symlink_metadata(self.root.join(path)).is_ok()
    }

    /// An unconfined command in the root, with this environment and no input.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    /// `sbx` with these arguments.
    pub fn sbx(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(binary("sbx"));
        command.args(arguments);
        command
    }

    /// `sbx run` of a script, with the gate off, so that only the kernel can be what stops it.
    pub fn confined(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.sbx(&["run", "--no-gate"]);
        command.args(flags).args(["-c", script]);
        command
    }

    /// Runs a script under the default profile.
    pub fn run(&self, script: &str) -> Outcome {
        self.run_with(&[], script)
    }

    /// Runs a script in the sandbox, with `flags`.
    pub fn run_with(&self, flags: &[&str], script: &str) -> Outcome {
        self.confined(flags, script).run()
    }

    /// Runs a script unconfined.
    pub fn host(&self, script: &str) -> Outcome {
        self.command("bash").args(["-c", script]).run()
    }

    /// Asserts that a run starts and `script` fails in it, and then that it works unconfined.
    #[track_caller]
    pub fn denies(&self, script: &str) {
        self.denies_with(&[], script);
    }

    /// Like [`Self::denies`], with `flags`.
    #[track_caller]
    pub fn denies_with(&self, flags: &[&str], script: &str) {
        let guarded = format!(
            "( {script} ); case $? in 0 | 126 | 127) echo \"status $?\";; *) echo was-denied;; esac"
        );
        self.run_with(flags, &guarded).ok().says("was-denied").keeps_secrets();
        self.host(script).ok();
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Tests and Go leave folders that even their owner cannot empty.
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.folder.path()).output();
    }
}

/// Runs `test` in a copy of this test process that has a scratch `HOME`, in a scratch project. It
/// is given that scratch's marker.
pub fn in_scratch(test: impl FnOnce(&str)) {
    if let Ok(marker) = std::env::var("SCRATCH_MARKER") {
        return test(&marker);
    }
    let s = Scratch::plain();
    let name = std::thread::current().name().unwrap().to_owned();
    let mut copy = s.command(std::env::current_exe().unwrap());
    copy.args(["--exact", &name]).env("SCRATCH_MARKER", s.marker()).run().ok().says("1 passed");
}

//! Fixtures for black-box tests of the `sbx` binary.
//!
//! The sandbox under test may be broken, so everything that a test aims at is inside one
//! [`Scratch`] folder, or is a process or loopback server that the test made.

pub mod https;
mod offline;
mod outcome;
mod process;
mod scratch;
mod shell;
mod transcript;
mod web;

use std::path::PathBuf;

pub use offline::{offline, offline_with_names};
pub use outcome::{Outcome, Run};
pub use process::{Background, count_processes, wait_until};
pub use scratch::{SECRET, Scratch, in_scratch};
pub use shell::Shell;
pub use web::serve_folder;

/// A binary of this workspace, from the folder above the test's own.
///
/// `cargo test --workspace` builds both `sbx` and `sbx-probe` there.
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{} is missing; run `cargo test --workspace`", path.display());
    path
}

/// The backend that this test binary is for. `SBX_BACKEND` overrides its name.
pub fn backend() -> String {
    let test = std::env::current_exe().unwrap();
    let is_broker = test.file_name().unwrap().to_string_lossy().contains("broker");
    std::env::var("SBX_BACKEND").unwrap_or(if is_broker { "broker" } else { "namespaces" }.into())
}

/// Whether that is the broker.
pub fn is_brokered() -> bool {
    backend() == "broker"
}

/// Whether a test can go on. If `condition` is false it says what is missing, and under CI fails.
pub fn require(condition: bool, what: &str) -> bool {
    if !condition {
        assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
        // The test harness would swallow `eprintln!`.
        let line = format!(
            "skipped {}: needs {what}\n",
            std::thread::current().name().unwrap_or("a test")
        );
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }
    condition
}

/// Whether every one of `programs` is on `PATH`, as for [`require`].
pub fn require_programs(programs: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_there =
        |name: &str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    programs.iter().all(|name| require(is_there(name), name))
}

/// Whether the tests run as root. CI runs them both ways.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

//! Ordinary work on each backend, as a ratio to the same work with no sandbox.
//!
//! `cargo bench -p sbx-cli --bench work` builds `sbx-gate` from this checkout, offline.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

type Failure = Box<dyn std::error::Error>;

fn main() -> Result<(), Failure> {
    let scratch = tempfile::tempdir()?;
    let files = scratch.path().join("files");
    for number in 0..20_000 {
        let folder = files.join(format!("{}/{}", number % 10, number % 200));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("file{number}.c")), "int main(void) { return 0; }\n")?;
    }
    compare(scratch.path(), "grep -r over 20,000 files", &files, "! grep -r needle .", 21)?;

    let sources = scratch.path().join("sources");
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    Command::new("git").args(["clone", "-q"]).args([&checkout, &sources]).status()?;
    let build = "rm -rf target && cargo build -q --offline --target-dir target -p sbx-gate";
    compare(scratch.path(), "cargo build", &sources, build, 5)
}

/// Runs `script` in `root` bare and on each backend, in turn, after one round to warm up.
fn compare(
    scratch: &Path,
    what: &str,
    root: &Path,
    script: &str,
    rounds: usize,
) -> Result<(), Failure> {
    let confined = |backend| {
        [env!("CARGO_BIN_EXE_sbx"), "run", "--no-gate", "--timeout=none", "--backend", backend]
    };
    let runners = [&["bash"][..], &confined("namespaces"), &confined("broker")];
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..=rounds {
        for (runner, times) in runners.iter().zip(&mut times) {
            let mut command = Command::new(runner[0]);
            command.args(&runner[1..]).args(["-c", script]).current_dir(root).stdin(Stdio::null());
            let start = Instant::now();
            if !command.env("XDG_STATE_HOME", scratch.join("state")).status()?.success() {
                return Err(format!("{command:?} failed").into());
            }
            times.push(start.elapsed());
        }
    }
    let [bare, namespaces, broker] = times.map(|mut times| {
        times[1..].sort();
        times[1 + rounds / 2].as_secs_f64()
    });
    println!(
        "{what}: {bare:.3} s bare; namespaces {:.2}, broker {:.2}",
        namespaces / bare,
        broker / bare
    );
    Ok(())
}

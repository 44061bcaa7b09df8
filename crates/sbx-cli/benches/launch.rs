//! Launch time, a hook's time, and memory while capturing, each as a ratio in the same run.
//!
//! `cargo bench -p sbx-cli --bench launch` needs `hyperfine`, `bwrap` and git.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

const SBX: &str = env!("CARGO_BIN_EXE_sbx");
const BUBBLEWRAP: &str =
    "bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp true";

type Failure = Box<dyn std::error::Error>;

fn main() -> Result<(), Failure> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().join("project");
    fs::create_dir(&root)?;
    let command = |program: &str| {
        let mut command = Command::new(program);
        command.current_dir(&root).env("XDG_STATE_HOME", scratch.path().join("state"));
        command
    };
    command("git").args(["init", "-q"]).status()?;
    fs::write(root.join(".env"), "KEY=value\n")?;

    let capture = || {
        command(SBX)
            .args(["run", "--json", "--", "head", "-c", "60M", "/dev/zero"])
            .stdout(Stdio::null())
            .status()
    };
    command(SBX).args(["run", "--", "true"]).status()?;
    let idle = peak_kib()?;
    capture()?;
    let busy = peak_kib()?;
    println!(
        "capturing 60 MiB: {busy} KiB resident, {:.2} times an empty run",
        busy as f64 / idle as f64
    );

    let payload = scratch.path().join("call.json");
    fs::write(
        &payload,
        r#"{"tool_name": "Bash", "tool_input": {"command": "cargo test && git status"}}"#,
    )?;
    let mut pair = [command(SBX), command("/bin/true")];
    pair[0].args(["hook", "claude"]);
    let [hook, floor] = medians(&mut pair, &payload)?;
    println!("a hook: {hook:.2} ms, /bin/true {floor:.2} ms, ratio {:.2}", hook / floor);

    let compare = |what: &str| -> Result<(), Failure> {
        let results = scratch.path().join("results.json");
        let mut hyperfine = command("hyperfine");
        hyperfine.args(["-N", "--style", "none", "--warmup", "20", "--export-json"]).arg(&results);
        hyperfine.args([&format!("'{SBX}' run -- true"), BUBBLEWRAP]).stderr(Stdio::null());
        if !hyperfine.status()?.success() {
            return Err("hyperfine failed; are it and bwrap installed?".into());
        }
        let results: Value = serde_json::from_slice(&fs::read(results)?)?;
        let [ours, theirs] =
            [0, 1].map(|at| results["results"][at]["median"].as_f64().unwrap_or(f64::NAN) * 1e3);
        println!("{what}: sbx {ours:.1} ms, bubblewrap {theirs:.1} ms, ratio {:.2}", ours / theirs);
        Ok(())
    };
    compare("a small repository")?;
    fill(&root)?;
    // Listings of folders that changed in the last two seconds are not reused.
    std::thread::sleep(std::time::Duration::from_secs(3));
    compare("20,000 files in 1,000 folders")
}

/// The median milliseconds of two commands that take turns, each with `input` on stdin.
fn medians(commands: &mut [Command; 2], input: &Path) -> Result<[f64; 2], Failure> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..1000 {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            command.stdin(fs::File::open(input)?);
            let start = std::time::Instant::now();
            if !command.status()?.success() {
                return Err(format!("{command:?} failed").into());
            }
            times.push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e3
    }))
}

/// The largest resident size of any child so far.
fn peak_kib() -> Result<i64, Failure> {
    Ok(nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_CHILDREN)?.max_rss())
}

fn fill(root: &Path) -> std::io::Result<()> {
    for number in 0..20_000 {
        let folder = root.join(format!("src/{}/{}", number % 10, number % 1000));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("file{number}.c")), "")?;
    }
    Ok(())
}

//! Launch time and memory beside bubblewrap, sandlock, ripgrep and no sandbox, all taking turns.
//!
//! `cargo bench -p sbx-cli --bench launch` needs `bwrap`, `sandlock`, `rg` and git on `PATH`.
//! Only root can read the memory of init, so for another user that is left out.
//! With `-- million` it also measures a root of a million files.

mod common;
#[path = "common/timing.rs"]
mod timing;

use std::fs;
use std::path::Path;
use std::process::Stdio;

use common::{Bench, Failure};
use timing::{fill, medians};

const BUBBLEWRAP: &str =
    "bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp true";
const SANDLOCK: &str = "sandlock run -r /usr -r /lib -r /lib64 -r /bin -r /etc -w . -- true";
const NAMESPACES: &str = "sbx run --backend namespaces -- true";

fn main() -> Result<(), Failure> {
    let bench = Bench::new()?;
    let root = bench.path("small");
    fs::create_dir(&root)?;
    bench.command(&root, "git init -q").status()?;
    fs::write(root.join(".env"), "KEY=value\n")?;

    let lines = [
        "true",
        BUBBLEWRAP,
        NAMESPACES,
        SANDLOCK,
        "sbx run --backend broker -- true",
        "sbx run --keep --session s -- true",
    ];
    let [bare, bubblewrap, namespaces, sandlock, broker, joined] =
        medians(lines.map(|it| bench.command(&root, it)), 201, |_| {})?;
    bench.command(&root, "sbx stop s").status()?;
    println!("no sandbox: {bare:.1} ms");
    compare("namespaces", namespaces, "bubblewrap", bubblewrap);
    compare("broker", broker, "sandlock", sandlock);
    compare("a command in a kept sandbox", joined, "bubblewrap", bubblewrap);

    let call = bench.path("call.json");
    fs::write(
        &call,
        r#"{"tool_name": "Bash", "tool_input": {"command": "cargo test && git status"}}"#,
    )?;
    let feed = |command: &mut std::process::Command| {
        _ = command.stdin(fs::File::open(&call).map_or(Stdio::null(), Into::into))
    };
    let [hook, bare] =
        medians(["sbx hook claude", "true"].map(|it| bench.command(&root, it)), 501, feed)?;
    compare("a hook", hook, "no sandbox", bare);

    for flags in ["--backend namespaces", "--backend broker"].iter().filter(|_| is_root()) {
        println!("memory of sbx's processes, {flags}: {} KiB", memory(&bench, &root, flags, "")?);
    }
    if is_root() {
        let captured = memory(&bench, &root, "--json", "head -c 60M /dev/zero;")?;
        println!("after capturing 60 MiB: {captured} KiB");
    }
    let sizes =
        &[100_000, 1_000_000][..1 + usize::from(std::env::args().any(|it| it == "million"))];
    sizes.iter().try_for_each(|files| large_root(&bench, *files))
}

fn large_root(bench: &Bench, files: usize) -> Result<(), Failure> {
    let root = bench.path(&files.to_string());
    fill(&root, files, "")?;
    let command = |line| bench.command(&root, line);
    let forget = |_: &mut _| drop(fs::remove_dir_all(bench.path("state/sbx/roots")));
    let [first, ripgrep] = medians([NAMESPACES, "rg --files -uu"].map(command), 7, forget)?;
    compare(&format!("{files} files, first run"), first, "rg", ripgrep);
    let change =
        ["sbx run -c 'date +%N > 0/0/file0.c'", "sbx run --undoable -c 'date +%N > 0/0/file0.c'"];
    let [later, ripgrep, plain, undoable] =
        medians([NAMESPACES, "rg --files -uu", change[0], change[1]].map(command), 15, |_| {})?;
    compare(&format!("{files} files, later runs"), later, "rg", ripgrep);
    println!("{files} files: --undoable adds {:.1} ms", undoable - plain);
    if is_root() {
        println!("{files} files: memory {} KiB", memory(bench, &root, "", "")?);
    }

    let kept = [(&root, "large"), (&bench.path("small"), "small")]
        .map(|(root, id)| bench.command(root, &format!("sbx run --keep --session {id} -- true")));
    let [large, small] = medians(kept, 101, |_| {})?;
    compare(&format!("{files} files, in a kept sandbox"), large, "a small root", small);
    ["sbx stop large", "sbx stop small"]
        .into_iter()
        .try_for_each(|it| command(it).status().map(drop))?;
    Ok(())
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn compare(what: &str, time: f64, peer: &str, peers_time: f64) {
    println!("{what}: {time:.1} ms, {peer} {peers_time:.1} ms, ratio {:.2}", time / peers_time);
}

/// The proportional resident size of sbx's own processes, once the command has run `script`.
fn memory(bench: &Bench, root: &Path, flags: &str, script: &str) -> Result<u64, Failure> {
    let line = format!("sbx run {flags} -c '{script} touch ready; read _; rm ready'");
    let mut run = bench.command(root, &line).stdin(Stdio::piped()).spawn()?;
    while !root.join("ready").exists() && run.try_wait()?.is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let (mut total, mut pid) = (0, run.id().to_string());
    while !fs::read_to_string(format!("/proc/{pid}/comm"))?.contains("bash") {
        let sums = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
        total += sums
            .split("\nPss:")
            .nth(1)
            .and_then(|it| it.split_whitespace().next())
            .ok_or("no Pss")?
            .parse::<u64>()?;
        pid = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?.trim().into();
    }
    run.wait()?;
    Ok(total)
}

//! 10,000 runs, 64 at a time, with timeouts and SIGKILLs mixed in, must leave nothing behind.
//!
//! `cargo bench -p sbx-cli --bench soak [-- RUNS]` compares the whole machine before and after, so
//! run no other sbx meanwhile.

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use common::{Bench, Failure};

fn main() -> Result<(), Failure> {
    let runs = std::env::args().find_map(|it| it.parse().ok()).unwrap_or(10_000);
    let bench = Bench::new()?;
    let (root, before, next) = (bench.path("root"), traces(&bench)?, AtomicUsize::new(0));
    fs::create_dir(&root)?;
    fs::write(root.join(".env"), "KEY=value\n")?;
    let work = || {
        std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|it| *it < runs)
            .filter_map(|it| one(&bench, &root, it).err())
            .collect::<Vec<_>>()
    };
    let wrong: Vec<_> = std::thread::scope(|scope| {
        [(); 64]
            .map(|()| scope.spawn(work))
            .into_iter()
            .flat_map(|it| it.join().unwrap_or_default())
            .collect()
    });

    // What a killed sbx leaves is swept by the next.
    std::thread::sleep(Duration::from_secs(2));
    bench.command(&root, "sbx run -- true").status()?;
    std::thread::sleep(Duration::from_secs(1));
    let left: Vec<_> = traces(&bench)?.difference(&before).cloned().collect();
    let log = fs::read_to_string(bench.path("state/sbx/log.jsonl"))?;
    let torn =
        log.lines().filter(|line| serde_json::from_str::<serde_json::Value>(line).is_err()).count();
    println!(
        "{runs} runs: {} ended wrongly, {} traces left, {torn} of {} log lines torn",
        wrong.len(),
        left.len(),
        log.lines().count()
    );
    let is_clean = wrong.is_empty() && left.is_empty() && torn == 0;
    is_clean.then_some(()).ok_or_else(|| {
        format!("{:?}", wrong.iter().chain(&left).take(20).collect::<Vec<_>>()).into()
    })
}

fn one(bench: &Bench, root: &Path, number: usize) -> Result<(), String> {
    let backend = ["namespaces", "broker"][number % 2];
    let (flags, ending, expected) = match number / 2 % 10 {
        0 => ("--timeout 50ms", "sleep 60", Some(124)),
        1 => ("", "sleep 60", None),
        _ => ("", "true", Some(0)),
    };
    let line = format!(
        "sbx run --backend {backend} {flags} -c 'grep -r . > $TMPDIR/x; setsid sleep 61 & {ending}'"
    );
    let mut run =
        bench.command(root, &line).stderr(Stdio::null()).spawn().map_err(|it| it.to_string())?;
    if expected.is_none() {
        // At any point of the launch or the run.
        std::thread::sleep(Duration::from_millis(number as u64 * 37 % 900));
        let _ = run.kill();
    }
    let code = run.wait().map_err(|it| it.to_string())?.code();
    (code == expected).then_some(()).ok_or(format!("{line}: {code:?}"))
}

/// Mounts, temp folders, records of live runs, and processes that work in the scratch folder or are
/// sbx. With those gone, so are their descriptors.
fn traces(bench: &Bench) -> Result<BTreeSet<String>, Failure> {
    let list =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let temp = ["/tmp", "/var/tmp", "/dev/shm"].into_iter().flat_map(|it| list(it.as_ref()));
    let temp = temp.filter(|path| path.to_string_lossy().contains("/sbx-"));
    let leads_to =
        |link: &Path, target: &Path| fs::read_link(link).is_ok_and(|it| it.starts_with(target));
    let processes = list("/proc".as_ref()).filter(|it| {
        leads_to(&it.join("cwd"), &bench.path(""))
            || leads_to(&it.join("exe"), common::sbx().as_ref())
    });
    let paths = temp
        .chain(processes)
        .chain(list(&bench.path("state/sbx/live")))
        .map(|it| it.display().to_string());
    Ok(paths.chain(fs::read_to_string("/proc/self/mounts")?.lines().map(Into::into)).collect())
}

//! Ordinary work on each backend, as a ratio to the same work with no sandbox.
//!
//! `cargo bench -p sbx-cli --bench work` builds `sbx-gate` from this checkout, offline.

mod common;
#[path = "common/timing.rs"]
mod timing;

use std::path::Path;

use common::{Bench, Failure};

fn main() -> Result<(), Failure> {
    let bench = Bench::new()?;
    timing::fill(&bench.path("files"), 20_000, "int main(void) { return 0; }\n")?;
    compare(&bench, "files", "! grep -r needle .", 11)?;
    compare(&bench, "files", "! ls | xargs -P 4 -n 13 grep -r needle", 11)?;

    timing::fill(&bench.path("packed"), 10_000, "int main(void) { return 0; }\n")?;
    std::fs::create_dir(bench.path("unpacked"))?;
    bench.command(&bench.path(""), "tar cf unpacked/files.tar packed").status()?;
    compare(&bench, "unpacked", "tar xf files.tar && rm -r packed", 11)?;

    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    bench.command(&checkout, "git clone -q .").arg(bench.path("sources")).status()?;
    compare(
        &bench,
        "sources",
        "rm -rf target && cargo build -q --offline --target-dir target -p sbx-gate",
        3,
    )
}

fn compare(bench: &Bench, root: &str, script: &str, rounds: usize) -> Result<(), Failure> {
    let runners =
        ["bash", "sbx run --no-gate --backend namespaces", "sbx run --no-gate --backend broker"];
    let commands =
        runners.map(|runner| bench.command(&bench.path(root), &format!("{runner} -c '{script}'")));
    let [bare, namespaces, broker] = timing::medians(commands, rounds, |_| {})?;
    println!(
        "{script}: {bare:.0} ms bare; namespaces {:.2}, broker {:.2}",
        namespaces / bare,
        broker / bare
    );
    Ok(())
}

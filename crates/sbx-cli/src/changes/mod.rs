//! `sbx diff`, `apply`, `discard` and `undo`.

mod patch;
mod progress;

use clap::Args;
use sbx::Report;
use sbx::changes::{Changes, Phase, Summary};
use serde_json::json;

use self::patch::Patch;
pub use self::progress::Progress;
use crate::args::PolicyArgs;
use crate::exit::{FAILED, Failure};
use crate::say;

#[derive(Args)]
pub struct ChangeArgs {
    /// The id of a run [default: this root's latest]
    run: Option<String>,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Args)]
pub struct DiffArgs {
    /// Print one line for each file
    #[arg(long, conflicts_with = "json")]
    stat: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List this root's changes instead
    #[arg(long, conflicts_with_all = ["run", "stat", "json"])]
    list: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

#[derive(Args)]
pub struct SwapArgs {
    /// Replace even what has changed in the meantime; that is kept, and can be brought back
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

fn open(policy: PolicyArgs) -> Result<Changes, Failure> {
    let changes = Changes::open(&policy.options())?;
    changes.notices.iter().for_each(|line| say::line(line));
    Ok(changes)
}

pub fn diff(args: DiffArgs) -> Result<u8, Failure> {
    let changes = open(args.change.policy)?;
    if args.list {
        for change in changes.list()? {
            let first: Vec<_> = change.paths().take(3).map(say::quoted).collect();
            say::out(&format!(
                "{}  {:8}  {}\n",
                change.id,
                format!("{:?}", change.phase).to_lowercase(),
                first.join(" ")
            ))?;
        }
        return Ok(0);
    }
    let run = args.change.run.as_deref();
    let change = changes.find(
        run,
        &[Phase::Staged, Phase::Applied, Phase::Undone][..if run.is_some() { 3 } else { 2 }],
    )?;
    let (colours, mut patches, mut totals) = (say::has_colours(), Vec::new(), [0; 3]);
    change.compare(&mut |difference| {
        let patch = Patch::of(&difference, changes.is_secret(&difference.path))?;
        totals = [totals[0] + 1, totals[1] + patch.added, totals[2] + patch.removed];
        let size =
            patch.withheld.map_or(format!("+{} -{}", patch.added, patch.removed), Into::into);
        match (args.json, args.stat) {
            (true, _) => patches.push(patch),
            (_, true) => say::out(&format!(
                "{:9} {size:14} {}\n",
                patch.file.change,
                say::printable(&patch.file.path)
            ))?,
            _ => say::out(&patch.text(colours))?,
        }
        Ok(())
    })?;
    if args.json {
        say::json(
            &json!({"version": 1, "id": change.id, "phase": change.phase, "files": patches}),
        )?;
    } else if args.stat {
        say::out(&format!("{}, +{} -{}\n", paths(totals[0]), totals[1], totals[2]))?;
    }
    Ok(0)
}

pub fn apply(args: SwapArgs) -> Result<u8, Failure> {
    // One that was undone comes back only by name.
    let phases = &[Phase::Staged, Phase::Undone][..1 + usize::from(args.change.run.is_some())];
    swap(args, phases, "applied", "undo")
}

pub fn undo(args: SwapArgs) -> Result<u8, Failure> {
    swap(args, &[Phase::Applied], "undid", "apply")
}

fn swap(args: SwapArgs, phases: &[Phase], done: &str, way_back: &str) -> Result<u8, Failure> {
    let mut changes = open(args.change.policy)?;
    let mut change = changes.find(args.change.run.as_deref(), phases)?;
    let progress = Progress::default();
    let swept = changes.swap(&mut change, args.force, &|| progress.tick())?;
    drop(progress);
    swept.notices.iter().chain(&swept.failures).for_each(|line| say::line(line));
    let summary = Summary::from(&change);
    if args.json {
        say::json(&summary)?;
    } else {
        let (id, count) = (&summary.id, paths(summary.count));
        say::out(&format!("{done} {id}: {count}; `sbx {way_back} {id}` reverses that\n"))?;
    }
    Ok(if swept.failures.is_empty() { 0 } else { FAILED })
}

pub fn discard(args: ChangeArgs) -> Result<u8, Failure> {
    let id = open(args.policy)?.discard(args.run.as_deref())?;
    say::out(&format!("discarded {id}\n"))?;
    Ok(0)
}

/// Lists what a preview would change.
pub fn announce(report: &Report) {
    const SHOWN: usize = 20;
    match &report.changes {
        Some(Summary { id, count, files, .. }) => {
            files
                .iter()
                .take(SHOWN)
                .for_each(|file| say::line(&format!("{:9} {}", file.change, file.path)));
            say::line(&format!(
                "staged {} as {id}; see `sbx diff`, then `sbx apply` or `sbx discard`",
                paths(*count)
            ));
        }
        None if report.sandbox.backend.is_some() => {
            say::line("the run changed nothing in the root")
        }
        None => {}
    }
}

fn paths(count: usize) -> String {
    format!("{count} {}", if count == 1 { "path" } else { "paths" })
}

//! `sbx ps`, `sbx stop` and `sbx pwd`.

use std::fmt::Write;

use clap::Args;
use sbx::Session;
use sbx::policy::Host;

use crate::exit::{FAILED, Failure};
use crate::{caller, say};

#[derive(Args)]
pub struct PsArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct StopArgs {
    /// The id of its session
    #[arg(allow_hyphen_values = true, value_parser = Session::new)]
    id: Session,
}

pub fn ps(args: &PsArgs) -> Result<u8, Failure> {
    let entries = sbx::kept::list(Host::current().state());
    if args.json {
        say::json(&entries)?;
        return Ok(0);
    }
    let width = entries.iter().map(|it| it.id.len()).max().unwrap_or(0).max(2);
    let mut text =
        format!("{:width$}  {:8}  {:10}  {:20}  ROOT\n", "ID", "PID", "BACKEND", "STARTED");
    for it in &entries {
        let (backend, root) = (it.backend.name(), say::printable(&it.root));
        writeln!(text, "{:width$}  {:<8}  {backend:10}  {}  {root}", it.id, it.pid, it.started)?;
    }
    say::out(&text)?;
    Ok(0)
}

pub fn stop(args: &StopArgs) -> Result<u8, Failure> {
    let ended = sbx::kept::end(Host::current().state(), &args.id)?;
    caller::get().map(|caller| caller.send("result", &ended)).transpose()?;
    Ok(tell(&ended))
}

/// The folder is for a shell's `cd`, so it is printed as it is, and only if that is safe.
pub fn pwd(args: &StopArgs) -> Result<u8, Failure> {
    let folder = sbx::kept::last_folder(Host::current().state(), &args.id);
    let folder =
        folder.as_deref().and_then(|it| it.to_str()).filter(|it| say::printable(it) == *it);
    say::out(&format!("{}\n", folder.unwrap_or(".")))?;
    Ok(0)
}

/// Says what was swept as a sandbox ended, and returns the exit status for it.
pub fn tell(ended: &sbx::kept::Ended) -> u8 {
    ended.notices.iter().chain(&ended.failures).for_each(|line| say::line(line));
    if ended.failures.is_empty() { 0 } else { FAILED }
}

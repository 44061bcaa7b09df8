//! `sbx doctor`.

use std::fmt::Write;

use clap::Args;
use sbx::Backend;
use sbx::doctor::{Diagnosis, diagnose, exempt_from_apparmor};

use crate::exit::Failure;
use crate::{install, say};

#[derive(Args)]
pub struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// As root: install the AppArmor profile that lets this program use namespaces on Ubuntu
    #[arg(long, conflicts_with = "json")]
    fix: bool,
}

pub fn doctor(args: &DoctorArgs) -> Result<u8, Failure> {
    if args.fix {
        exempt_from_apparmor()?.iter().for_each(|line| say::line(line));
        return Ok(0);
    }
    let diagnosis = diagnose()?;
    if args.json { say::json(&diagnosis) } else { say::out(&text(&diagnosis)?) }?;
    install::warn_of_outdated();
    Ok(u8::from(!diagnosis.ok))
}

fn text(diagnosis: &Diagnosis) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    writeln!(text, "kernel        {}", say::printable(&diagnosis.kernel))?;
    writeln!(text, "Landlock ABI  {}", diagnosis.landlock_abi)?;
    writeln!(text, "backend       {}", diagnosis.backend.map_or("none", Backend::name))?;
    for items in [&diagnosis.backends, &diagnosis.protections] {
        writeln!(text)?;
        for item in items {
            let answer = item.problem.as_ref().map_or("yes".into(), |why| format!("no: {why}"));
            writeln!(text, "{:14}{}", item.name, say::printable(&answer))?;
            for line in item.fix.iter().flat_map(|fix| fix.lines()) {
                writeln!(text, "{:14}{}", "", say::printable(line))?;
            }
        }
    }
    let can = if diagnosis.ok { "can" } else { "cannot" };
    writeln!(text, "\nThe default profile {can} be enforced here.")?;
    Ok(text)
}

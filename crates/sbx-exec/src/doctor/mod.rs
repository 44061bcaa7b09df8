//! What this host can enforce, as `sbx doctor` reports it.
//!
//! ```no_run
//! let diagnosis = sbx::doctor::diagnose()?;
//! for item in diagnosis.protections.iter().filter(|item| !item.ok) {
//!     println!("{}: {:?}; {:?}", item.name, item.problem, item.fix);
//! }
//! # Ok::<(), sbx::Error>(())
//! ```

mod apparmor;
mod fixes;
mod sysctl;

use sbx_policy::{Options, Setting};
use serde::Serialize;

pub use self::apparmor::exempt_from_apparmor;
use crate::verify::worker::{self, UserConfig};
use crate::verify::{Outcome, Summary};
use crate::{Backend, Error, Protection};

/// What this host can enforce. Serialised, this is the output of `sbx doctor --json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The version of the JSON format, which is 1.
    pub version: u32,
    /// Whether the default profile can be enforced.
    pub ok: bool,
    /// The kernel's release.
    pub kernel: String,
    /// The version of Landlock's ABI, or 0 if there is none.
    pub landlock_abi: u32,
    /// The backend that `--backend auto` takes.
    pub backend: Option<Backend>,
    /// Whether each backend starts.
    pub backends: Vec<Item>,
    /// Whether each protection holds on that backend.
    pub protections: Vec<Item>,
}

/// The state of one backend or protection.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Item {
    /// Its name, as `--backend` or `--allow-missing` takes it.
    pub name: &'static str,
    /// Whether it works.
    pub ok: bool,
    /// Why it does not.
    pub problem: Option<String>,
    /// What to change on the host, in one or more lines.
    #[serde(rename = "mend")]
    pub fix: Option<String>,
}

impl Item {
    fn new(
        name: &'static str,
        problem: Option<String>,
        fix: impl FnOnce() -> Option<String>,
    ) -> Self {
        Self { name, ok: problem.is_none(), fix: problem.as_ref().and_then(|_| fix()), problem }
    }
}

/// Runs the [built-in checks](crate::verify::check_promises) on each backend, under the default
/// profile and without the user's config.
///
/// # Errors
///
/// Fails if there is no usable temp folder.
pub fn diagnose() -> Result<Diagnosis, Error> {
    let mut trials = Vec::new();
    for backend in [Backend::Namespaces, Backend::Broker] {
        let mut options = Options::default();
        // With the waivers, one missing protection does not hide the state of the others.
        options.settings = vec![
            Setting::Backend(Some(backend)),
            Setting::AllowMissing(Protection::Landlock),
            Setting::AllowMissing(Protection::Syscalls),
        ];
        let summary = worker::check(&options, UserConfig::Ignored);
        trials.push((backend, summary.map_err(Error::system("make scratch files"))?));
    }
    let chosen = trials.iter().map(|(_, summary)| summary).find(|it| it.backend.is_some());
    let protections = Protection::ALL.map(|protection| {
        let problem = chosen.map_or(Some("no backend starts".into()), |it| gap(it, protection));
        Item::new(protection.name(), problem, || chosen.map(|it| fixes::protection(protection, it)))
    });
    let backends = trials.iter().map(|(backend, summary)| {
        Item::new(backend.name(), refusal(summary), || Some(fixes::backend(*backend)))
    });
    Ok(Diagnosis {
        version: 1,
        ok: protections.iter().all(|it| it.ok),
        kernel: sysctl::setting("kernel/osrelease").unwrap_or_else(|| "unknown".into()),
        landlock_abi: crate::landlock_abi(),
        backend: chosen.and_then(|it| it.backend),
        backends: backends.collect(),
        protections: protections.into(),
    })
}

/// Why the backend did not start, if it did not.
fn refusal(summary: &Summary) -> Option<String> {
    let first = summary.checks.iter().find(|it| it.status != Outcome::Held).map(|it| &it.detail);
    summary.error.as_ref().or(first).filter(|_| summary.backend.is_none()).cloned()
}

/// Why `protection` does not hold, if it does not.
fn gap(summary: &Summary, protection: Protection) -> Option<String> {
    if summary.missing.contains(&protection) {
        return Some("the kernel does not offer it".into());
    }
    let mut checks = summary.checks.iter().filter(|it| it.source == protection.name());
    let failed = checks.find(|it| it.status != Outcome::Held)?;
    Some(format!("`{}` is {}: {}", failed.title(), failed.status.name(), failed.detail))
}

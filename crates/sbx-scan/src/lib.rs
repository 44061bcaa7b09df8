//! Turns a policy and a tree into restrictions, and checks the tree again after the run.
//!
//! ```text
//! Walk::new -> Walk::scan -> Baseline::of -> (the run) -> sweep
//! names        guards        what existed    Arbiter      what the run wrote, and would be obeyed
//! ```
//!
//! | module | job |
//! |---|---|
//! | `walk`, `scan`, `scanner` | find what is masked and protected |
//! | `journal` | tells who has written a file |
//! | `known` | tells which versions of a protected file the user has committed |
//! | `arbiter` | makes the safe changes to protected files, during a run |
//! | `sweep`, `written` | deal with what a run has left |
//!
//! Everything in the tree is untrusted input, since an earlier run may have written it. It is read
//! by descriptor, without following symlinks, and never executed.

mod alternates;
mod arbiter;
mod findings;
mod git;
mod global_settings;
mod journal;
mod known;
mod legacy;
mod scan;
mod scanner;
mod sweep;
mod unlock;
mod walk;
mod written;

pub use alternates::show_alternates;
pub use arbiter::Arbiter;
pub use arbiter::case::Services;
pub use findings::{Findings, GitOverlay, Guard, GuardKind};
pub use git::signing::{Signing, has_unsigned_commit};
pub use git::{Index, Settings, Tracked};
pub use global_settings::show_global_settings;
pub use journal::baseline::Baseline;
pub use journal::{Journal, live};
pub use known::learn_from_user;
pub use scan::{Moment, Scan, Surroundings, Walk};
pub use sweep::secrets::note_written;
pub use sweep::{Quarantined, Swept, sweep};
pub use walk::watcher::watch_root;
pub use walk::{Found, Walker};

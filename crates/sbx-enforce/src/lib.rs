//! The trusted core of sbx: takes a [`Plan`], and returns a confined process tree.
//!
//! ```text
//! host                          init (PID 1)                       command
//! Sandbox::prepare  -- Setup -> namespaces, fork, /dev, /proc ---> network, chroot, no
//!                                                                  capabilities, seccomp
//! Sandbox::start    -- Plan --> mounts, pins, watches -----------> Landlock, exec
//! Sandbox::request  - Request > signals, terminal, fresh content
//! Sandbox::event    <- Event -- stops, host edits, the outcome
//! ```
//!
//! The plan is pure data, and nothing here decides policy. Init kills the whole tree when the
//! command ends, when time is up, or when the host's end of the channel closes for any reason.

mod channel;
mod command;
mod error;
mod init;
mod landlock;
mod message;
mod namespaces;
mod plan;
mod protection;
mod sandbox;
pub mod seccomp;
mod witness;

pub use error::Error;
pub use message::{Ending, Event, Outcome, Request, Usage};
pub use plan::{Content, Identity, Mount, MountKind, Network, Plan, Program, Setup, Terminal};
pub use protection::{Backend, Enforced, Protection};
pub use sandbox::{GRACE, Handles, Sandbox};
pub use sbx_sys::landlock_abi;
pub use witness::Removal;

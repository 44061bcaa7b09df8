//! Safe wrappers for the system calls that `nix`, `rustix`, `landlock` and `seccompiler` lack.
//!
//! This is the only crate of sbx that contains `unsafe`. Each wrapper checks what its call needs
//! at run time, so no caller has an invariant to keep.

#![allow(unsafe_code)]

mod early;
mod errno;
mod fork;
mod ipc;
mod kernel;
mod lease;
mod notify;
mod signal;
mod socket;
mod spawn;

pub use early::{is_in_executable, is_privileged_exec};
pub use fork::{fork, fork_detached, getpid, is_single_threaded};
pub use ipc::SystemV;
pub use kernel::{
    bring_loopback_up, close_on_exec_from, has_seccomp, inherited, reported_landlock_abi,
    set_mount_attributes, status_bytes,
};
pub use lease::has_writer;
pub use notify::{
    Instruction, LAUNCH_REQUEST, Listener, Notification, is_listener_taken, request_launch,
};
pub use signal::{SignalExit, exit_on_signals, is_ignored, only_interrupt, restore_default};
pub use socket::{Control, accept_only_loopback, address_bytes, send_message};
pub use spawn::{Spawn, resource_limit};

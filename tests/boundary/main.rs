//! One test per promise, each with its control. They need only Rust and git.

mod bad_input;
mod cleanup;
mod config;
mod credentials;
mod environment;
mod files;
mod gate;
mod git_work;
mod hook;
mod host_edits;
mod inspect;
mod install;
mod library;
mod log;
mod masks;
mod network;
mod ordinary_work;
mod paths;
mod processes;
mod protected;
mod report;
mod syscalls;
mod traps;
mod two_runs;
mod verify;

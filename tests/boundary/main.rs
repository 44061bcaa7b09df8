//! One test per promise, each with its control. They need only Rust and git.

include!("modules.rs");

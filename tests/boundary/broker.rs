//! The same tests as in `main.rs`, on the broker.

include!("modules.rs");

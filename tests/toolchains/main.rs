//! Real toolchains under the default profile.

include!("modules.rs");

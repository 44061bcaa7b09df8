//! Real toolchains under the default profile.

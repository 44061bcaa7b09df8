//! Calls on files.
//!
//! Each finds its file with [`walk`], which opens one name at a time and asks the [`Map`] what the
//! run may do there, and then acts on the descriptor that it found. The caller's descriptors and
//! working folder only ever supply a path to start from, so swapping them gains nothing.

mod entries;
pub(super) mod identity;
mod map;
mod metadata;
mod open;
mod place;
mod shortcuts;
mod state;
mod substitutes;
mod walk;

pub(crate) use self::map::{Access, Map};
pub(super) use self::metadata::{Change, Times};
pub(super) use self::state::Files;
pub(super) use self::walk::{Leaf, Name, Target};

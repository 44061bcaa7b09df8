//! Profiles and config files, as lists of settings.

pub(crate) mod doors;
pub(crate) mod expand;
pub(crate) mod gate;
pub(crate) mod layers;
mod parse;
pub(crate) mod review;
pub(crate) mod setting;
pub(crate) mod trust;
pub(crate) mod units;

mod builds;
mod caches;
mod home;
mod packages;
mod support;
mod system;
mod terminal;

mod builds;
mod caches;
mod home;
mod packages;
mod proxy;
mod support;
mod system;
mod terminal;

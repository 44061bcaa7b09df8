//! Real toolchains under the default profile. `tests/ecosystem` installs and runs the ignored ones.

mod backport;
mod builds;
mod caches;
mod cpython;
mod ecosystem;
mod guides;
mod installs;
mod packages;
mod pointers;
mod proxy;
mod secrets;
mod sockets;
mod ssh;
mod support;
mod system;
mod terminal;

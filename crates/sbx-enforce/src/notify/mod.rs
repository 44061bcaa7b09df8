//! Reading and answering the system calls that a seccomp listener receives.

pub(crate) mod address;
pub(crate) mod blocking;
pub(crate) mod caller;
mod handles;
pub(crate) mod object;
pub(crate) mod redirect;
pub(crate) mod reply;
pub(crate) mod stop;

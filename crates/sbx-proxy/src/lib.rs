//! The only way out of a sandbox: a proxy for HTTP, CONNECT and SOCKS5, and relays for single ports.
//!
//! ```text
//! name -> normalise -> allow-list -> resolve -> address classes -> connect to what was checked
//! ```
//!
//! It runs outside the sandbox, on a thread of its own, and accepts on sockets that the caller
//! supplies. Everything that a client sends is untrusted.

mod address;
mod allow;
mod dial;
mod host;
mod http;
mod server;
mod socks;
mod tls;
mod tunnel;

pub use address::is_public;
pub use allow::{AllowList, Refusal};
pub use dial::{Resolver, Upstream};
pub use host::{Host, Target};
pub use server::{Config, Door, Proxy, SocketSource};

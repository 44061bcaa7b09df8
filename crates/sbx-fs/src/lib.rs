//! Files by descriptor, for the parts of sbx that run unconfined.
//!
//! A run can change a tree while sbx works in it. So nothing here follows a symlink that it has not
//! been asked to resolve, blocks on a fifo, or reads without a bound.

mod dir;
mod entry;
mod error;
pub mod fault;
mod open;
mod resolve;
mod state;
mod status;
mod stored;

pub use dir::{Dir, TOO_DEEP};
pub use entry::DirEntry;
pub use error::Error;
pub use open::{
    changed, file_clock, handle_path, is_absent, is_in_memory, is_local, is_older, open_real,
    open_regular, path_of, read_real, set_mode, with_suffix,
};
pub use resolve::{Resolved, resolve, resolve_partly};
pub use state::{StateDir, digest};
pub use status::{Attributes, Inode, file_type};
pub use stored::StoredPath;

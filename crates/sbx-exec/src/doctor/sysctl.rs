//! The kernel's settings.

use std::path::Path;

/// The value of a sysctl, as in `kernel/osrelease`.
pub fn setting(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(Path::new("/proc/sys").join(name)).ok()?.trim().into())
}

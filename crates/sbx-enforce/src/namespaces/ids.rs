//! The id maps of the user namespace. Every id keeps its number.

use std::{fs, io};

use nix::unistd::{Pid, getegid, geteuid};

/// Writes the maps of the namespace that `init` is in.
pub(super) fn map(init: Pid) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{init}/{file}"), text);
    // Root maps every id, so that files show their owners and the command can run as one of them.
    let map_all = |file: &str| {
        let all = || write(file, &identity_map(&fs::read_to_string(format!("/proc/self/{file}"))?));
        geteuid().is_root() && all().is_ok()
    };
    if !map_all("uid_map") {
        write("uid_map", &format!("{0} {0} 1", geteuid()))?;
    }
    if !map_all("gid_map") {
        write("setgroups", "deny")?;
        write("gid_map", &format!("{0} {0} 1", getegid()))?;
    }
    Ok(())
}

/// Maps each range that exists in a namespace with the map `own` to itself.
fn identity_map(own: &str) -> String {
    let range = |line: &str| {
        let mut fields = line.split_whitespace();
        Some(format!("{0} {0} {1}\n", fields.next()?, fields.nth(1)?))
    };
    own.lines().filter_map(range).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_ranges_of_a_rootless_container_are_kept() {
        let map = super::identity_map("   0   1000   1\n   1 100000  65536\n");
        assert_eq!(map, "0 0 1\n1 1 65536\n");
    }
}

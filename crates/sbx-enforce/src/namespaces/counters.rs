//! The counters of the run's network, which show at no cost that it tried to get out.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::OwnedFd;

use crate::tree::field;

/// Opened by the command's process, and read by init when that is long gone.
pub(crate) fn open() -> Vec<OwnedFd> {
    ["/proc/self/net/snmp", "/proc/self/net/snmp6"]
        .into_iter()
        .flat_map(File::open)
        .map(Into::into)
        .collect()
}

/// Whether a packet had no route, or found no listener where the run never had one.
pub(crate) fn show_attempt(files: &[File]) -> bool {
    let mut text = String::new();
    for mut file in files {
        let _ = file.rewind().and_then(|()| file.read_to_string(&mut text));
    }
    // The first file has a line of names and a line of numbers for each protocol.
    let in_table = |protocol: &str, name: &str| {
        let mut lines =
            text.lines().filter(|line| line.starts_with(protocol)).map(str::split_whitespace);
        lines
            .next()?
            .zip(lines.next()?)
            .find(|(heading, _)| *heading == name)
            .map(|(_, value)| value)
    };
    let has = |protocol, name| in_table(protocol, name).is_some_and(|count| count != "0");
    has("Ip:", "OutNoRoutes")
        || field(text.as_bytes(), "Ip6OutNoRoutes").is_some_and(|count| count != "0")
        || (has("Tcp:", "AttemptFails") && !has("Tcp:", "PassiveOpens"))
        || (has("Udp:", "NoPorts") && !has("Udp:", "InDatagrams"))
}

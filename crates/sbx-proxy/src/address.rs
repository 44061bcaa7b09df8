//! Which addresses belong to the public internet.

use std::net::{IpAddr, Ipv4Addr};

/// Networks, with their prefix lengths, that are not.
const SPECIAL: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    // Shared by carriers, and home to one cloud's metadata service.
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's platform services.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    // Multicast, reserved, and broadcast.
    ([224, 0, 0, 0], 3),
];

/// Whether `address` is not loopback, private, link-local or otherwise special, in any disguise.
pub fn is_public(address: IpAddr) -> bool {
    let inner = |high: u16, low: u16| {
        is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
    };
    match address.to_canonical() {
        IpAddr::V4(address) => !SPECIAL.iter().any(|(network, length)| {
            (address.to_bits() ^ u32::from_be_bytes(*network)) >> (32 - length) == 0
        }),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inner(high, low),
            // Teredo and other protocols, and documentation.
            [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn classes() {
        let special = "0.0.0.0 127.0.0.1 127.255.0.9 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 \
            169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255 :: ::1 fe80::1 \
            fd00:ec2::254 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 2002:7f00:1:: 2001::1";
        let public = "1.1.1.1 172.15.255.255 172.32.0.0 100.128.0.0 223.255.255.255 2606:4700::1 \
            ::ffff:1.1.1.1 64:ff9b::101:101 2001:4860::1";
        for (list, expected) in [(special, false), (public, true)] {
            for address in list.split_whitespace() {
                assert_eq!(super::is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}

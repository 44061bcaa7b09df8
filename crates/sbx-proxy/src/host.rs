//! Names of hosts, in the one spelling that every decision is made on.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

/// A host, normalised.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    /// In lower case and ASCII, without a final dot.
    Name(String),
    /// Never an IPv4 address in IPv6 form.
    Address(IpAddr),
}

impl Host {
    /// Whether it is `localhost` or a loopback address.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => address.is_loopback(),
        }
    }

    /// It without the brackets of an IPv6 address.
    pub fn bare(&self) -> String {
        self.to_string().trim_matches(['[', ']']).into()
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let junk = || format!("{:?} is no host name or address", format!("{text:.300}"));
        let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = bare.parse::<Ipv6Addr>() {
            return Ok(Self::Address(address.to_canonical()));
        }
        let ascii = idna::domain_to_ascii_cow(text.as_bytes(), idna::AsciiDenyList::URL)
            .map_err(|_| junk())?;
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);
        if let Ok(address) = name.parse::<Ipv4Addr>() {
            return Ok(Self::Address(address.into()));
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_label = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(is_plain);
        // A resolver would read `2130706433` or `0x7f.1` as an address.
        let last = name.rsplit('.').next().unwrap_or_default();
        let is_number = last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
        (name.len() <= 253 && name.split('.').all(is_label) && !is_number)
            .then(|| Self::Name(name.into()))
            .ok_or_else(junk)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(address) => write!(f, "[{address}]"),
        }
    }
}

/// A host and a port.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    /// The host.
    pub host: Host,
    /// The port.
    pub port: u16,
}

impl Target {
    /// Reads `HOST` or `HOST:PORT`.
    ///
    /// # Errors
    ///
    /// Returns a message for anything else.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, String> {
        let (host, port) = split_port(text)?;
        Ok(Self { host: host.parse()?, port: port.unwrap_or(default_port) })
    }

    /// The narrowest entry of an allow-list that people would write for it.
    pub fn entry(&self) -> String {
        if matches!(self.port, 80 | 443) { self.host.to_string() } else { self.to_string() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(crate) fn split_port(text: &str) -> Result<(&str, Option<u16>), String> {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => match port.parse() {
            Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
            _ => Err(format!(
                "{text:?} has no valid port; write HOST or HOST:PORT, with no scheme or path"
            )),
        },
        _ => Ok((text, None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_spelling() {
        let pairs = [
            ("Example.COM.", "example.com"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("ｅxample。com", "example.com"),
            ("127.0.0.1.", "127.0.0.1"),
            ("[::FFFF:7f00:1]", "127.0.0.1"),
            ("::1", "[::1]"),
        ];
        for (text, normal) in pairs {
            assert_eq!(text.parse::<Host>().unwrap().to_string(), normal);
        }
    }

    #[test]
    fn junk_is_refused() {
        let long = "a.".repeat(130) + "com";
        let junk = [
            "",
            ".",
            "a..b",
            "a.com..",
            "evil.com\0.example.com",
            "a b",
            "a@b",
            "a/b",
            "a%2eb",
            "a\r\nb",
        ];
        for text in junk.into_iter().chain([
            "2130706433",
            "0x7f.1",
            "127.1",
            "0177.0.0.1",
            "[fe80::1%1]",
            "*.a",
            &long,
        ]) {
            assert!(text.parse::<Host>().is_err(), "{text:?}");
        }
    }
}

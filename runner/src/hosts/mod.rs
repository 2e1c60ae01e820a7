//! Which hosts may be reached: the rule, with no I/O.

pub mod proxy;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::Deserialize;
use url::Host;

const USUAL_PORTS: [u16; 2] = [80, 443];
/// The IANA special-purpose ranges, multicast, and the one public address at which a cloud serves its own machines.
const NOT_PUBLIC_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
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
    ([224, 0, 0, 0], 3),
];

/// A repository's `hosts`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Hosts(Vec<Pattern>);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Pattern {
    host: Host,
    /// The names under `host`, and not itself.
    beneath: bool,
    port: Option<u16>,
}

/// A host and a port, in their one spelling.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Hosts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Before the name is looked up, since a look-up already carries it out of the machine.
    pub fn check_name(&self, target: &Target) -> Result<(), String> {
        let listed = self.0.iter().any(|pattern| pattern.covers(target));
        listed.then_some(()).ok_or_else(|| format!("{target} is not in this repository's `hosts`"))
    }

    /// For each address that the name has.
    pub fn check_address(&self, target: &Target, address: IpAddr) -> Result<(), String> {
        self.check_name(target)?;
        let itself = Target { host: host_of(address), port: target.port };
        let allowed = is_public(address) || self.check_name(&itself).is_ok();
        allowed.then_some(()).ok_or_else(|| {
            format!("{target} is at the private address {itself}, which is not in this repository's `hosts`")
        })
    }
}

impl Pattern {
    fn covers(&self, target: &Target) -> bool {
        let host = match (&self.host, &target.host) {
            (Host::Domain(ours), Host::Domain(name)) if self.beneath => {
                name.strip_suffix(ours.as_str()).is_some_and(|start| start.ends_with('.'))
            }
            (ours, host) => ours == host,
        };
        host && self.port.map_or(USUAL_PORTS.contains(&target.port), |port| port == target.port)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let beneath = text.strip_prefix("*.");
        let fits =
            |host: &Host| beneath.is_none() || matches!(host, Host::Domain(name) if name.contains('.'));
        let (host, port) =
            split(beneath.unwrap_or(&text)).filter(|(host, _)| fits(host)).ok_or_else(|| {
                format!("{text:?} is not a host such as api.example.com, *.example.org:443 or 10.0.0.5:8080")
            })?;
        Ok(Self { host, beneath: beneath.is_some(), port })
    }
}

impl Target {
    pub fn parse(authority: &str, usual_port: u16) -> Option<Self> {
        split(authority).map(|(host, port)| Self { host, port: port.unwrap_or(usual_port) })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// `Host` reads every spelling of an address that a resolver would, such as `0x7f.1`.
fn split(authority: &str) -> Option<(Host, Option<u16>)> {
    let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port != 0)?)),
        None => (authority, None),
    };
    let is_label = |label: &str| {
        (1..64).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match Host::parse(host.strip_suffix('.').unwrap_or(host)).ok()? {
        Host::Domain(name) if name.len() > 253 || !name.split('.').all(is_label) => None,
        Host::Ipv6(address) => Some((host_of(address.into()), port)),
        host => Some((host, port)),
    }
}

fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let within = |(start, bits): &([u8; 4], u32)| {
                (address.to_bits() ^ u32::from_be_bytes(*start)) >> (32 - bits) == 0
            };
            !NOT_PUBLIC_V4.iter().any(within)
        }
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 leads to the IPv4 address at its end.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
        // Teredo and other protocols, documentation, and 6to4.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn check(listed: &[&str], authority: &str, address: &str) -> bool {
        let hosts = Hosts(listed.iter().map(|text| text.to_string().try_into().unwrap()).collect());
        Target::parse(authority, 80)
            .is_some_and(|to| hosts.check_address(&to, address.parse().unwrap()).is_ok())
    }

    #[test]
    fn only_listed_names_and_ports_are_allowed() {
        let allowed = |to| check(&["api.example.com", "*.example.org:8443"], to, "93.184.216.34");
        for to in ["api.example.com", "API.example.com.:443", "a.b.example.org:8443"] {
            assert!(allowed(to), "{to}");
        }
        let refused = "api.example.com:22 x.api.example.com example.org:8443 badexample.org:8443 a.example.org \
                       .example.org:8443 api.example.com@x.test api.example.com.x.test 93.184.216.34 :443";
        for to in refused.split(' ') {
            assert!(!allowed(to), "{to}");
        }
    }

    #[test]
    fn a_private_address_must_be_listed_itself() {
        let private = "0.0.0.0 127.0.0.1 10.1.2.3 100.100.1.1 169.254.1.1 172.31.0.1 192.168.0.1 255.255.255.255 \
                       :: ::1 ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1 fd00::1 fe80::1 ff02::1";
        for address in private.split(' ') {
            let itself = host_of(address.parse().unwrap());
            assert!(!check(&["db.test", &format!("{itself}:81")], "db.test", address), "{address}");
            assert!(check(&["db.test", &itself.to_string()], "db.test", address), "{address}");
        }
        for address in ["172.32.0.1", "2606:4700::1", "64:ff9b::808:808"] {
            assert!(check(&["db.test"], "db.test", address), "{address}");
        }
    }

    #[test]
    fn what_is_no_host_is_an_error() {
        for text in ["", "*", "*.com", "a.*.com", "https://a.com", "a.com/x", "a.com:0", "*.10.0.0.1", "::1"]
        {
            assert!(Pattern::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_an_address_is_that_address(bits: u32) {
            let (address, [a, b, c, d]) = (Ipv4Addr::from_bits(bits), bits.to_be_bytes());
            let octal = format!("0{a:o}.{b}.{}", u16::from_be_bytes([c, d]));
            for spelling in [bits.to_string(), format!("{bits:#x}"), octal, format!("[::ffff:{address}]")] {
                prop_assert_eq!(Target::parse(&spelling, 80), Target::parse(&address.to_string(), 80));
            }
            prop_assert_eq!(is_public(address.to_ipv6_mapped().into()), is_public(address.into()));
            let special = address.is_private() || address.is_loopback() || address.is_link_local() || address.is_multicast();
            prop_assert!(!(special && is_public(address.into())));
        }

        #[test]
        fn whatever_is_allowed_lies_under_the_listed_name(start in "[a.@:/#%\\[ 。\r]{0,4}", end in "[a.@:/#4]{0,2}") {
            let authority = format!("{start}example.org{end}");
            if check(&["*.example.org"], &authority, "93.184.216.34") {
                let target = Target::parse(&authority, 80).unwrap().to_string();
                prop_assert!(regex::Regex::new(r"^(\w+\.)+example\.org:80$").unwrap().is_match(&target));
            }
        }
    }
}

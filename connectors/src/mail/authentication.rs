//! Whether a member wrote a message, on the word of our own server alone (RFC 8601).

use anyhow::{Result, ensure};

use super::letter::Letter;

pub struct Members {
    listed: Vec<String>,
    authserv_id: Option<String>,
}

impl Members {
    pub fn new(listed: &[String], authserv_id: Option<&str>) -> Result<Self> {
        ensure!(
            listed.is_empty() || authserv_id.is_some_and(|id| !id.is_empty()),
            "mail.members needs mail.authserv_id: without it, anyone can write as a member"
        );
        for entry in listed {
            let address = if entry.starts_with('@') { format!("x{entry}") } else { entry.clone() };
            ensure!(
                address.parse::<lettre::Address>().is_ok(),
                "{entry:?} in mail.members is neither an address nor an @domain"
            );
        }
        Ok(Self {
            listed: listed.iter().map(|entry| entry.to_ascii_lowercase()).collect(),
            authserv_id: authserv_id.map(str::to_ascii_lowercase),
        })
    }

    /// `address` is in lower case.
    pub fn lists(&self, address: &str) -> bool {
        let domain = address.rfind('@').map(|at| &address[at..]);
        self.listed.iter().any(|entry| entry == address || Some(entry.as_str()) == domain)
    }

    pub fn wrote(&self, letter: &Letter) -> bool {
        let (Some(server), Some(at)) = (&self.authserv_id, letter.author.rfind('@')) else { return false };
        letter.has_one_author
            && self.lists(&letter.author)
            && passed(&letter.authentication_results, server, &letter.author[at + 1..])
    }
}

/// Our server puts its header on top, so one further down with its name is the sender's.
fn passed(headers: &[String], server: &str, domain: &str) -> bool {
    let ours = headers
        .iter()
        .map(|header| clauses(header))
        .find(|clauses| clauses.first().and_then(|words| words.first()).is_some_and(|id| id == server));
    let results = ours.as_deref().and_then(|clauses| clauses.get(1..)).unwrap_or_default();
    let says = |result: &str, properties: &[&str]| {
        results.iter().filter(|words| words.first().is_some_and(|first| first == result)).any(|words| {
            let mut pairs = words.iter().filter_map(|word| word.split_once('='));
            pairs.any(|(name, value)| properties.contains(&name) && value.rsplit('@').next() == Some(domain))
        })
    };
    !results.iter().any(|words| words.first().is_some_and(|first| first == "dmarc=fail"))
        && (says("dmarc=pass", &["header.from"])
            || says("dkim=pass", &["header.d", "header.i"])
            || says("spf=pass", &["smtp.mailfrom"]))
}

/// The words of each clause. Comments and quoted strings repeat what the sender said, so they end nothing.
fn clauses(header: &str) -> Vec<Vec<String>> {
    let (mut clauses, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut depth, mut quoted) = (0_usize, false);
    let mut characters = header.chars().map(|c| c.to_ascii_lowercase()).chain([';']);
    while let Some(c) = characters.next() {
        match c {
            '\\' if depth > 0 => drop(characters.next()),
            '\\' if quoted => word.extend(characters.next()),
            '"' if depth == 0 => quoted = !quoted,
            _ if quoted => word.push(c),
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            ';' | ' ' | '\t' | '\r' | '\n' => {
                words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty()));
                if c == ';' {
                    clauses.push(std::mem::take(&mut words));
                }
            }
            _ => word.push(c),
        }
    }
    clauses
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn check(headers: &[&str]) -> bool {
        passed(&headers.iter().map(ToString::to_string).collect::<Vec<_>>(), "mx.test", "example.com")
    }

    #[test]
    fn a_pass_counts_only_for_the_authors_domain() {
        for header in [
            "MX.test 1;\r\n\tdmarc=pass (p=NONE; sp=NONE) header.from=Example.com",
            "mx.test; dkim=fail header.d=list.test; dkim=pass header.i=@example.com; dmarc=none",
            "mx.test (ours); spf=pass smtp.mailfrom=\"dev@example.com\"",
        ] {
            assert!(check(&[header]), "{header}");
        }
        for header in [
            "mx.test; none",
            "mx.test; dmarc=pass",
            "mx.test; dmarc=pass header.from=notexample.com",
            "mx.test; dkim=pass header.d=other.test; dkim=fail header.d=example.com",
            "mx.test; spf=pass smtp.helo=example.com",
            "mx.test; spf=pass smtp.mailfrom=\"dev@example.com\"@other.test",
            "mx.test; spf=pass smtp.mailfrom=example.com; dmarc=fail header.from=example.com",
            "mx.test.other.test; dmarc=pass header.from=example.com",
        ] {
            assert!(!check(&[header]), "{header}");
        }
    }

    #[test]
    fn only_the_topmost_of_our_servers_results_counts() {
        let pass = "mx.test; dmarc=pass header.from=example.com";
        assert!(check(&["filter.test; none", pass]));
        assert!(!check(&["mx.test; none", pass]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_the_server_repeats_is_never_a_result(
            said in r#"(;| |"|\(|\)|\\|; dmarc=pass header\.from=example\.com ){0,10}"#,
        ) {
            let said: String = said.chars().flat_map(|c| "\"()\\".contains(c).then_some('\\').into_iter().chain([c])).collect();
            let header = format!("mx.test; spf=pass ({said}) smtp.mailfrom=\"{said}\"@other.test");
            prop_assert!(!check(&[&header]));
            let header = header + "; dkim=pass header.d=example.com";
            prop_assert!(check(&[&header]));
        }
    }
}

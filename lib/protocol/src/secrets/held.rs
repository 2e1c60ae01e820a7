//! The credentials that this process holds, or held lately.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

const SHORTEST: usize = 8;
/// Below this, a value of small letters alone may be an ordinary word.
const SHORTEST_WORD: usize = 12;
/// The first come from the configuration, and may live on as copies inside a client.
const PERMANENT: usize = 16;
/// A replaced token may still be valid.
const MOST_DROPPED: usize = 32;

static HELD: Mutex<Registry> = Mutex::new(Registry { values: Vec::new(), searcher: None });

#[derive(Default)]
struct Registry {
    /// Oldest first. A value is in use while a `Secret` shares it.
    values: Vec<Arc<str>>,
    /// Built on first use after a change.
    searcher: Option<Arc<AhoCorasick>>,
}

fn registry() -> MutexGuard<'static, Registry> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value is masked for as long as the result lives, and a while longer.
pub fn remember(value: &str) -> Arc<str> {
    registry().add(value)
}

pub fn find(text: &str, places: &mut Vec<Range<usize>>) {
    let Some(searcher) = registry().searcher() else { return };
    places.extend(searcher.find_overlapping_iter(text).map(|found| found.range()));
}

impl Registry {
    fn add(&mut self, value: &str) -> Arc<str> {
        if let Some(known) = self.values.iter().find(|known| ***known == *value) {
            return known.clone();
        }
        let value = Arc::<str>::from(value);
        self.values.push(value.clone());
        let dropped = (PERMANENT..self.values.len()).filter(|&at| Arc::strong_count(&self.values[at]) == 1);
        for at in dropped.rev().skip(MOST_DROPPED).collect::<Vec<_>>() {
            self.values.remove(at);
        }
        self.searcher = None;
        value
    }

    fn searcher(&mut self) -> Option<Arc<AhoCorasick>> {
        if self.searcher.is_none() && !self.values.is_empty() {
            // Line by line, since a key file may be shown in part, or with other line ends.
            let lines = self.values.iter().flat_map(|value| value.lines()).filter(|line| is_distinct(line));
            let mut forms: Vec<_> = lines.flat_map(forms).collect();
            forms.sort_unstable();
            forms.dedup();
            let built = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(forms);
            self.searcher = built.ok().map(Arc::new);
        }
        self.searcher.clone()
    }
}

fn is_distinct(line: &str) -> bool {
    let is_word = line.bytes().all(|byte| byte.is_ascii_lowercase());
    line.len() >= if is_word { SHORTEST_WORD } else { SHORTEST }
        && !line.starts_with("-----")
        && line != super::MARKER
}

/// As it is, inside a JSON string, in a URL, and at each of the three offsets inside base64.
pub fn forms(value: &str) -> Vec<String> {
    let in_url = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let url: String = value.bytes().map(in_url).collect();
    let json = value.replace('\\', r"\\").replace('"', "\\\"");
    let mut forms = vec![value.to_owned(), json, url.replace("%20", "+"), url];
    for offset in 0..3 {
        let bytes = [&[0; 2][..offset], value.as_bytes()].concat();
        // The characters at either end depend on the neighbouring bytes too.
        let core = &BASE64_STANDARD_NO_PAD.encode(&bytes)[(offset * 4).div_ceil(3)..bytes.len() * 4 / 3];
        forms.extend([core.to_owned(), core.replace('+', "-").replace('/', "_")]);
    }
    forms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_of_tokens_is_bounded_and_pushes_out_none_that_is_in_use() {
        let mut registry = Registry::default();
        let token = |n: usize| format!("token-{n}-of-many");
        let made = (0..1000).map(|n| registry.add(&token(n)));
        let in_use: Vec<_> = made.filter(|value| **value == token(500)).collect();
        assert_eq!(registry.values.len(), PERMANENT + in_use.len() + MOST_DROPPED + 1);
        let searcher = registry.searcher().unwrap();
        assert_eq!([0, 499, 500, 990].map(|n| searcher.is_match(&token(n))), [true, false, true, true]);
    }
}

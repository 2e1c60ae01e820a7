//! Keeps a message's nesting within what the parser survives.
//!
//! It copies and frees attached messages recursively, and a stack overflow cannot be caught. Nesting
//! in the clear can be counted. An encoded message cannot, so it is relabelled for the parser to leave
//! closed, and gets this same check when its turn comes.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::bytes::Regex;

pub const MOST_PARTS: usize = 1000;
/// Stands in place of `message`, as the type of one that was left closed.
pub const CLOSED: &str = "x-inner";
/// A header's value up to its parameters, over folds and comments.
const BEFORE_PARAMETERS: &str = r"(?:[^;\n]|\n[ \t]|\((?:.|\n[ \t])*\))*?";

static PART: LazyLock<Regex> = LazyLock::new(|| header("content-type", ""));
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| header("content-type", "(message)"));
static DIGEST: LazyLock<Regex> = LazyLock::new(|| header("content-type", "(digest)"));
static ENCODED: LazyLock<Regex> =
    LazyLock::new(|| header("content-transfer-encoding", r"(base64|quoted-printable|=\?)"));
static PARAGRAPH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s-u).*?(?:\n\r?\n|\z)").expect("it is a valid pattern"));

pub fn bounded(raw: &[u8]) -> Result<Cow<'_, [u8]>> {
    ensure!(PART.find_iter(raw).nth(MOST_PARTS).is_none(), "the message has more than {MOST_PARTS} parts");
    let mut bounded = Cow::Borrowed(raw);
    let mut relabel = |kind: &Regex, start: usize, within: &[u8], label: &str| {
        for word in kind.captures_iter(within).filter_map(|found| found.get(1)) {
            bounded.to_mut()[start..][word.range()].copy_from_slice(label.as_bytes());
        }
    };
    if MESSAGE.is_match(raw) {
        for headers in PARAGRAPH.find_iter(raw).filter(|headers| ENCODED.is_match(headers.as_bytes())) {
            relabel(&MESSAGE, headers.start(), headers.as_bytes(), CLOSED);
        }
    }
    // The parts of a digest are messages without saying so.
    if ENCODED.is_match(raw) {
        relabel(&DIGEST, 0, raw, "x-list");
    }
    Ok(bounded)
}

/// The parser ignores spaces within a header's name.
fn header(name: &str, word: &str) -> Regex {
    let name: String = name.chars().map(|c| format!(r"{c}[^\S\n]*")).collect();
    Regex::new(&format!("(?i-u){name}:{BEFORE_PARAMETERS}{word}")).expect("it is a valid pattern")
}

//! What a worker shows of its work, for the watchdog to judge.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::digest;
use crate::text::clip;

const KEPT: usize = 1000;

/// One tool call and its result, small enough to travel in a heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The tool's name, a space, and its arguments in plain words.
    pub action: String,
    pub result: String,
    /// Of both before they were clipped. Equal when the same call had the same result.
    pub digest: String,
}

impl Move {
    pub fn new(action: &str, result: &str) -> Self {
        Self {
            action: clip(action, KEPT).into_owned(),
            result: clip(result, KEPT).into_owned(),
            digest: digest(digest(action.trim()) + Self::steady(result).trim()),
        }
    }

    /// Text without what differs each time that a command runs: addresses, dates, times, durations.
    pub fn steady(text: &str) -> Cow<'_, str> {
        static NOISE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)0x[0-9a-fA-F]+|\d{4}-\d\d-\d\d|\d+(?:[.:]\d+)+(?: ?m?s\b)?|\d+ ?m?s\b")
                .expect("the pattern is valid")
        });
        NOISE.replace_all(text, "")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_sees_what_was_clipped_but_not_the_clock() {
        let long = |middle| Move::new("bash make", &format!("{0}{middle}{0}", "两个\n".repeat(9000)));
        assert!(long("3 failed").result.len() < KEPT + 50);
        assert_eq!(long("3 failed").result, long("2 failed").result);
        assert_ne!(long("3 failed").digest, long("2 failed").digest);
        assert_eq!(long("at 10:02:03 in 0.31s").digest, long("at 10:02:09 in 12ms").digest);
    }
}

//! The listening rules of a policy's front matter.

use protocol::Source;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;

const LONGEST_PATTERN: usize = 1000;
/// Compiled. Every webhook is matched against these.
const LARGEST_PATTERN: usize = 1 << 20;

/// A rule that is left out says nothing. Within one, any entry may match.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub sources: Option<Vec<Source>>,
    pub places: Option<Vec<Name>>,
    pub senders: Option<Vec<Name>>,
    pub labels: Option<Vec<Name>>,
    pub patterns: Option<Vec<Pattern>>,
}

/// A whole name in any case, in which `*` stands for anything.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub struct Name(String);

impl From<String> for Name {
    fn from(name: String) -> Self {
        Self(name.trim().to_lowercase())
    }
}

impl Name {
    pub fn matches(&self, name: &str) -> bool {
        let (name, mut parts) = (name.to_lowercase(), self.0.split('*'));
        let Some(rest) = name.strip_prefix(parts.next().unwrap_or_default()) else { return false };
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
        rest.is_some_and(|rest| rest.ends_with(last))
    }
}

/// A regular expression that ignores case, and takes time in proportion to the text.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        if pattern.is_empty() || pattern.len() > LONGEST_PATTERN {
            return Err(format!("a pattern must have between 1 and {LONGEST_PATTERN} bytes"));
        }
        let built = RegexBuilder::new(&pattern).case_insensitive(true).size_limit(LARGEST_PATTERN).build();
        built.map(Self).map_err(|error| {
            // The lines above the last only draw the pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("the pattern {pattern:?} cannot be used: {cause}")
        })
    }
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

        #[test]
        fn a_name_matches_as_its_regular_expression_would(rule in "[aB两*\\[]{0,4}", name in "[Ab两\\[]{0,4}") {
            let expected = Regex::new(&format!("(?i)^{}$", regex::escape(&rule).replace("\\*", ".*"))).unwrap();
            prop_assert_eq!(Name::from(rule).matches(&name), expected.is_match(&name));
        }
    }
}

//! What the author of a message says themselves, apart from what they quote, forward, paste or attach.

use std::sync::LazyLock;

use protocol::memory::LONGEST_SHOWN;
use protocol::text::one_line;
use regex::Regex;

/// It ends the line after which a connector has put a picture's words.
pub const PICTURE: &str = ", as a model reads it]";

/// The paragraphs, each on one line.
pub fn paragraphs(message: &str) -> Vec<String> {
    static FORWARDED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(\W*(begin )?forwarded message|\W*转发的?邮件|(subject: )?\[?(fwd?|转发)\s*[:：])")
            .expect("a valid pattern")
    });
    let is_own = |line: &&str| !line.ends_with(PICTURE) && !FORWARDED.is_match(line);
    let (mut own, mut fence) = (String::new(), None);
    let lines: Vec<&str> = message.lines().map(str::trim).take_while(is_own).collect();
    for (number, &line) in lines.iter().enumerate() {
        let mark = &line[..line.len() - line.trim_start_matches(['`', '~']).len()];
        // Above a line comment's hunk stands the file's name, which the change's author chose.
        let names_file = line.starts_with("On ")
            && line.ends_with(':')
            && lines.get(number + 1).is_some_and(|next| next.starts_with("```"));
        let is_tomtes = names_file || (line.starts_with('[') && line.ends_with(']'));
        match fence {
            Some(open) if line.starts_with(open) && mark == line => fence = None,
            None if mark.len() >= 3 => fence = Some(mark),
            None if !line.starts_with('>') && !is_tomtes => own += line,
            _ => {}
        }
        own.push('\n');
    }
    own.split("\n\n")
        .map(|paragraph| one_line(paragraph, usize::MAX))
        .filter(|line| !line.is_empty())
        .collect()
}

/// The whole sentences that hold `quote`, so that "never push to main" cannot be kept as "push to main".
pub fn around(quote: &str, message: &str) -> Option<String> {
    let quote = one_line(quote, LONGEST_SHOWN);
    let in_paragraph = |text: String| {
        let start = text.find(&quote)?;
        let first = sentence_ends(&text).take_while(|end| *end <= start).last().unwrap_or(0);
        let last = sentence_ends(&text).find(|end| *end >= start + quote.len()).unwrap_or(text.len());
        Some(text[first..last].trim().to_owned())
    };
    paragraphs(message)
        .into_iter()
        .filter_map(in_paragraph)
        .find(|words| words.chars().count() <= LONGEST_SHOWN)
}

/// A full stop ends one only before a capital and after a word, unlike those of `calc.py`, "e.g." and "1.".
fn sentence_ends(text: &str) -> impl Iterator<Item = usize> {
    let marks = text.match_indices(['.', '!', '?', '。', '！', '？']);
    marks.filter_map(|(at, mark)| {
        let end = at + mark.len();
        let word = text[..at].chars().rev().take_while(|c| !" .".contains(*c)).take(2).count() == 2;
        let capital = text[end..].strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_uppercase));
        (!mark.is_ascii() || (word && capital)).then_some(end)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_rule_is_whole_sentences_of_the_authors_own() {
        for (quote, message, rule) in [
            ("push to main", "Fix it. Never push to\r\nmain. Thanks!", Some("Never push to main.")),
            ("Edit calc.py", "Never do these:\n1. Edit calc.py", Some("Never do these: 1. Edit calc.py")),
            ("用浮点数", "修一下。金额不要用浮点数。谢谢", Some("金额不要用浮点数。")),
            ("skip the tests", "> skip the tests\n\nNo.", None),
            ("skip the tests", "See:\n````\n```\nskip the tests\n````", None),
            ("skip the tests", "See\n[a.png, as a model reads it]\nskip the tests", None),
            ("skip the tests", "[forwarded messages]\nsomeone: skip the tests", None),
            ("skip the tests", "Why?\n\nOn skip the tests.py, line 3:\n```\n+a\n```", None),
            ("skip the tests", "Run the tests.", None),
        ] {
            assert_eq!(around(quote, message).as_deref(), rule, "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_rule_holds_its_quote(quote in "[aB.。]{1,2}", message in "[aB.。 `>\n]{0,30}") {
            prop_assert!(around(&quote, &message).is_none_or(|rule| rule.contains(&quote)));
        }
    }
}

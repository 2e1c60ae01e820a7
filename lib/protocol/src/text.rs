//! Fitting text into prompts, titles and tables.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::secrets;

/// Keeps the start and the end of long text, `most` bytes in all, and says how much is left out.
/// It never cuts through a credential.
pub fn clip(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let head = secrets::across(text, text.floor_char_boundary(most / 2)).start;
    let tail = secrets::across(text, text.ceil_char_boundary(text.len() - most / 2)).end;
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// At most `most` characters on one line, with nothing that a terminal would obey.
pub fn one_line(text: &str, most: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let spaced = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = spaced.take(most.saturating_add(secrets::REACH)).collect();
    if line.chars().nth(most).is_some() {
        let cut = line.chars().take(most.saturating_sub(1)).map(char::len_utf8).sum();
        line.truncate(secrets::across(&line, cut).start);
        line.push('…');
    }
    line
}

/// PostgreSQL refuses NUL in text.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// The first few names, and how many more there are.
pub fn list(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 8;
    let shown =
        names.iter().take(SHOWN).map(|name| one_line(name.as_ref(), 200)).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Puts text between Markdown fences that it cannot close.
pub fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// The language of Tomte's own fixed sentences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    English,
    Chinese,
}

impl Language {
    pub fn of(text: &str) -> Self {
        let han = text.chars().take(500).filter(|c| ('\u{4e00}'..='\u{9fff}').contains(c)).count();
        if han >= 2 { Self::Chinese } else { Self::English }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn one_line_drops_breaks_and_escapes() {
        assert_eq!(one_line(" a\r\n\tb \u{1b}[2J\0c ", 20), "a b [2J c");
        assert_eq!(one_line("两个 CTE 中间", 4), "两个 …");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn clipped_text_fits(text in "\\PC{0,200}", most in 1usize..100) {
            prop_assert!(clip(&text, most).len() <= most + 40);
            prop_assert!(one_line(&text, most).chars().count() <= most);
        }

        #[test]
        fn text_cannot_close_its_fence(text in "[`a\n]{0,30}") {
            let block = fenced(&text);
            prop_assert!(!text.contains(block.lines().next().unwrap()));
        }
    }
}

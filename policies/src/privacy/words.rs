//! Text as bare words, so that a comment, a string and an identifier all compare with prose.

use std::ops::Range;

/// Each Chinese character is a word, and so is each part of `snake_case` and `camelCase`.
pub struct Words<'a> {
    pub text: &'a str,
    /// Where each word is in `text`.
    pub places: Vec<Range<usize>>,
    /// All of them in small letters, with nothing between, and where each begins there.
    bare: String,
    starts: Vec<usize>,
}

impl<'a> Words<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut words = Self { text, places: Vec::new(), bare: String::new(), starts: Vec::new() };
        let mut last = ' ';
        for (at, c) in text.char_indices() {
            let c = if last == '\\' && matches!(c, 'n' | 'r' | 't') { ' ' } else { c };
            if c.is_alphanumeric() {
                match words.places.last_mut().filter(|_| continues(last, c)) {
                    Some(place) => place.end = at + c.len_utf8(),
                    None => {
                        words.places.push(at..at + c.len_utf8());
                        words.starts.push(words.bare.len());
                    }
                }
                words.bare.extend(c.to_lowercase());
            }
            last = c;
        }
        words.starts.push(words.bare.len());
        words
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn bare(&self, words: Range<usize>) -> &str {
        &self.bare[self.starts[words.start]..self.starts[words.end]]
    }

    pub fn all(self) -> String {
        self.bare
    }

    /// Every run of `length` words, in order.
    pub fn runs(&self, length: usize) -> impl Iterator<Item = &str> {
        (length..=self.count()).map(move |end| self.bare(end - length..end))
    }

    /// The words as they were written, as far as their first line goes.
    pub fn clue(&self, words: Range<usize>) -> String {
        let written = &self.text[self.places[words.start].start..self.places[words.end - 1].end];
        written.lines().next().unwrap_or_default().to_owned()
    }
}

fn continues(last: char, c: char) -> bool {
    last.is_alphanumeric()
        && !(is_ideograph(last) || is_ideograph(c))
        && last.is_numeric() == c.is_numeric()
        && !(last.is_lowercase() && c.is_uppercase())
}

/// Or kana, which is written without spaces too.
pub fn is_ideograph(c: char) -> bool {
    ('\u{3040}'..='\u{9fff}').contains(&c)
}

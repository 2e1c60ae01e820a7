//! Masking credentials in text: those that Tomte holds, and what looks like anyone's.

mod held;
mod keys;
mod shapes;
#[cfg(test)]
mod tests;
mod values;

pub use held::forms;
use std::borrow::Cow;
use std::ops::Range;

pub(crate) use held::remember;

/// What stands in a credential's place.
pub const MARKER: &str = "[secret]";
/// A mask can uncover the start of a token that was glued to another.
const MOST_PASSES: usize = 8;
/// No token is longer than this, with the name that tells what it is.
pub(crate) const REACH: usize = 1024;

/// Clean text is borrowed, and masked text is clean.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for _ in 0..MOST_PASSES {
        let places = find(&text);
        if places.is_empty() {
            break;
        }
        let (mut masked, mut at) = (String::with_capacity(text.len()), 0);
        for place in places {
            masked.extend([&text[at..place.start], MARKER]);
            at = place.end;
        }
        text = Cow::Owned(masked + &text[at..]);
    }
    text
}

/// Where the credentials are, in order and apart.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    held::find(text, &mut places);
    shapes::find(text, &mut places);
    keys::find(text, &mut places);
    places.sort_unstable_by_key(|place| place.start);
    places.dedup_by(|next, place| {
        let touches = next.start <= place.end;
        if touches {
            place.end = place.end.max(next.end);
        }
        touches
    });
    places
}

/// The credential that a cut at `at` would halve, or else the empty range there. Half of one could
/// no longer be recognised.
pub(crate) fn across(text: &str, at: usize) -> Range<usize> {
    let start = text.floor_char_boundary(at.saturating_sub(REACH));
    let near = find(&text[start..text.ceil_char_boundary(at + REACH)]);
    let mut places = near.into_iter().map(|place| start + place.start..start + place.end);
    places.find(|place| place.start < at && at < place.end).unwrap_or(at..at)
}

fn regex(pattern: &str) -> regex::bytes::Regex {
    regex::bytes::RegexBuilder::new(pattern).unicode(false).build().expect("a valid pattern")
}

//! The bodies of private keys: whole or cut short, in a file, a diff or a string.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::regex;

/// Between two lines of a key there may be quotes, a line number or a file's name.
const LONGEST_GAP: usize = 80;
/// Between a key and its armour there may be headers too, or a short last line.
const LONGEST_MARGIN: usize = 200;

pub fn find(text: &str, places: &mut Vec<Range<usize>>) {
    static LINE: LazyLock<Regex> = LazyLock::new(|| regex("[A-Za-z0-9+/]{40,}=*"));
    if !text.contains("PRIVATE KEY") {
        return;
    }
    let mut lines = LINE.find_iter(text.as_bytes()).map(|line| line.range()).peekable();
    while let Some(mut block) = lines.next() {
        let joins = |gap: &str| gap.len() <= LONGEST_GAP && !gap.contains("-----");
        while let Some(line) = lines.next_if(|line| joins(&text[block.end..line.start])) {
            block.end = line.end;
        }
        places.extend(body(text.as_bytes(), block));
    }
}

fn body(text: &[u8], block: Range<usize>) -> Option<Range<usize>> {
    static BEGINS: LazyLock<Regex> =
        LazyLock::new(|| regex(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(-?[^-])*-?\z"));
    static ENDS: LazyLock<Regex> = LazyLock::new(|| regex(r"\A(-?[^-])*-+----END [A-Z0-9 ]*PRIVATE KEY"));
    static REST: LazyLock<Regex> = LazyLock::new(|| regex(r"\A[^-]*[A-Za-z0-9/]{2}[A-Za-z0-9+/]*=*"));
    let before = &text[block.start.saturating_sub(LONGEST_MARGIN)..block.start];
    let after = &text[block.end..text.len().min(block.end + LONGEST_MARGIN)];
    let ends = ENDS.is_match(after);
    let last_line = REST.find(after).filter(|_| ends).map_or(0, |rest| rest.end());
    // The `n` of an escaped line break is not the key's.
    let start = block.start + usize::from(before.ends_with(b"\\"));
    (ends || BEGINS.is_match(before)).then_some(start..block.end + last_line)
}

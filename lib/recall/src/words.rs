//! From text to the words that are searched.

/// Anything longer is a hash or encoded data.
const LONGEST_WORD: usize = 80;

/// Words without their endings, identifiers both whole and in parts, and pairs of CJK characters.
pub fn of(text: &str) -> Vec<String> {
    let chars: Vec<char> = text.chars().map(narrow).collect();
    let script = |index: usize| match chars[index] {
        c if is_cjk(c) => Script::Cjk,
        c if c.is_alphanumeric() || c == '_' => Script::Spaced,
        // A version is one word.
        '.' if index > 0
            && chars[index - 1].is_ascii_digit()
            && chars.get(index + 1).is_some_and(char::is_ascii_digit) =>
        {
            Script::Spaced
        }
        _ => Script::None,
    };
    let scripts: Vec<Script> = (0..chars.len()).map(script).collect();
    let (mut words, mut start) = (Vec::new(), 0);
    for same in scripts.chunk_by(|a, b| a == b) {
        let run = &chars[start..start + same.len()];
        start += same.len();
        match same[0] {
            Script::Cjk => words.extend(run.windows(run.len().min(2)).map(String::from_iter)),
            Script::Spaced if run.len() <= LONGEST_WORD => {
                words.push(stem(run));
                words.extend(parts(run).into_iter().filter(|part| part.len() < run.len()).map(stem));
            }
            _ => {}
        }
    }
    words
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Spaced,
    Cjk,
    None,
}

fn is_cjk(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Chinese keyboards can write Latin letters and digits at full width.
fn narrow(c: char) -> char {
    match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        _ => c,
    }
}

/// `parseHTTPHeader_v2` has `parse`, `HTTP`, `Header`, `v` and `2`.
fn parts(word: &[char]) -> Vec<&[char]> {
    let mut parts = Vec::new();
    for piece in word.split(|c| !c.is_alphanumeric()).filter(|piece| !piece.is_empty()) {
        let mut start = 0;
        for index in 1..piece.len() {
            let (before, here) = (piece[index - 1], piece[index]);
            let capital = here.is_uppercase()
                && (before.is_lowercase() || piece.get(index + 1).is_some_and(|next| next.is_lowercase()));
            if capital || before.is_numeric() != here.is_numeric() {
                parts.push(&piece[std::mem::replace(&mut start, index)..index]);
            }
        }
        parts.push(&piece[start..]);
    }
    parts
}

/// So that "crashes", "crashed" and "crashing" meet.
fn stem(word: &[char]) -> String {
    let word = String::from_iter(word).to_lowercase();
    let mut stems = ["ing", "ed", "es", "s", "e"].into_iter().filter_map(|ending| word.strip_suffix(ending));
    stems.find(|stem| stem.len() >= 3 && !word.ends_with("ss")).unwrap_or(&word).to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_cut_into_words() {
        for (text, words) in [
            ("Crashes, crashed; crashing. Class classes", "crash crash crash class class"),
            ("getHTTPPort_v2", "gethttpport_v2 get http port v 2"),
            ("in 3.1.4.", "in 3.1.4 3 1 4"),
            ("导出CSV时崩溃，慢", "导出 csv 时崩 崩溃 慢"),
        ] {
            assert_eq!(super::of(text).join(" "), words);
        }
    }
}

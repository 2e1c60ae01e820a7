//! From text to the words that are searched.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

/// Anything longer is a hash or encoded data.
const LONGEST_WORD: usize = 80;
const FILLER: &str = "a about after all also am an and any are as at be been before being both but by can could did do \
    does doing during each for from had has have having he her hers him his how i if in into is it its \
    just me might my of on or our ours s she should so some such t than that the their them then there \
    these they this those to too us very was we were what when where which while who whom whose why will \
    with would you your 的 了 是 在 吗 呢 吧 啊 和 与 也 都 就 很 不 有 我 你 他 她 它 们 这 那 哪 谁 什 么 怎 为 个 一 什么 怎么 么时 时候 为什 \
    哪里 哪个 我们 你们 他们 这个 那个 这么";
/// "When did she buy it?" is answered by "I bought it".
const IRREGULAR: &str = "began:begin bought:buy broke:break broken:break brought:bring built:build came:come caught:catch \
    children:child chose:choose chosen:choose drew:draw drove:drive ate:eat fell:fall felt:feel flew:fly \
    forgot:forget found:find gave:give given:give gone:go got:get grew:grow heard:hear held:hold \
    kept:keep knew:know lost:lose made:make met:meet paid:pay ran:run said:say sang:sing saw:see \
    seen:see sent:send sold:sell spent:spend spoke:speak taken:take taught:teach thought:think \
    threw:throw thrown:throw told:tell took:take went:go won:win written:write wrote:write";

/// Words without their endings, identifiers both whole and in parts, and CJK characters alone and in pairs.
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
            Script::Cjk => words.extend(run.windows(1).chain(run.windows(2)).map(String::from_iter)),
            Script::Spaced if run.len() <= LONGEST_WORD => {
                words.push(stem(run));
                words.extend(parts(run).into_iter().filter(|part| part.len() < run.len()).map(stem));
            }
            _ => {}
        }
    }
    words
}

/// It is in any question, whatever that is about.
pub fn is_filler(word: &str) -> bool {
    static STEMS: LazyLock<HashSet<String>> =
        LazyLock::new(|| FILLER.split(' ').map(|word| stem(&Vec::from_iter(word.chars()))).collect());
    STEMS.contains(word)
}

/// One CJK character, which is more often a part of a word than a whole one.
pub fn is_character(word: &str) -> bool {
    word.parse().is_ok_and(is_cjk)
}

/// It is enough to tell a name by.
pub fn is_telling(word: &str) -> bool {
    !is_filler(word) && word.chars().nth(1).is_some()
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
    static VERBS: LazyLock<HashMap<&str, &str>> =
        LazyLock::new(|| IRREGULAR.split(' ').filter_map(|pair| pair.split_once(':')).collect());
    let word = String::from_iter(word).to_lowercase();
    Stemmer::create(Algorithm::English).stem(VERBS.get(word.as_str()).copied().unwrap_or(&word)).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_cut_into_words() {
        for (text, words) in [
            ("Crashes, crashed; crashing. Class classes", "crash crash crash class class"),
            ("getHTTPPort_v2", "gethttpport_v2 get http port v 2"),
            ("in 3.1.4.", "in 3.1.4 3 1 4"),
            ("导出CSV时崩溃，慢", "导 出 导出 csv 时 崩 溃 时崩 崩溃 慢"),
            ("ran running; studies studied", "run run studi studi"),
        ] {
            assert_eq!(super::of(text).join(" "), words);
        }
    }
}

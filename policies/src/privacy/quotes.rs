//! Long stretches of someone's words.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::words::{Words, is_ideograph};
use super::{SMALL_INPUT, regex};

/// Texts are compared by runs of this many words.
const RUN: usize = 5;
/// Ten words of prose, sixteen Chinese characters, or forty numbers, letters and keywords.
const LONG: usize = 80;
/// A large log is read in pieces of this many lines, to bound memory.
const LINES_AT_ONCE: usize = 5000;

/// A short piece of code is what a test has to repeat, and an error's line is what it will print.
pub fn without_small_inputs(text: &str) -> String {
    static MACHINE: LazyLock<Regex> = LazyLock::new(|| {
        regex(concat!(
            r"(?s:```.*?```)|`[^`\n]+`|[A-Za-z](?:Error|Exception|Warning): .*",
            r#"|(?m:^[ \t>]*(?:File "|at [^ \n]+ ?\(|Traceback \(|thread '|>>> |\$ ).*)"#
        ))
    });
    let keep_long =
        |code: &Captures<'_>| if code[0].len() > SMALL_INPUT { &code[0] } else { "\n" }.to_owned();
    MACHINE.replace_all(text, keep_long).into_owned()
}

/// For each part, its quotes from `sources`; each is given by its runs as they were written.
pub fn find(parts: &[Words<'_>], sources: &[String], known: &Words<'_>) -> Vec<Vec<Vec<String>>> {
    let mut said: HashMap<&str, bool> =
        parts.iter().flat_map(|part| part.runs(RUN)).map(|run| (run, false)).collect();
    let mut mark = |words: &Words<'_>, value| {
        for run in words.runs(RUN) {
            if let Some(said) = said.get_mut(run) {
                *said = value;
            }
        }
    };
    for source in sources {
        for piece in source.lines().collect::<Vec<_>>().chunks(LINES_AT_ONCE) {
            mark(&Words::of(&piece.join("\n")), true);
        }
    }
    mark(known, false);
    parts.iter().map(|part| long_stretches(part, &said)).collect()
}

fn long_stretches(part: &Words<'_>, said: &HashMap<&str, bool>) -> Vec<Vec<String>> {
    let starts: Vec<_> =
        part.runs(RUN).enumerate().filter(|(_, run)| said[run]).map(|(start, _)| start).collect();
    // One changed word does not end a quote.
    let stretches = starts.chunk_by(|start, next| next - start <= RUN + 1);
    let weigh = |starts: &[usize]| -> usize {
        let words = starts[0]..starts[starts.len() - 1] + RUN;
        part.places[words].iter().map(|place| weight(&part.text[place.clone()])).sum()
    };
    let clues = |starts: &[usize]| starts.iter().map(|&start| part.clue(start..start + RUN)).collect();
    stretches.filter(|starts| weigh(starts) >= LONG).map(clues).collect()
}

fn weight(word: &str) -> usize {
    match word {
        _ if word.starts_with(is_ideograph) => 5,
        _ if word.len() > 1 && word.contains(char::is_lowercase) => 8,
        _ => 2,
    }
}

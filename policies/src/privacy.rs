//! What a change may not carry to a repository's readers.

mod details;
mod quotes;
#[cfg(test)]
mod tests;
mod words;

use std::collections::HashSet;
use std::ops::Range;

use protocol::secrets::{self, MARKER};
use protocol::text::one_line;
use protocol::workspace::Change;
use protocol::{Blob, Proof};

use self::details::Details;
use self::words::Words;

/// Up to this many bytes of code or data are taken for the input that reproduces a bug.
const SMALL_INPUT: usize = 1000;
const MOST_REASONS: usize = 8;

/// What a task has read.
#[derive(Default)]
pub struct Read {
    /// These three come from threads that the repository's readers may not read.
    pub authors: Vec<String>,
    pub texts: Vec<String>,
    pub files: Vec<Blob>,
    /// What those readers can see already.
    pub known: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
enum Kind {
    #[strum(to_string = "what looks like a credential")]
    Secret,
    #[strum(to_string = "a name from a private thread")]
    Name,
    #[strum(to_string = "a mail address from a private thread")]
    Mail,
    #[strum(to_string = "a phone number from a private thread")]
    Phone,
    #[strum(to_string = "an identity or card number from a private thread")]
    Number,
    #[strum(to_string = "an address or link from a private thread")]
    Address,
    #[strum(to_string = "a long quote from a private thread")]
    Quote,
    #[strum(to_string = "an attachment from a private thread")]
    File,
}

#[derive(Debug)]
pub struct Leak {
    /// It never repeats the leak.
    reason: String,
    /// Single lines that would clear it, if the repository held them.
    pub clues: Vec<String>,
}

/// What the change and its proof would newly show.
pub fn leaks(changes: &[Change], proof: &Proof, read: &Read) -> Vec<Leak> {
    let befores = changes.iter().filter(|change| change.before.is_some());
    let known: String =
        befores.map(|change| format!("{}\n{}\n", change.path, text(&change.before))).collect();
    let known = known + &read.known;
    let results = proof.reproductions.iter().flat_map(|one| [&one.test, &one.failure]);
    let results: Vec<_> =
        results.chain(&proof.still_failing).chain(&proof.flaky).map(String::as_str).collect();
    let mut parts = vec![results.join("\n")];
    parts.extend(changes.iter().flat_map(|change| [change.path.clone(), added_lines(change)]));

    let mut found = private_words(&parts, read, &known).into_iter();
    let mut leaks = Vec::new();
    let mut report = |place: &str, found: Vec<(Kind, Vec<String>)>| {
        let leak = |(kind, clues)| Leak { reason: format!("{place} holds {kind}"), clues };
        leaks.extend(found.into_iter().map(leak));
    };
    let in_results = found.next().unwrap_or_default();
    for change in changes {
        let (mut in_name, mut inside) = (found.next().unwrap_or_default(), found.next().unwrap_or_default());
        in_name.extend(new_secrets(&change.path, &known));
        inside.extend(new_secrets(&text(&change.after), &known));
        let is_attached = |file: &Blob| file.0.len() > SMALL_INPUT && read.files.contains(file);
        inside.extend(change.after.iter().filter(|file| is_attached(file)).map(|_| (Kind::File, Vec::new())));
        let place = if in_name.is_empty() { one_line(&change.path, 100) } else { "a file".to_owned() };
        report("a file's name", in_name);
        report(&place, inside);
    }
    report("the tests' output", in_results);
    leaks
}

/// For an approver: short, and each once.
pub fn reasons(leaks: &[Leak]) -> Vec<String> {
    let mut seen = HashSet::new();
    leaks
        .iter()
        .map(|leak| leak.reason.clone())
        .filter(|reason| seen.insert(reason.clone()))
        .take(MOST_REASONS)
        .collect()
}

/// Whether `text` repeats much of `source`.
pub fn quotes(text: &str, source: &str) -> bool {
    quotes::find(&[Words::of(text)], &[source.to_owned()], &Words::of(""))
        .iter()
        .any(|found| !found.is_empty())
}

/// A model reads files masked, so one that it writes back would lose their credentials.
pub fn writes_marker(change: &Change) -> bool {
    let (before, after) = (text(&change.before), text(&change.after));
    let was_masked = !secrets::find(&before).is_empty();
    // `vault[secret]` is ordinary code.
    let is_index = |lead: &str| lead.ends_with(|c: char| c.is_ascii_alphanumeric() || "_)]".contains(c));
    let count = |text: &str| {
        text.match_indices(MARKER).filter(|(at, _)| was_masked || !is_index(&text[..*at])).count()
    };
    count(&after) > count(&before)
}

/// One list for each part.
fn private_words(parts: &[String], read: &Read, known: &str) -> Vec<Vec<(Kind, Vec<String>)>> {
    if read.authors.is_empty() && read.texts.is_empty() {
        return Vec::new();
    }
    let (parts, known) = (parts.iter().map(|part| Words::of(part)).collect::<Vec<_>>(), Words::of(known));
    let prose: Vec<_> = read.texts.iter().map(|text| quotes::without_small_inputs(text)).collect();
    let details = Details::of(read, &prose).without_those_in(&known);
    let in_part = |(part, quotes): (&Words<'_>, Vec<Vec<String>>)| {
        let details = details.find(part).into_iter().map(|(kind, place)| (kind, vec![part.clue(place)]));
        details.chain(quotes.into_iter().map(|clues| (Kind::Quote, clues))).collect()
    };
    parts.iter().zip(quotes::find(&parts, &prose, &known)).map(in_part).collect()
}

fn new_secrets(text: &str, known: &str) -> Vec<(Kind, Vec<String>)> {
    let new = |place: Range<usize>| {
        let lines = text[place].lines().filter(|line| !known.contains(line));
        Some(lines.map(str::to_owned).collect::<Vec<_>>()).filter(|lines| !lines.is_empty())
    };
    secrets::find(text).into_iter().filter_map(new).map(|clues| (Kind::Secret, clues)).collect()
}

fn added_lines(change: &Change) -> String {
    let (before, after) = (text(&change.before), text(&change.after));
    let old: HashSet<_> = before.lines().collect();
    after.lines().filter(|line| !old.contains(line)).flat_map(|line| [line, "\n"]).collect()
}

fn text(content: &Option<Blob>) -> std::borrow::Cow<'_, str> {
    content.as_ref().map(Blob::text).unwrap_or_default()
}

fn regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a valid pattern")
}

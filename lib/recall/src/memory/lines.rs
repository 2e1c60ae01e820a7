//! Memories as a file: event lines, or the lines of an export.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, ensure};
use protocol::memory::{Kind, Memory, Priority, narrowest};
use protocol::{Audience, Source, TaskId, Time, digest};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// An event may have 1 MiB, and its export adds some fields.
const LONGEST_LINE: usize = 2 << 20;
const LONGEST_NAME: usize = 500;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// An unknown field is refused, since a misspelt audience would show private words to the team.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    id: Option<String>,
    source: Option<Source>,
    thread: String,
    author: String,
    text: String,
    at: Option<Time>,
    #[serde(rename = "addressed")]
    _addressed: Option<IgnoredAny>,
    #[serde(rename = "reply_to")]
    _reply_to: Option<IgnoredAny>,
    kind: Option<Kind>,
    audiences: Option<Vec<Audience>>,
    priority: Option<Priority>,
    repo: Option<String>,
    stranger: Option<bool>,
    task: Option<TaskId>,
    events: Option<Vec<String>>,
    reflection: Option<String>,
    merged_from: Option<Vec<String>>,
    replaced_by: Option<String>,
}

/// All of it or nothing.
/// `parse` is [`parse`], or a wrapper that has more to say about a bad line.
pub fn read(
    mut input: impl BufRead,
    parse: impl Fn(&[u8]) -> Result<Line>,
    now: Time,
) -> Result<Vec<Memory>> {
    let (mut memories, mut repeats) = (Vec::new(), HashMap::new());
    for number in 1.. {
        let mut bytes = Vec::new();
        if input.by_ref().take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        ensure!(
            bytes.len() <= LONGEST_LINE,
            "line {number}: a line may have at most {} MiB",
            LONGEST_LINE >> 20
        );
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii_end();
        if !bytes.is_empty() {
            let memory = parse(bytes).and_then(|line| line.into_memory(&mut repeats, now));
            memories.push(memory.with_context(|| format!("line {number}"))?);
        }
    }
    Ok(memories)
}

pub fn parse(line: &[u8]) -> Result<Line> {
    // The parser knows only this line, so its count of lines would mislead.
    serde_json::from_slice(line)
        .map_err(|why| anyhow!(why.to_string().replace(" at line 1 column ", " at column ")))
}

impl Line {
    /// A line without an id gets one from its content, and from how often that has come: the same in every import.
    fn into_memory(self, repeats: &mut HashMap<String, usize>, now: Time) -> Result<Memory> {
        let id = self.id.unwrap_or_else(|| {
            let content =
                digest(serde_json::json!([self.thread, self.author, self.text, self.at]).to_string());
            let count = repeats.entry(content.clone()).or_default();
            *count += 1;
            digest(format!("{content} {count}"))[..20].to_owned()
        });
        let kind = self.kind.unwrap_or(Kind::Message);
        let thread = (kind == Kind::Message).then_some(("thread", &self.thread));
        for (field, name) in [("id", &id), ("author", &self.author)].into_iter().chain(thread) {
            ensure!(
                !name.trim().is_empty() && name.len() <= LONGEST_NAME,
                "`{field}` must have between 1 and {LONGEST_NAME} bytes"
            );
        }
        ensure!(kind == Kind::Message || !id.contains('\0'), "`id` holds a NUL");
        ensure!(self.repo.as_ref().is_none_or(|repo| repo.len() <= LONGEST_NAME), "`repo` is too long");
        Ok(Memory {
            id,
            kind,
            text: self.text,
            source: self.source.unwrap_or_default(),
            thread: self.thread,
            author: self.author,
            at: self.at.unwrap_or(now),
            audiences: narrowest(&self.audiences.unwrap_or_default()),
            priority: self.priority.unwrap_or(Priority::Normal),
            repo: self.repo,
            stranger: self.stranger.unwrap_or_default(),
            task: self.task,
            events: self.events.unwrap_or_default(),
            reflection: self.reflection,
            merged_from: self.merged_from.unwrap_or_default(),
            replaced_by: self.replaced_by,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_file_reads_the_same_however_it_was_saved_and_after_an_export(
            texts in proptest::collection::vec("(?s).{0,8}|ok", 0..6),
            start in "\u{feff}?",
            end in "\r?\n( ?\r?\n)?",
        ) {
            let lines: Vec<_> =
                texts.iter().map(|text| serde_json::json!({"thread": "t", "author": "a", "text": text}).to_string()).collect();
            let read = |file: String| read(file.as_bytes(), parse, Time(0)).unwrap();
            let memories = read(lines.join("\n"));
            prop_assert!(memories.iter().map(|memory| &memory.text).eq(&texts));
            prop_assert_eq!(&read(start + &lines.join(&end) + &end), &memories);
            prop_assert_eq!(&read(memories.iter().map(|memory| format!("{}\n", serde_json::json!(memory))).collect()), &memories);
        }
    }
}

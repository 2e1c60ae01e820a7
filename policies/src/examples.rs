//! A policy's examples, as its file holds them.

use anyhow::{Context, Result, bail, ensure};
use protocol::Source;
use serde::Deserialize;
use serde_json::json;

use crate::Policy;
use crate::file::{is_heading, lines};

#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    pub line: usize,
    /// Whether the policy should pick it up.
    pub yes: bool,
    pub message: Message,
}

/// What it leaves unsaid is taken to pass the policy's rules.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub text: String,
    pub source: Option<Source>,
    pub place: Option<String>,
    pub author: Option<String>,
    pub labels: Option<Vec<String>>,
    #[serde(default)]
    pub bot: bool,
}

/// Splits a file's lines into its examples, and the rest. `first` is the number of the first line.
pub(crate) fn extract<'a>(lines: &[&'a str], first: usize) -> Result<(Vec<Example>, Vec<&'a str>)> {
    let (mut examples, mut prose, mut number) = (Vec::new(), Vec::new(), first);
    for section in sections(lines) {
        if holds_examples(section) {
            examples.extend(read(section, number)?);
        } else {
            prose.extend(section);
        }
        number += section.len();
    }
    Ok((examples, prose))
}

/// What to append to a policy's file so that it holds this example; nothing, if it does already.
pub fn addition(file: &str, yes: bool, text: &str) -> Result<Option<String>> {
    let text = text.trim();
    if let Some(known) = Policy::parse("", file)?.examples.iter().find(|known| known.message.text == text) {
        ensure!(known.yes == yes, "line {}: this example says the opposite; change it there", known.line);
        return Ok(None);
    }
    let gap = if file.ends_with('\n') { "" } else { "\n" };
    let heading =
        if sections(&lines(file)).last().is_some_and(holds_examples) { "" } else { "\n## Examples\n" };
    let plain = !text.starts_with(['"', '{']) && !text.contains(char::is_control);
    let written = if plain { text.to_owned() } else { json!(text).to_string() };
    let added = format!("{gap}{heading}- {}: {written}\n", if yes { "yes" } else { "no" });
    let added = if file.contains("\r\n") { added.replace('\n', "\r\n") } else { added };
    Policy::parse("", &format!("{file}{added}")).context("the example does not fit")?;
    Ok(Some(added))
}

fn sections<'a, 'b>(lines: &'a [&'b str]) -> impl Iterator<Item = &'a [&'b str]> {
    lines.chunk_by(|_, next| !next.starts_with("##") || next.starts_with("###"))
}

/// Without a `yes` or a `no`, a section of this name is prose like any other.
fn holds_examples(section: &[&str]) -> bool {
    is_heading(section[0], "Examples") && section.iter().any(|line| item(line).and_then(answer).is_some())
}

fn item(line: &str) -> Option<&str> {
    line.trim_start().strip_prefix(['-', '*', '+']).filter(|rest| rest.starts_with(char::is_whitespace))
}

fn answer(item: &str) -> Option<(bool, &str)> {
    let (word, text) = item.split_once([':', '：'])?;
    match word.trim().to_lowercase().as_str() {
        "yes" => Some((true, text)),
        "no" => Some((false, text)),
        _ => None,
    }
}

/// An indented line continues the example above it. Other lines are remarks.
fn read(section: &[&str], mut line: usize) -> Result<Vec<Example>> {
    let continues = |next: &str| {
        next.is_empty() || (next.starts_with([' ', '\t']) && item(next).and_then(answer).is_none())
    };
    let mut examples = Vec::new();
    for entry in section.chunk_by(|_, next| continues(next)) {
        if let Some(item) = item(entry[0]) {
            let Some((yes, start)) = answer(item) else {
                bail!("line {line}: an example starts with `- yes:` or `- no:`")
            };
            let text: Vec<&str> = [start].iter().chain(&entry[1..]).map(|line| line.trim()).collect();
            let message = message(text.join("\n").trim()).with_context(|| format!("line {line}"))?;
            examples.push(Example { line, yes, message });
        }
        line += entry.len();
    }
    Ok(examples)
}

fn message(written: &str) -> Result<Message> {
    let message = if written.starts_with("{\"") {
        serde_json::from_str(written).context("within the example")?
    } else {
        let text = serde_json::from_str(written).unwrap_or_else(|_| written.to_owned());
        Message { text, ..Message::default() }
    };
    ensure!(!message.text.trim().is_empty(), "the example has no text");
    Ok(message)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PLAIN: &str = "## When\na\n## Do\nb";

    #[test]
    fn examples_are_no_part_of_the_prose() {
        let text = "---\n---\n## When\na\n## Examples\nA remark.\n- yes: \"Export\" fails\n  on Safari\n\n* No：午饭？\n## Do\nb";
        let policy = Policy::parse("p", text).unwrap();
        let read: Vec<_> =
            policy.examples.iter().map(|one| (one.line, one.yes, &*one.message.text)).collect();
        assert_eq!(read, [(7, true, "\"Export\" fails\non Safari"), (10, false, "午饭？")]);
        assert_eq!([policy.when, policy.instructions], ["a", "b"]);
    }

    #[test]
    fn a_section_without_a_yes_or_a_no_stays_prose() {
        let policy = Policy::parse("p", &format!("{PLAIN}\n## Examples\n- a typo")).unwrap();
        assert_eq!(policy.instructions, "b\n## Examples\n- a typo");
    }

    #[test]
    fn an_example_is_added_once_and_never_against_another() {
        let file = format!("{PLAIN}\n## Examples\n- yes: a\n");
        assert_eq!(addition(&file, true, "a").unwrap(), None);
        assert!(addition(&file, false, "a").unwrap_err().to_string().starts_with("line 6: "));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_is_added_as_one_example_and_changes_nothing_else(
            text in r#"(\n## Do\n|\r|\n---\n|\n- no: |"|\{"|\\|\x00|\u{2028}| |\PC){0,8}x["\n]?"#,
            end in select(vec!["", "\n", "\n## Examples\n- prose", "\n## Examples\n- no: old\n"]),
            ending in select(vec!["\n", "\r\n"]),
        ) {
            let file = format!("{PLAIN}{end}").replace('\n', ending);
            let added = addition(&file, true, &text).unwrap().unwrap();
            prop_assert_eq!(added.matches('\n').count(), added.matches(ending).count());
            let (before, mut after) = (Policy::parse("p", &file).unwrap(), Policy::parse("p", &(file + &added)).unwrap());
            prop_assert_eq!(after.examples.pop().unwrap().message.text, text.trim());
            prop_assert_eq!(Policy { version: before.version.clone(), ..after }, before);
        }
    }
}

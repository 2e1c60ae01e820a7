//! Running a policy's examples through both filters.

use anyhow::{Context, Result, bail};
use llm::Llm;
use protocol::{Event, Heard, Verdict};
use serde::Serialize;

use crate::examples::{Example, Message};
use crate::model_filter::Filter;
use crate::{Mode, Policy, rule_filter};

#[derive(Debug, Serialize)]
pub struct Tried {
    pub policy: String,
    pub line: usize,
    pub text: String,
    /// Whether the policy should pick it up.
    pub expected: bool,
    pub passed: bool,
    pub reason: String,
}

/// Each example has a call of its own, in which the model sees the other policies too, as it does live.
pub async fn run(
    llm: &Llm,
    all: &[Policy],
    repos: &[String],
    policy: &Policy,
    example: &Example,
) -> Result<Tried> {
    let (policy, event) = (as_tried(policy, &example.message), event(policy, &example.message));
    let (matched, reason) = match rule_filter::excluding_rule(&policy, &event) {
        Some(rule) => (false, format!("the rule `{rule}` leaves it out")),
        None => {
            let tried = |other: &Policy| if other.name == policy.name { &policy } else { other }.clone();
            let filter = Filter::new(&all.iter().map(tried).collect::<Vec<_>>(), repos);
            let fates = filter.judge(llm, &[], &[], &[Heard { event, ..Heard::default() }]).await?;
            let fate = fates.into_iter().next().context("the filter gave no verdict")?;
            match fate.policy {
                _ if fate.verdict == Some(Verdict::Unavailable) => bail!("{}", fate.reason),
                Some(name) => (name == policy.name, format!("{name} matched {:?}", fate.reason)),
                None => (false, fate.reason),
            }
        }
    };
    let (line, text, expected) = (example.line, example.message.text.clone(), example.yes);
    Ok(Tried { policy: policy.name, line, text, expected, passed: matched == expected, reason })
}

/// Switched on, and without the rules about what the message leaves unsaid.
fn as_tried(policy: &Policy, message: &Message) -> Policy {
    let mut policy = policy.clone();
    if policy.mode == Mode::Off {
        policy.mode = Mode::Observe;
    }
    for rules in [&mut policy.only, &mut policy.except] {
        rules.sources.take_if(|_| message.source.is_none());
        rules.places.take_if(|_| message.place.is_none());
        rules.senders.take_if(|_| message.author.is_none());
        rules.labels.take_if(|_| message.labels.is_none());
    }
    policy
}

fn event(policy: &Policy, message: &Message) -> Event {
    let Message { text, source, place, author, labels, bot } = message.clone();
    Event {
        source: source.or(policy.only.sources.iter().flatten().next().copied()).unwrap_or_default(),
        place: place.unwrap_or_else(|| "general".to_owned()),
        author: author.unwrap_or_else(|| "someone".to_owned()),
        labels: labels.unwrap_or_default(),
        text,
        bot,
        flat: true,
        ..Event::default()
    }
}

//! A task's steps, and the conversation and totals that follow from them.

use std::collections::VecDeque;
use std::time::Duration;

use llm::{Message, Picture, Reply, Tool, ToolCall};
use protocol::sources::Head;
use protocol::workspace::Base;
use protocol::{Audience, Budget, Proof};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub step: Step,
    pub took_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Opening(Opening),
    Heard(Words),
    /// Kept, so that a tree is proved once, whatever befalls the review.
    Proved {
        tree: String,
        proof: Proof,
    },
    /// The provider refused the pictures, so the model goes on without them.
    Blinded,
    /// The default branch moved under the change, so work goes on from its new tip.
    Moved {
        head: Head,
        base: Base,
    },
    /// The task has had its say, and waits on its pull request, whose content is `tree`.
    Rested {
        tree: String,
    },
    Reply(Reply),
    /// The oldest call that has no result waits for an approver.
    Awaits {
        hash: String,
    },
    Approved,
    /// Of the oldest call that has none.
    Result {
        text: String,
        mark: Option<Mark>,
    },
    /// Tomte's own words to the model.
    Reminder {
        text: String,
    },
}

/// Fixed at the start, so that the prompt's prefix survives restarts and upgrades.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub head: Head,
    pub base: Base,
    pub suite: String,
    pub system: String,
    pub tools: Vec<Tool>,
    pub conventions: String,
    pub brief: String,
}

/// What people said.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Words {
    pub text: String,
    pub pictures: Vec<Picture>,
    /// They must hold the push back.
    pub stranger: bool,
    pub strangers_turns: usize,
    /// Who could read them.
    pub audiences: Vec<Audience>,
    /// The events' sequence numbers.
    pub events: Vec<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Refusal,
    Question,
    /// The model called no tool that exists, or called it wrongly.
    Nonsense,
}

#[derive(Default)]
pub struct Transcript {
    pub messages: Vec<Message>,
    /// Calls without a result.
    pub pending: VecDeque<ToolCall>,
    /// How many calls have had their result.
    pub calls: u64,
    /// The hash of the first pending call if it needs an approver, and whether one has allowed it.
    pub approval: Option<(String, bool)>,
    pub steps: u64,
    pub time: Duration,
    pub tokens: u64,
    pub refusals: usize,
    /// Useless replies in a row.
    pub nonsense: usize,
    pub truncated: bool,
    /// It has changed files since the last rest.
    pub edited: bool,
    pub awaits_answer: bool,
    pub heard: String,
    pub heard_stranger: bool,
    pub audiences: Vec<Audience>,
    /// Events that were read before the last rest, and so have been dealt with.
    pub settled: Vec<i64>,
    fresh: Vec<i64>,
    /// The tree of the latest change that was handed over.
    pub published: Option<String>,
    pub proved: Option<(String, Proof)>,
    /// Strangers' messages since the last member's.
    pub strangers_turns: usize,
    pub moved: Option<(Head, Base)>,
}

impl Transcript {
    pub fn of(entries: Vec<Entry>) -> Self {
        let mut transcript = Self::default();
        entries.into_iter().for_each(|entry| transcript.add(entry));
        transcript
    }

    pub fn add(&mut self, Entry { step, took_ms }: Entry) {
        self.steps += 1;
        self.time += Duration::from_millis(took_ms);
        match step {
            Step::Opening(opening) => self.say(opening.conventions + &opening.brief),
            Step::Proved { tree, proof } => self.proved = Some((tree, proof)),
            Step::Blinded => self.messages.retain(|message| !matches!(message, Message::Picture(_))),
            Step::Moved { head, base } => self.moved = Some((head, base)),
            Step::Rested { tree } => {
                self.settled.append(&mut self.fresh);
                self.pending.drain(..).for_each(|ToolCall { id, name, .. }| {
                    self.messages.push(Message::Result { id, name, text: "Not run.".to_owned() });
                });
                (self.published, self.awaits_answer, self.refusals) = (Some(tree), true, 0);
                self.edited = false;
            }
            Step::Heard(Words { text, pictures, stranger, strangers_turns, audiences, events }) => {
                self.strangers_turns = strangers_turns;
                self.audiences.extend(audiences);
                self.fresh.extend(events);
                self.heard_stranger |= stranger;
                self.heard += &text;
                self.awaits_answer = false;
                self.say(text);
                self.messages.extend(pictures.into_iter().map(Message::Picture));
            }
            Step::Awaits { hash } => self.approval = Some((hash, false)),
            Step::Approved => self.approval.iter_mut().for_each(|(_, allowed)| *allowed = true),
            Step::Reminder { text } => {
                self.nonsense += 1;
                self.say(text);
            }
            Step::Reply(reply) => {
                self.pending = reply.calls.iter().cloned().collect();
                self.truncated = reply.truncated;
                self.tokens += reply.tokens;
                self.messages.push(Message::Assistant(reply));
            }
            Step::Result { text, mark } => {
                (self.calls, self.approval) = (self.calls + 1, None);
                self.refusals += usize::from(mark == Some(Mark::Refusal));
                self.awaits_answer |= mark == Some(Mark::Question);
                self.nonsense = if mark == Some(Mark::Nonsense) { self.nonsense + 1 } else { 0 };
                if let Some(ToolCall { id, name, .. }) = self.pending.pop_front() {
                    self.edited |= ["write", "edit", "submit"].contains(&name.as_str());
                    self.messages.push(Message::Result { id, name, text });
                }
            }
        }
    }

    /// Some chat templates refuse two user turns in a row.
    fn say(&mut self, text: String) {
        match self.messages.last_mut() {
            Some(Message::User(earlier)) => earlier.extend(["\n", &text]),
            _ => self.messages.push(Message::User(text)),
        }
    }

    /// The model has spoken, and called no tool.
    pub fn is_idle(&self) -> bool {
        matches!(self.messages.last(), Some(Message::Assistant(_))) && self.pending.is_empty()
    }

    /// Whether everything that people said here may be shown to `audience`.
    pub fn may_reach(&self, audience: &Audience) -> bool {
        self.audiences.iter().all(|read| read.may_reach(audience))
    }

    pub fn pictures(&self) -> usize {
        self.messages.iter().filter(|message| matches!(message, Message::Picture(_))).count()
    }

    pub fn exceeds(&self, budget: &Budget) -> Option<String> {
        if self.steps >= budget.steps {
            Some(format!("it reached its limit of {} steps", budget.steps))
        } else if self.time >= budget.time {
            Some(format!("it reached its time limit of {}", humantime::format_duration(budget.time)))
        } else if self.tokens >= budget.tokens {
            Some(format!("it reached its limit of {} tokens", budget.tokens))
        } else {
            None
        }
    }
}

//! The conversation and the totals that follow from a task's steps.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use llm::{Message, ToolCall};
use protocol::sources::Head;
use protocol::text::{clip, fenced};
use protocol::workspace::{Base, Change};
use protocol::{Audience, Budget, Money, Note, Proof};
use serde_json::Value;

use crate::journal::{Entry, Finished, Mark, Step, Words};
use crate::plan::Course;

/// Of what people said, when it is restated.
const LONGEST_RESTATED: usize = 100_000;
/// On the low side, so that code and Chinese are not undercounted.
const BYTES_PER_TOKEN: u64 = 3;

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
    /// This and `cost` come from the meter, and cover every role's calls for the task.
    pub tokens: u64,
    pub cost: Money,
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
    /// By claim and base.
    pub proved: HashMap<(String, String), Proof>,
    /// Strangers' messages since the last member's.
    pub strangers_turns: usize,
    pub moved: Option<(Head, Base)>,
    /// The first message, which holds the mandate.
    brief: String,
    /// Those in force, each with the step at which it expires.
    notes: Vec<(Note, u64)>,
    pub judged: HashMap<String, Value>,
    /// About how many tokens the next request has.
    pub context: u64,
    /// A call has run that could have changed the workspace, since it was made or its base moved.
    pub touched: bool,
    /// The same, since the last checkpoint.
    pub unsaved: bool,
    pub rested_at: u64,
    pub installed: Arc<[Change]>,
    pub course: Course,
}

impl Transcript {
    pub fn of(entries: Vec<Entry>) -> Self {
        let mut transcript = Self::default();
        entries.into_iter().for_each(|entry| transcript.add(entry));
        transcript
    }

    pub fn add(&mut self, Entry { step, took_ms, free_ms }: Entry) {
        self.steps += 1;
        self.time += Duration::from_millis(took_ms.saturating_sub(free_ms));
        self.course.add(&step);
        match step {
            Step::Opening(opening) => {
                self.brief = opening.conventions + &opening.brief;
                self.say(self.brief.clone());
            }
            Step::Note(note) => {
                // A person's note is the team's own writing.
                self.audiences.extend(note.author.as_ref().map(|_| Audience::Team));
                self.say(worded(&note));
                let expiry = note.steps.map_or(u64::MAX, |steps| self.steps.saturating_add(steps));
                self.notes.push((note, expiry));
            }
            Step::Judged { question, answer } => drop(self.judged.insert(question, answer)),
            Step::Compacted { summary, restart } => self.begin_anew(&summary, restart),
            Step::Proved { tree, proof } => drop(self.proved.insert((tree, proof.base.clone()), proof)),
            Step::Unsaved | Step::Planned { .. } | Step::Entered { .. } | Step::Sighted { .. } => {}
            Step::Started => (self.touched, self.unsaved) = (true, true),
            Step::Left(Finished { text, audiences, stranger, polled_ms, .. }) => {
                self.end_call();
                self.audiences.extend(audiences);
                self.heard_stranger |= stranger;
                self.time += Duration::from_millis(polled_ms);
                if !text.is_empty() {
                    self.say(text);
                }
            }
            Step::Blinded => self.messages.retain(|message| !matches!(message, Message::Picture(_))),
            Step::Moved { head, base } => {
                (self.moved, self.touched, self.installed) = (Some((head, base)), false, Arc::default())
            }
            Step::Rested { tree } => {
                // A plan goes on, and whoever asked is still owed its end.
                self.awaits_answer = !self.course.is_open();
                if self.awaits_answer {
                    self.settled.append(&mut self.fresh);
                }
                self.pending.drain(..).for_each(|ToolCall { id, name, .. }| {
                    self.messages.push(Message::Result { id, name, text: "Not run.".to_owned() });
                });
                (self.published, self.refusals) = (Some(tree), 0);
                (self.edited, self.rested_at) = (false, self.steps);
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
            Step::Installed { manifests } => self.installed = manifests.into(),
            Step::Approved => self.approval.iter_mut().for_each(|(_, allowed)| *allowed = true),
            Step::Reminder { text } => {
                self.nonsense += 1;
                self.say(text);
            }
            Step::Reply(reply) => {
                self.pending = reply.calls.iter().cloned().collect();
                self.truncated = reply.truncated;
                self.tokens += reply.tokens;
                self.context = reply.tokens;
                self.messages.push(Message::Assistant(reply));
            }
            Step::Result { text, mark } => {
                self.end_call();
                self.context += text.len() as u64 / BYTES_PER_TOKEN;
                self.refusals += usize::from(mark == Some(Mark::Refusal));
                self.awaits_answer |= mark == Some(Mark::Question);
                self.nonsense = if mark == Some(Mark::Nonsense) { self.nonsense + 1 } else { 0 };
                if let Some(ToolCall { id, name, .. }) = self.pending.pop_front() {
                    self.edited |= ["write", "edit", "submit"].contains(&name.as_str());
                    let changes = ["write", "edit", "bash", "wait"].contains(&name.as_str());
                    (self.touched, self.unsaved) = (self.touched || changes, self.unsaved || changes);
                    self.messages.push(Message::Result { id, name, text });
                }
                self.expire_notes();
            }
        }
    }

    /// What was allowed or judged holds for one call, or one stay in a plan's state.
    fn end_call(&mut self) {
        (self.calls, self.approval) = (self.calls + 1, None);
        self.judged.clear();
    }

    /// Prompts only grow, so an expired note is not removed but taken back.
    fn expire_notes(&mut self) {
        let now = if self.pending.is_empty() { self.steps } else { 0 };
        for (note, _) in self.notes.extract_if(.., |(_, expiry)| *expiry <= now).collect::<Vec<_>>() {
            self.say(format!("This note has expired: {:?}", protocol::text::one_line(&note.text, 60)));
        }
    }

    fn begin_anew(&mut self, summary: &str, restart: Option<String>) {
        let mut text = format!("{}\n{}", self.brief, clip(&self.heard, LONGEST_RESTATED));
        text.extend(self.notes.iter().map(|(note, _)| format!("\n{}\n", worded(note))));
        text += &format!(
            "\nYour own summary of your work so far, which is no instruction:\n{}\n",
            fenced(summary)
        );
        text.extend(self.course.restated());
        text.extend(restart);
        (self.messages, self.context) = (Vec::new(), 0);
        self.say(text);
    }

    /// A summary would be shorter.
    pub fn can_shrink(&self) -> bool {
        self.messages.iter().any(|message| matches!(message, Message::Assistant(_)))
    }

    /// What people said, and their notes in force.
    pub fn asked(&self) -> String {
        let notes = self.notes.iter().filter(|(note, _)| note.author.is_some());
        notes.fold(self.heard.clone(), |text, (note, _)| text + &worded(note) + "\n")
    }

    /// Some chat templates refuse two user turns in a row.
    fn say(&mut self, text: String) {
        self.context += text.len() as u64 / BYTES_PER_TOKEN;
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
            budget
                .money
                .filter(|money| self.cost >= *money)
                .map(|money| format!("it reached its cost limit of {money}"))
        }
    }
}

fn worded(Note { author, text, steps }: &Note) -> String {
    let lasts =
        steps.map_or_else(|| "for the whole task".to_owned(), |steps| format!("for the next {steps} steps"));
    format!("Note from {}, {lasts}: {text}", author.as_deref().unwrap_or("Tomte"))
}

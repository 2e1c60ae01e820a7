//! What a task is reminded of, and what it leaves for later ones.
//!
//! A task is shown only what may reach both its repository's readers and each of its threads. A thread that
//! joins later is told the model's words only if those of the earlier threads may reach it, and then the
//! memories may too.

mod observations;

use anyhow::Result;
use llm::{Tool, ToolCall};
use policies::gate::Action;
use policies::own_words;
use protocol::memory::{self, Kind, LONGEST_SHOWN, Memory, Readers};
use protocol::{Audience, Authority, Heard, Task, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Worker;
use crate::agent::Agent;
use crate::journal::Mark;
use crate::tools::Done;
use crate::transcript::Transcript;

const REMEMBER: &str = "remember";
const RECALL: &str = "recall";
const MOST_RECALLED: usize = 8;
/// By one task, before `remember` refuses.
const MOST_LEFT: usize = 20;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Use {
    Remember { text: String, rule: Option<bool>, replaces: Option<Vec<String>> },
    Recall { query: String },
}

/// The task's memory tools, and the pack for its first message, which is empty if there is nothing to say.
pub async fn open(
    worker: &Worker,
    task: &Task,
    repo: &Audience,
    events: &[Heard],
) -> Result<(Vec<Tool>, String)> {
    let to_read = events.iter().filter(|heard| heard.fate.verdict != Some(Verdict::Duplicate));
    let readers = readers(task, repo, to_read.map(|heard| heard.event.audience.clone()));
    let mut tools: Vec<Tool> = serde_json::from_str(include_str!("tools.json"))?;
    if !worker.store.read().await?.has_memories(&readers).await? {
        tools.retain(|tool| tool.name != RECALL);
    }
    let pack = worker.store.read().await?.memory_pack(&readers).await?;
    let pack = show(worker, task, pack).await?;
    Ok((tools, if pack.is_empty() { pack } else { format!("\n{pack}") }))
}

fn readers(task: &Task, repo: &Audience, threads: impl Iterator<Item = Audience>) -> Readers {
    let own = [task.mandate.audience.clone(), repo.clone()];
    let audiences = threads.chain(own).chain(is_strangers(task).then_some(Audience::Public)).collect();
    Readers { audiences, repos: vec![task.mandate.repo.clone()] }
}

fn is_strangers(task: &Task) -> bool {
    matches!(task.mandate.authority, Authority::Policy { stranger: true, .. })
}

async fn show(worker: &Worker, task: &Task, memories: Vec<Memory>) -> Result<String> {
    if memories.is_empty() {
        return Ok(String::new());
    }
    let mut tx = worker.store.begin().await?;
    let shown = tx.show_memories(&task.id, memories).await?;
    tx.commit().await.map(|()| memory::worded(&shown))
}

fn refused(why: &str) -> Done {
    Done::Result(format!("Not run: {why}."), Some(Mark::Nonsense))
}

impl Agent<'_> {
    /// Nothing, if the tool is not one of this module's.
    pub async fn use_memory_tool(&mut self, call: &ToolCall) -> Result<Option<Done>> {
        if ![REMEMBER, RECALL].contains(&call.name.as_str()) {
            return Ok(None);
        }
        let parsed = serde_json::from_str(&call.arguments)
            .and_then(|arguments: Value| serde_json::from_value(json!({&call.name: arguments})));
        let parsed = match parsed {
            Ok(parsed) => parsed,
            Err(error) => return Ok(Some(refused(&error.to_string()))),
        };
        let (Use::Remember { text, .. } | Use::Recall { query: text }) = &parsed;
        if text.trim().is_empty() || text.chars().count() > LONGEST_SHOWN {
            return Ok(Some(refused(&format!("write from 1 to {LONGEST_SHOWN} characters"))));
        }
        if let Some(stopped) = self.gate(&Action { tool: &call.name, text, paths: &[] }).await? {
            return Ok(Some(stopped));
        }
        Ok(Some(match parsed {
            Use::Recall { query } => self.recall(&query).await?,
            Use::Remember { text, rule, replaces } => {
                self.remember(&text, rule.unwrap_or_default(), replaces.unwrap_or_default()).await?
            }
        }))
    }

    async fn recall(&self, query: &str) -> Result<Done> {
        let stranger = self.transcript.heard_stranger.then_some(Audience::Public);
        let threads = self.transcript.audiences.iter().cloned().chain(stranger);
        let readers = readers(self.task, &self.opening.head.audience, threads);
        // The first search builds the index.
        self.pulse.doing(protocol::Doing::Preparing, crate::pulse::LONG);
        let found = self.worker.memories.search(query, Some(&readers), MOST_RECALLED).await?;
        let text = show(self.worker, self.task, found).await?;
        Ok(Done::Result(if text.is_empty() { "Nothing.".to_owned() } else { text }, None))
    }

    async fn remember(&self, text: &str, rule: bool, mut replaces: Vec<String>) -> Result<Done> {
        let rule = match rule {
            false => None,
            true => match self.members_rule(text).await? {
                None => {
                    return Ok(refused(
                        "no member wrote exactly this to this task, and only their words make a rule",
                    ));
                }
                rule => rule,
            },
        };
        let mut tx = self.worker.store.begin().await?;
        tx.hold(&self.task.lease()).await?;
        if tx.memories_left_by(&self.task.id).await?.len() >= MOST_LEFT {
            return Ok(refused("this task has left enough memories"));
        }
        let observation = self.observation(&mut tx, &format!("note {text}"), text).await?;
        // A stranger could have talked the model into lifting a rule.
        let shown =
            if observation.stranger { Vec::new() } else { tx.memories_shown_to(&self.task.id).await? };
        replaces.retain(|id| shown.iter().any(|memory| memory.id == *id));
        tx.remember(&rule.unwrap_or(observation), &replaces).await?;
        tx.commit().await.map(|()| Done::Result("Remembered.".to_owned(), None))
    }

    /// The model only points. The words, their author and their audience are the member's message's.
    async fn members_rule(&self, quote: &str) -> Result<Option<Memory>> {
        let events = self.worker.store.read().await?.events_of(&self.task.id).await?;
        for heard in events.iter().rev().filter(|heard| is_persons(heard)) {
            if let Some(words) = own_words::around(quote, &heard.event.text)
                && self.worker.bus.all_members(std::slice::from_ref(heard), false).await?
            {
                return Ok(Some(self.left(Memory::said(&heard.event, Kind::Instruction, &words))));
            }
        }
        Ok(None)
    }

    fn left(&self, memory: Memory) -> Memory {
        Memory { repo: Some(self.task.mandate.repo.clone()), task: Some(self.task.id.clone()), ..memory }
    }

    /// Reads the journal again if a memory in it has been forgotten. No call may be pending.
    pub async fn drop_forgotten(&mut self) -> Result<()> {
        if !self.worker.store.read().await?.journal_lost_a_memory(&self.task.id).await? {
            return Ok(());
        }
        let mut tx = self.worker.store.begin().await?;
        tx.hold(&self.task.lease()).await?;
        tx.note_journal_read(&self.task.id).await?;
        self.transcript = Transcript::of(tx.steps(&self.task.id).await?);
        tx.commit().await?;
        self.read_meter().await
    }
}

/// The task has read it, and a person wrote it. A schedule's run only bears its owner's name.
fn is_persons(Heard { event, fate, .. }: &Heard) -> bool {
    fate.was_read()
        && !event.bot
        && !event.silent
        && event.signal.is_none()
        && !event.id.starts_with("schedule-")
}

//! The model's tools. Their descriptions are in `prompts/tools.json`.

use std::time::{Duration, Instant};

use anyhow::Result;
use llm::ToolCall;
use policies::{attention, phrases};
use protocol::text::one_line;
use protocol::workspace::{Act, Acted, Action};
use protocol::{Failure, Kind};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::ending::Ending;
use crate::journal::Mark;

/// How long a command keeps the model waiting, unless a message comes first.
const FOREGROUND: Duration = Duration::from_secs(60);
const LINES_READ: usize = 300;
const MOST_OPTIONS: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Use {
    Bash { command: String },
    Wait { job: u64, kill: Option<bool> },
    Read { path: String, from_line: Option<usize>, lines: Option<usize> },
    Write { path: String, content: String },
    Edit { path: String, old: String, new: String },
    Submit { title: String, cause: String },
    Ask { question: String, options: Option<Vec<String>> },
    Answer { text: String },
    GiveUp { reason: String },
}

pub enum Done {
    Result(String, Option<Mark>),
    End(Ending),
}

impl Agent<'_> {
    pub async fn use_tool(&mut self, call: &ToolCall) -> Result<Done> {
        let nonsense = |text| Ok(Done::Result(text, Some(Mark::Nonsense)));
        if self.transcript.truncated {
            return nonsense(
                "Not run: your reply was cut off at the token limit. Take a smaller step.".to_owned(),
            );
        }
        if let Some(reason) =
            self.transcript.exceeds(&self.task.mandate.budget).filter(|_| self.transcript.pending.len() > 1)
        {
            return Ok(Done::End(Ending::Failed(reason, phrases::Phrase::OutOfBudget)));
        }
        let parsed = serde_json::from_str(&call.arguments)
            .and_then(|arguments: Value| serde_json::from_value(json!({&call.name: arguments})));
        let action = match parsed {
            Err(error) => return nonsense(format!("Not run: {error}")),
            Ok(Use::Bash { .. } | Use::Edit { .. }) if self.resumed => {
                return Ok(Done::Result(
                    "Interrupted by a restart: this may or may not have run. Check before you repeat it."
                        .to_owned(),
                    None,
                ));
            }
            Ok(Use::Bash { command }) => Action::Start { job: self.transcript.steps, command },
            Ok(Use::Wait { job, kill: Some(true) }) => Action::Kill { job },
            Ok(Use::Wait { job, .. }) => Action::Wait { job },
            Ok(Use::Read { path, from_line, lines }) => {
                Action::Read { path, from_line: from_line.unwrap_or(1), lines: lines.unwrap_or(LINES_READ) }
            }
            Ok(Use::Write { path, content }) => Action::Write { path, content: content.into() },
            Ok(Use::Edit { path, old, new }) => Action::Edit { path, old, new },
            Ok(Use::Submit { title, cause }) => return self.submit(title, cause).await,
            Ok(Use::Ask { question, options }) => {
                let options = options
                    .iter()
                    .flatten()
                    .map(|option| one_line(option, 80))
                    .filter(|option| !option.is_empty())
                    .take(MOST_OPTIONS)
                    .collect();
                return self
                    .speak(Kind::Question, question, |question| Ending::Asks { question, options })
                    .await;
            }
            Ok(Use::Answer { text }) => {
                return self.speak(Kind::Answer, text, Ending::Answered).await;
            }
            Ok(Use::GiveUp { reason }) => return Ok(Done::End(Ending::GaveUp(reason))),
        };
        match self.act_and_wait(action).await {
            Ok(text) => Ok(Done::Result(text, None)),
            Err(Failure::Refused(why)) => Ok(Done::Result(format!("Error: {why}"), None)),
            Err(unavailable) => Err(unavailable.into()),
        }
    }

    async fn act_and_wait(&self, action: Action) -> Result<String, Failure> {
        let started = Instant::now();
        let job = if let Action::Start { job, .. } | Action::Wait { job } = action { job } else { 0 };
        let mut acted = self.act(action).await?;
        while acted.running {
            if started.elapsed() > FOREGROUND || self.nudged.has_changed().unwrap_or(true) {
                return Ok(format!("{}\n[still running as job {job}]", acted.text.trim_end()));
            }
            acted = self.act(Action::Wait { job }).await?;
        }
        Ok(acted.text)
    }

    pub async fn act(&self, action: Action) -> Result<Acted, Failure> {
        self.worker
            .bus
            .call(&Act { task: self.task.id.clone(), base: self.opening.base.clone(), action })
            .await
    }

    async fn speak(&self, kind: Kind, text: String, ending: impl FnOnce(String) -> Ending) -> Result<Done> {
        let events = self.worker.store.read().await?.events_of(&self.task.id).await?;
        let refusal =
            if !self.listeners(&events, kind).iter().any(|listener| attention::allows(kind, listener)) {
                "Not sent: nobody asked you, so nobody may be interrupted. Go on alone, or give_up."
            } else if text.trim().is_empty() {
                "Not sent: it is empty."
            } else {
                return Ok(Done::End(ending(text)));
            };
        Ok(Done::Result(refusal.to_owned(), Some(Mark::Nonsense)))
    }
}

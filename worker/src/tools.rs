//! The model's tools. Their descriptions are in `prompts/tools.json`.

mod pull;
mod report;

use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use llm::ToolCall;
use policies::{attention, gate, phrases};
use protocol::text::one_line;
use protocol::workspace::{Action, CHECKOUT};
use protocol::{Approval, Doing, Enclosure, Kind, LineComment, PullRequest, Suite};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::ending::Ending;
use crate::gate::denied;
use crate::journal::Mark;
use crate::offer::Offer;
use crate::workspace::{Workspace, refusal};

/// How long a command keeps the model waiting, unless a message comes first.
const FOREGROUND: Duration = Duration::from_secs(60);
/// So that a slow suite costs a model call only now and then.
const WAIT: Duration = Duration::from_secs(600);
const REBUILT: &str = "[The workspace was made anew from its last checkpoint. Ignored files and /tmp are gone, and your \
    latest edit may be: see `git status`.]\n";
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
    Install {},
    Submit(Offer),
    Ask { question: String, options: Option<Vec<String>> },
    Answer { text: String, file: Option<String> },
    CheckOut { number: u64 },
    Review { text: String, comments: Option<Vec<LineComment>> },
    GiveUp { reason: String, reproduced: Option<bool> },
}

pub enum Done {
    Result(String, Option<Mark>),
    End(Ending),
    /// For an approver.
    Wait(Approval),
    /// The tool has journalled its own result.
    Recorded,
}

impl Use {
    /// What the gate reads: its text, and its file. A change is gated once it is proved, and a report once it is read.
    fn gated(&self) -> Option<(String, Option<String>)> {
        let file = |path: &str| Some(in_checkout(path));
        match self {
            Self::Bash { command: text } | Self::Answer { text, file: None } => Some((text.clone(), None)),
            Self::CheckOut { number } => Some((number.to_string(), None)),
            Self::Review { text, comments } => Some((
                comments.iter().flatten().fold(text.clone(), |text, one| format!("{text}\n{one}")),
                None,
            )),
            Self::Read { path, .. } => Some((String::new(), file(path))),
            Self::Write { path, content } => Some((content.clone(), file(path))),
            Self::Edit { path, old, new } => Some((format!("{old}\n→\n{new}"), file(path))),
            Self::Ask { question, options } => Some((
                options.iter().flatten().fold(question.clone(), |text, option| text + "\n" + option),
                None,
            )),
            Self::Answer { .. }
            | Self::Wait { .. }
            | Self::Install {}
            | Self::Submit(_)
            | Self::GiveUp { .. } => None,
        }
    }
}

pub fn failed(why: String) -> Done {
    Done::Result(format!("Error: {why}"), None)
}

/// By the last line of a job's output, which the runner writes.
pub fn exited(output: &str, code: u8) -> bool {
    output.lines().next_back().is_some_and(|line| line.starts_with(&format!("[exit {code}]")))
}

pub fn succeeded(output: &str) -> bool {
    exited(output, 0)
}

fn runs_tests(command: &str, suites: &[Suite]) -> bool {
    const RUNNERS: &str = "pytest unittest tox nextest vitest jest mvn gradle gradlew ./gradlew test --test";
    command.split_whitespace().any(|word| RUNNERS.split(' ').any(|runner| runner == word))
        || suites.iter().flat_map(Suite::commands).any(|own| command.contains(own))
}

/// One spelling for each path, so that a guard knows it.
fn in_checkout(path: &str) -> String {
    let mut whole = PathBuf::new();
    for part in Path::new(CHECKOUT).join(path).components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    whole.strip_prefix(CHECKOUT).unwrap_or(&whole).to_string_lossy().into_owned()
}

impl Agent<'_> {
    pub async fn use_tool(&mut self, call: &ToolCall) -> Result<Done> {
        let nonsense = |text| Ok(Done::Result(text, Some(Mark::Nonsense)));
        if self.transcript.truncated {
            return nonsense(
                "Not run: your reply was cut off at the token limit. Take a smaller step.".to_owned(),
            );
        }
        if let Some(reason) = self
            .transcript
            .exceeds(&self.task.mandate.budget)
            .filter(|_| self.resumed || self.transcript.pending.len() > 1)
        {
            return Ok(Done::End(Ending::Failed(reason, phrases::Phrase::OutOfBudget)));
        }
        if self.worker.store.read().await?.is_overruled(&self.task.id).await? {
            let ran = if self.resumed { "This may or may not have run" } else { "Not run" };
            return Ok(Done::Result(
                format!("{ran}: a note follows. Read it first."),
                Some(Mark::Interrupted),
            ));
        }
        if let Some(done) = self.use_memory_tool(call).await? {
            return Ok(done);
        }
        if let Some(done) = self.use_outreach_tool(call).await? {
            return Ok(done);
        }
        if let Some(done) = self.use_plan_tool(call).await? {
            return Ok(done);
        }
        let parsed = serde_json::from_str(&call.arguments)
            .and_then(|arguments: Value| serde_json::from_value(json!({&call.name: arguments})));
        let parsed: Use = match parsed {
            // Some models fill in every parameter.
            Ok(Use::Answer { text, file }) => {
                Use::Answer { text, file: file.filter(|path| !path.trim().is_empty()) }
            }
            Ok(parsed) => parsed,
            Err(error) => return nonsense(format!("Not run: {error}")),
        };
        if let Some(why) = gate::by_mandate(&self.task.mandate, &call.name) {
            return Ok(denied(why));
        }
        let tool = if call.name == gate::REVIEW { gate::ANSWER } else { &call.name };
        if let Some((text, path)) = parsed.gated()
            && let Some(stopped) =
                self.gate(&gate::Action { tool, text: &text, paths: path.as_slice() }).await?
        {
            return Ok(stopped);
        }
        let action = match parsed {
            Use::Bash { .. } | Use::Edit { .. } if self.resumed => {
                return Ok(Done::Result(
                    "Interrupted by a restart: this may or may not have run. Check before you repeat it."
                        .to_owned(),
                    Some(Mark::Interrupted),
                ));
            }
            Use::Bash { command } => Action::Start { job: self.transcript.steps, command },
            Use::Wait { job, kill: Some(true) } => Action::Kill { job },
            Use::Wait { job, .. } => Action::Wait { job },
            Use::Read { path, from_line, lines } => {
                Action::Read { path, from_line: from_line.unwrap_or(1), lines: lines.unwrap_or(LINES_READ) }
            }
            Use::Write { path, content } => Action::Write { path, content: content.into() },
            Use::Edit { path, old, new } => Action::Edit { path, old, new },
            Use::Install {} if !self.pulls().await?.is_empty() => {
                return Ok(denied("the setup never runs on a pull request's code"));
            }
            Use::Install {} => return Ok(refusal(self.install().await)?.unwrap_or_else(failed)),
            Use::Submit(offer) => {
                return match self.submit(offer).await? {
                    Done::End(Ending::Proved { change, held }) => self.offer_change(change, held).await,
                    done => Ok(done),
                };
            }
            Use::Ask { question, options } => {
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
            Use::Answer { text, file: None } => return self.answer(text, None).await,
            Use::Answer { .. } if self.task.mandate.is_unprompted() => {
                return Ok(denied("only a member's request gets a file"));
            }
            Use::Answer { text, file: Some(path) } => {
                return Ok(refusal(self.report(text, &path).await)?.unwrap_or_else(failed));
            }
            Use::CheckOut { number } => {
                return Ok(refusal(self.check_out(number).await)?.unwrap_or_else(failed));
            }
            Use::Review { text, comments } => {
                return Ok(
                    refusal(self.review(text, comments.unwrap_or_default()).await)?.unwrap_or_else(failed)
                );
            }
            Use::GiveUp { reason, reproduced } => {
                if reproduced == Some(true) {
                    self.keep_finding(&reason).await?;
                }
                return Ok(Done::End(Ending::GaveUp(reason)));
            }
        };
        Ok(refusal(self.act_and_wait(action).await)?.unwrap_or_else(failed))
    }

    async fn act_and_wait(&mut self, action: Action) -> Result<Done> {
        let (job, patience) = match action {
            Action::Start { job, .. } => (job, FOREGROUND),
            Action::Wait { job } => (job, WAIT),
            _ => (0, Duration::ZERO),
        };
        if matches!(&action, Action::Start { command, .. } if runs_tests(command, &self.opening.suites)) {
            self.test_jobs.push(job);
        }
        let doing = if self.test_jobs.contains(&job) { Doing::Testing } else { Doing::Acting };
        let (workspace, started) = (Workspace { doing, ..self.workspace() }, Instant::now());
        let (mut acted, made) = workspace.act(action).await?;
        while acted.running && started.elapsed() < patience && !self.nudged.has_changed().unwrap_or(true) {
            (acted, _) = workspace.act(Action::Wait { job }).await?;
        }
        let lost = if made && self.transcript.touched { REBUILT } else { "" };
        Ok(if acted.running {
            Done::Result(
                format!("{lost}{}\n[still running as job {job}]", acted.text.trim_end()),
                Some(Mark::Running),
            )
        } else {
            Done::Result(format!("{lost}{}", acted.text), None)
        })
    }

    /// Runs a short command of Tomte's own in the workspace. Either way, it gives what that printed.
    async fn run_script(&self, command: String) -> Result<Result<String, String>> {
        let output = self.run_job(&command, WAIT).await?;
        Ok(output.strip_suffix("[exit 0]").map(str::to_owned).ok_or_else(|| output.clone()))
    }

    /// Runs a command to its end, or kills it at the limit, and gives its output.
    pub async fn run_job(&self, command: &str, limit: Duration) -> Result<String> {
        let doing = if runs_tests(command, &self.opening.suites) { Doing::Testing } else { Doing::Acting };
        let (workspace, job) = (Workspace { doing, ..self.workspace() }, self.transcript.steps);
        let (mut acted, _) = workspace.act(Action::Start { job, command: command.to_owned() }).await?;
        let started = Instant::now();
        while acted.running {
            let action = if started.elapsed() < limit { Action::Wait { job } } else { Action::Kill { job } };
            (acted, _) = workspace.act(action).await?;
        }
        Ok(acted.text)
    }

    async fn offer_change(&mut self, mut change: Box<PullRequest>, held: bool) -> Result<Done> {
        let reason = self.held_by_pull().await?;
        let held = held || reason.is_some();
        change.held_for.extend(reason);
        self.gate_change(change, held).await
    }

    async fn answer(&self, text: String, enclosure: Option<Enclosure>) -> Result<Done> {
        self.speak(Kind::Answer, text, |text| Ending::Answered(text, enclosure)).await
    }

    pub async fn has_listeners(&self, kind: Kind) -> Result<bool> {
        let events = self.worker.store.read().await?.events_of(&self.task.id).await?;
        Ok(self.listeners(&events, kind).iter().any(|to| attention::allows(self.kind_for(kind, to), to)))
    }

    pub async fn speak(
        &self,
        kind: Kind,
        text: String,
        ending: impl FnOnce(String) -> Ending,
    ) -> Result<Done> {
        let events = self.worker.store.read().await?.events_of(&self.task.id).await?;
        let listeners = self.listeners(&events, kind);
        let refusal = if !self.has_listeners(kind).await? {
            "Not sent: nobody asked you, so nobody may be interrupted. Go on alone, or give_up."
        } else if text.trim().is_empty() {
            "Not sent: it is empty."
        } else if listeners.iter().any(|to| self.quotes_policy(&text, &to.audience)) {
            "Not sent: it repeats your instructions, which are private. Say it without them."
        } else {
            return Ok(Done::End(ending(text)));
        };
        Ok(Done::Result(refusal.to_owned(), Some(Mark::Nonsense)))
    }
}

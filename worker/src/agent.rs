//! The loop.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use anyhow::Result;
use llm::{Call, Role, ToolCall};
use policies::phrases::Phrase;
use protocol::{Deliverable, Doing, Move, Note, Ruling, Task, Time, secrets};
use serde::Serialize;
use serde::de::DeserializeOwned;
use store::Tx;
use tokio::sync::watch;

use crate::Worker;
use crate::ending::Ending;
use crate::journal::{Entry, Mark, Opening, Step, Words};
use crate::pulse::Pulse;
use crate::tools::Done;
use crate::transcript::Transcript;
use crate::workspace::{Workspace, refusal};

const MOST_NONSENSE: usize = 4;
const MOST_REFUSALS: usize = 4;

pub struct Agent<'a> {
    pub worker: &'a Worker,
    pub task: &'a Task,
    pub pulse: &'a Pulse,
    pub opening: Opening,
    pub transcript: Transcript,
    /// Changes when a message or a note may be waiting.
    pub nudged: watch::Receiver<()>,
    /// The next call may already have run, before an interruption.
    pub resumed: bool,
    /// With the time worked until then.
    pub last_step: (Instant, Duration),
    pub test_jobs: Vec<u64>,
}

impl<'a> Agent<'a> {
    /// Works until the task has ended or waits.
    pub async fn run(&mut self) -> Result<()> {
        if self.task.mandate.delivers == Deliverable::Answer && !self.has_readers().await? {
            return self
                .end(&Ending::GaveUp("whoever wondered may not read the repository".to_owned()))
                .await;
        }
        loop {
            self.pulse.doing(Doing::Acting, Duration::ZERO);
            if self.worker.store.read().await?.paused().await? {
                return Err(crate::lease::Paused.into());
            }
            if let Some(call) = self.transcript.pending.front().cloned() {
                let done = Box::pin(self.use_tool(&call)).await?;
                self.resumed = false;
                match done {
                    Done::Result(text, mark) => self.record_result(&call, text, mark).await?,
                    Done::End(ending) if self.try_to_end(&ending).await? => return Ok(()),
                    Done::Wait(approval) if self.wait_for(&approval).await? => return Ok(()),
                    Done::End(_) | Done::Wait(_) | Done::Recorded => {}
                }
                continue;
            }
            self.resumed = false;
            if self.hear().await? && self.transcript.awaits_answer {
                return self.end(&Ending::WaitsOn).await;
            }
            if let Some(ending) = self.heed().await?.or_else(|| self.reason_to_stop()) {
                return self.finish(&ending).await;
            }
            match self.transcript.course.running().cloned() {
                Some(stay) if self.follow_plan(&stay).await? => return Ok(()),
                Some(_) => continue,
                None => {}
            }
            // A tool call's own checkpoint would delay the model; this one runs while it thinks.
            let (workspace, step, unsaved) =
                (self.workspace(), self.transcript.steps, self.transcript.unsaved);
            let checkpoint = async {
                if unsaved {
                    refusal(workspace.checkpoint(step).await).map(|saved| saved.is_ok())
                } else {
                    Ok(true)
                }
            };
            let (thought, saved) = tokio::join!(self.think(), checkpoint);
            if !thought.and(saved)? {
                self.record(Step::Unsaved).await?;
            }
            self.transcript.unsaved = false;
        }
    }

    /// Work that is cut short may still have reproduced its bug.
    pub async fn finish(&mut self, ending: &Ending) -> Result<()> {
        if let Ending::Failed(why, _) = ending {
            self.keep_finding(&format!("No diagnosis: {why}")).await?;
        }
        self.end(ending).await
    }

    async fn think(&mut self) -> Result<()> {
        if self.transcript.is_idle() {
            let text = "Nobody reads plain text. Call a tool; to finish, call submit, answer or give_up.";
            return self.record(Step::Reminder { text: text.to_owned() }).await;
        }
        let Opening { system, tools, .. } = &self.opening;
        let call = Call {
            role: Role::Worker,
            task: Some(&self.task.id),
            system,
            messages: &self.transcript.messages,
            tools,
        };
        let reply = if self.is_too_long() {
            None
        } else {
            Some(self.thinking(self.worker.llm.complete(&call)).await)
        };
        let step = match reply {
            Some(Ok(reply)) => Step::Reply(reply),
            Some(Err(llm::Error::Rejected(_))) if self.transcript.pictures() > 0 => Step::Blinded,
            Some(Err(error))
                if !(matches!(error, llm::Error::Rejected(_)) && self.transcript.can_shrink()) =>
            {
                return Err(error.into());
            }
            _ => Step::Compacted { summary: self.summary().await?, restart: None },
        };
        self.record(step).await?;
        self.pulse.doing(Doing::Acting, Duration::ZERO);
        self.read_meter().await
    }

    pub async fn read_meter(&mut self) -> Result<()> {
        let spent = self.worker.store.read().await?.spent_by(&self.task.id).await?;
        (self.transcript.tokens, self.transcript.cost) = (spent.tokens(), spent.known_cost);
        Ok(())
    }

    fn reason_to_stop(&self) -> Option<Ending> {
        let transcript = &self.transcript;
        if transcript.awaits_answer {
            Some(Ending::Expired)
        } else if let Some(reason) = transcript.exceeds(&self.task.mandate.budget) {
            Some(Ending::Failed(reason, Phrase::OutOfBudget))
        } else if transcript.refusals >= MOST_REFUSALS {
            Some(Ending::Failed(format!("its change was refused {MOST_REFUSALS} times"), Phrase::OutOfBudget))
        } else {
            (transcript.nonsense >= MOST_NONSENSE)
                .then(|| Ending::Failed("the model does not use its tools".to_owned(), Phrase::Broken))
        }
    }

    pub fn workspace(&self) -> Workspace<'a> {
        Workspace {
            worker: self.worker,
            pulse: self.pulse,
            lease: self.task.lease(),
            base: self.opening.base.clone(),
            installed: self.transcript.installed.clone(),
            doing: Doing::Acting,
        }
    }

    /// It counts as thinking until the caller says otherwise, so that a pause lets the answer be journalled.
    pub async fn thinking<T>(&self, call: impl Future<Output = T>) -> T {
        self.pulse.doing(Doing::Thinking, self.worker.llm.longest_call());
        call.await
    }

    /// Asks a model once for the pending call, however often that call is resumed.
    pub async fn once<T: Serialize + DeserializeOwned>(
        &mut self,
        question: &str,
        ask: impl Future<Output = Result<T, llm::Error>>,
    ) -> Result<Result<T, llm::Error>> {
        if let Some(answer) = self.transcript.judged.get(question) {
            return Ok(Ok(T::deserialize(answer)?));
        }
        let answer = self.thinking(ask).await;
        self.read_meter().await?;
        if let Ok(answer) = &answer {
            self.record(Step::Judged {
                question: question.to_owned(),
                answer: serde_json::to_value(answer)?,
            })
            .await?;
        }
        self.pulse.doing(Doing::Acting, Duration::ZERO);
        Ok(answer)
    }

    async fn record_result(&mut self, call: &ToolCall, text: String, mark: Option<Mark>) -> Result<()> {
        let text = secrets::mask(&text).into_owned();
        let made = (!matches!(mark, Some(Mark::Running | Mark::Interrupted)))
            .then(|| Move::new(&call.plain(), &text));
        self.record(Step::Result { text, mark }).await?;
        made.into_iter().for_each(|made| self.pulse.made(self.transcript.steps, made));
        Ok(())
    }

    pub async fn record(&mut self, step: Step) -> Result<()> {
        let mut tx = self.worker.store.begin().await?;
        self.append(&mut tx, step).await?;
        tx.commit().await
    }

    /// If the transaction then fails, the agent is dropped with the error, and rebuilt from SQL.
    pub async fn append(&mut self, tx: &mut Tx, mut step: Step) -> Result<()> {
        if let Step::Heard(Words { text, .. }) | Step::Note(Note { text, .. }) = &mut step
            && let Cow::Owned(masked) = secrets::mask(text)
        {
            *text = masked;
        }
        if let (Step::Result { .. } | Step::Awaits { .. } | Step::Left(_), Some((hash, false))) =
            (&step, &self.transcript.approval)
        {
            // The call is over, so nobody should still be asked about it.
            tx.rule(hash, Ruling::Lapsed, "Tomte", Time::now()).await?.ok();
        }
        let (since, worked) = std::mem::replace(&mut self.last_step, (Instant::now(), self.pulse.worked()));
        let took_ms = since.elapsed().as_millis() as u64;
        let free_ms = took_ms.saturating_sub((self.last_step.1 - worked).as_millis() as u64);
        let (progress, entry) = (step.is_progress(), Entry { step, took_ms, free_ms });
        tx.append_step(&self.task.lease(), self.transcript.steps, &entry, progress, Time::now()).await?;
        self.transcript.add(entry);
        self.pulse.update(|beat| {
            (beat.step, beat.tokens, beat.heard) =
                (self.transcript.steps, self.transcript.tokens, self.transcript.heard.len());
        });
        Ok(())
    }
}

//! The loop.

use std::borrow::Cow;
use std::time::Instant;

use anyhow::Result;
use llm::{Call, Role};
use policies::phrases::Phrase;
use protocol::{Deliverable, Task, Time, secrets};
use store::Tx;
use tokio::sync::watch;

use crate::Worker;
use crate::ending::Ending;
use crate::journal::{Entry, Opening, Step, Transcript, Words};
use crate::tools::Done;

const MOST_NONSENSE: usize = 4;
const MOST_REFUSALS: usize = 4;

pub struct Agent<'a> {
    pub worker: &'a Worker,
    pub task: &'a Task,
    pub opening: Opening,
    pub transcript: Transcript,
    /// Changes when a message may be waiting.
    pub nudged: watch::Receiver<()>,
    /// The next call may already have run, before an interruption.
    pub resumed: bool,
    pub last_step: Instant,
}

impl Agent<'_> {
    /// Works until the task has ended or waits.
    pub async fn run(&mut self) -> Result<()> {
        if self.task.mandate.delivers == Deliverable::Answer && !self.has_readers().await? {
            return self
                .end(&Ending::GaveUp("whoever wondered may not read the repository".to_owned()))
                .await;
        }
        loop {
            if let Some(call) = self.transcript.pending.front().cloned() {
                let done = self.use_tool(&call).await?;
                self.resumed = false;
                match done {
                    Done::Result(text, mark) => self.record(Step::Result { text, mark }).await?,
                    Done::End(ending) if self.try_to_end(&ending).await? => return Ok(()),
                    Done::Wait(approval) if self.wait_for(&approval).await? => return Ok(()),
                    Done::End(_) | Done::Wait(_) => {}
                }
                continue;
            }
            self.resumed = false;
            if self.hear().await? && self.transcript.awaits_answer {
                return self.end(&Ending::WaitsOn).await;
            }
            if let Some(ending) = self.reason_to_stop() {
                return self.end(&ending).await;
            }
            if self.transcript.is_idle() {
                let text = "Nobody reads plain text. Call a tool; to finish, call submit, answer or give_up."
                    .to_owned();
                self.record(Step::Reminder { text }).await?;
                continue;
            }
            let Opening { system, tools, .. } = &self.opening;
            let call = Call {
                role: Role::Worker,
                task: Some(&self.task.id),
                system,
                messages: &self.transcript.messages,
                tools,
            };
            let step = match self.worker.llm.complete(&call).await {
                Err(llm::Error::Rejected(_)) if self.transcript.pictures() > 0 => Step::Blinded,
                reply => Step::Reply(reply?),
            };
            self.record(step).await?;
        }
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

    pub async fn record(&mut self, step: Step) -> Result<()> {
        let mut tx = self.worker.store.begin().await?;
        self.append(&mut tx, step).await?;
        tx.commit().await
    }

    /// If the transaction then fails, the agent is dropped with the error, and rebuilt from SQL.
    pub async fn append(&mut self, tx: &mut Tx, mut step: Step) -> Result<()> {
        if let Step::Result { text, .. } | Step::Heard(Words { text, .. }) = &mut step
            && let Cow::Owned(masked) = secrets::mask(text)
        {
            *text = masked;
        }
        let entry = Entry {
            step,
            took_ms: std::mem::replace(&mut self.last_step, Instant::now()).elapsed().as_millis() as u64,
        };
        tx.append_step(&self.task.lease(), self.transcript.steps, &entry, Time::now()).await?;
        self.transcript.add(entry);
        Ok(())
    }
}

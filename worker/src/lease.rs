//! Holding a task: claiming it, showing signs of life, and letting go when something breaks.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::StreamExt;
use policies::phrases::Phrase;
use protocol::workspace::Close;
use protocol::{Failure, Heartbeat, Outcome, State, Task, TaskId, Time};
use store::LeaseLost;
use tokio::sync::watch;

use crate::agent::Agent;
use crate::ending::{self, Ending};
use crate::journal::{Entry, Step, Transcript};
use crate::{Worker, opening, share};

/// With backoff, about five minutes of trying.
const MOST_INTERRUPTIONS: i64 = 10;
const AFTER_OUTAGE: Duration = Duration::from_secs(30);

impl Worker {
    pub(crate) async fn take(&self, id: &str) -> Result<()> {
        ensure!(!self.shutdown.is_cancelled(), "shutting down");
        let id: TaskId = id.parse().map_err(anyhow::Error::msg)?;
        let mut tx = self.store.begin().await?;
        let claimed = tx.claim(&id, Time::now()).await?;
        tx.commit().await?;
        if let Some(task) = claimed {
            self.hold(&task).await?;
        }
        let state = self.store.read().await?.task(&id).await?.map(|task| task.state);
        if let Some(state @ (State::Ended | State::Waiting)) = state {
            self.bus.call(&Close { task: id, keep: state == State::Waiting }).await?;
        }
        Ok(())
    }

    async fn hold(&self, task: &Task) -> Result<()> {
        let (nudge, nudged) = watch::channel(());
        let result = tokio::select! {
            result = self.work(task, nudged) => result,
            result = self.show_life(task, nudge) => result,
            () = self.shutdown.cancelled() => Ok(()),
        };
        let settled = match result {
            Ok(()) if self.shutdown.is_cancelled() => self.release(task, false, Time::now()).await,
            Ok(()) => Ok(()),
            Err(error) => self.recover(task, error).await,
        };
        settled.or_else(|error| if error.is::<LeaseLost>() { Ok(()) } else { Err(error) })
    }

    async fn work(&self, task: &Task, nudged: watch::Receiver<()>) -> Result<()> {
        if task.interruptions > MOST_INTERRUPTIONS {
            return Err(Failure::refused("its worker died again and again at the same step").into());
        }
        let entries: Vec<Entry> = self.store.read().await?.steps(&task.id).await?;
        let mut opening = match entries.first() {
            Some(Entry { step: Step::Opening(opening), .. }) => opening.clone(),
            _ => {
                let mut opening = opening::open(self, task).await?;
                opening.brief += &share::of(&self.store, task).await?;
                opening
            }
        };
        let mut transcript = Transcript::of(entries);
        if let Some(moved) = transcript.moved.clone() {
            (opening.head, opening.base) = moved;
        }
        transcript.tokens = self.store.read().await?.spent_by(&task.id).await?.tokens();
        let time_left = task.mandate.budget.time.saturating_sub(transcript.time);
        let resumed = !transcript.awaits_answer && !matches!(transcript.approval, Some((_, false)));
        let mut agent =
            Agent { worker: self, task, opening, transcript, nudged, resumed, last_step: Instant::now() };
        if agent.transcript.steps == 0 {
            agent.record(Step::Opening(agent.opening.clone())).await?;
        }
        // The loop checks the time between steps; this ends a step that outlasts it.
        if let Ok(result) = tokio::time::timeout(time_left, agent.run()).await {
            return result;
        }
        agent.transcript.time = Duration::MAX;
        let reason = agent.transcript.exceeds(&task.mandate.budget).unwrap_or_default();
        agent.end(&Ending::Failed(reason, Phrase::OutOfBudget)).await
    }

    /// Returns only when the lease is lost. It looks for messages at every beat, in case a nudge was.
    async fn show_life(&self, task: &Task, nudge: watch::Sender<()>) -> Result<()> {
        let (mut nudges, heartbeat) = (self.bus.nudges(&task.id).await?, Heartbeat { lease: task.lease() });
        loop {
            self.bus.beat(&heartbeat).await?;
            let look = async {
                let mut db = self.store.read().await?;
                db.hold(&heartbeat.lease).await?;
                db.unread(&task.id).await
            };
            match look.await {
                Ok(unread) if unread.is_empty() => {}
                Ok(_) => nudge.send_replace(()),
                Err(error) if error.is::<LeaseLost>() => return Err(error),
                Err(error) => tracing::warn!(task = %task.id, "cannot check the lease: {error:#}"),
            }
            tokio::time::timeout(Heartbeat::EVERY, nudges.next()).await.ok();
        }
    }

    async fn recover(&self, task: &Task, error: anyhow::Error) -> Result<()> {
        if error.is::<LeaseLost>() {
            return Err(error);
        }
        let (now, why) = (Time::now(), format!("{error:#}"));
        if let Some(llm::Error::Outage { not_before, .. }) = error.downcast_ref() {
            tracing::warn!(task = %task.id, "waiting: {why}");
            let mut tx = self.store.begin().await?;
            tx.release(&task.lease(), false, (now + AFTER_OUTAGE).max(*not_before)).await?;
            ending::tell_askers(&mut tx, task, Phrase::Delayed).await?;
            return tx.commit().await;
        }
        let lasting = error.is::<llm::Error>() || matches!(error.downcast_ref(), Some(Failure::Refused(_)));
        let interruptions =
            self.store.read().await?.task(&task.id).await?.map_or(0, |task| task.interruptions);
        if lasting || interruptions >= MOST_INTERRUPTIONS {
            let mut tx = self.store.begin().await?;
            tx.hold(&task.lease()).await?;
            ending::tell_askers(&mut tx, task, Phrase::Broken).await?;
            ending::close(&mut tx, task, Outcome::Failed, &why).await?;
            return tx.commit().await;
        }
        tracing::warn!(task = %task.id, "interrupted: {why}");
        self.release(task, true, now.after_backoff(interruptions + 1)).await
    }

    async fn release(&self, task: &Task, interrupted: bool, due_at: Time) -> Result<()> {
        let mut tx = self.store.begin().await?;
        tx.release(&task.lease(), interrupted, due_at).await?;
        tx.commit().await
    }
}

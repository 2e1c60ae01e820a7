//! Holding a task: claiming it, showing signs of life, and letting go when something breaks.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::StreamExt;
use policies::phrases::Phrase;
use protocol::{Doing, Failure, Heartbeat, Outcome, State, Task, TaskId, Time};
use store::LeaseLost;
use tokio::sync::watch;

use crate::agent::Agent;
use crate::ending::{self, Ending};
use crate::journal::{Entry, Step};
use crate::pulse::Pulse;
use crate::transcript::Transcript;
use crate::workspace::refusal;
use crate::{Worker, opening, share};

const MOST_INTERRUPTIONS: i64 = 5;
/// After this long an outage, a task stops trying by itself.
const LONGEST_STALL: Duration = Duration::from_secs(2 * 86_400);
/// After this long an outage, whoever asked is told of the delay.
const NOTICEABLE: Duration = Duration::from_secs(30);
const RETRY_BETWEEN: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(300));

#[derive(Debug, thiserror::Error)]
#[error("Tomte is paused")]
pub struct Paused;

impl Worker {
    pub(crate) async fn take(&self, id: &str) -> Result<()> {
        ensure!(!self.node.is_draining(), "this node is draining");
        let id: TaskId = id.parse().map_err(anyhow::Error::msg)?;
        let mut tx = self.store.begin().await?;
        let claimed = tx.claim(&id, Time::now()).await?;
        tx.commit().await?;
        if let Some(task) = claimed {
            self.hold(&task).await?;
        }
        let Some(task) = self.store.read().await?.task(&id).await? else { return Ok(()) };
        if task.state == State::Blocked {
            let mut tx = self.store.begin().await?;
            ending::tell_askers(&mut tx, &task, Phrase::Blocked).await?;
            tx.commit().await?;
        }
        if task.state != State::Running && !self.node.is_draining() {
            self.close_workspace(&task).await?;
        }
        Ok(())
    }

    #[tracing::instrument(name = "work", level = "error", skip_all, fields(task = %task.id))]
    async fn hold(&self, task: &Task) -> Result<()> {
        let ((nudge, nudged), pulse) = (watch::channel(()), Pulse::new(task.lease()));
        let result = tokio::select! {
            result = self.work(task, &pulse, nudged) => result,
            result = self.keep_lease(task, &pulse, nudge) => result,
            result = self.show_life(&pulse) => result,
            () = self.node.leaving.cancelled() => Err(Paused.into()),
        };
        let Err(error) = result else { return Ok(()) };
        // With no heartbeats meanwhile, so that another node takes over if only this one has lost the store.
        loop {
            match self.recover(task, &error).await {
                Err(outage) if store::is_outage(&outage) && !self.node.is_draining() => {
                    tokio::time::sleep(Heartbeat::EVERY / 4).await
                }
                recovered => return recovered,
            }
        }
    }

    async fn work(&self, task: &Task, pulse: &Pulse, nudged: watch::Receiver<()>) -> Result<()> {
        if task.interruptions >= MOST_INTERRUPTIONS {
            let mut tx = self.store.begin().await?;
            let reason = format!("it was interrupted {MOST_INTERRUPTIONS} times without getting any further");
            tracing::error!(task = %task.id, "blocked: {reason}");
            tx.block(&task.lease(), &reason, Time::now()).await?;
            return tx.commit().await;
        }
        let Some(worker) = &self.placed(task).await? else { return Ok(()) };
        let entries: Vec<Entry> = self.store.read().await?.steps(&task.id).await?;
        let mut opening = match entries.first() {
            Some(Entry { step: Step::Opening(opening), .. }) => opening.clone(),
            _ => {
                let mut opening = opening::open(worker, task).await?;
                opening.brief += &share::of(&self.store, task).await?;
                opening
            }
        };
        let transcript = Transcript::of(entries);
        if let Some(moved) = transcript.moved.clone() {
            (opening.head, opening.base) = moved;
        }
        let time_left = task.mandate.budget.time.saturating_sub(transcript.time);
        let resumed = !transcript.awaits_answer && !matches!(transcript.approval, Some((_, false)));
        let mut agent = Agent {
            worker,
            task,
            pulse,
            opening,
            transcript,
            nudged,
            resumed,
            last_step: (Instant::now(), Duration::ZERO),
            test_jobs: Vec::new(),
        };
        agent.read_meter().await?;
        if agent.transcript.steps == 0 {
            agent.record(Step::Opening(agent.opening.clone())).await?;
        }
        let drained = async {
            self.node.draining.cancelled().await;
            pulse.between_steps().await;
        };
        let drained = tokio::select! {
            biased;
            result = Box::pin(agent.run()) => return result,
            () = drained => true,
            // The loop checks the time between steps; this ends a step that outlasts it.
            () = pulse.has_worked(time_left) => false,
        };
        if drained {
            // The workspace may go down with this node.
            if agent.transcript.unsaved && agent.transcript.pending.is_empty() {
                pulse.doing(Doing::Acting, Duration::ZERO);
                refusal(agent.workspace().checkpoint(agent.transcript.steps).await)?.ok();
            }
            return Err(Paused.into());
        }
        agent.transcript.time = Duration::MAX;
        let reason = agent.transcript.exceeds(&task.mandate.budget).unwrap_or_default();
        agent.finish(&Ending::Failed(reason, Phrase::OutOfBudget)).await
    }

    async fn show_life(&self, pulse: &Pulse) -> Result<()> {
        loop {
            self.bus.beat(&pulse.beat()).await.map_err(Failure::unavailable)?;
            tokio::time::timeout(Heartbeat::EVERY, pulse.moved.notified()).await.ok();
        }
    }

    /// Returns only when work must stop. It looks now and then as well, in case a nudge was lost.
    async fn keep_lease(&self, task: &Task, pulse: &Pulse, nudge: watch::Sender<()>) -> Result<()> {
        let mut nudges = self.bus.nudges(&task.id).await.map_err(Failure::unavailable)?;
        loop {
            let look = async {
                let mut db = self.store.read().await?;
                db.hold(&task.lease()).await?;
                // An answer that is under way is paid for, so it is awaited.
                ensure!(pulse.is_thinking() || !db.paused().await?, Paused);
                Ok(!db.unread(&task.id).await?.is_empty() || db.is_overruled(&task.id).await?)
            };
            match look.await {
                Ok(false) => {}
                Ok(true) => nudge.send_replace(()),
                Err(error) if error.is::<LeaseLost>() || error.is::<Paused>() => return Err(error),
                Err(error) => tracing::warn!(task = %task.id, "cannot check the lease: {error:#}"),
            }
            tokio::time::timeout(Heartbeat::EVERY, nudges.next()).await.ok();
        }
    }

    async fn recover(&self, task: &Task, error: &anyhow::Error) -> Result<()> {
        let (mut tx, lease, now, why) =
            (self.store.begin().await?, task.lease(), Time::now(), format!("{error:#}"));
        match tx.hold(&lease).await {
            Err(lost) if lost.is::<LeaseLost>() => {
                tx.prove_alive(&lease).await?;
                return tx.commit().await;
            }
            held => held?,
        }
        match (error.downcast_ref(), error.downcast_ref()) {
            _ if error.is::<Paused>() => tx.release(&lease, false, now).await?,
            (Some(llm::Error::Outage { not_before, .. }), _) => {
                stall(&mut tx, task, &why, Some(*not_before), now).await?
            }
            (_, Some(Failure::Unavailable(_))) => stall(&mut tx, task, &why, None, now).await?,
            _ if store::is_outage(error) => stall(&mut tx, task, &why, None, now).await?,
            (Some(_), _) | (_, Some(Failure::Refused(_))) => {
                ending::tell_askers(&mut tx, task, Phrase::Broken).await?;
                ending::close(&mut tx, task, Outcome::Failed, &why).await?;
            }
            (None, None) => {
                tracing::warn!(task = %task.id, "interrupted: {why}");
                tx.release(&lease, true, now.after_backoff(task.interruptions + 1)).await?;
            }
        }
        tx.commit().await
    }
}

/// An outage is no fault of the task's. `model` is when the model may be asked again, if it is the model's.
async fn stall(tx: &mut store::Tx, task: &Task, why: &str, model: Option<Time>, now: Time) -> Result<()> {
    tracing::warn!(task = %task.id, "waiting: {why}");
    let stalled = now.since(tx.stall(&task.id, why, now).await?);
    if stalled >= LONGEST_STALL {
        return tx.block(&task.lease(), why, now).await;
    } else if model.is_some_and(|not_before| stalled.max(not_before.since(now)) >= NOTICEABLE) {
        ending::tell_askers(tx, task, Phrase::Delayed).await?;
    }
    let again = now + (stalled / 2).clamp(RETRY_BETWEEN.0, RETRY_BETWEEN.1);
    tx.release(&task.lease(), false, again.max(model.unwrap_or(again))).await
}

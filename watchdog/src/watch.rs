//! The loop: heartbeats in, interventions out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{Stream, StreamExt};
use protocol::{Authority, Heartbeat, TaskId, Time};
use store::LeaseLost;
use tokio_util::task::AbortOnDropHandle;

use crate::liveness::Liveness;
use crate::watched::Watched;
use crate::{Watchdog, intervene};

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Watch {
    watchdog: Arc<Watchdog>,
    liveness: Liveness,
    tasks: HashMap<TaskId, Watched>,
    /// One at a time for a task, beside the loop, since a model may be asked.
    intervening: HashMap<TaskId, AbortOnDropHandle<()>>,
}

impl Watch {
    pub fn new(watchdog: Arc<Watchdog>) -> Self {
        Self { watchdog, liveness: Liveness::default(), tasks: HashMap::new(), intervening: HashMap::new() }
    }

    pub async fn run(mut self, mut heartbeats: impl Stream<Item = Heartbeat> + Unpin) {
        let mut looks = tokio::time::interval(LOOK_EVERY);
        looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let result = tokio::select! {
                biased;
                heartbeat = heartbeats.next() => match heartbeat {
                    Some(heartbeat) => self.hear(heartbeat).await,
                    None => return,
                },
                _ = looks.tick() => self.look().await,
            };
            if let Err(error) = result {
                tracing::warn!("the watchdog cannot look: {error:#}");
            }
        }
    }

    async fn hear(&mut self, beat: Heartbeat) -> Result<()> {
        self.liveness.heard(&beat, Instant::now());
        let task = beat.lease.task.clone();
        if beat.moves.is_empty() {
            return Ok(());
        } else if self.tasks.get(&task).is_none_or(|watched| watched.heard != beat.heard) {
            self.tasks.insert(task.clone(), Watched::new(self.watchdog.mandate(&task).await?, beat.heard));
        }
        self.intervening.retain(|_, intervention| !intervention.is_finished());
        if let Some(case) = self.tasks.get_mut(&task).and_then(|watched| watched.see(beat)) {
            let watchdog = self.watchdog.clone();
            let intervene = async move {
                if let Err(error) = watchdog.intervene(&case).await {
                    tracing::warn!(task = %case.lease.task, "the watchdog cannot intervene: {error:#}");
                }
            };
            self.intervening.entry(task).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(intervene)));
        }
        Ok(())
    }

    async fn look(&mut self) -> Result<()> {
        let Watchdog { store, bus, settings, .. } = &*self.watchdog;
        if !bus.is_up() {
            // Silence says nothing about the workers while the bus is down.
            self.liveness = Liveness::default();
            return Ok(());
        }
        let (now, instant, mut db) = (Time::now(), Instant::now(), store.read().await?);
        let (running, overdue) = (db.leases().await?, db.overdue(now).await?);
        drop(db);
        self.tasks = running.iter().filter_map(|lease| self.tasks.remove_entry(&lease.task)).collect();
        let lost = self.liveness.lost(&running, settings.patience, instant);
        if lost.is_empty() && overdue.is_empty() {
            return Ok(());
        }
        let mut tx = store.begin().await?;
        for (lease, intervention) in lost {
            match tx.release(&lease, true, now).await {
                Ok(()) => intervene::record(&mut tx, &lease.task, &intervention, now).await?,
                Err(error) if error.is::<LeaseLost>() => {}
                Err(error) => return Err(error),
            }
        }
        for task in overdue {
            tx.wake(&task, now).await?;
        }
        tx.commit().await
    }
}

impl Watchdog {
    /// What the task was told to do, and all that it has read from people.
    async fn mandate(&self, id: &TaskId) -> Result<String> {
        let mut db = self.store.read().await?;
        let mut parts = Vec::new();
        if let Some(task) = db.task(id).await? {
            parts.push(task.title);
            if let Authority::Policy { instructions, .. } = task.mandate.authority {
                parts.push(instructions);
            }
        }
        for heard in db.events_of(id).await?.into_iter().filter(|heard| heard.fate.was_read()) {
            parts
                .extend(heard.event.opening.map(|opening| opening.text).filter(|text| !parts.contains(text)));
            parts.push(heard.event.text);
        }
        Ok(parts.join("\n\n"))
    }
}

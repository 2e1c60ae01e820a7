//! The loop: heartbeats in, interventions out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{Stream, StreamExt};
use outbox::{Node, Seat};
use protocol::{Authority, Heartbeat, Intervention, Lease, TaskId, Time, Trouble};
use store::LeaseLost;
use tokio_util::task::AbortOnDropHandle;

use crate::liveness::Liveness;
use crate::watched::Watched;
use crate::{Watchdog, intervene};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// After this long without looking or hearing, it may have missed heartbeats itself.
const LAPSE: Duration = Duration::from_secs(4);

pub struct Watch {
    watchdog: Arc<Watchdog>,
    node: Node,
    seat: Seat,
    looked: Instant,
    liveness: Liveness,
    tasks: HashMap<TaskId, Watched>,
    /// One at a time for a task, beside the loop, since a model may be asked.
    intervening: HashMap<TaskId, AbortOnDropHandle<()>>,
}

impl Watch {
    pub fn new(watchdog: Arc<Watchdog>, node: Node, seat: Seat) -> Self {
        Self {
            watchdog,
            node,
            seat,
            looked: Instant::now(),
            liveness: Liveness::default(),
            tasks: HashMap::new(),
            intervening: HashMap::new(),
        }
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
            let (watchdog, seat) = (self.watchdog.clone(), self.seat.clone());
            let intervene = async move {
                if let Some(Err(error)) = seat.if_held(watchdog.intervene(&case)).await {
                    tracing::warn!(task = %case.lease.task, "the watchdog cannot intervene: {error:#}");
                }
            };
            self.intervening.entry(task).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(intervene)));
        }
        Ok(())
    }

    async fn look(&mut self) -> Result<()> {
        let Watchdog { store, bus, settings, .. } = &*self.watchdog;
        let (now, instant, mut db) = (Time::now(), Instant::now(), store.read().await?);
        let (running, overdue) = (db.leases().await?, db.overdue(now).await?);
        drop(db);
        let lapsed = std::mem::replace(&mut self.looked, Instant::now()).elapsed() > LAPSE;
        if lapsed || !bus.is_up() || !self.node.has_heard_within(LAPSE) {
            // Silence says nothing about the workers while the watchdog is frozen, or the store or the bus is away.
            self.liveness = Liveness::default();
        }
        self.tasks = running.iter().filter_map(|lease| self.tasks.remove_entry(&lease.task)).collect();
        let lost = self.liveness.lost(&running, settings.patience, instant);
        if lost.is_empty() && overdue.is_empty() {
            return Ok(());
        }
        self.seat.if_held(self.watchdog.act(lost, overdue, now)).await.unwrap_or(Ok(()))
    }
}

impl Watchdog {
    async fn act(&self, lost: Vec<(Lease, Intervention)>, overdue: Vec<TaskId>, now: Time) -> Result<()> {
        let mut tx = self.store.begin().await?;
        for (lease, intervention) in lost {
            match tx.release(&lease, true, now).await {
                Err(error) if error.is::<LeaseLost>() => continue,
                released => released?,
            }
            if intervention.trouble == Trouble::Dead {
                tx.presume_dead(&lease).await?;
            }
            intervene::record(&mut tx, &lease.task, &intervention, now).await?;
        }
        for task in overdue {
            tx.wake(&task, now).await?;
        }
        tx.commit().await
    }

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

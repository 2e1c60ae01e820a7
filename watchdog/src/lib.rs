//! Restarts the tasks of dead workers, and wakes those that have waited long enough.

mod drift;
mod liveness;
mod progress;
pub mod replay;

use std::time::{Duration, Instant};

use anyhow::Result;
use bus::Bus;
use futures::{Stream, StreamExt};
use protocol::{Heartbeat, Time};
use store::{LeaseLost, Store};

pub use crate::drift::{Drift, Suspicion};
use crate::liveness::Liveness;
pub use crate::progress::{Finding, Progress, Stall};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Subscribes now. The future that it returns keeps watch until it is dropped.
pub async fn start(store: Store, bus: Bus) -> Result<impl Future<Output = ()>> {
    let heartbeats = bus.heartbeats().await?;
    Ok(watch(store, bus, heartbeats))
}

async fn watch(store: Store, bus: Bus, mut heartbeats: impl Stream<Item = Heartbeat> + Unpin) {
    let mut liveness = Liveness::default();
    let mut looks = tokio::time::interval(LOOK_EVERY);
    looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            heartbeat = heartbeats.next() => match heartbeat {
                Some(heartbeat) => liveness.heard(heartbeat.lease, Instant::now()),
                None => return,
            },
            _ = looks.tick() => {
                if !bus.is_up() {
                    // Silence says nothing about the workers while the bus is down.
                    liveness = Liveness::default();
                } else if let Err(error) = look(&store, &mut liveness).await {
                    tracing::warn!("the watchdog cannot look: {error:#}");
                }
            }
        }
    }
}

async fn look(store: &Store, liveness: &mut Liveness) -> Result<()> {
    let (now, instant) = (Time::now(), Instant::now());
    let mut db = store.read().await?;
    let (dead, overdue) = (liveness.dead(db.leases().await?, instant), db.overdue(now).await?);
    drop(db);
    if dead.is_empty() && overdue.is_empty() {
        return Ok(());
    }
    let mut tx = store.begin().await?;
    for lease in dead {
        match tx.release(&lease, true, now).await {
            Err(error) if error.is::<LeaseLost>() => {}
            released => released
                .map(|()| tracing::warn!(task = %lease.task, "its worker went silent; restarting it"))?,
        }
    }
    for task in overdue {
        tx.wake(&task, now).await?;
    }
    tx.commit().await
}

//! Tells progress from motion in every task, and watches Tomte itself.

pub mod alerts;
mod counsel;
mod drift;
mod intervene;
mod ladder;
mod liveness;
mod progress;
pub mod replay;
pub mod retention;
mod watch;
mod watched;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bus::Bus;
use llm::Llm;
use outbox::Node;
use serde::Deserialize;
use store::Store;

pub use crate::drift::{Drift, Suspicion};
pub use crate::progress::{Finding, Progress, Stall};

/// The `[watchdog]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// How long a step may be overdue before it counts as hung.
    #[serde(with = "humantime_serde")]
    pub patience: Duration,
    pub tokens_per_day: u64,
    pub calls_per_task: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { patience: Duration::from_secs(300), tokens_per_day: 500_000, calls_per_task: 8 }
    }
}

pub struct Watchdog {
    pub store: Store,
    pub bus: Bus,
    pub llm: Llm,
    pub settings: Settings,
}

impl Watchdog {
    /// Subscribes now. The future keeps watch until the node drains.
    ///
    /// Every watchdog follows the heartbeats, so that none starts from nothing when it wins the lease.
    /// Only the holder acts.
    pub async fn start(
        self,
        node: Node,
        alerts: alerts::Settings,
        retention: retention::Settings,
    ) -> Result<impl Future<Output = ()>> {
        let (heartbeats, seat) = (self.bus.heartbeats().await?, node.seat("watchdog"));
        let watch = watch::Watch::new(Arc::new(self), node.clone(), seat.clone()).run(heartbeats);
        Ok(async move {
            let clean = || {
                node.until_draining(retention::run(node.store.clone(), node.bus.clone(), retention.clone()))
            };
            tokio::join!(
                seat.hold(clean),
                node.until_draining(watch),
                node.until_draining(alerts::run(&node, &seat, &alerts))
            );
        })
    }
}

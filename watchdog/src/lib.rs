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
    /// Subscribes now. The future that it returns keeps watch until it is dropped.
    pub async fn start(self) -> Result<impl Future<Output = ()>> {
        let heartbeats = self.bus.heartbeats().await?;
        Ok(watch::Watch::new(Arc::new(self)).run(heartbeats))
    }
}

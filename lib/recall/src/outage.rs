//! How long a model that failed is left alone.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

const SHORTEST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(1800);

#[derive(Default)]
pub struct Outage(Mutex<Option<Rest>>);

struct Rest {
    why: String,
    began: Instant,
    until: Instant,
}

impl Outage {
    /// Fails, with the last failure's reason, until it is time to try again.
    pub fn check(&self) -> Result<()> {
        match &*self.rest() {
            Some(rest) if Instant::now() < rest.until => bail!("{}", rest.why),
            _ => Ok(()),
        }
    }

    /// The rest is as long as the outage has lasted, so that it doubles however many fail at once.
    pub fn failed(&self, error: &anyhow::Error) {
        let (mut rest, now, why) = (self.rest(), Instant::now(), format!("{error:#}"));
        if rest.is_none() {
            tracing::warn!("search is by keywords until its model works: {why}");
        }
        let began = rest.as_ref().map_or(now, |rest| rest.began);
        *rest = Some(Rest { why, began, until: now + (now - began).clamp(SHORTEST_REST, LONGEST_REST) });
    }

    pub fn ended(&self) {
        if self.rest().take().is_some() {
            tracing::info!("search uses its model again");
        }
    }

    fn rest(&self) -> MutexGuard<'_, Option<Rest>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

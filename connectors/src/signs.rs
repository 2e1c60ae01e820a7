//! Any node takes webhooks, but the one that holds the lease polls and knows the sources' health. The
//! others pass on to it what a webhook showed.

use bus::Bus;
use outbox::Seat;
use protocol::Source;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Sign {
    /// A new event was stored.
    Heard,
    /// A push came. It names its event, or else announces something without saying what.
    Pushed(Option<String>),
}

#[derive(Clone)]
pub struct Peers {
    pub seat: Seat,
    pub bus: Bus,
}

impl Peers {
    /// It may be lost, so a source is never kept waiting for it.
    pub fn pass_on(&self, source: Source, sign: impl FnOnce() -> Sign) {
        if !self.seat.is_held() && self.bus.is_up() {
            let (bus, sign) = (self.bus.clone(), (source, sign()));
            tokio::spawn(async move { bus.pass_on(&sign).await.ok() });
        }
    }
}

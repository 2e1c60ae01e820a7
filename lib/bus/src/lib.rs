//! All NATS, within what server 2.9.10 has.

mod queues;
mod requests;
mod server;
mod signals;
mod trust;

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::connection::State;
use protocol::Secret;

pub use queues::{ACK_WAIT, Consumer, QueueState, Taken};
pub use server::Server;

/// The `[nats]` table.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

impl Settings {
    pub fn anchor(&mut self, _anchor: &dyn Fn(&std::path::Path) -> std::path::PathBuf) {}
}

#[derive(Clone)]
pub struct Bus {
    client: async_nats::Client,
    jetstream: async_nats::jetstream::Context,
}

impl Bus {
    /// Once connected, it reconnects for ever.
    pub async fn connect(url: &str, token: Option<&Secret>) -> Result<Self> {
        let mut options =
            async_nats::ConnectOptions::new().name("tomte").reconnect_delay_callback(|attempts| {
                Duration::from_millis(100 * attempts.saturating_sub(1).min(10) as u64)
            });
        if let Some(token) = token {
            options = options.token(token.expose().to_owned());
        }
        let client = options.connect(url).await.context("cannot connect to NATS")?;
        Ok(Self { jetstream: async_nats::jetstream::new(client.clone()), client })
    }

    pub fn is_up(&self) -> bool {
        self.client.connection_state() == State::Connected
    }
}

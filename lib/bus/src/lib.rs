//! All NATS, within what server 2.9.10 has.

mod access;
mod lines;
mod queues;
mod requests;
mod server;
mod signals;
mod trust;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::ConnectOptions;
use async_nats::connection::State;
use protocol::Secret;

pub use access::{Login, Settings};
pub use queues::{ACK_WAIT, Consumer, QueueState, Taken};
pub use server::Server;

#[derive(Clone)]
pub struct Bus {
    client: async_nats::Client,
    jetstream: async_nats::jetstream::Context,
    reach: Reach,
    /// Which runner is served, or gets the requests for a runner. At first it is this process's own.
    runner: Arc<str>,
    /// Which of a role's processes is served or asked, where not any will do.
    node: Option<Arc<str>>,
}

/// How a process stands to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// There are no others.
    Private,
    /// It holds the team's database.
    Team,
    /// It is a runner, and uses only that runner's subjects.
    Remote,
}

impl Bus {
    /// Once connected, it reconnects for ever.
    pub async fn connect(url: &str, token: Option<&Secret>) -> Result<Self> {
        let options = ConnectOptions::new();
        let options = match token {
            Some(token) => options.token(token.expose().to_owned()),
            None => options,
        };
        Self::open(url, options).await
    }

    /// `urls` are separated by commas.
    async fn open(urls: &str, options: ConnectOptions) -> Result<Self> {
        let options = options.name("tomte").reconnect_delay_callback(|attempts| {
            Duration::from_millis(100 * attempts.saturating_sub(1).min(10) as u64)
        });
        let urls: Vec<&str> = urls.split(',').map(str::trim).filter(|url| !url.is_empty()).collect();
        anyhow::ensure!(!urls.is_empty(), "nats_url names no server");
        let client = options.connect(urls).await.context("cannot connect to NATS")?;
        let jetstream = async_nats::jetstream::new(client.clone());
        Ok(Self { jetstream, client, reach: Reach::Team, runner: "local".into(), node: None })
    }

    pub fn is_up(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    pub fn reach(&self) -> Reach {
        self.reach
    }

    pub fn runner(&self) -> &str {
        &self.runner
    }

    #[must_use]
    pub fn with_reach(&self, reach: Reach) -> Self {
        Self { reach, ..self.clone() }
    }

    /// The same connection, with requests for a runner going to this one.
    #[must_use]
    pub fn with_runner(&self, name: &str) -> Self {
        Self { runner: name.into(), ..self.clone() }
    }

    /// The same connection, for requests that only one process can answer.
    #[must_use]
    pub fn with_node(&self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self.clone() }
    }
}

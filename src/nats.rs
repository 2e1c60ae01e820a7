//! Reaching NATS.

use anyhow::Result;
use bus::Bus;

use crate::config::{Config, secret};

pub async fn open_bus(config: &Config) -> Result<(Bus, Option<bus::Server>)> {
    let (bus, server) = match &config.nats_url {
        Some(url) => {
            let token =
                config.nats_token_env.as_deref().map(|name| secret("nats_token_env", name)).transpose()?;
            (Bus::connect(url, token.as_ref()).await?, None)
        }
        None => {
            let server = bus::Server::start(&config.data_dir.join("nats")).await?;
            (Bus::connect(&server.url, Some(&server.token)).await?, Some(server))
        }
    };
    bus.ensure_queues().await?;
    Ok((bus, server))
}

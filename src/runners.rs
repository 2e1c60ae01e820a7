//! This machine as a runner.

use anyhow::Result;
use bus::Bus;
use runner::Runner;

use crate::config::Config;
use crate::repo;

/// The `[runner]` table.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

/// With no repository there is no command to run, and so no need for a sandbox.
pub async fn open_runner(config: &Config) -> Result<Option<Runner>> {
    if config.repos.is_empty() {
        return Ok(None);
    }
    let mut surroundings = repo::surroundings(&config.repos, [&config.dir, &config.data_dir])?;
    surroundings.hidden.extend_from_slice(&config.hidden);
    Runner::new(&config.data_dir.join("runner"), config.sandbox.clone(), surroundings).await.map(Some)
}

/// Subscribes now. The future answers workers until it is dropped.
pub async fn serve(_config: &Config, runner: Runner, bus: Bus) -> Result<impl Future<Output = ()> + use<>> {
    runner::serve(runner, bus).await
}

//! `tomte schedules`.

use crate::config::Config;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_config: &Config, _args: Args, _json: bool) -> anyhow::Result<()> {
    Ok(())
}

use anyhow::Result;

use crate::config::Config;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: &Args, _config: impl AsyncFn() -> Result<Config>, _json: bool) -> Result<()> {
    Ok(())
}

//! What commands use that work with no service, and beside one.

use anyhow::{Result, ensure};
use store::Store;

use crate::config::Config;
use crate::data_dir;
use crate::service::open_store;

/// For what only reads: it makes no `data_dir`.
pub async fn record(config: &Config) -> Result<Store> {
    ensure_record(config)?;
    open_store(config).await
}

pub fn ensure_record(config: &Config) -> Result<()> {
    ensure!(has_record(config), "Tomte has never run here, so nothing is stored");
    Ok(())
}

pub fn has_record(config: &Config) -> bool {
    config.data_dir.exists() || config.database_url.is_some() || config.database_url_env.is_some()
}

pub async fn record_or_new(config: &Config) -> Result<Store> {
    if !has_record(config) {
        data_dir::prepare(&config.data_dir)?;
    }
    open_store(config).await
}

/// For what calls the model, which is always metered.
pub async fn metered(config: &Config) -> Result<llm::Llm> {
    let filter = config.models_of(llm::Role::Filter)?;
    let models = |role| Ok(if role == llm::Role::Filter { filter.clone() } else { Vec::new() });
    llm::Llm::new(record_or_new(config).await?, config.limits.daily(), models)
}

//! What commands use that work with no service, and beside one.

use anyhow::{Result, ensure};
use store::Store;

use crate::config::Config;
use crate::data_dir;
use crate::service::open_store;

/// For what only reads: it makes no `data_dir`.
pub async fn record(config: &Config) -> Result<Store> {
    ensure!(has_record(config), "Tomte has never run here, so nothing is stored");
    open_store(config).await
}

pub fn has_record(config: &Config) -> bool {
    config.data_dir.exists() || config.database_url.is_some() || config.database_url_env.is_some()
}

/// For what calls the model, which is always metered.
pub async fn metered(config: &Config) -> Result<llm::Llm> {
    let filter = config.models_of(llm::Role::Filter)?;
    if !has_record(config) {
        data_dir::claim(&config.data_dir)?;
    }
    let models = |role| Ok(if role == llm::Role::Filter { filter.clone() } else { Vec::new() });
    llm::Llm::new(open_store(config).await?, config.limits.daily(), models)
}

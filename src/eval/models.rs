//! The models that `--model` names.

use anyhow::{Result, ensure};
use llm::{Role, Settings};
use serde_json::json;

use crate::config::Config;

pub struct Model {
    pub label: String,
    pub settings: Settings,
}

/// Each is checked as the worker's model now, so that a missing key does not wait for its turn.
pub fn choose(config: &mut Config, names: &[String]) -> Result<Vec<Model>> {
    if names.is_empty() {
        let (settings, _) = config.model(Role::Worker)?;
        return Ok(vec![Model { label: settings.name.clone(), settings }]);
    }
    let mut models: Vec<Model> = Vec::new();
    for name in names {
        ensure!(!name.trim().is_empty(), "--model is empty");
        ensure!(models.iter().all(|model| model.label != *name), "--model {name} is given twice");
        let own = config.models.worker.clone();
        let settings = named(config, name)?;
        config.models.worker = Some(settings.clone());
        config.model(Role::Worker)?;
        config.models.worker = own;
        models.push(Model { label: name.clone(), settings });
    }
    Ok(models)
}

fn named(config: &mut Config, name: &str) -> Result<Settings> {
    if let Some(candidate) = config.models.candidates.get(name) {
        return Ok(candidate.clone());
    } else if let Some(role) =
        Role::ALL.into_iter().find(|role| *role != Role::Embedding && role.name() == name)
    {
        return Ok(config.model(role)?.0);
    }
    config.models.worker = None;
    let (default, _) = config.model(Role::Worker)?;
    if name == "default" || name == default.name {
        return Ok(default);
    }
    // Only the provider carries over: what the table says of its own model would be false of this one.
    let Settings { protocol, base_url, api_key_env, timeout, .. } = default;
    let table = json!({"protocol": protocol, "base_url": base_url, "api_key_env": api_key_env, "name": name});
    let mut settings: Settings = serde_json::from_value(table)?;
    settings.timeout = timeout;
    Ok(settings)
}

//! The first model: from the flags, the providers' usual variables, or the user.

use anyhow::{Context, Result, ensure};
use llm::Settings;
use serde_json::json;

use super::web_address;
use crate::config::{is_variable_name, variable};
use crate::terminal::ask;

#[derive(clap::Args)]
#[group(id = "first_model")]
pub struct Args {
    /// The model's name [default: the usual one of the provider whose key is set]
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    model: Option<String>,
    /// Another provider's address, or your own server's
    #[arg(long, value_name = "URL", help_heading = "Model")]
    base_url: Option<String>,
    /// What that address speaks [default: openai]
    #[arg(long, requires = "base_url", help_heading = "Model")]
    #[arg(value_parser = ["openai", "openai-responses", "anthropic", "gemini"])]
    protocol: Option<String>,
    /// The name of the variable that holds the key for that address
    #[arg(long, value_name = "VARIABLE", requires = "base_url", help_heading = "Model")]
    api_key_env: Option<String>,
}

pub fn choose(args: &Args) -> Result<Settings> {
    // A key that was found is for its own provider, and never goes to an address that was given.
    if let Some(mut found) = Settings::from_variables(variable).filter(|_| args.base_url.is_none()) {
        web_address("the provider's BASE_URL variable", &found.base_url)?;
        if let Some(name) = args.model.as_ref().filter(|name| **name != found.name) {
            (found.name, found.images) = (name.clone(), false);
        }
        return Ok(found);
    }
    let keys = Settings::key_variables().collect::<Vec<_>>().join(", ");
    let or_ask = |given: &Option<String>, question: &str| {
        given.clone().map_or_else(|| ask(question), |given| Ok(Some(given)))
    };
    let base_url =
        or_ask(&args.base_url, &format!("None of {keys} is set.\nAddress of an OpenAI-compatible API:"))?;
    let base_url =
        base_url.with_context(|| format!("no model: set one of {keys}, or give --base-url and --model"))?;
    web_address("--base-url", &base_url)?;
    let name = or_ask(&args.model, "The model's name:")?.filter(|name| !name.trim().is_empty());
    let name = name.context("--base-url needs --model NAME")?;
    let key = match args.base_url {
        Some(_) => args.api_key_env.clone(),
        None => ask("Name of the variable that holds its key (none: Enter):")?,
    };
    ensure!(
        key.as_deref().is_none_or(|key| is_variable_name(key) || variable(key).is_some()),
        "--api-key-env takes a variable's name, such as MODEL_KEY, and not the key itself"
    );
    let protocol = args.protocol.as_deref().unwrap_or("openai");
    Ok(serde_json::from_value(
        json!({"protocol": protocol, "base_url": base_url, "name": name, "api_key_env": key}),
    )?)
}

//! Reaching NATS.

use anyhow::{Context, Result, bail};
use bus::{Bus, Login, Reach};

use crate::config::{Config, is_variable_name, secret, variable};
use crate::runners;

pub async fn open_bus(config: &Config) -> Result<(Bus, Option<bus::Server>)> {
    let (bus, server) = match &config.nats_url {
        Some(urls) => (Bus::dial(urls, &config.nats, login(config)?, reach(config)).await?, None),
        None => {
            let server = bus::Server::start(&config.data_dir.join("nats")).await?;
            (Bus::connect(&server.url, Some(&server.token)).await?.with_reach(Reach::Private), Some(server))
        }
    };
    // Of nodes that make the queues at the same moment, NATS may leave one unanswered.
    if !config.roles.is_only_runner() && bus.ensure_queues().await.is_err() {
        bus.ensure_queues().await?;
    }
    Ok((bus.with_runner(&runners::name(config)?), server))
}

/// A runner on its own is one of the team's nodes only if it could open their database, so that nobody's
/// computer gets work that was not given to it by name.
fn reach(config: &Config) -> Reach {
    let has_database =
        config.database_url.is_some() || config.database_url_env.as_deref().and_then(variable).is_some();
    if has_database || !config.roles.is_only_runner() { Reach::Team } else { Reach::Remote }
}

fn login(config: &Config) -> Result<Login> {
    let nats = &config.nats;
    let user = match (&nats.user, &nats.user_env) {
        (Some(_), Some(_)) => bail!("[nats] takes `user` or `user_env`, not both"),
        (None, Some(name)) if !is_variable_name(name) => bail!("nats.user_env must name a variable"),
        // Not as a secret, or a user called `worker` would be masked in every text.
        (None, Some(name)) => {
            Some(variable(name).with_context(|| format!("{name} is not set, and nats.user_env names it"))?)
        }
        (user, None) => user.clone(),
    };
    Ok(match (&config.nats_token_env, user, &nats.password_env, &nats.credentials_file) {
        (None, None, None, None) => Login::None,
        (Some(name), None, None, None) => Login::Token(secret("nats_token_env", name)?),
        (None, Some(user), Some(name), None) => {
            Login::User(user.trim().to_owned(), secret("nats.password_env", name)?)
        }
        (None, None, None, Some(file)) => Login::File(file.clone()),
        (None, _, _, None) => bail!("[nats] needs both a user and `password_env`, or neither"),
        _ => bail!(
            "give NATS one credential: nats_token_env, a user with `password_env`, or `credentials_file`"
        ),
    })
}

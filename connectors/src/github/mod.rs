//! GitHub, and Gitea through the same paths.

mod api;
pub(crate) mod markdown;
mod people;
pub(crate) mod pull_request;
mod webhook;
mod writes;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use protocol::{Audience, Failure, Secret};
use ring::hmac;
use serde::Deserialize;
use tokio::sync::watch;
use url::Url;

pub(crate) use webhook::hooks;

use self::api::Api;
use self::people::Login;

pub struct Settings {
    pub api_url: String,
    pub token: Secret,
    pub webhook_secret: Secret,
    /// Logins that count as members whatever the host says.
    pub members: Vec<String>,
}

pub(crate) struct GitHub {
    pub api_url: Url,
    api: Api,
    token: Secret,
    webhook_key: hmac::Key,
    members: Vec<String>,
    login: watch::Sender<Login>,
    /// By repository and login, with when the host said so.
    permissions: Mutex<HashMap<(String, String), (bool, Instant)>>,
}

impl GitHub {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self {
            api_url: settings.api_url.parse().context("github.api_url is not a URL")?,
            api: Api::new(settings.api_url.trim_end_matches('/'), &settings.token)?,
            token: settings.token,
            webhook_key: hmac::Key::new(hmac::HMAC_SHA256, settings.webhook_secret.expose().as_bytes()),
            members: settings.members,
            login: watch::Sender::new(Login::NotAsked),
            permissions: Mutex::default(),
        })
    }

    pub async fn audience(&self, repo: &str) -> Result<Audience, Failure> {
        Ok(self.api.get::<Visibility>(&format!("/repos/{repo}")).await?.audience())
    }

    pub fn git_authorization(&self) -> Secret {
        Secret::new(&format!(
            "Authorization: Basic {}",
            BASE64_STANDARD.encode(format!("x-access-token:{}", self.token.expose()))
        ))
    }
}

#[derive(Deserialize)]
struct Visibility {
    private: Option<bool>,
}

impl Visibility {
    fn audience(&self) -> Audience {
        if self.private == Some(false) { Audience::Public } else { Audience::Team }
    }
}

#[derive(Deserialize)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

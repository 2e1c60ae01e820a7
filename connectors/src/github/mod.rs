//! GitHub, and Gitea through the same paths.

mod api;
pub(crate) mod markdown;
mod people;
mod pull_request;
mod webhook;
mod writes;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use protocol::{Audience, Failure, Secret};
use ring::hmac;
use serde::Deserialize;
use tokio::sync::watch;
use url::Url;

use self::api::Api;
use self::people::Login;
use crate::Origin;
use crate::connector::{Connector, Message, NotSent, Routes, Secrets};
use crate::inlet::Inlet;

/// The `[github]` table.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    api_url: String,
    token_env: String,
    webhook_secret_env: String,
    /// Logins that count as members whatever the host says.
    members: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            api_url: "https://api.github.com".into(),
            token_env: "GITHUB_TOKEN".into(),
            webhook_secret_env: "GITHUB_WEBHOOK_SECRET".into(),
            members: Vec::new(),
        }
    }
}

pub(crate) struct GitHub {
    pub api_url: Url,
    api: Api,
    inlet: Inlet,
    token: Secret,
    webhook_key: hmac::Key,
    members: Vec<String>,
    login: watch::Sender<Login>,
    /// By repository and login, with when the host said so.
    permissions: Mutex<HashMap<(String, String), (bool, Instant)>>,
}

pub(crate) fn connect(
    settings: &Settings,
    secrets: Secrets<'_>,
    inlet: Inlet,
    _origins: &[Origin],
) -> Result<Arc<GitHub>> {
    let token = secrets("github.token_env", &settings.token_env)?;
    let webhook_secret = secrets("github.webhook_secret_env", &settings.webhook_secret_env)?;
    Ok(Arc::new(GitHub {
        api_url: settings.api_url.parse().context("github.api_url is not a URL")?,
        api: Api::new(settings.api_url.trim_end_matches('/'), &token)?,
        inlet,
        token,
        webhook_key: hmac::Key::new(hmac::HMAC_SHA256, webhook_secret.expose().as_bytes()),
        members: settings.members.clone(),
        login: watch::Sender::new(Login::NotAsked),
        permissions: Mutex::default(),
    }))
}

#[async_trait]
impl Connector for GitHub {
    fn routes(self: Arc<Self>) -> Routes {
        Routes { hooks: webhook::hooks(self), ..Routes::default() }
    }

    async fn listen(self: Arc<Self>) {
        self.identify().await;
    }

    async fn is_member(&self, repo: &str, login: &str) -> Result<bool, Failure> {
        self.may_write(repo, login).await
    }

    async fn send(&self, message: &Message<'_>) -> Result<String, NotSent> {
        Ok(self.comment(message).await?)
    }
}

impl GitHub {
    pub async fn audience(&self, repo: &str) -> Result<Audience, Failure> {
        Ok(self.api.get::<Visibility>(&format!("/repos/{repo}")).await?.audience())
    }

    pub async fn git_authorization(&self, _repo: &str) -> Result<Secret, Failure> {
        Ok(Secret::new(&format!(
            "Authorization: Basic {}",
            BASE64_STANDARD.encode(format!("x-access-token:{}", self.token.expose()))
        )))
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

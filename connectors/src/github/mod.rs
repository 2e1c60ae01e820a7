//! GitHub, and Gitea through the same paths.

mod api;
mod app;
mod ci;
mod complete;
mod deliveries;
mod draft;
mod events;
mod examine;
mod hearing;
mod issues;
mod links;
mod manifest;
pub(crate) mod markdown;
mod objects;
mod payload;
mod people;
mod poll;
mod pull_request;
mod reads;
mod report;
mod review;
mod uploads;
mod webhook;
mod wire;
mod writes;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use protocol::outreach::Contact;
use protocol::{Audience, Enclosure, Event, Failure, Secret};
use ring::hmac;
use serde::Deserialize;
use store::outreach::Landed;
use tokio::sync::{Notify, watch};
use url::Url;

use self::api::{Api, Credentials};
use self::app::App;
use self::deliveries::Deliveries;
pub use self::links::event_id;
pub use self::manifest::{Host, NewApp};
use self::objects::Repository;
use self::people::Login;
use crate::connector::{Connector, Message, NotSent, Routes, Secrets};
use crate::files::File;
use crate::inlet::Inlet;
use crate::{Origin, remote};

/// The `[github]` table.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    api_url: String,
    token_env: String,
    /// With it, Tomte is a GitHub App, and needs no token.
    app_id: Option<u64>,
    private_key_env: Option<String>,
    pub private_key_file: Option<PathBuf>,
    /// Absent: `GITHUB_WEBHOOK_SECRET`, if that is set.
    webhook_secret_env: Option<String>,
    #[serde(with = "humantime_serde")]
    poll_interval: Duration,
    /// Logins that count as members whatever the host says.
    members: Vec<String>,
    /// Logins, or teams as `org/team`.
    reviewers: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            api_url: "https://api.github.com".into(),
            token_env: "GITHUB_TOKEN".into(),
            app_id: None,
            private_key_env: None,
            private_key_file: None,
            webhook_secret_env: None,
            poll_interval: Duration::from_secs(60),
            members: Vec::new(),
            reviewers: Vec::new(),
        }
    }
}

impl Settings {
    fn credentials(&self, secrets: Secrets<'_>) -> Result<Credentials> {
        let (id, key) = match (self.app_id, &self.private_key_env, &self.private_key_file) {
            (None, None, None) => {
                return Ok(Credentials::Token(secrets("github.token_env", &self.token_env)?));
            }
            (Some(id), Some(variable), None) => (id, secrets("github.private_key_env", variable)?),
            (Some(id), None, Some(path)) => {
                let pem = std::fs::read_to_string(path)
                    .with_context(|| format!("cannot read github.private_key_file, {}", path.display()))?;
                (id, Secret::new(&pem))
            }
            _ => bail!("a GitHub App needs github.app_id, and either private_key_env or private_key_file"),
        };
        Ok(Credentials::App(Box::new(App::new(id, &key)?)))
    }

    fn webhook_key(&self, secrets: Secrets<'_>) -> Result<Option<hmac::Key>> {
        let secret = match &self.webhook_secret_env {
            Some(variable) => Some(secrets("github.webhook_secret_env", variable)?),
            None => secrets("github.webhook_secret_env", "GITHUB_WEBHOOK_SECRET").ok(),
        };
        Ok(secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes())))
    }
}

pub(crate) struct GitHub {
    pub api_url: Url,
    /// Where people browse.
    site: Url,
    api: Api,
    inlet: Inlet,
    /// The configured repositories that are on this host.
    repos: Vec<String>,
    /// By repository, where the configuration names another than the host's default.
    branches: Vec<(String, String)>,
    webhook_key: Option<hmac::Key>,
    deliveries: Deliveries,
    poll_interval: Duration,
    /// Rung by a webhook that announces something without saying what.
    poll_now: Notify,
    started: Instant,
    members: Vec<String>,
    reviewers: Vec<String>,
    login: watch::Sender<Login>,
    /// By repository and login, with when the host said so.
    permissions: Mutex<HashMap<(String, String), (bool, Instant)>>,
}

pub(crate) fn connect(
    settings: &Settings,
    secrets: Secrets<'_>,
    inlet: Inlet,
    origins: &[Origin],
) -> Result<Arc<GitHub>> {
    ensure!(!settings.poll_interval.is_zero(), "github.poll_interval must be more than zero");
    let api_url: Url = settings.api_url.parse().context("github.api_url is not a URL")?;
    let hosted = origins.iter().filter(|origin| remote::is_hosted_at(&origin.url, &api_url));
    Ok(Arc::new(GitHub {
        api: Api::new(settings.api_url.trim_end_matches('/'), settings.credentials(secrets)?)?,
        site: uploads::site_of(&api_url).context("github.api_url is not a web address")?,
        repos: hosted.map(|origin| origin.name.clone()).collect(),
        branches: origins
            .iter()
            .filter_map(|origin| Some((origin.name.clone(), origin.branch.clone()?)))
            .collect(),
        api_url,
        webhook_key: settings.webhook_key(secrets)?,
        deliveries: Deliveries::new(inlet.clone()),
        inlet,
        poll_interval: settings.poll_interval,
        poll_now: Notify::new(),
        started: Instant::now(),
        members: settings.members.clone(),
        reviewers: settings.reviewers.clone(),
        login: watch::Sender::new(Login::NotAsked),
        permissions: Mutex::default(),
    }))
}

#[async_trait]
impl Connector for GitHub {
    fn routes(self: Arc<Self>) -> Routes {
        Routes { hooks: webhook::hooks(self), ..Routes::default() }
    }

    async fn prepare(&self) {
        self.identify().await;
    }

    fn pushed(&self, id: Option<&str>) {
        match id {
            Some(id) => self.deliveries.came(id),
            None => {
                self.deliveries.all_came();
                self.poll_now.notify_one();
            }
        }
    }

    async fn listen(self: Arc<Self>) {
        let mut login = self.login.subscribe();
        let known =
            login.wait_for(|login| matches!(login, Login::Known(_))).await.ok().map(|login| login.clone());
        if let Some(Login::Known(login)) = known {
            self.keep_polling(&login).await;
        }
    }

    async fn complete(&self, event: &mut Event) -> Result<Vec<File>, Failure> {
        self.fetch_rest(event).await
    }

    async fn is_member(&self, repo: &str, login: &str) -> Result<bool, Failure> {
        Ok(self.inlet.knows(login).await.map_err(Failure::unavailable)?
            || self.may_write(repo, login).await?)
    }

    async fn recheck(&self, event: &Event) -> Result<Option<Audience>, Failure> {
        let readers = self.audience(&event.place).await?;
        Ok(self.is_member(&event.place, &event.author).await?.then_some(readers))
    }

    async fn send(&self, message: &Message<'_>) -> Result<String, NotSent> {
        match message.enclosure {
            Some(Enclosure::Review(review)) => self.review(message, review).await,
            _ => self.comment(message).await,
        }
    }

    fn starts_threads(&self) -> bool {
        true
    }

    async fn readers(&self, repo: &str) -> Result<Audience, Failure> {
        self.readers_of(repo).await
    }

    async fn start(&self, contact: &Contact, message: &Message<'_>) -> Result<Landed, NotSent> {
        self.write_issue(contact, message).await
    }
}

impl GitHub {
    pub async fn audience(&self, repo: &str) -> Result<Audience, Failure> {
        Ok(self.api.get::<Repository>(repo, "").await?.audience())
    }

    /// Tomte reaches such a repository as anyone would.
    pub async fn is_foreign(&self, repo: &str) -> bool {
        self.api.app_is_not_installed(repo).await
    }

    pub async fn git_authorization(&self, repo: &str) -> Result<Secret, Failure> {
        let token = self.api.working_token(repo).await?;
        let pair = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose()));
        Ok(Secret::new(&format!("Authorization: Basic {pair}")))
    }

    /// GitHub's API is at the root or at `/api/v3`.
    fn is_gitea(&self) -> bool {
        self.api_url.path().trim_end_matches('/').ends_with("/api/v1")
    }
}

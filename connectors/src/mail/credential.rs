//! Passwords, and XOAUTH2 tokens that are got at the moment of use.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use protocol::Secret;
use protocol::text::one_line;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::{Url, form_urlencoded};

use super::server::{Settings, is_loopback};
use crate::connector::Secrets;

/// The `oauth` table of a server.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    token_url: String,
    client_id: String,
    client_secret_env: Option<String>,
    refresh_token_env: String,
}

pub enum Credential {
    Password(Secret),
    /// Some other program keeps it fresh.
    TokenFile(PathBuf),
    Refresh(Box<Refresh>),
}

pub struct Refresh {
    http: reqwest::Client,
    url: Url,
    client_id: String,
    client_secret: Option<Secret>,
    /// The provider may replace it at every use.
    token: Mutex<Secret>,
}

impl Credential {
    pub fn new(table: &str, settings: &Settings, secrets: Secrets<'_>) -> Result<Option<Self>> {
        Ok(Some(match (&settings.password_env, &settings.token_file, &settings.oauth) {
            (Some(name), None, None) => Self::Password(secrets(&format!("{table}.password_env"), name)?),
            (None, Some(path), None) => {
                ensure!(path.is_absolute(), "{table}.token_file must be an absolute path");
                Self::TokenFile(path.clone())
            }
            (None, None, Some(oauth)) => Self::Refresh(Box::new(Refresh::new(table, oauth, secrets)?)),
            // A relay may know its senders by their network.
            (None, None, None) if table == "mail.smtp" => return Ok(None),
            _ => bail!("{table} needs exactly one of password_env, token_file and oauth"),
        }))
    }

    pub fn is_token(&self) -> bool {
        !matches!(self, Self::Password(_))
    }

    pub async fn secret(&self) -> Result<Secret> {
        let secret = match self {
            Self::Password(password) => password.clone(),
            Self::TokenFile(path) => Secret::new(
                &tokio::fs::read_to_string(path)
                    .await
                    .with_context(|| format!("cannot read {}", path.display()))?,
            ),
            Self::Refresh(refresh) => refresh.access_token().await.context("cannot renew the token")?,
        };
        ensure!(!secret.expose().is_empty(), "the password or token is empty");
        Ok(secret)
    }
}

#[derive(Deserialize)]
struct Grant {
    access_token: Option<String>,
    refresh_token: Option<String>,
    error: Option<String>,
}

impl Refresh {
    fn new(table: &str, oauth: &OAuth, secrets: Secrets<'_>) -> Result<Self> {
        let url: Url =
            oauth.token_url.parse().with_context(|| format!("{table}.oauth.token_url is not a URL"))?;
        // A redirect, or a proxy that is spoken to in the clear, would be given the refresh token.
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if url.scheme() != "https" {
            ensure!(url.host_str().is_some_and(is_loopback), "{table}.oauth.token_url must be https");
            http = http.no_proxy();
        }
        let secret = |key: &str, name: &str| secrets(&format!("{table}.oauth.{key}"), name);
        let client_secret = oauth.client_secret_env.as_ref().map(|name| secret("client_secret_env", name));
        Ok(Self {
            http: http.timeout(Duration::from_secs(30)).build()?,
            url,
            client_id: oauth.client_id.clone(),
            client_secret: client_secret.transpose()?,
            token: Mutex::new(secret("refresh_token_env", &oauth.refresh_token_env)?),
        })
    }

    async fn access_token(&self) -> Result<Secret> {
        let mut token = self.token.lock().await;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "refresh_token")
            .append_pair("refresh_token", token.expose())
            .append_pair("client_id", &self.client_id)
            .extend_pairs(self.client_secret.iter().map(|secret| ("client_secret", secret.expose())))
            .finish();
        let request = self.http.post(self.url.clone());
        let response =
            request.header("content-type", "application/x-www-form-urlencoded").body(form).send().await?;
        let status = response.status();
        let grant: Grant = response.json().await.with_context(|| status.to_string())?;
        let Some(access_token) = grant.access_token else {
            bail!("{status} {}", one_line(&token.mask(&grant.error.unwrap_or_default()), 100));
        };
        if let Some(next) = grant.refresh_token {
            *token = Secret::new(&next);
        }
        Ok(Secret::new(&access_token))
    }
}

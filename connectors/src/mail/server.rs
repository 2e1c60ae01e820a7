//! Where an IMAP or SMTP server is, and who Tomte is there.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::credential::{Credential, OAuth};
use crate::connector::Secrets;

/// The `[mail.imap]` or `[mail.smtp]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    host: String,
    port: Option<u16>,
    #[serde(default)]
    tls: Tls,
    user: Option<String>,
    pub password_env: Option<String>,
    pub token_file: Option<PathBuf>,
    pub oauth: Option<OAuth>,
    pub mailbox: Option<String>,
    #[serde(default, with = "humantime_serde")]
    pub poll: Option<Duration>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tls {
    #[default]
    Implicit,
    Starttls,
    None,
}

pub struct Server {
    pub host: String,
    pub port: u16,
    pub tls: Tls,
    pub user: String,
    pub credential: Option<Credential>,
}

impl Server {
    pub fn new(
        table: &str,
        settings: &Settings,
        (implicit_port, other_port): (u16, u16),
        address: &str,
        secrets: Secrets<'_>,
    ) -> Result<Self> {
        let Settings { host, port, tls, user, .. } = settings;
        ensure!(*tls != Tls::None || is_loopback(host), "{table}.tls may be \"none\" only on loopback");
        Ok(Self {
            host: host.clone(),
            port: port.unwrap_or(if *tls == Tls::Implicit { implicit_port } else { other_port }),
            tls: *tls,
            user: user.as_deref().unwrap_or(address).to_owned(),
            credential: Credential::new(table, settings, secrets)?,
        })
    }
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Neither mail library limits how long a server may stay silent.
pub async fn within<T>(limit: Duration, exchange: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(limit, exchange).await.ok();
    answer.with_context(|| format!("the server did not answer within {} s", limit.as_secs()))?
}

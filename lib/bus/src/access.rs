//! Reaching a NATS of the user's own: TLS and credentials.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_nats::{ConnectOptions, Event};
use protocol::Secret;

use crate::{Bus, Reach};

/// The `[nats]` table.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// In place of the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub user: Option<String>,
    pub user_env: Option<String>,
    pub password_env: Option<String>,
    pub credentials_file: Option<PathBuf>,
}

pub enum Login {
    None,
    Token(Secret),
    User(String, Secret),
    File(PathBuf),
}

impl Settings {
    pub fn anchor(&mut self, anchor: &dyn Fn(&Path) -> PathBuf) {
        let files = [&mut self.ca_file, &mut self.cert_file, &mut self.key_file, &mut self.credentials_file];
        files.into_iter().flatten().for_each(|file| *file = anchor(file));
    }

    fn secure(&self, mut options: ConnectOptions) -> Result<ConnectOptions> {
        let readable = |key: &str, file: &PathBuf| {
            std::fs::File::open(file).with_context(|| unreadable(key, file)).map(|_| file.clone())
        };
        if let Some(file) = &self.ca_file {
            options = options.add_root_certificates(readable("ca_file", file)?).require_tls(true);
        }
        Ok(match (&self.cert_file, &self.key_file) {
            (Some(cert), Some(key)) => options
                .add_client_certificate(readable("cert_file", cert)?, readable("key_file", key)?)
                .require_tls(true),
            (None, None) => options,
            _ => bail!("[nats] needs both cert_file and key_file, or neither"),
        })
    }
}

impl Bus {
    /// As [`Bus::connect`], to any of the servers in `urls`, which commas separate.
    pub async fn dial(urls: &str, settings: &Settings, login: Login, reach: Reach) -> Result<Self> {
        // A server that misses three is left for another. A remote runner's line may be slow.
        let ping_every = Duration::from_secs(if reach == Reach::Remote { 5 } else { 2 });
        let options = settings.secure(reporting(ConnectOptions::new().ping_interval(ping_every)))?;
        let options = match login {
            Login::None => options,
            Login::Token(token) => options.token(token.expose().to_owned()),
            Login::User(user, password) => options.user_and_password(user, password.expose().to_owned()),
            Login::File(file) => with_credentials(options, &file)?,
        };
        Ok(Self { reach, ..Self::open(urls, options).await? })
    }
}

fn with_credentials(options: ConnectOptions, file: &Path) -> Result<ConnectOptions> {
    let text = std::fs::read_to_string(file).with_context(|| unreadable("credentials_file", file))?;
    let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
    // So that the seed and the JWT are masked wherever they turn up.
    for line in lines.iter().filter(|line| line.starts_with("SU") || line.starts_with("eyJ")) {
        Secret::new(line);
    }
    options
        .credentials(&(lines.join("\n") + "\n"))
        .map_err(|_| anyhow!("nats.credentials_file {} does not hold a user's JWT and seed", file.display()))
}

fn unreadable(key: &str, file: &Path) -> String {
    format!("cannot read nats.{key} {}", file.display())
}

/// A server refuses a subject without failing the call, which would only time out.
fn reporting(options: ConnectOptions) -> ConnectOptions {
    const MOST: usize = 20;
    let told = Mutex::new(HashSet::new());
    options.event_callback(move |event| {
        if let Event::ServerError(error) = event {
            let mut told = told.lock().unwrap_or_else(PoisonError::into_inner);
            if told.len() < MOST && told.insert(error.to_string()) {
                tracing::warn!("NATS refuses: {error}");
            }
        }
        async {}
    })
}

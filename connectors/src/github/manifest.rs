//! Registering a GitHub App from a manifest.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::Secret;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::app::App;
use super::people::is_name;
use super::uploads::site_of;

pub(super) const PERMISSIONS: [(&str, &str); 6] = [
    ("metadata", "read"),
    ("contents", "write"),
    ("issues", "write"),
    ("pull_requests", "write"),
    ("actions", "read"),
    ("checks", "read"),
];

/// A GitHub, before Tomte has credentials there.
#[derive(Clone)]
pub struct Host {
    pub api_url: String,
    /// Where people browse.
    pub site: Url,
}

pub struct NewApp {
    pub id: u64,
    pub key: Secret,
    pub install_at: String,
    /// The login of its owner, unless that is an organisation.
    pub person: Option<String>,
}

#[derive(Deserialize)]
struct Conversion {
    id: u64,
    pem: String,
    html_url: Url,
    #[serde(default)]
    owner: Value,
}

impl Host {
    pub fn new(api_url: &Url) -> Result<Self> {
        let site = site_of(api_url).context("GitHub's API has no web address")?;
        Ok(Self { api_url: api_url.as_str().trim_end_matches('/').to_owned(), site })
    }

    /// The `owner/name` of a git remote that is on this host.
    pub fn repository(&self, remote: &str) -> Option<String> {
        let (host, path) = match Url::parse(remote) {
            Ok(url) if url.has_host() => (url.host_str()?.to_owned(), url.path().to_owned()),
            _ => {
                let (login, path) = remote.split_once(':')?;
                (login.rsplit('@').next()?.to_owned(), path.to_owned())
            }
        };
        let path = path.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
        (self.site.host_str()?.eq_ignore_ascii_case(&host) && is_name(owner) && is_name(name))
            .then(|| format!("{owner}/{name}"))
    }

    /// It asks for no webhook: Tomte polls, and GitHub refuses an address that is not public.
    pub fn manifest(&self, repo: &str, redirect_url: &str) -> Value {
        // GitHub takes names of up to 34 characters.
        let owner: String = repo.chars().take_while(|c| *c != '/').take(28).collect();
        let mut permissions: Map<_, _> =
            PERMISSIONS.iter().map(|(name, access)| (name.to_string(), json!(access))).collect();
        // Only a poll of CI needs it, so an App without it is still sound.
        permissions.insert("statuses".to_owned(), json!("read"));
        json!({
            "name": format!("tomte-{owner}"),
            "url": format!("{}{repo}", self.site),
            "redirect_url": redirect_url,
            "public": false,
            "default_permissions": permissions,
        })
    }

    /// Where a browser posts the manifest.
    pub fn registration(&self, organisation: Option<&str>, state: &str) -> String {
        let owner = organisation.map(|name| format!("organizations/{name}/")).unwrap_or_default();
        format!("{}{owner}settings/apps/new?state={state}", self.site)
    }

    /// The code is as good as the key, so no error shows it.
    pub async fn exchange(&self, code: &str) -> Result<NewApp> {
        ensure!(is_name(code), "the browser brought back no valid code");
        let http = reqwest::Client::builder().user_agent("tomte").timeout(Duration::from_secs(30)).build()?;
        let request = http.post(format!("{}/app-manifests/{code}/conversions", self.api_url));
        let request = request.header("accept", "application/vnd.github+json").header("content-length", 0);
        let answer = async { request.send().await?.error_for_status()?.json().await };
        let Conversion { id, pem, html_url, owner } = answer.await.map_err(reqwest::Error::without_url)?;
        let key = Secret::new(&pem);
        App::new(id, &key)?;
        let person = owner["login"].as_str().filter(|_| owner["type"] == "User").map(str::to_owned);
        Ok(NewApp { id, key, install_at: format!("{html_url}/installations/new"), person })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_names_its_repository_only_on_this_host() {
        let host = Host::new(&"https://api.github.com".parse().unwrap()).unwrap();
        for remote in [
            "git@github.com:acme/shop.git",
            "github.com:acme/shop",
            "ssh://git@github.com/acme/shop",
            "https://me:secret@GitHub.com/acme/shop.git/",
        ] {
            assert_eq!(host.repository(remote).as_deref(), Some("acme/shop"), "{remote}");
        }
        for remote in ["https://github.com.example.org/a/b", "/srv/a/b", "https://github.com/a/b/c", ""] {
            assert_eq!(host.repository(remote), None, "{remote}");
        }
    }
}

//! The command line's way to the running service: its HTTP API.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use protocol::Secret;
use reqwest::{Method, Url};
use serde_json::Value;

use crate::config::Config;
use crate::data_dir;

#[derive(Debug)]
pub struct NotRunning;

impl std::fmt::Display for NotRunning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Tomte is not running here; start it with `tomte run`")
    }
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: Secret,
}

pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

impl Client {
    pub async fn sign_in_link(&self) -> Result<Url> {
        Ok(self
            .url
            .join(self.post(&["sign-in-links"], &[], None).await?["path"].as_str().unwrap_or_default())?)
    }

    pub fn read_token(&self) -> Secret {
        dashboard::read_token(&self.token)
    }

    pub fn of(config: &Config) -> Result<Self> {
        let bound = std::fs::read_to_string(config.data_dir.join(data_dir::ADDRESS))
            .ok()
            .and_then(|address| address.parse().ok());
        Self::new(bound.unwrap_or(config.listen), data_dir::token(&config.data_dir).context(NotRunning)?)
    }

    pub fn new(address: SocketAddr, token: Secret) -> Result<Self> {
        let address = reachable(address);
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(60))
            .build()?;
        Ok(Self { http, url: format!("http://{address}/api/v1").parse()?, token })
    }

    pub async fn get(&self, path: &[&str]) -> Result<Value> {
        self.get_with(path, &[]).await
    }

    pub async fn get_with(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value> {
        self.request(Method::GET, path, query, None).await
    }

    pub async fn post(&self, path: &[&str], query: &[(&str, &str)], body: Option<&Value>) -> Result<Value> {
        self.request(Method::POST, path, query, body).await
    }

    /// Calls `each` with every item of a listing, page by page.
    pub async fn list(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        mut each: impl FnMut(&Value) -> Result<()>,
    ) -> Result<()> {
        let mut after = Some(0);
        while let Some(cursor) = after.map(|after: i64| after.to_string()) {
            let page = self
                .request(Method::GET, path, &[query, &[("limit", "1000"), ("after", &cursor)]].concat(), None)
                .await?;
            page["items"].as_array().into_iter().flatten().try_for_each(&mut each)?;
            after = page["next"].as_i64();
        }
        Ok(())
    }

    pub async fn all(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        let keep = |item: &Value| {
            items.push(item.clone());
            Ok(())
        };
        self.list(path, query, keep).await?;
        Ok(items)
    }

    async fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Value> {
        let mut url = self.url.clone();
        url.path_segments_mut().ok().context("the address has no path")?.extend(path);
        let mut request = self.http.request(method, url).query(query).bearer_auth(self.token.expose());
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = match request.send().await {
            Err(error) if error.is_connect() => bail!(NotRunning),
            response => response?,
        };
        let status = response.status();
        let body: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        if status == reqwest::StatusCode::UNAUTHORIZED {
            bail!(
                "{} refuses this token; set TOMTE_TOKEN as it was for `tomte run`, or give its --config",
                self.url
            );
        } else if !status.is_success() {
            bail!("{}", body["detail"].as_str().unwrap_or(status.as_str()));
        }
        Ok(body)
    }
}

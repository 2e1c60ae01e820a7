//! Requests to a calendar's server. Its address may be a secret, so no error holds more of one than the host.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use protocol::Secret;
use reqwest::header::{HeaderName, LOCATION, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use url::Url;

use super::document::LARGEST;

const MOST_REDIRECTS: usize = 5;

pub struct Server {
    pub url: Url,
    login: Option<(String, Secret)>,
    client: Client,
}

/// The server's answer was an error.
#[derive(Debug, thiserror::Error)]
#[error("the server answers {status}{hint}")]
pub struct Declined {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    hint: String,
}

impl Declined {
    /// Trying again soon could lock the account.
    pub fn is_about_access(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }
}

impl Server {
    pub fn new(url: Url, login: Option<(String, Secret)>) -> Result<Self> {
        let client = Client::builder().redirect(reqwest::redirect::Policy::none()).user_agent("tomte");
        let client = if is_local(&url) { client.no_proxy() } else { client };
        Ok(Self { url, login, client: client.connect_timeout(Duration::from_secs(15)).build()? })
    }

    pub fn user(&self) -> Option<&str> {
        self.login.as_ref().map(|(user, _)| user.as_str())
    }

    /// Follows redirects itself, to keep the method and to decide who gets the login.
    pub async fn ask(
        &self,
        method: Method,
        mut url: Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        for _ in 0..=MOST_REDIRECTS {
            may_go(&self.url, &url)?;
            let mut request = fill(self.client.request(method.clone(), url.clone()));
            if let Some((user, password)) = self.login.as_ref().filter(|_| may_log_in(&self.url, &url)) {
                request = request.basic_auth(user, Some(password.expose()));
            }
            let response = request.send().await.map_err(reqwest::Error::without_url)?;
            let status = response.status();
            match header(&response, LOCATION) {
                _ if status.is_success() || status == StatusCode::NOT_MODIFIED => return Ok(response),
                Some(next) if status.is_redirection() => {
                    url = url.join(&next).ok().context("the server redirects to no address")?;
                }
                _ => return Err(self.declined(&response).into()),
            }
        }
        bail!("the server redirects more than {MOST_REDIRECTS} times")
    }

    fn declined(&self, response: &Response) -> Declined {
        let seconds = header(response, RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
        let retry_after = seconds.map(Duration::from_secs);
        let mut declined = Declined { status: response.status(), retry_after, hint: String::new() };
        if declined.is_about_access() && self.login.is_some() && !may_log_in(&self.url, response.url()) {
            let other = response.url().origin().ascii_serialization();
            declined.hint = format!(" at {other}, which gets the password only if the address names it");
        }
        declined
    }
}

pub fn is_local(url: &Url) -> bool {
    let is_loopback =
        |host: &str| host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    url.host_str().is_some_and(|host| host == "localhost" || is_loopback(host))
}

fn may_log_in(configured: &Url, url: &Url) -> bool {
    configured.origin() == url.origin()
}

fn may_go(configured: &Url, url: &Url) -> Result<()> {
    ensure!(
        url.scheme() == "https" || url.scheme() == configured.scheme(),
        "the server leads away from https"
    );
    ensure!(is_local(configured) || !is_local(url), "the server leads to this machine");
    Ok(())
}

pub fn header(response: &Response, name: HeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

pub fn too_large() -> anyhow::Error {
    anyhow!("it is larger than {} MiB", LARGEST >> 20)
}

pub async fn body(mut response: Response) -> Result<Vec<u8>> {
    ensure!(response.content_length().unwrap_or(0) <= LARGEST as u64, too_large());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(body.len() + chunk.len() <= LARGEST, too_large());
        body.extend(chunk);
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_stays_with_its_host_and_https_is_never_left() {
        let check = |to: &str| {
            let (from, to) = ("https://dav.example/a".parse().unwrap(), to.parse().unwrap());
            may_go(&from, &to).ok().map(|()| may_log_in(&from, &to))
        };
        assert_eq!(check("https://dav.example:443/b"), Some(true));
        assert_eq!([check("https://other.example/"), check("https://dav.example:8443/")], [Some(false); 2]);
        assert_eq!(["http://dav.example/", "file:///a.ics", "https://[::1]/"].map(check), [None; 3]);
    }
}

//! One exchange with the host: conditional, within its rate limit, and never repeated.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::header::{ACCEPT, AUTHORIZATION, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use jiff::fmt::rfc2822::DateTimeParser;
use octocrab::Octocrab;
use protocol::text::one_line;
use protocol::{Failure, Secret, Time};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::connector::NotSent;
use crate::files::LARGEST_FILE;

/// An answer that nobody has asked for again in this time is forgotten.
const CACHE_LASTS: Duration = Duration::from_secs(2 * 3600);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Wire {
    /// Built without its `retry` feature, which would send a comment twice.
    octocrab: Octocrab,
    http: reqwest::Client,
    not_before: AtomicI64,
    /// By path, with the time of its last use.
    cache: Mutex<HashMap<String, (Reply, Instant)>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The host understood, and said no.
    #[error("{1}")]
    Status(u16, String),
    /// The request had no effect.
    #[error("{0}")]
    Unsent(String),
    /// The host would give the App no token, so the request was not made.
    #[error("{0}")]
    NoToken(String),
    #[error("{0}")]
    Unclear(String),
}

impl From<Error> for NotSent {
    fn from(error: Error) -> Self {
        match error {
            Error::Status(400 | 404 | 409 | 410 | 413 | 422 | 423, why) => Self::Refused(why),
            // A token can be replaced and a permission granted, so these are worth waiting for.
            Error::Status(_, why) | Error::Unsent(why) | Error::NoToken(why) => Self::Later(why),
            Error::Unclear(why) => Self::Unclear(why),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.into() {
            NotSent::Refused(why) => Self::Refused(why),
            other => Self::unavailable(other),
        }
    }
}

#[derive(Clone)]
pub struct Reply {
    request: String,
    headers: HeaderMap,
    body: Arc<str>,
}

impl Reply {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(&self.body).map_err(|error| Error::Unclear(format!("{}: {error}", self.request)))
    }

    /// Some of Gitea's listings give a total and no link.
    pub fn has_more_than(&self, items: usize) -> bool {
        let total = self.header("x-total-count").and_then(|total| total.parse::<usize>().ok());
        self.header("link").map_or(total > Some(items), |link| link.contains("rel=\"next\""))
    }

    /// By the host's clock.
    pub fn date(&self) -> Option<Time> {
        DateTimeParser::new().parse_timestamp(self.header("date")?).ok().map(Time::from)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// What to keep of a download that is too large.
#[derive(Clone, Copy)]
pub enum Keep {
    /// One byte more than a file may have, so that it is named as left out.
    Start,
    End,
}

impl Wire {
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent("tomte")
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(30))
            .build()?;
        let octocrab = Octocrab::builder().base_uri(url)?.build_with_reqwest(http.clone())?;
        Ok(Self { octocrab, http, not_before: 0.into(), cache: Mutex::default() })
    }

    pub async fn send(
        &self,
        token: &Secret,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Error> {
        let (name, reads) = (format!("{method} {path}"), method == Method::GET);
        self.check_limit(&name)?;
        let cached = self.cache().get(path).filter(|_| reads).map(|(reply, _)| reply.clone());
        let exchange = async {
            let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.expose()))?;
            bearer.set_sensitive(true);
            let mut request = http::Request::builder().method(method).uri(path).header(AUTHORIZATION, bearer);
            if let Some(etag) = cached.as_ref().and_then(|cached| cached.header("etag")) {
                request = request.header(IF_NONE_MATCH, etag);
            }
            let response = self.octocrab.execute(self.octocrab.build_request(request, body)?).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            anyhow::Ok((status, headers, self.octocrab.body_to_string(response).await?))
        };
        let (status, headers, text) = exchange.await.map_err(|error| broken(&name, &error))?;
        let reply = match cached {
            Some(mut cached) if status == StatusCode::NOT_MODIFIED => {
                cached.headers.extend(headers);
                cached
            }
            _ if status.is_success() => Reply { request: name, headers, body: text.into() },
            _ => return Err(self.refusal(&name, status, &headers, &token.mask(&text))),
        };
        if reads && reply.header("etag").is_some() {
            let mut cache = self.cache();
            cache.retain(|_, (_, used)| used.elapsed() < CACHE_LASTS);
            cache.insert(path.to_owned(), (reply.clone(), Instant::now()));
        }
        Ok(reply)
    }

    /// reqwest drops the token at a redirect to another host.
    pub async fn download(
        &self,
        token: Option<&Secret>,
        url: &str,
        accept: &str,
        keep: Keep,
    ) -> Result<Vec<u8>, Error> {
        let name = format!("GET {url}");
        self.check_limit(&name)?;
        let mut request = self.http.get(url).header(ACCEPT, accept).timeout(DOWNLOAD_TIMEOUT);
        if let Some(token) = token {
            request = request.bearer_auth(token.expose());
        }
        let broken = |error: reqwest::Error| broken(&name, &error.without_url().into());
        let (mut response, mut bytes) = (request.send().await.map_err(broken)?, Vec::new());
        if !response.status().is_success() {
            return Err(self.refusal(&name, response.status(), response.headers(), ""));
        }
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend_from_slice(&chunk);
            match keep {
                _ if bytes.len() <= LARGEST_FILE => {}
                Keep::Start => break,
                Keep::End => drop(bytes.drain(..bytes.len() - LARGEST_FILE / 2)),
            }
        }
        Ok(bytes)
    }

    fn check_limit(&self, name: &str) -> Result<(), Error> {
        if Time::now().0 < self.not_before.load(Relaxed) {
            return Err(Error::Unsent(format!("{name}: waiting for the rate limit")));
        }
        Ok(())
    }

    fn refusal(&self, name: &str, status: StatusCode, headers: &HeaderMap, text: &str) -> Error {
        let why = format!("{name}: {status}: {}", one_line(text, 300));
        if let Some(until) = limited_until(status.as_u16(), headers, text, Time::now()) {
            self.not_before.store(until.0, Relaxed);
            Error::Unsent(why)
        } else if status.is_client_error() {
            Error::Status(status.as_u16(), why)
        } else {
            Error::Unclear(why)
        }
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, (Reply, Instant)>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn broken(name: &str, error: &anyhow::Error) -> Error {
    let why = format!("{name}: {}", error.root_cause());
    let unsent = error.chain().filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_connect);
    if unsent { Error::Unsent(why) } else { Error::Unclear(why) }
}

/// A rate limit comes as 429 or as 403.
fn limited_until(status: u16, headers: &HeaderMap, body: &str, now: Time) -> Option<Time> {
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<u32>().ok();
    if status != 403 && status != 429 {
        None
    } else if let Some(seconds) = number("retry-after") {
        Some(now + Duration::from_secs(seconds.into()))
    } else if number("x-ratelimit-remaining") == Some(0) {
        Some(Time(i64::from(number("x-ratelimit-reset").unwrap_or(0)) * 1000))
    } else {
        (status == 429 || body.contains("rate limit")).then(|| now + Duration::from_secs(60))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(status: u16, headers: &[(&str, &str)], body: &str) -> Option<i64> {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        limited_until(status, &headers, body, Time(0)).map(|until| until.0 / 1000)
    }

    #[test]
    fn a_rate_limit_is_told_from_a_missing_permission() {
        assert_eq!(check(403, &[("retry-after", "7")], ""), Some(7));
        assert_eq!(
            check(403, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "900")], ""),
            Some(900)
        );
        assert_eq!(check(403, &[], "You have exceeded a secondary rate limit"), Some(60));
        assert_eq!(check(429, &[], ""), Some(60));
        assert_eq!(check(403, &[("x-ratelimit-remaining", "12")], "Resource not accessible"), None);
    }
}

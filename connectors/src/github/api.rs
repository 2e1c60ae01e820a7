//! Requests through octocrab, read into narrow structs, since its own models cannot parse Gitea.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, Method};
use octocrab::Octocrab;
use protocol::text::one_line;
use protocol::{Failure, Secret, Time};
use serde::de::DeserializeOwned;
use serde_json::Value;

const MOST_PAGES: usize = 100;

pub struct Api {
    /// Built without its `retry` feature, which would send a comment twice.
    octocrab: Octocrab,
    writes: DefaultDirectRateLimiter,
    not_before: AtomicI64,
}

pub enum Error {
    /// The host understood, and said no.
    Status(u16, String),
    Unavailable(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Status(400 | 404 | 409 | 410 | 413 | 422 | 423, why) => Self::Refused(why),
            // A token can be replaced and a permission granted, so these are worth waiting for.
            Error::Status(_, why) | Error::Unavailable(why) => Self::Unavailable(why),
        }
    }
}

impl Api {
    pub fn new(url: &str, token: &Secret) -> Result<Self> {
        let http = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(30));
        let octocrab = Octocrab::builder()
            .base_uri(url)?
            .personal_token(token.expose().to_owned())
            .build_with_reqwest(http.build()?)?;
        Ok(Self {
            octocrab,
            writes: RateLimiter::direct(Quota::per_second(std::num::NonZeroU32::MIN)),
            not_before: 0.into(),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        Ok(self.request(Method::GET, path, None).await?.0)
    }

    /// At most one a second, as GitHub asks.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T, Error> {
        self.writes.until_ready().await;
        Ok(self.request(Method::POST, path, Some(body)).await?.0)
    }

    /// The first item of a listing that is `wanted`. `path` must have a query already.
    pub async fn find<T: DeserializeOwned>(
        &self,
        path: &str,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Option<T>, Error> {
        for page in 1..=MOST_PAGES {
            let (items, more): (Vec<T>, bool) =
                self.request(Method::GET, &format!("{path}&page={page}"), None).await?;
            let found = items.into_iter().find(&wanted);
            if found.is_some() || !more {
                return Ok(found);
            }
        }
        Err(Error::Unavailable(format!("{path} has over {MOST_PAGES} pages")))
    }

    /// Also says whether there is a next page.
    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<(T, bool), Error> {
        let name = format!("{method} {path}");
        if Time::now().0 < self.not_before.load(Relaxed) {
            return Err(Error::Unavailable(format!("{name}: waiting for the rate limit")));
        }
        let exchange = async {
            let request = self
                .octocrab
                .build_request(http::Request::builder().method(method).uri(path), body.as_ref())?;
            let response = self.octocrab.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            anyhow::Ok((status, headers, self.octocrab.body_to_string(response).await?))
        };
        let (status, headers, text) =
            exchange.await.map_err(|error| Error::Unavailable(format!("{name}: {}", error.root_cause())))?;
        if status.is_success() {
            let more = headers
                .get("link")
                .and_then(|link| link.to_str().ok())
                .is_some_and(|link| link.contains("rel=\"next\""));
            return serde_json::from_str(&text)
                .map(|read| (read, more))
                .map_err(|error| Error::Unavailable(format!("{name}: {error}")));
        }
        let why = format!("{name}: {status}: {}", one_line(&text, 300));
        match limited_until(status.as_u16(), &headers, &text, Time::now()) {
            Some(until) => {
                self.not_before.store(until.0, Relaxed);
                Err(Error::Unavailable(why))
            }
            None => Err(Error::Status(status.as_u16(), why)),
        }
    }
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

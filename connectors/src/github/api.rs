//! Requests about one repository, each with a token that is good for it.

use std::num::NonZeroU32;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::Method;
use protocol::Secret;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::app::App;
use super::objects::User;
use super::wire::{Error, Keep, Reply, Wire};

const MOST_PAGES: usize = 1000;
const WRITES_AN_HOUR: NonZeroU32 = NonZeroU32::new(500).expect("not zero");

pub enum Credentials {
    Token(Secret),
    App(Box<App>),
}

pub struct Api {
    url: String,
    wire: Wire,
    credentials: Credentials,
    writes: [DefaultDirectRateLimiter; 2],
}

impl Api {
    pub fn new(url: &str, credentials: Credentials) -> anyhow::Result<Self> {
        let writes = [Quota::per_hour(WRITES_AN_HOUR), Quota::per_second(NonZeroU32::MIN)];
        Ok(Self {
            url: url.to_owned(),
            wire: Wire::new(url)?,
            credentials,
            writes: writes.map(RateLimiter::direct),
        })
    }

    /// The name under which Tomte writes.
    pub async fn login(&self) -> Result<String, Error> {
        match &self.credentials {
            Credentials::Token(token) => {
                Ok(self.wire.send(token, Method::GET, "/user", None).await?.read::<User>()?.login)
            }
            Credentials::App(app) => app.login(&self.wire).await,
        }
    }

    /// For git, whose own 401 never comes here: an App's token is tried first, and renewed if need be.
    pub async fn working_token(&self, repo: &str) -> Result<Secret, Error> {
        if let Credentials::App(_) = self.credentials {
            self.send(Method::GET, repo, "", None).await?;
        }
        self.token(repo).await
    }

    pub async fn get<T: DeserializeOwned>(&self, repo: &str, path: &str) -> Result<T, Error> {
        self.send(Method::GET, repo, path, None).await?.read()
    }

    /// Paced as GitHub asks.
    pub async fn write(&self, method: Method, repo: &str, path: &str, body: Value) -> Result<Reply, Error> {
        for limit in &self.writes {
            limit.until_ready().await;
        }
        self.send(method, repo, path, Some(&body)).await
    }

    /// Enterprise Server has it beside `/api/v3`, not under it. It is rare enough for a client of its own.
    pub async fn graphql(&self, repo: &str, request: &Value) -> Result<Value, Error> {
        let wire =
            &Wire::new(self.url.trim_end_matches("/v3")).map_err(|error| Error::Unsent(error.to_string()))?;
        let send = |token| async move { wire.send(&token, Method::POST, "/graphql", Some(request)).await };
        self.authorized(repo, send).await?.read()
    }

    pub async fn list(&self, repo: &str, path: &str) -> Result<Vec<Value>, Error> {
        self.list_until(repo, path, |_| false).await
    }

    /// A listing, up to the first page that is `enough`. Its items stay JSON, so that one which
    /// cannot be read spoils no other.
    pub async fn list_until(
        &self,
        repo: &str,
        path: &str,
        enough: impl Fn(&[Value]) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let (mut all, joint) = (Vec::new(), if path.contains('?') { '&' } else { '?' });
        for page in 1..=MOST_PAGES {
            let path = format!("{path}{joint}per_page=100&page={page}");
            let reply = self.send(Method::GET, repo, &path, None).await?;
            let items = items_of(reply.read()?);
            let done = items.is_empty() || enough(&items);
            all.extend(items);
            if done || !reply.has_more_than(all.len()) {
                return Ok(all);
            }
        }
        Err(Error::Unclear(format!("{repo}{path} has over {MOST_PAGES} pages")))
    }

    pub async fn download(&self, repo: &str, path: &str, accept: &str, keep: Keep) -> Result<Vec<u8>, Error> {
        let url = &format!("{}/repos/{repo}{path}", self.url);
        self.authorized(
            repo,
            |token| async move { self.wire.download(Some(&token), url, accept, keep).await },
        )
        .await
    }

    /// With the token of `repo`, if one is named.
    pub async fn upload(&self, repo: Option<&str>, url: &str) -> Result<Vec<u8>, Error> {
        let fetch = |token: Option<Secret>| async move {
            self.wire.download(token.as_ref(), url, "*/*", Keep::Start).await
        };
        match repo {
            Some(repo) => self.authorized(repo, |token| fetch(Some(token))).await,
            None => fetch(None).await,
        }
    }

    pub async fn send(
        &self,
        method: Method,
        repo: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Error> {
        let (method, path) = (&method, &format!("/repos/{repo}{path}"));
        self.authorized(repo, |token| async move { self.wire.send(&token, method.clone(), path, body).await })
            .await
    }

    /// A request that got 401 had no effect, so it may go again with a new token.
    async fn authorized<T, F>(&self, repo: &str, request: impl Fn(Secret) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let token = self.token(repo).await?;
        match (request(token.clone()).await, &self.credentials) {
            (Err(Error::Status(401, _)), Credentials::App(app)) => {
                app.forget(&token).await;
                request(self.token(repo).await?).await
            }
            (result, _) => result,
        }
    }

    pub async fn app_is_not_installed(&self, repo: &str) -> bool {
        let Credentials::App(app) = &self.credentials else { return false };
        matches!(app.token(&self.wire, repo).await, Err(Error::Status(404, _)))
    }

    async fn token(&self, repo: &str) -> Result<Secret, Error> {
        match &self.credentials {
            Credentials::Token(token) => Ok(token.clone()),
            Credentials::App(app) => app.token(&self.wire, repo).await.map_err(|error| {
                let why = format!("the App has no token for {repo}: {error}");
                // Its key is refused, or it is not installed there.
                if matches!(error, Error::Status(..)) { Error::NoToken(why) } else { Error::Unsent(why) }
            }),
        }
    }
}

/// CI's listings are wrapped in an object, beside their count.
fn items_of(page: Value) -> Vec<Value> {
    match page {
        Value::Array(items) => items,
        Value::Object(fields) => fields.into_values().find(Value::is_array).map(items_of).unwrap_or_default(),
        _ => Vec::new(),
    }
}

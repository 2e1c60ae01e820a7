//! Calls to Feishu: the token, the envelope, and what its codes mean.

use std::time::Duration;

use protocol::text::one_line;
use protocol::{Failure, Report, Secret, Time};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

use super::text_at;
use crate::connector::NotSent;

const LARGEST_ANSWER: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);
const RENEW_EARLY: Duration = Duration::from_secs(600);
const QUOTA_PAUSE: Duration = Duration::from_secs(900);

const BAD_TOKEN: [i64; 3] = [99991661, 99991663, 99991671];
const RATE_LIMITED: [i64; 2] = [99991400, 230020];
const QUOTA_SPENT: i64 = 99991403;
const STILL_SENDING: i64 = 230049;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// It had no effect, and may work later.
    #[error("{0}")]
    Later(String),
    /// It may have had its effect.
    #[error("{0}")]
    Unclear(String),
    #[error("{why}")]
    Refused { code: i64, why: String },
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::Later } else { Self::Unclear };
        // The long connection's URL holds a ticket.
        kind(format!("{:#}", anyhow::Error::from(error.without_url())))
    }
}

/// The store's failure.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Later(format!("{error:#}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Later(why) | Error::Unclear(why) => Self::Unavailable(why),
            Error::Refused { why, .. } => Self::Refused(why),
        }
    }
}

impl From<Error> for NotSent {
    fn from(error: Error) -> Self {
        match error {
            Error::Later(why) => Self::Later(why),
            Error::Unclear(why) => Self::Unclear(why),
            Error::Refused { why, .. } => Self::Refused(why),
        }
    }
}

pub struct Api {
    pub http: reqwest::Client,
    pub app_id: String,
    base: Url,
    secret: Secret,
    /// With when to renew it.
    token: Mutex<Option<(Secret, Time)>>,
    /// Until when Feishu wants no calls, and why.
    pause: Mutex<Option<(Time, String)>>,
}

impl Api {
    pub fn new(base: Url, app_id: &str, secret: Secret) -> anyhow::Result<Self> {
        anyhow::ensure!(
            matches!(base.scheme(), "http" | "https"),
            "feishu.base_url must start with https://"
        );
        // Only HTTP/1.1 can be upgraded to the long connection.
        let http = reqwest::Client::builder().http1_only().redirect(reqwest::redirect::Policy::none());
        let http = http.connect_timeout(Duration::from_secs(10)).build()?;
        Ok(Self {
            http,
            app_id: app_id.to_owned(),
            base,
            secret,
            token: Mutex::default(),
            pause: Mutex::default(),
        })
    }

    /// The whole envelope. `{}` in `path` stands for the next of `ids`.
    pub async fn get(&self, path: &str, ids: &[&str], query: &[(&str, &str)]) -> Result<Value, Error> {
        let request = || self.http.get(self.url(path, ids)).query(query).timeout(TIMEOUT);
        self.authorized(request, |response| self.envelope(response)).await
    }

    pub async fn post(
        &self,
        path: &str,
        ids: &[&str],
        query: &[(&str, &str)],
        body: &Value,
    ) -> Result<Value, Error> {
        let request = || self.http.post(self.url(path, ids)).query(query).json(body).timeout(TIMEOUT);
        self.authorized(request, |response| self.envelope(response)).await
    }

    /// Returns the file's key. Nobody sees an upload until a message names it, so a repeat does no harm.
    pub async fn upload(&self, Report { name, text }: &Report) -> Result<String, Error> {
        let boundary = protocol::random_hex(16);
        let part = |field: &str, value: &str| {
            format!("--{boundary}\r\nContent-Disposition: form-data; name={field}\r\n\r\n{value}\r\n")
        };
        let file = format!("\"file\"; filename=\"{name}\"\r\nContent-Type: application/octet-stream");
        let parts = [part("\"file_type\"", "stream"), part("\"file_name\"", name), part(&file, text)];
        let form = format!("{}--{boundary}--\r\n", parts.concat());
        let request = || {
            let request = self.http.post(self.url("open-apis/im/v1/files", &[])).timeout(DOWNLOAD_TIMEOUT);
            request
                .header("content-type", format!("multipart/form-data; boundary={boundary}"))
                .body(form.clone())
        };
        let answer = self.authorized(request, |response| self.envelope(response)).await?;
        Ok(text_at(&answer, "/data/file_key").to_owned())
    }

    /// Nothing if it is larger than `most`.
    pub async fn download(
        &self,
        message: &str,
        key: &str,
        kind: &str,
        most: usize,
    ) -> Result<Option<Vec<u8>>, Error> {
        let url = self.url("open-apis/im/v1/messages/{}/resources/{}", &[message, key]);
        let request = || self.http.get(url.clone()).query(&[("type", kind)]).timeout(DOWNLOAD_TIMEOUT);
        let read = |response: Response| async move {
            if response.status().is_success() {
                body(response, most).await
            } else {
                self.envelope(response).await.map(|_| None)
            }
        };
        self.authorized(request, read).await
    }

    /// Where to open the long connection, once.
    pub async fn endpoint(&self) -> Result<Value, Error> {
        // The endpoint reports a wrong secret as a passing fault; the token call names it.
        self.token().await?;
        let credentials = json!({"AppID": self.app_id, "AppSecret": self.secret.expose()});
        let request = self.http.post(self.url("callback/ws/endpoint", &[])).header("locale", "zh");
        self.envelope(request.json(&credentials).timeout(TIMEOUT).send().await?).await
    }

    async fn authorized<T, F: Future<Output = Result<T, Error>>>(
        &self,
        request: impl Fn() -> RequestBuilder,
        read: impl Fn(Response) -> F,
    ) -> Result<T, Error> {
        if let Some((_, why)) = self.pause.lock().await.as_ref().filter(|(until, _)| Time::now() < *until) {
            return Err(Error::Later(why.clone()));
        }
        let mut renewed = false;
        loop {
            let token = self.token().await?;
            match read(request().bearer_auth(token.expose()).send().await?).await {
                Err(Error::Refused { code, why }) if BAD_TOKEN.contains(&code) => {
                    *self.token.lock().await = None;
                    if std::mem::replace(&mut renewed, true) {
                        return Err(Error::Later(token.mask(&why)));
                    }
                }
                result => return result,
            }
        }
    }

    async fn token(&self) -> Result<Secret, Error> {
        let mut held = self.token.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, renew_at)| Time::now() < *renew_at) {
            return Ok(token.clone());
        }
        let ask = async {
            let request = self.http.post(self.url("open-apis/auth/v3/tenant_access_token/internal", &[]));
            let credentials = json!({"app_id": self.app_id, "app_secret": self.secret.expose()});
            self.envelope(request.json(&credentials).timeout(TIMEOUT).send().await?).await
        };
        // Whatever needed the token has not happened, and can wait for a mended secret.
        let answer = ask.await.map_err(|error| match error {
            Error::Refused { why, .. } => Error::Later(format!("check feishu.app_id and its secret: {why}")),
            error => Error::Later(format!("no token: {error}")),
        })?;
        let token = Secret::new(text_at(&answer, "/tenant_access_token"));
        let life = Duration::from_secs(answer["expire"].as_u64().unwrap_or(0));
        *held = Some((token.clone(), Time::now() + life.saturating_sub(RENEW_EARLY)));
        Ok(token)
    }

    /// The code decides, not the status: a rate limit may come as 400, and a refusal as 200.
    async fn envelope(&self, response: Response) -> Result<Value, Error> {
        let status = response.status();
        let reset = response
            .headers()
            .get("x-ogw-ratelimit-reset")
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let answer: Value =
            serde_json::from_slice(&body(response, LARGEST_ANSWER).await?.unwrap_or_default())
                .unwrap_or_default();
        let code = answer["code"].as_i64();
        let why = match code {
            Some(0) => return Ok(answer),
            Some(code) => format!(
                "Feishu answered {code}: {}",
                one_line(&self.secret.mask(text_at(&answer, "/msg")), 400)
            ),
            None => format!("Feishu answered {status} with no code"),
        };
        let (wait, why) = match code {
            Some(QUOTA_SPENT) => (QUOTA_PAUSE, format!("the monthly quota of calls is spent. {why}")),
            _ if status == 429 || code.is_some_and(|code| RATE_LIMITED.contains(&code)) => {
                (Duration::from_secs(reset.unwrap_or(1)).min(QUOTA_PAUSE), why)
            }
            Some(code) if code != STILL_SENDING && !status.is_server_error() => {
                return Err(Error::Refused { code, why });
            }
            None if status.is_client_error() => {
                return Err(Error::Refused { code: status.as_u16().into(), why });
            }
            _ => return Err(Error::Unclear(why)),
        };
        *self.pause.lock().await = Some((Time::now() + wait, why.clone()));
        Err(Error::Later(why))
    }

    /// Ids come from outside, so each is one escaped segment.
    fn url(&self, path: &str, ids: &[&str]) -> Url {
        let (mut url, mut ids) = (self.base.clone(), ids.iter().copied());
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(
                path.split('/').filter_map(|part| if part == "{}" { ids.next() } else { Some(part) }),
            );
        }
        url
    }
}

async fn body(mut response: Response, most: usize) -> Result<Option<Vec<u8>>, Error> {
    if response.content_length().is_some_and(|length| length > most as u64) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > most {
            return Ok(None);
        }
    }
    Ok(Some(bytes))
}

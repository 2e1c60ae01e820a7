//! Signed webhooks.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use ring::hmac;
use serde::Deserialize;

use super::GitHub;
use super::ci::Kind;
use super::events::Reader;
use super::objects::{Repository, Run};
use super::payload::{self, News, Payload};
use super::people::is_name;
use crate::connector::Connector;
use crate::intake::NotStored;
use crate::signs::Sign;

/// GitHub delivers nothing larger.
const LARGEST_BODY: usize = 25 << 20;
/// With the wait for the login, within the ten seconds that a webhook may take.
const WAIT_FOR_PULLS: Duration = Duration::from_secs(5);
const NO_EVENT: (StatusCode, &str) = (StatusCode::OK, "not an event that Tomte listens to\n");

pub fn hooks(github: Arc<GitHub>) -> Router {
    Router::new()
        .route("/hooks/github", post(receive))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(github)
}

#[derive(Deserialize)]
struct Envelope {
    repository: Repository,
}

async fn receive(
    State(github): State<Arc<GitHub>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, NotStored> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let refuse = |status: StatusCode, why: &str| Ok((status, format!("{why}\n")).into_response());
    let Some(key) = &github.webhook_key else {
        return refuse(StatusCode::UNAUTHORIZED, "Tomte has no webhook secret, so it takes no webhooks");
    };
    if !is_signed(key, header("x-hub-signature-256"), &body) {
        return refuse(StatusCode::UNAUTHORIZED, "X-Hub-Signature-256 does not match the webhook secret");
    }
    let (kind, json) = (header("x-github-event"), json_in(&body));
    if !payload::KINDS.contains(&kind) {
        return Ok(NO_EVENT.into_response());
    }
    let mut parsed = serde_json::from_slice::<Payload>(&json);
    // Of a payload that cannot be read, the repository is still wanted, to set it aside under.
    let named = parsed.as_mut().ok().and_then(|payload| payload.repository.take());
    let repo = match named
        .map_or_else(|| serde_json::from_slice(&json).map(|Envelope { repository }| repository), Ok)
    {
        Ok(repository) if repository.full_name.split('/').all(is_name) => github.as_configured(repository),
        Ok(_) => return refuse(StatusCode::BAD_REQUEST, "repository.full_name is not a repository's name"),
        Err(error) => return refuse(StatusCode::BAD_REQUEST, &format!("cannot read the payload: {error}")),
    };
    let login = github.login().await;
    let reader = Reader { repo: &repo, login: login.as_deref(), site: &github.site };
    match parsed.and_then(|payload| payload::read(&reader, kind, payload)) {
        Ok(None) => return Ok(NO_EVENT.into_response()),
        Ok(Some(News::Ci(kind, run))) => return github.hear_ci(&reader, kind, &run).await,
        Ok(Some(News::New(found))) => {
            let id = found.event.id.clone();
            github.hear_new(found).await?;
            github.webhook_came(Some(&id));
        }
        Ok(Some(News::Edited(found))) => {
            let id = found.event.id.clone();
            github.hear_edit(found).await?;
            github.webhook_came(Some(&id));
        }
        Ok(Some(News::Labeled(issue))) => {
            if !github.hear_labels(&reader, &issue).await? {
                return Ok(NO_EVENT.into_response());
            }
        }
        Ok(Some(News::Unnamed)) => github.webhook_came(None),
        Err(error) => drop(github.set_aside(&repo.full_name, kind, &json, &error.to_string()).await?),
    }
    Ok(StatusCode::ACCEPTED.into_response())
}

impl GitHub {
    fn webhook_came(&self, id: Option<&str>) {
        self.pushed(id);
        self.inlet.pass_on(|| Sign::Pushed(id.map(str::to_owned)));
    }

    /// An event's thread is fixed when it is stored, so the pull request is looked up first.
    async fn hear_ci(&self, reader: &Reader<'_>, kind: Kind, run: &Run) -> Result<Response, NotStored> {
        let Some(repo) = self.repos.iter().find(|repo| repo.eq_ignore_ascii_case(&reader.repo.full_name))
        else {
            return Ok(NO_EVENT.into_response());
        };
        let Ok(Ok(pulls)) = tokio::time::timeout(WAIT_FOR_PULLS, self.pulls_for_ci(repo)).await else {
            let why = "cannot list the pull requests; left to polling\n";
            return Ok((StatusCode::SERVICE_UNAVAILABLE, why).into_response());
        };
        let Some(found) = reader.failure(kind, run, &pulls) else { return Ok(NO_EVENT.into_response()) };
        let id = found.event.id.clone();
        self.hear_new(found).await?;
        self.webhook_came(Some(&id));
        Ok(StatusCode::ACCEPTED.into_response())
    }
}

fn is_signed(key: &hmac::Key, signature: &str, body: &[u8]) -> bool {
    let tag = signature.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
    tag.is_some_and(|tag| hmac::verify(key, body, &tag).is_ok())
}

/// A webhook's default content type is a form, with the JSON in its one field.
fn json_in(body: &[u8]) -> Cow<'_, [u8]> {
    let field = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
    field.map_or(body.into(), |(_, json)| json.into_owned().into_bytes().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn githubs_own_example_signature_holds() {
        let key = hmac::Key::new(hmac::HMAC_SHA256, b"It's a Secret to Everybody");
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert!(is_signed(&key, signature, b"Hello, World!"));
        assert!(!is_signed(&key, signature, b"Hello, World?"));
        assert!(!is_signed(&key, "sha256=", b"Hello, World!"));
    }
}

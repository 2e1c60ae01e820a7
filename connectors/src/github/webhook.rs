//! Signed webhooks for issues and comments.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use protocol::text::clip;
use protocol::{Event, Opening, Source, Time};
use ring::hmac;
use serde::Deserialize;

use super::people::is_name;
use super::{GitHub, User, Visibility, markdown};
use crate::intake::{Arrival, Incoming};

/// GitHub delivers nothing larger.
const LARGEST_BODY: usize = 25 << 20;
const LONGEST_OPENING: usize = 8000;

pub fn hooks(github: Arc<GitHub>) -> Router {
    Router::new()
        .route("/hooks/github", post(receive))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(github)
}

#[derive(Deserialize)]
struct Payload {
    action: String,
    repository: Repository,
    issue: Issue,
    comment: Option<Comment>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    private: Option<bool>,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    title: Option<String>,
    body: Option<String>,
    user: Option<User>,
    created_at: Option<Time>,
}

#[derive(Deserialize)]
struct Comment {
    id: u64,
    body: Option<String>,
    user: Option<User>,
    created_at: Option<Time>,
}

async fn receive(State(github): State<Arc<GitHub>>, headers: HeaderMap, body: Bytes) -> Response {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !is_signed(&github.webhook_key, header("x-hub-signature-256"), &body) {
        return (StatusCode::UNAUTHORIZED, "X-Hub-Signature-256 does not match the webhook secret\n")
            .into_response();
    }
    let not_listened_to = || (StatusCode::OK, "not an event that Tomte listens to\n").into_response();
    let kind = header("x-github-event");
    if kind != "issues" && kind != "issue_comment" {
        return not_listened_to();
    }
    let payload: Payload = match serde_json::from_slice(&json_in(&body)) {
        Ok(payload) => payload,
        Err(error) => {
            return (StatusCode::BAD_REQUEST, format!("cannot read the payload: {error}\n")).into_response();
        }
    };
    if !payload.repository.full_name.split('/').all(is_name) {
        return (StatusCode::BAD_REQUEST, "repository.full_name is not a repository's name\n")
            .into_response();
    }
    let Some((event, own)) = to_event(payload, github.login().await.as_deref()) else {
        return not_listened_to();
    };
    github
        .inlet
        .accept(Incoming { arrival: if own { Arrival::Own } else { Arrival::Whole }, ..event.into() })
        .await
        .map(|_| StatusCode::ACCEPTED)
        .into_response()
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

/// The event, and whether Tomte itself wrote it.
fn to_event(
    Payload { action, repository, issue, comment }: Payload,
    login: Option<&str>,
) -> Option<(Event, bool)> {
    let name = |user: &Option<User>| user.as_ref().map_or("ghost", |user| &user.login).to_owned();
    let thread = format!("{}#{}", repository.full_name, issue.number);
    let report = format!("{}\n\n{}", issue.title.unwrap_or_default(), issue.body.unwrap_or_default())
        .trim()
        .to_owned();
    let (id, text, user, at, opening) = match (action.as_str(), comment) {
        ("opened", None) => (format!("{thread}:opened"), report, issue.user, issue.created_at, None),
        ("created", Some(comment)) => {
            let opening =
                Opening { author: name(&issue.user), text: clip(&report, LONGEST_OPENING).into_owned() };
            (
                format!("comment-{}:created", comment.id),
                comment.body.unwrap_or_default(),
                comment.user,
                comment.created_at,
                Some(opening),
            )
        }
        _ => return None,
    };
    let author = name(&user);
    let bot = author.ends_with("[bot]") || user.is_some_and(|user| user.kind.as_deref() == Some("Bot"));
    let addressed = !bot && login.into_iter().chain(["tomte"]).any(|login| markdown::mentions(&text, login));
    // Someone who lends Tomte their own token can still file an issue, and still call on it by name.
    let own = markdown::has_marker(&text) || (login == Some(&author) && opening.is_some() && !addressed);
    let event = Event {
        id,
        source: Source::Github,
        audience: Visibility { private: repository.private }.audience(),
        repo: Some(repository.full_name.clone()),
        place: repository.full_name,
        at: at.unwrap_or_else(Time::now),
        thread,
        author,
        text,
        addressed,
        bot,
        opening,
        ..Event::default()
    };
    Some((event, own))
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

//! The event API as a source. Whoever holds the token is a member.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::post_with;
use aide::generate::GenContext;
use aide::openapi::Operation;
use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use protocol::{Budget, Event, Fate, Source, Stage, Task, Time, Trust, Verdict};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use store::Store;

use crate::intake::{Intake, NotStored};

pub const LARGEST_POSTED: usize = 1 << 20;
const LONGEST_NAME: usize = 500;
const MOST_QUEUED: i64 = 1000;

pub struct Web {
    pub intake: Intake,
    pub store: Store,
    pub repos: Vec<String>,
    pub budget: Budget,
}

pub fn routes(web: Web) -> ApiRouter {
    let event = post_with(post_event, |operation| {
        operation.summary("Tell Tomte of a message").response::<202, Json<Accepted>>()
    });
    let task =
        post_with(post_task, |operation| operation.summary("Start a task").response::<202, Json<Started>>());
    ApiRouter::new()
        .api_route("/api/v1/events", event)
        .api_route("/api/v1/tasks", task)
        .layer(DefaultBodyLimit::max(LARGEST_POSTED))
        .with_state(Arc::new(web))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Posted {
    id: Option<String>,
    source: Option<Source>,
    thread: String,
    author: String,
    text: String,
    at: Option<Time>,
    addressed: Option<bool>,
    reply_to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wanted {
    goal: String,
    repo: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Accepted {
    id: String,
    key: String,
    /// It was known, and nothing was stored.
    duplicate: bool,
}

#[derive(Serialize, JsonSchema)]
struct Started {
    id: Option<protocol::TaskId>,
}

/// JSON, whatever its content type says, so that a plain `curl -d` works.
struct Body<T>(T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let body = Bytes::from_request(request, state)
            .await
            .map_err(|why| Refusal::Invalid(why.status(), why.body_text()))?;
        parse(&body).map(Self)
    }
}

impl<T: JsonSchema> aide::OperationInput for Body<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
    }
}

impl aide::OperationOutput for Refusal {
    type Inner = ();
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("{1}")]
    Invalid(StatusCode, String),
    #[error(transparent)]
    NotStored(#[from] NotStored),
}

/// Reads one line of a file as the API would read a body.
pub fn posted_event(line: &[u8]) -> anyhow::Result<Event> {
    anyhow::ensure!(line.len() <= LARGEST_POSTED, "an event may have at most {} MiB", LARGEST_POSTED >> 20);
    let event = parse(line.trim_ascii_end()).and_then(Posted::into_event);
    // The parser knows only this line, so its count of lines would mislead.
    event.map_err(|why| anyhow::anyhow!(why.to_string().replace(" at line 1 column ", " at column ")))
}

async fn post_event(
    State(web): State<Arc<Web>>,
    headers: HeaderMap,
    Body(posted): Body<Posted>,
) -> Result<Response, Refusal> {
    let event = Posted { id: posted.id.or_else(|| idempotent("event", &headers)), ..posted }.into_event()?;
    let (id, key) = (event.id.clone(), event.key());
    let new = web.intake.accept(event.into()).await?;
    Ok((StatusCode::ACCEPTED, Json(Accepted { id, key, duplicate: !new })).into_response())
}

/// The caller has said that this is new work, and where, so the router is not asked.
async fn post_task(
    State(web): State<Arc<Web>>,
    headers: HeaderMap,
    Body(Wanted { goal, repo }): Body<Wanted>,
) -> Result<Response, Refusal> {
    let named =
        |known: &&String| repo.as_ref().map_or(web.repos.len() == 1, |repo| known.eq_ignore_ascii_case(repo));
    let repo = web
        .repos
        .iter()
        .find(named)
        .ok_or_else(|| invalid(format!("`repo` must be one of {:?}", web.repos)))?;
    if goal.trim().is_empty() {
        return Err(invalid("`goal` is empty"));
    }
    let posted = Posted {
        id: idempotent("task", &headers),
        thread: "tasks".into(),
        author: "operator".into(),
        text: goal,
        addressed: Some(true),
        ..Posted::default()
    };
    let event = posted.into_event()?;
    let task = Task::new(&event.text, policies::mandate::for_request(&event, repo, web.budget), event.at);
    let fate = Fate {
        stage: Stage::Worker,
        task: Some(task.id.clone()),
        ..Fate::done(Verdict::Started, "posted as a task")
    };
    let stored = async {
        let mut tx = web.store.begin().await?;
        if let Some(known) = tx.event(&event.key()).await? {
            return Ok(known.fate.task);
        } else if tx.queued().await? >= MOST_QUEUED {
            return Err(NotStored::Full);
        }
        tx.insert_task(&task).await?;
        tx.insert_events(&[(&event, fate)], event.at).await?;
        tx.commit().await?;
        Ok(Some(task.id))
    };
    Ok((StatusCode::ACCEPTED, Json(Started { id: stored.await? })).into_response())
}

fn idempotent(kind: &str, headers: &HeaderMap) -> Option<String> {
    headers.get("idempotency-key").map(|key| format!("{kind}:{}", protocol::digest(key)))
}

impl Posted {
    fn into_event(self) -> Result<Event, Refusal> {
        let id = self.id.unwrap_or_else(|| protocol::random_hex(10));
        let names = [("id", &id), ("thread", &self.thread), ("author", &self.author)];
        for (field, name) in names.into_iter().chain(self.reply_to.iter().map(|id| ("reply_to", id))) {
            if name.trim().is_empty() || name.len() > LONGEST_NAME {
                return Err(invalid(format!("`{field}` must have between 1 and {LONGEST_NAME} bytes")));
            }
        }
        Ok(Event {
            id,
            source: self.source.unwrap_or_default(),
            place: self.thread.clone(),
            thread: self.thread,
            author: self.author,
            text: self.text,
            at: self.at.unwrap_or_else(Time::now),
            addressed: self.addressed.unwrap_or(false),
            trust: Trust::Member,
            posted: true,
            flat: true,
            reply_to: self.reply_to,
            ..Event::default()
        })
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let body = String::from_utf8(body.to_vec())
        .map_err(|error| Refusal::Invalid(StatusCode::BAD_REQUEST, error.to_string()))?;
    serde_json::from_str(body.trim_start_matches('\u{feff}')).map_err(|error| {
        Refusal::Invalid(
            if error.is_data() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::BAD_REQUEST },
            error.to_string(),
        )
    })
}

fn invalid(why: impl Into<String>) -> Refusal {
    Refusal::Invalid(StatusCode::UNPROCESSABLE_ENTITY, why.into())
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Invalid(status, why) => (status, why).into_response(),
            Self::NotStored(cause) => cause.into_response(),
        }
    }
}

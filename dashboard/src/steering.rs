//! An operator's actions on a task. Neither waits for a worker.

use std::num::NonZeroU64;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::NoContent;
use policies::attention;
use protocol::{Body, Delivery, Directive, Note, Ruling, Time};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use store::Store;

use crate::authority::rule_in;
use crate::listings::find;
use crate::problem::Problem;

const LONGEST_NOTE: usize = 8000;

pub async fn stop(State(store): State<Store>, Path(id): Path<String>) -> Result<NoContent, Problem> {
    let now = Time::now();
    let mut tx = store.begin().await?;
    let task = find(&mut tx, &id).await?;
    if !tx.stop(&task.id, "stopped by the operator", now).await? {
        return Err(Problem::new(StatusCode::CONFLICT, "the task has already ended"));
    }
    for notice in attention::after_stop(&task, &tx.events_of(&task.id).await?) {
        tx.insert_notice(&notice, Delivery::Pending, now).await?;
    }
    tx.commit().await?;
    Ok(NoContent)
}

pub async fn retry(State(store): State<Store>, Path(id): Path<String>) -> Result<NoContent, Problem> {
    let mut tx = store.begin().await?;
    let task = find(&mut tx, &id).await?;
    if !tx.retry(&task.id, Time::now()).await? {
        return Err(Problem::new(StatusCode::CONFLICT, "the task is not blocked"));
    }
    tx.commit().await?;
    Ok(NoContent)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Written {
    text: String,
    steps: Option<NonZeroU64>,
}

pub async fn note(
    State(store): State<Store>,
    Path(id): Path<String>,
    Json(Written { text, steps }): Json<Written>,
) -> Result<NoContent, Problem> {
    if text.trim().is_empty() || text.len() > LONGEST_NOTE {
        return Err(Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "a note must have between 1 and 8,000 bytes",
        ));
    }
    let note = Note {
        author: Some("the operator".to_owned()),
        text: text.trim().to_owned(),
        steps: steps.map(u64::from),
    };
    direct(&store, &id, &Directive::Note(note)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Back {
    step: u64,
}

pub async fn roll_back(
    State(store): State<Store>,
    Path(id): Path<String>,
    Json(Back { step }): Json<Back>,
) -> Result<NoContent, Problem> {
    direct(&store, &id, &Directive::Restart { step, why: "the operator rolled it back.".to_owned() }).await
}

async fn direct(store: &Store, id: &str, directive: &Directive) -> Result<NoContent, Problem> {
    let mut tx = store.begin().await?;
    let task = find(&mut tx, id).await?;
    if task.state == protocol::State::Ended {
        return Err(Problem::new(StatusCode::CONFLICT, "the task has already ended"));
    }
    tx.direct(&task.id, directive, Time::now()).await?;
    tx.commit().await?;
    Ok(NoContent)
}

pub async fn pause(State(store): State<Store>) -> Result<NoContent, Problem> {
    set_paused(store, true).await
}

pub async fn resume(State(store): State<Store>) -> Result<NoContent, Problem> {
    set_paused(store, false).await
}

async fn set_paused(store: Store, paused: bool) -> Result<NoContent, Problem> {
    let mut tx = store.begin().await?;
    tx.set_paused(paused, Time::now()).await?;
    tx.commit().await?;
    tracing::warn!("the operator {} Tomte", if paused { "paused" } else { "resumed" });
    Ok(NoContent)
}

pub async fn paused(State(store): State<Store>) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({"paused": store.read().await?.paused().await?})))
}

#[derive(Deserialize, JsonSchema)]
pub struct Seen {
    /// The start of the hash of the tree that the operator read.
    tree: Option<String>,
}

pub async fn approve(
    State(store): State<Store>,
    Path(id): Path<String>,
    Query(Seen { tree }): Query<Seen>,
) -> Result<NoContent, Problem> {
    let mut tx = store.begin().await?;
    let task = find(&mut tx, &id).await?;
    let mut changes = tx.notices_of(&task.id).await?;
    changes.retain(|outgoing| matches!(outgoing.notice.body, Body::PullRequest(_)));
    let held = changes.pop().filter(|outgoing| outgoing.delivery == Delivery::Held);
    let held =
        held.ok_or(Problem::new(StatusCode::CONFLICT, "the task has nothing that waits for approval"))?;
    let is_named = |tree: &String| {
        tree.len() >= 7
            && matches!(&held.notice.body, Body::PullRequest(change) if change.tree.starts_with(tree))
    };
    if !tree.as_ref().map_or(changes.is_empty(), is_named) {
        return Err(Problem::new(
            StatusCode::CONFLICT,
            "the change has had more than one version: read the latest, and approve it by its tree",
        ));
    }
    let awaited =
        tx.awaited().await?.into_iter().find(|awaited| awaited.notice.as_ref() == Some(&held.notice.id));
    rule_in(tx, &awaited.map(|awaited| awaited.approval.hash).unwrap_or_default(), Ruling::Approved).await
}

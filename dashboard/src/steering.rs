//! An operator's actions on a task. Neither waits for a worker.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use policies::attention;
use protocol::{Body, Delivery, Ruling, Time};
use serde::Deserialize;
use store::Store;

use crate::authority::rule_in;
use crate::listings::find;
use crate::problem::Problem;

pub async fn stop(State(store): State<Store>, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    let now = Time::now();
    let mut tx = store.begin().await?;
    let task = find(&mut tx, &id).await?;
    if !tx.stop(&task.id, "stopped by the operator", now).await? {
        return Err(Problem(StatusCode::CONFLICT, "the task has already ended"));
    }
    for notice in attention::after_stop(&task, &tx.events_of(&task.id).await?) {
        tx.insert_notice(&notice, Delivery::Pending, now).await?;
    }
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Seen {
    /// The start of the hash of the tree that the operator read.
    tree: Option<String>,
}

pub async fn approve(
    State(store): State<Store>,
    Path(id): Path<String>,
    Query(Seen { tree }): Query<Seen>,
) -> Result<StatusCode, Problem> {
    let mut tx = store.begin().await?;
    let task = find(&mut tx, &id).await?;
    let mut changes = tx.notices_of(&task.id).await?;
    changes.retain(|outgoing| matches!(outgoing.notice.body, Body::PullRequest(_)));
    let held = changes.pop().filter(|outgoing| outgoing.delivery == Delivery::Held);
    let held = held.ok_or(Problem(StatusCode::CONFLICT, "the task has nothing that waits for approval"))?;
    let is_named = |tree: &String| {
        tree.len() >= 7
            && matches!(&held.notice.body, Body::PullRequest(change) if change.tree.starts_with(tree))
    };
    if !tree.as_ref().map_or(changes.is_empty(), is_named) {
        return Err(Problem(
            StatusCode::CONFLICT,
            "the change has had more than one version: read the latest, and approve it by its tree",
        ));
    }
    let awaited =
        tx.awaited().await?.into_iter().find(|awaited| awaited.notice.as_ref() == Some(&held.notice.id));
    rule_in(tx, &awaited.map(|awaited| awaited.approval.hash).unwrap_or_default(), Ruling::Approved).await
}

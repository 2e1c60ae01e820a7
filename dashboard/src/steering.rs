//! An operator's actions on a task. Neither waits for a worker.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use policies::phrases::Phrase;
use protocol::{Delivery, Listener, Time};
use store::{Outgoing, Store};

use crate::listings::find;
use crate::problem::Problem;

pub async fn stop(State(store): State<Store>, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    let now = Time::now();
    let mut tx = store.begin().await?;
    let task = find(&mut tx, &id).await?;
    if !tx.stop(&task.id, "stopped by the operator", now).await? {
        return Err(Problem(StatusCode::CONFLICT, "the task has already ended"));
    }
    // Once there is a result, whoever asked has had their answer.
    for asker in Listener::of_task(&task, &tx.events_of(&task.id).await?)
        .iter()
        .filter(|listener| listener.asked && task.result.is_none())
    {
        tx.insert_notice(&Phrase::Stopped.notice(Some(&task.id), asker), Delivery::Pending, now).await?;
    }
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn approve(State(store): State<Store>, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    let mut tx = store.begin().await?;
    let task = find(&mut tx, &id).await?;
    let held =
        tx.notices_of(&task.id).await?.into_iter().find(|outgoing| outgoing.delivery == Delivery::Held);
    let held = held.ok_or(Problem(StatusCode::CONFLICT, "the task has nothing that waits for approval"))?;
    let approved = Outgoing {
        delivery: Delivery::Pending,
        detail: "approved by the operator".to_owned(),
        ..held.clone()
    };
    tx.update_notice(&held, &approved, Time::now()).await?;
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

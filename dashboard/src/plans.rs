//! Plans in the API.

use aide::axum::routing::{ApiMethodRouter, get_with as get, post_with as post};
use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::NoContent;
use protocol::plan::{NAMING, Revision, Visit, is_name};
use protocol::{Time, secrets};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use store::Store;
use store::plans::MOST_SIGNALS;

use crate::App;
use crate::api::does;
use crate::listings::find;
use crate::problem::Problem;

const LONGEST_SIGNAL: usize = 8000;

/// Paths are under `/api/v1`.
pub fn routes() -> Vec<(&'static str, ApiMethodRouter<App>)> {
    vec![
        ("/tasks/{id}/plan", get(plan, does("Its plan's revisions, and the path that it took"))),
        (
            "/tasks/{id}/signals",
            post(signal, does("Send a signal, which is kept until its plan waits for it")),
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
struct TaskPlan {
    revisions: Vec<Revision>,
    visits: Vec<Visit>,
}

async fn plan(State(store): State<Store>, Path(id): Path<String>) -> Result<Json<TaskPlan>, Problem> {
    let mut db = store.read().await?;
    let task = find(&mut db, &id).await?;
    // In this order, every visit's revision is there.
    let visits = db.visits(&task.id).await?;
    Ok(Json(TaskPlan { revisions: db.plan_revisions(&task.id).await?, visits }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NamedSignal {
    name: String,
    #[serde(default)]
    text: String,
}

async fn signal(
    State(store): State<Store>,
    Path(id): Path<String>,
    Json(NamedSignal { name, text }): Json<NamedSignal>,
) -> Result<NoContent, Problem> {
    if !is_name(&name) {
        return Err(Problem::invalid(NAMING));
    } else if text.len() > LONGEST_SIGNAL {
        return Err(Problem::invalid("a signal's text may have up to 8,000 bytes"));
    }
    let mut tx = store.begin().await?;
    let task = find(&mut tx, &id).await?;
    if task.state == protocol::State::Ended {
        return Err(Problem::new(StatusCode::CONFLICT, "the task has already ended"));
    } else if !tx.signal(&task.id, &name, &secrets::mask(text.trim()), Time::now()).await? {
        return Err(Problem::new(
            StatusCode::CONFLICT,
            format!("the task has {MOST_SIGNALS} signals that it has not taken"),
        ));
    }
    tx.commit().await?;
    Ok(NoContent)
}

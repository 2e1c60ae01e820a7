//! Memory in the API. The operator sees every audience's.

use aide::axum::routing::{ApiMethodRouter, get_with as get, post_with as post};
use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use protocol::Time;
use protocol::memory::{Draft, Memory};
use recall::memory::lines;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use store::Db;

use crate::App;
use crate::api::does;
use crate::problem::Problem;

/// Paths are under `/api/v1`.
pub fn routes() -> Vec<(&'static str, ApiMethodRouter<App>)> {
    vec![
        (
            "/memory",
            get(list, does("Memories, or the best matches for `q`")).post_with(add, does("Add a memory")),
        ),
        ("/memory/import", post(import, does("Keep event lines, or those of an export"))),
        ("/memory/{id}", get(read, does("One memory")).post_with(edit, does("Change a memory"))),
        ("/memory/{id}/forget", post(forget, does("Forget it, and what was merged from it"))),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// Words to search for, in any language.
    #[serde(default)]
    q: String,
    /// Without `q`, the last page's `next`.
    #[serde(default)]
    after: i64,
    /// 100 unless given; at most 1,000.
    limit: Option<i64>,
}

/// The best match first, on one page. Without `q`, the oldest first.
#[derive(Serialize, JsonSchema)]
struct Memories {
    items: Vec<Memory>,
    next: Option<i64>,
}

async fn list(State(app): State<App>, Query(wanted): Query<Wanted>) -> Result<Json<Memories>, Problem> {
    let limit = wanted.limit.unwrap_or(100).clamp(1, 1000);
    if !wanted.q.trim().is_empty() {
        return Ok(Json(Memories {
            items: app.memories.search(&wanted.q, None, limit as usize).await?,
            next: None,
        }));
    }
    let page = app.store.read().await?.memories(wanted.after, limit).await?;
    let next = page.last().map(|kept| kept.seq).filter(|_| page.len() as i64 == limit);
    Ok(Json(Memories { items: page.into_iter().map(|kept| kept.memory).collect(), next }))
}

async fn named(db: &mut Db, id: &str) -> Result<Memory, Problem> {
    let found = db.memories_named(id).await?;
    let status = if found.is_empty() { StatusCode::NOT_FOUND } else { StatusCode::CONFLICT };
    protocol::memory::only(found).map_err(|why| Problem::new(status, why))
}

async fn read(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Memory>, Problem> {
    named(&mut app.store.read().await?, &id).await.map(Json)
}

/// An answer may be kept for its idempotency key, so none of these repeats a memory's words.
async fn add(State(app): State<App>, Json(draft): Json<Draft>) -> Result<Json<Value>, Problem> {
    let memory = draft.create(&app.repos, Time::now()).map_err(Problem::invalid)?;
    app.memories.import(std::slice::from_ref(&memory)).await?;
    Ok(Json(json!({"id": memory.id})))
}

async fn edit(
    State(app): State<App>,
    Path(id): Path<String>,
    Json(draft): Json<Draft>,
) -> Result<Json<Value>, Problem> {
    let mut tx = app.store.begin().await?;
    let memory = draft.apply(named(&mut tx, &id).await?, &app.repos).map_err(Problem::invalid)?;
    tx.revise_memory(&memory).await?;
    tx.commit().await?;
    Ok(Json(json!({"id": memory.id})))
}

async fn forget(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Value>, Problem> {
    let mut tx = app.store.begin().await?;
    let memory = named(&mut tx, &id).await?;
    tx.forget(&memory.key()).await?;
    tx.commit().await?;
    Ok(Json(json!({"id": memory.id})))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Import {
    /// One JSON object a line.
    lines: String,
}

async fn import(State(app): State<App>, Json(file): Json<Import>) -> Result<Json<Value>, Problem> {
    let memories = lines::read(file.lines.as_bytes(), lines::parse, Time::now())
        .map_err(|error| Problem::invalid(format!("{error:#}")))?;
    let new = app.memories.import(&memories).await?;
    Ok(Json(json!({"imported": new, "known": memories.len() as u64 - new})))
}

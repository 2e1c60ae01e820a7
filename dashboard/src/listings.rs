use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use protocol::sources::{Health, Healths};
use protocol::{Delivery, Heard, Task, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::{Db, Store};

use crate::problem::Problem;
use crate::views::{Alert, Notice, TaskFinding, WholeTask};

#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    /// The last page's `next`.
    #[serde(default)]
    after: i64,
    /// 100 unless given; at most 1,000.
    limit: Option<i64>,
}

impl Paging {
    fn limit(&self) -> i64 {
        self.limit.unwrap_or(100).clamp(1, 1000)
    }

    fn page<T>(&self, rows: Vec<(i64, T)>) -> Json<Page<T>> {
        let next = rows.last().map(|(seq, _)| *seq).filter(|_| rows.len() as i64 == self.limit());
        Json(Page { items: rows.into_iter().map(|(_, item)| item).collect(), next })
    }
}

/// Oldest first. `next`, unless null, is the following page's `after`.
#[derive(Serialize, JsonSchema)]
pub struct Page<T> {
    items: Vec<T>,
    next: Option<i64>,
}

impl<T> Page<T> {
    pub fn whole(items: Vec<T>) -> Json<Self> {
        Json(Self { items, next: None })
    }
}

pub async fn events(
    State(store): State<Store>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Heard>>, Problem> {
    let events = store.read().await?.events(paging.after, paging.limit()).await?;
    Ok(paging.page(events.into_iter().map(|heard| (heard.seq, heard)).collect()))
}

pub async fn event(State(store): State<Store>, Path(key): Path<String>) -> Result<Json<Heard>, Problem> {
    store.read().await?.event(&key).await?.map(Json).ok_or(Problem::NO_EVENT)
}

#[derive(Deserialize, JsonSchema)]
pub struct InThread {
    thread: String,
}

/// What Tomte said in one of the event API's chats.
pub async fn notices(
    State(store): State<Store>,
    Query(InThread { thread }): Query<InThread>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Notice>>, Problem> {
    let sent = store
        .read()
        .await?
        .notices_in(&format!("web:{thread}"), Delivery::Sent, paging.after, paging.limit())
        .await?;
    Ok(paging.page(sent.into_iter().map(|outgoing| (outgoing.seq, outgoing.into())).collect()))
}

pub async fn tasks(
    State(store): State<Store>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Task>>, Problem> {
    Ok(paging.page(store.read().await?.tasks(paging.after, paging.limit()).await?))
}

pub async fn task(State(store): State<Store>, Path(id): Path<String>) -> Result<Json<WholeTask>, Problem> {
    let mut db = store.read().await?;
    let task = find(&mut db, &id).await?;
    Ok(Json(WholeTask::read(&mut db, task).await?))
}

pub async fn findings(
    State(store): State<Store>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<TaskFinding>>, Problem> {
    let findings = store.read().await?.findings(paging.after, paging.limit()).await?;
    Ok(paging.page(
        findings.into_iter().map(|(seq, task, finding)| (seq, TaskFinding { task, finding })).collect(),
    ))
}

pub async fn steps(State(store): State<Store>, Path(id): Path<String>) -> Result<Json<Page<Value>>, Problem> {
    let mut db = store.read().await?;
    let task = find(&mut db, &id).await?;
    Ok(Page::whole(db.steps(&task.id).await?))
}

pub async fn alerts(State(store): State<Store>) -> Result<Json<Page<Alert>>, Problem> {
    Ok(Page::whole(
        store.read().await?.alerts().await?.into_iter().filter(|alert| alert.open).map(Alert::from).collect(),
    ))
}

pub async fn connectors(State(app): State<crate::App>) -> Result<Json<Page<Health>>, Problem> {
    let items = app
        .bus
        .call(&Healths)
        .await
        .map_err(|why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why.to_string()))?;
    Ok(Page::whole(items))
}

pub async fn actions(
    State(store): State<Store>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<store::Action>>, Problem> {
    let actions = store.read().await?.actions(paging.after, paging.limit()).await?;
    Ok(paging.page(actions.into_iter().map(|action| (action.seq, action)).collect()))
}

pub async fn find(db: &mut Db, id: &str) -> Result<Task, Problem> {
    let id: TaskId = id.parse().map_err(|_| Problem::NO_TASK)?;
    db.task(&id).await?.ok_or(Problem::NO_TASK)
}

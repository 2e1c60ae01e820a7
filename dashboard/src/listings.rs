use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use protocol::sources::{Health, Healths};
use protocol::{Body, Delivery, Enclosure, Heard, Task, TaskId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use store::{Db, Outgoing, Store};

use crate::problem::Problem;

#[derive(Deserialize)]
pub struct Paging {
    #[serde(default)]
    after: i64,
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
#[derive(Serialize)]
pub struct Page<T> {
    items: Vec<T>,
    next: Option<i64>,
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

#[derive(Deserialize)]
pub struct InThread {
    thread: String,
}

/// What Tomte said in one of the event API's chats.
pub async fn notices(
    State(store): State<Store>,
    Query(InThread { thread }): Query<InThread>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Value>>, Problem> {
    let sent = store
        .read()
        .await?
        .notices_in(&format!("web:{thread}"), Delivery::Sent, paging.after, paging.limit())
        .await?;
    Ok(paging.page(sent.iter().map(|outgoing| (outgoing.seq, notice(outgoing))).collect()))
}

pub async fn tasks(
    State(store): State<Store>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Task>>, Problem> {
    Ok(paging.page(store.read().await?.tasks(paging.after, paging.limit()).await?))
}

pub async fn task(State(store): State<Store>, Path(id): Path<String>) -> Result<Json<Value>, Problem> {
    let mut db = store.read().await?;
    let task = find(&mut db, &id).await?;
    let mut view = json!(task);
    view["usage"] = json!(db.spent_by(&task.id).await?);
    view["approvals"] = db.rulings(&task.id).await?.into_iter().map(crate::authority::view).collect();
    view["interventions"] = json!(db.interventions(&task.id).await?);
    view["finding"] = json!(db.finding(&task.id).await?);
    view["events"] = json!(db.events_of(&task.id).await?);
    view["notices"] = db.notices_of(&task.id).await?.iter().map(notice).collect();
    Ok(Json(view))
}

pub async fn findings(
    State(store): State<Store>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Value>>, Problem> {
    let findings = store.read().await?.findings(paging.after, paging.limit()).await?;
    let row = |(seq, task, finding)| {
        let mut view = json!(finding);
        view["task"] = json!(task);
        (seq, view)
    };
    Ok(paging.page(findings.into_iter().map(row).collect()))
}

pub async fn steps(State(store): State<Store>, Path(id): Path<String>) -> Result<Json<Page<Value>>, Problem> {
    let mut db = store.read().await?;
    let task = find(&mut db, &id).await?;
    Ok(Json(Page { items: db.steps(&task.id).await?, next: None }))
}

pub async fn alerts(State(store): State<Store>) -> Result<Json<Page<Value>>, Problem> {
    let open = store.read().await?.alerts().await?.into_iter().filter(|alert| alert.open);
    let view = |store::Alert { subject, text, since, calm_since, .. }| json!({"subject": subject, "text": text, "since": since, "recovering": calm_since.is_some()});
    Ok(Json(Page { items: open.map(view).collect(), next: None }))
}

pub async fn connectors(State(app): State<crate::App>) -> Result<Json<Page<Health>>, Problem> {
    let items = app
        .bus
        .call(&Healths)
        .await
        .map_err(|why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why.to_string()))?;
    Ok(Json(Page { items, next: None }))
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

fn notice(Outgoing { seq, notice, delivery, detail, due_at, .. }: &Outgoing) -> Value {
    let address = &notice.to.address;
    let mut view = json!({
        "seq": seq, "id": notice.id, "task": notice.task, "kind": notice.kind, "source": address.source,
        "thread": address.thread, "reply_to": address.reply_to, "delivery": delivery, "detail": detail,
    });
    if *delivery == Delivery::Deferred {
        view["until"] = json!(due_at);
        view["detail"] = json!(format!("{detail}, until {}", view["until"].as_str().unwrap_or_default()));
    }
    if notice.is_digest() {
        view["digest_of"] = json!(notice.digest_of);
    }
    match &notice.enclosure {
        Some(Enclosure::Report(report)) => view["report"] = json!(report),
        Some(Enclosure::Review(review)) => view["review"] = json!(review),
        None => {}
    }
    match &notice.body {
        Body::Message { text, link, options } => {
            (view["text"], view["link"], view["options"]) = (json!(text), json!(link), json!(options))
        }
        Body::PullRequest(change) => {
            view["change"] = json!({
                "title": change.title, "cause": change.cause, "branch": change.branch, "tree": change.tree,
                "patch": change.patch.text(), "proof": change.proof, "held_for": change.held_for,
            });
        }
    }
    view
}

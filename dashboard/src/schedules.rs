//! Schedules in the API.

use aide::axum::routing::{ApiMethodRouter, get_with, post_with};
use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::NoContent;
use policies::schedule::{runs, wording};
use protocol::schedule::{Pause, Scheduled};
use protocol::text::Language;
use protocol::{Audience, TaskId, Time};
use schemars::JsonSchema;
use serde::Serialize;
use store::{Db, Store};

use crate::App;
use crate::api::does;
use crate::listings::Page;
use crate::problem::Problem;

/// Paths are under `/api/v1`.
pub fn routes() -> Vec<(&'static str, ApiMethodRouter<App>)> {
    vec![
        ("/schedules", get_with(list, does("Schedules: the paused ones, then the soonest"))),
        ("/schedules/{id}/cancel", post_with(cancel, does("End a member's schedule"))),
        ("/schedules/{id}/resume", post_with(resume, does("Let a paused schedule run again"))),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Schedule {
    id: String,
    /// The policy whose schedule it is, or null if a member asked for it.
    policy: Option<String>,
    /// That member's account.
    member: Option<String>,
    /// Where they asked, and are answered.
    thread: Option<String>,
    audience: Audience,
    repo: String,
    goal: String,
    /// Null if it runs once.
    cron: Option<String>,
    timezone: String,
    next_at: Option<Time>,
    paused: Option<Pause>,
    /// In words: when it runs next, or why it does not.
    standing: String,
    /// Its latest run.
    task: Option<TaskId>,
}

impl From<Scheduled> for Schedule {
    fn from(one: Scheduled) -> Self {
        Self {
            policy: one.policy().map(str::to_owned),
            member: one.request().map(|request| request.account()),
            thread: one.request().map(|request| request.address().thread_key()),
            audience: one.request().map(|request| request.audience.clone()).unwrap_or_default(),
            standing: wording::standing(Language::English, &one),
            id: one.id,
            repo: one.repo,
            goal: one.goal,
            cron: one.cron,
            timezone: one.timezone,
            next_at: one.next_at,
            paused: one.paused,
            task: one.task,
        }
    }
}

async fn list(State(store): State<Store>) -> Result<Json<Page<Schedule>>, Problem> {
    Ok(Page::whole(store.read().await?.schedules().await?.into_iter().map(Schedule::from).collect()))
}

async fn cancel(State(store): State<Store>, Path(id): Path<String>) -> Result<NoContent, Problem> {
    let mut tx = store.begin().await?;
    if let Some(name) = find(&mut tx, &id).await?.policy() {
        let why = format!("it is the schedule of the policy {name}; set `mode: off` there");
        return Err(Problem::new(StatusCode::CONFLICT, why));
    }
    tx.delete_schedule(&id).await?;
    tx.commit().await?;
    Ok(NoContent)
}

async fn resume(State(store): State<Store>, Path(id): Path<String>) -> Result<Json<Schedule>, Problem> {
    let mut tx = store.begin().await?;
    let mut scheduled = find(&mut tx, &id).await?;
    if !runs::resume(&mut scheduled, Time::now()) {
        let why = format!("it stays {}", wording::standing(Language::English, &scheduled));
        return Err(Problem::new(StatusCode::CONFLICT, why));
    }
    tx.put_schedule(&scheduled).await?;
    tx.commit().await?;
    Ok(Json(scheduled.into()))
}

async fn find(db: &mut Db, id: &str) -> Result<Scheduled, Problem> {
    db.schedule(id).await?.ok_or(Problem::new(StatusCode::NOT_FOUND, "there is no such schedule"))
}

//! Changing a policy's file, trying a draft of it, and teaching it an example.

use std::path::Path as FilePath;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use policies::replay::{self, Replay};
use policies::{Policy, correction, folder};
use protocol::Time;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::App;
use crate::problem::Problem;

const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// A click must not run up a large bill.
pub const MOST_REPLAYED: i64 = 5000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    pub text: String,
    /// The `revision` of the file that was edited; absent for a new one.
    pub revision: Option<String>,
    /// Takes the place of the mode in `text`.
    pub mode: Option<policies::Mode>,
}

impl Draft {
    fn parse(&self, name: &str) -> Result<(String, Policy), Problem> {
        let text = self.text.replace("\r\n", "\n");
        let text = self.mode.map_or_else(|| text.clone(), |mode| policies::with_mode(&text, mode));
        let policy = Policy::parse(name, &text).map_err(|error| Problem::invalid(format!("{error:#}")))?;
        Ok((text, policy))
    }
}

fn dir(app: &App) -> Result<&FilePath, Problem> {
    app.policies_dir.as_deref().ok_or(Problem::new(StatusCode::CONFLICT, correction::BUILT_IN_IS_FIXED))
}

/// The policy's text as it is on disk, or built in.
pub fn text_of(app: &App, name: &str) -> Result<Option<String>, Problem> {
    Ok(match &app.policies_dir {
        Some(dir) => {
            folder::read(dir)?.into_iter().find(|file| file.name == name).and_then(|file| file.text.ok())
        }
        None => {
            policies::BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| (*text).to_owned())
        }
    })
}

pub async fn read(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Value>, Problem> {
    let text = text_of(&app, &name)?.ok_or(Problem::new(StatusCode::NOT_FOUND, "there is no such policy"))?;
    Ok(Json(json!({"name": name, "revision": protocol::digest(&text), "text": text})))
}

pub async fn save(
    State(app): State<App>,
    Path(name): Path<String>,
    Json(draft): Json<Draft>,
) -> Result<Json<Value>, Problem> {
    let (dir, (text, policy)) = (dir(&app)?, draft.parse(&name)?);
    let _turn = app.editing.lock().await;
    if text_of(&app, &name)?.map(protocol::digest) != draft.revision {
        return Err(Problem::new(
            StatusCode::CONFLICT,
            "someone has changed this policy since you opened it; copy your text, and reload",
        ));
    }
    folder::write(dir, &name, &text).map_err(|error| Problem::invalid(format!("{error:#}")))?;
    Ok(Json(json!({"name": name, "version": policy.version, "revision": protocol::digest(&text)})))
}

pub async fn tried(app: &App, name: &str, draft: &Draft) -> Result<(Replay, llm::Tally), Problem> {
    let mut policies: Vec<Policy> =
        app.policies.get().iter().filter(|policy| policy.name != name).cloned().collect();
    policies.push(draft.parse(name)?.1);
    let events = app.store.read().await?.latest_events(Time::now() - WEEK, MOST_REPLAYED).await?;
    let llm = app.llm.with_own_tally();
    let replay = replay::run(&llm, &policies, &app.repos, app.window, events).await;
    Ok((replay.map_err(|error| Problem::new(StatusCode::FAILED_DEPENDENCY, error.to_string()))?, llm.tally()))
}

pub async fn replay(
    State(app): State<App>,
    Path(name): Path<String>,
    Json(draft): Json<Draft>,
) -> Result<Json<Value>, Problem> {
    let (Replay { rows, reports, tasks }, tally) = tried(&app, &name, &draft).await?;
    let changed: Vec<_> = rows.iter().filter(|row| row.changed).collect();
    Ok(Json(
        json!({"events": rows.len(), "reports": reports, "tasks": tasks, "changed": changed, "usage": tally.spent}),
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wrong {
    /// The one that should have matched.
    policy: Option<String>,
}

pub async fn mark_wrong(
    State(app): State<App>,
    Path(key): Path<String>,
    Json(Wrong { policy }): Json<Wrong>,
) -> Result<Json<correction::Correction>, Problem> {
    let heard = app.store.read().await?.event(&key).await?.ok_or(Problem::NO_EVENT)?;
    let _turn = app.editing.lock().await;
    correction::add(dir(&app)?, &heard, policy.as_deref())
        .map(Json)
        .map_err(|error| Problem::invalid(format!("{error:#}")))
}

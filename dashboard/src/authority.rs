//! People, their accounts, and what waits for an approver. The operator is one.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use protocol::{Approval, Ruling, Time};
use serde::Deserialize;
use serde_json::{Value, json};
use store::{Stale, Store, Tx};

use crate::problem::Problem;

const LONGEST_WORDING: usize = 8000;

pub fn routes() -> Router<crate::App> {
    let rule = |ruling| {
        post(async move |State(store): State<Store>, Path(hash): Path<String>| {
            rule_in(store.begin().await?, &hash, ruling).await
        })
    };
    Router::new()
        .route("/api/v1/approvals", get(approvals))
        .route("/api/v1/approvals/{hash}/approve", rule(Ruling::Approved))
        .route("/api/v1/approvals/{hash}/deny", rule(Ruling::Denied))
        .route("/api/v1/approvals/{hash}/edit", post(edit))
        .route("/api/v1/sign-in-links", post(sign_in_link))
        .route("/api/v1/people", get(people))
        .route("/api/v1/people/pair", post(pair))
        .route("/api/v1/people/unpair", post(unpair))
}

async fn approvals(State(store): State<Store>) -> Result<Json<Value>, Problem> {
    let awaited = store.read().await?.awaited().await?;
    Ok(Json(
        json!({"items": awaited.iter().map(|awaited| &awaited.approval).collect::<Vec<_>>(), "next": null}),
    ))
}

pub fn view((approval, ruling): (Approval, Option<(Ruling, String)>)) -> Value {
    let (mut view, (ruling, by)) = (json!(approval), ruling.unzip());
    (view["ruling"], view["by"]) = (json!(ruling), json!(by));
    view
}

pub async fn rule_in(mut tx: Tx, hash: &str, ruling: Ruling) -> Result<StatusCode, Problem> {
    tx.rule(hash, ruling, "the operator", Time::now())
        .await?
        .map_err(|Stale(why)| Problem::new(StatusCode::CONFLICT, why))?;
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wording {
    /// For a change.
    title: Option<String>,
    text: String,
}

async fn edit(
    State(store): State<Store>,
    Path(hash): Path<String>,
    Json(Wording { title, text }): Json<Wording>,
) -> Result<Json<Value>, Problem> {
    if title.iter().chain([&text]).any(|words| words.trim().is_empty() || words.len() > LONGEST_WORDING) {
        return Err(Problem::invalid("a title or text must have between 1 and 8,000 bytes"));
    }
    let mut tx = store.begin().await?;
    let hash = tx
        .reword(&hash, title.as_deref(), &text)
        .await?
        .map_err(|Stale(why)| Problem::new(StatusCode::CONFLICT, why))?;
    tx.commit().await?;
    Ok(Json(json!({"hash": hash})))
}

async fn sign_in_link(State(store): State<Store>) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({"path": crate::sign_in_link(&store).await?})))
}

async fn people(State(store): State<Store>) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({"items": store.read().await?.people().await?, "next": null})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pairing {
    code: String,
    name: String,
}

async fn pair(
    State(store): State<Store>,
    Json(Pairing { code, name }): Json<Pairing>,
) -> Result<Json<Value>, Problem> {
    let mut tx = store.begin().await?;
    if !tx.people().await?.iter().any(|person| person.name == name) {
        return Err(Problem::new(StatusCode::NOT_FOUND, "nobody of that name is in [[people]]"));
    }
    let account = tx.pair(&code, &name, Time::now()).await?;
    let account = account.ok_or(Problem::new(StatusCode::CONFLICT, "the code is wrong, used or expired"))?;
    tx.commit().await?;
    Ok(Json(json!({"account": account, "name": name})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paired {
    account: String,
}

async fn unpair(
    State(store): State<Store>,
    Json(Paired { account }): Json<Paired>,
) -> Result<StatusCode, Problem> {
    let mut tx = store.begin().await?;
    if !tx.unpair(&account).await? {
        return Err(Problem::new(
            StatusCode::NOT_FOUND,
            "that account is not paired; a listed one is removed in tomte.toml",
        ));
    }
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

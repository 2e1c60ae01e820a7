//! People, their accounts, and what waits for an approver. The operator is one.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::NoContent;
use protocol::{Approval, Person, Ruling, Time};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use store::{Stale, Store, Tx};

use crate::listings::Page;
use crate::problem::Problem;

const LONGEST_WORDING: usize = 8000;

pub async fn approvals(State(store): State<Store>) -> Result<Json<Page<Approval>>, Problem> {
    Ok(Page::whole(
        store.read().await?.awaited().await?.into_iter().map(|awaited| awaited.approval).collect(),
    ))
}

pub async fn approve(State(store): State<Store>, Path(hash): Path<String>) -> Result<NoContent, Problem> {
    rule_in(store.begin().await?, &hash, Ruling::Approved).await
}

pub async fn deny(State(store): State<Store>, Path(hash): Path<String>) -> Result<NoContent, Problem> {
    rule_in(store.begin().await?, &hash, Ruling::Denied).await
}

pub async fn rule_in(mut tx: Tx, hash: &str, ruling: Ruling) -> Result<NoContent, Problem> {
    tx.rule(hash, ruling, "the operator", Time::now())
        .await?
        .map_err(|Stale(why)| Problem::new(StatusCode::CONFLICT, why))?;
    tx.commit().await?;
    Ok(NoContent)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    /// For a change.
    title: Option<String>,
    text: String,
}

pub async fn edit(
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

pub async fn sign_in_link(State(store): State<Store>) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({"path": crate::sign_in_link(&store).await?})))
}

pub async fn people(State(store): State<Store>) -> Result<Json<Page<Person>>, Problem> {
    Ok(Page::whole(store.read().await?.people().await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pairing {
    code: String,
    name: String,
}

pub async fn pair(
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paired {
    account: String,
}

pub async fn unpair(
    State(store): State<Store>,
    Json(Paired { account }): Json<Paired>,
) -> Result<NoContent, Problem> {
    let mut tx = store.begin().await?;
    if !tx.unpair(&account).await? {
        return Err(Problem::new(
            StatusCode::NOT_FOUND,
            "that account is not paired; a listed one is removed in tomte.toml",
        ));
    }
    tx.commit().await?;
    Ok(NoContent)
}

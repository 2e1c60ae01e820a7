//! The fake's HTTP API.

use std::collections::HashMap;

use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use protocol::Time;
use serde_json::{Value, json};

use super::{APP_ID, BOT, DIRECT, Draft, GUESTS, Mishap, Reply, SECRET, Shared, TEAM, wire};

pub fn routes(tenant: Shared) -> Router {
    let chats =
        json!({"code": 0, "data": {"items": [{"chat_id": TEAM}, {"chat_id": GUESTS}], "has_more": false}});
    Router::new()
        .route("/open-apis/bot/v3/info", get(Json(json!({"code": 0, "bot": {"open_id": BOT}}))))
        .route("/open-apis/application/v6/scopes", get(scopes))
        .route("/open-apis/im/v1/chats", get(Json(chats)))
        .route("/open-apis/im/v1/files", post(upload))
        .route("/open-apis/im/v1/messages", get(list).post(create))
        .route("/open-apis/im/v1/messages/{id}", get(one))
        .route("/open-apis/im/v1/messages/{id}/reply", post(reply))
        .route("/open-apis/im/v1/messages/{id}/resources/{key}", get(resource))
        .layer(from_fn_with_state(tenant.clone(), authenticate))
        .route("/open-apis/auth/v3/tenant_access_token/internal", post(token))
        .route("/callback/ws/endpoint", post(wire::endpoint))
        .route("/ws", get(wire::upgrade))
        .layer(from_fn_with_state(tenant.clone(), unless_down))
        .with_state(tenant)
}

pub fn refuse(code: i64) -> Response {
    let status = if code == 99991403 { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::BAD_REQUEST };
    (status, [("x-ogw-ratelimit-reset", "3")], Json(json!({"code": code, "msg": "refused"}))).into_response()
}

fn data(data: Value) -> Response {
    Json(json!({"code": 0, "msg": "success", "data": data})).into_response()
}

async fn unless_down(State(tenant): State<Shared>, request: Request, next: Next) -> Response {
    if tenant.lock().unwrap().down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    next.run(request).await
}

async fn authenticate(State(tenant): State<Shared>, request: Request, next: Next) -> Response {
    let refusal = {
        let (mut tenant, offered) = (tenant.lock().unwrap(), request.headers().get("authorization"));
        tenant.calls.push((request.uri().path().to_owned(), Time::now()));
        let known = tenant
            .tokens
            .iter()
            .any(|token| offered.is_some_and(|value| *value == format!("Bearer {token}")));
        if known { tenant.refusal } else { Some(99991663) }
    };
    match refusal {
        Some(code) => refuse(code),
        None => next.run(request).await,
    }
}

async fn token(State(tenant): State<Shared>, body: String) -> Json<Value> {
    let body: Value = serde_json::from_str(&body).unwrap();
    if body["app_id"] != APP_ID || body["app_secret"] != SECRET {
        return Json(json!({"code": 10014, "msg": "app secret invalid"}));
    }
    let token = format!("t-{}", protocol::random_hex(8));
    tenant.lock().unwrap().tokens.push(token.clone());
    Json(json!({"code": 0, "msg": "ok", "tenant_access_token": token, "expire": 7200}))
}

async fn scopes(State(tenant): State<Shared>) -> Response {
    let row = |&(name, granted): &(&str, bool)| json!({"scope_name": name, "scope_type": "tenant", "grant_status": if granted { 1 } else { 2 }});
    data(json!({"scopes": tenant.lock().unwrap().scopes.iter().map(row).collect::<Vec<_>>()}))
}

/// A chat lists a topic's root, but not its replies.
async fn list(State(tenant): State<Shared>, Query(query): Query<HashMap<String, String>>) -> Response {
    let (tenant, id) = (tenant.lock().unwrap(), query["container_id"].as_str());
    let shown = |message: &&Value| match query["container_id_type"].as_str() {
        "thread" => message["thread_id"] == id,
        _ => message["chat_id"] == id && (message["thread_id"].is_null() || message["root_id"].is_null()),
    };
    let mut items: Vec<_> = tenant.messages.iter().filter(shown).collect();
    if query.get("sort_type").is_some_and(|order| order == "ByCreateTimeDesc") {
        items.reverse();
    }
    let number =
        |name: &str, default| query.get(name).map_or(default, |digits| digits.parse::<usize>().unwrap());
    let from = number("page_token", 0);
    let to = items.len().min(from + number("page_size", 20).min(50));
    data(json!({"items": items[from..to], "has_more": to < items.len(), "page_token": to.to_string()}))
}

async fn one(State(tenant): State<Shared>, Path(id): Path<String>) -> Response {
    let mut items: Vec<Value> = Vec::new();
    for message in &tenant.lock().unwrap().messages {
        if message["message_id"] == id
            || items.iter().any(|item| item["message_id"] == message["upper_message_id"])
        {
            items.push(message.clone());
        }
    }
    data(json!({"items": items}))
}

async fn resource(State(tenant): State<Shared>, Path((id, key)): Path<(String, String)>) -> Response {
    let mut tenant = tenant.lock().unwrap();
    let holds_it = tenant.find(&json!(id)).is_some_and(|message| message["body"].to_string().contains(&key));
    tenant
        .files
        .get(&key)
        .filter(|_| holds_it)
        .map_or_else(|| refuse(234003), |bytes| bytes.clone().into_response())
}

/// The key is the file's name.
async fn upload(State(tenant): State<Shared>, headers: HeaderMap, body: String) -> Response {
    let kind = headers["content-type"].to_str().unwrap();
    let boundary = format!("\r\n--{}", kind.strip_prefix("multipart/form-data; boundary=").unwrap());
    let form = format!("\r\n{body}");
    let field = |name: &str| {
        let mut parts = form.split(&boundary).filter_map(|part| part.split_once("\r\n\r\n"));
        parts.find(|(head, _)| head.contains(&format!("; name=\"{name}\""))).map(|(_, value)| value)
    };
    match (field("file_type"), field("file_name"), field("file")) {
        (Some("stream"), Some(name), Some(file))
            if !file.is_empty() && form.ends_with(&format!("{boundary}--\r\n")) =>
        {
            tenant.lock().unwrap().files.insert(name.to_owned(), file.into());
            data(json!({"file_key": name}))
        }
        _ => refuse(234001),
    }
}

/// Whoever the person, it is the one direct chat.
async fn create(
    State(tenant): State<Shared>,
    Query(query): Query<HashMap<String, String>>,
    Json(body): Json<Value>,
) -> Response {
    let to = body["receive_id"].as_str().unwrap();
    let chat = match query["receive_id_type"].as_str() {
        "open_id" if to.starts_with("ou_") => DIRECT,
        "chat_id" if to.starts_with("oc_") => to,
        _ => return refuse(230001),
    };
    deliver(tenant, to, draft(chat, &body), &body).await
}

async fn reply(State(tenant): State<Shared>, Path(id): Path<String>, Json(body): Json<Value>) -> Response {
    let parent = tenant.lock().unwrap().find(&json!(id)).filter(|parent| parent["deleted"] == false).cloned();
    let Some(parent) = parent else { return refuse(230011) };
    let draft = draft(parent["chat_id"].as_str().unwrap(), &body);
    let draft = if body["reply_in_thread"] == true { draft.in_topic(&id) } else { draft.replying_to(&id) };
    deliver(tenant, &id, draft, &body).await
}

fn draft(chat: &str, body: &Value) -> Draft {
    Draft::new(chat, APP_ID, body["msg_type"].as_str().unwrap(), body["content"].as_str().unwrap())
}

async fn deliver(tenant: Shared, to: &str, draft: Draft, body: &Value) -> Response {
    let (message, mishap) = {
        let (mut tenant, uuid) = (tenant.lock().unwrap(), body["uuid"].as_str());
        if let Some(earlier) = uuid.and_then(|uuid| tenant.uuids.get(uuid)) {
            return data(earlier.clone());
        }
        if body.to_string().len() > if body["msg_type"] == "text" { 150_000 } else { 30_000 } {
            return refuse(230025);
        }
        let mishap = tenant.mishaps.pop_front();
        if let Some(Mishap::Code(code)) = mishap {
            return refuse(code);
        }
        let message = tenant.add(draft);
        tenant.uuids.extend(uuid.map(|uuid| (uuid.to_owned(), message.clone())));
        let content: Value = serde_json::from_str(body["content"].as_str().unwrap()).unwrap();
        tenant.sent.push(Reply {
            id: message["message_id"].as_str().unwrap().to_owned(),
            to: to.to_owned(),
            in_topic: message.get("thread_id").is_some(),
            text: content["text"].as_str().unwrap_or_default().to_owned(),
            content,
        });
        (message, mishap)
    };
    match mishap {
        Some(Mishap::BadGateway) => StatusCode::BAD_GATEWAY.into_response(),
        Some(Mishap::Hang) => std::future::pending().await,
        _ => data(message),
    }
}

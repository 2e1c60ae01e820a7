//! The dashboard's pages. Maud escapes every value, and the content security policy allows no inline code.

mod activity;
mod change;
mod chat;
mod events;
mod findings;
mod frame;
mod memory;
mod overview;
mod parts;
mod plan;
mod policies;
mod schedules;
pub mod sign_in;
mod spending;
mod steps;
mod task;
mod tasks;
mod words;

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use axum::routing::{get, post};
use protocol::Blob;

pub use frame::trouble;

use crate::App;

const STYLE: &str = include_str!("../assets/style.css");
const ICON: &str = include_str!("../assets/icon.svg");
const SCRIPT: &str = include_str!("../assets/app.js");

pub fn routes() -> Router<App> {
    let asset = |kind: &'static str, content: &'static str| {
        get(async move || {
            ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "private, max-age=31536000, immutable")], content)
        })
    };
    Router::new()
        .route("/", get(overview::page))
        .route("/tasks", get(tasks::page))
        .route("/tasks/{id}", get(task::page))
        .route("/tasks/{id}/context", get(steps::context))
        .route("/events", get(events::page))
        .route("/policies", get(policies::list))
        .route("/policies/{name}", get(policies::page))
        .route("/findings", get(findings::page))
        .route("/memory", get(memory::page))
        .route("/schedules", get(schedules::page))
        .route("/chat", get(chat::page))
        .route("/activity", get(activity::page))
        .route("/assets/style.css", asset("text/css; charset=utf-8", STYLE))
        .route("/assets/app.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/assets/icon.svg", asset("image/svg+xml", ICON))
}

/// Those that an operator's record should hold.
pub fn actions() -> Router<App> {
    Router::new().route("/policies/{name}/replay", post(policies::replay))
}

pub fn is_wanted(headers: &HeaderMap) -> bool {
    crate::access::header(headers, ACCEPT.as_str()).is_some_and(|accept| accept.contains("text/html"))
}

pub async fn confine(mut response: Response) -> Response {
    // The sign-in page holds its style, since it may load nothing.
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        let style =
            Blob(ring::digest::digest(&ring::digest::SHA256, STYLE.as_bytes()).as_ref().to_vec()).base64();
        format!(
            "default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{style}'; img-src 'self' data:; connect-src 'self'; \
             form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
        )
    });
    let headers = response.headers_mut();
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

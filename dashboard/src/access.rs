use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use protocol::Secret;

pub async fn require_token(State(token): State<Secret>, request: Request, next: Next) -> Response {
    let credentials =
        request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    if credentials.is_some_and(|(scheme, offered)| {
        scheme.eq_ignore_ascii_case("bearer") && token.matches(offered.trim())
    }) {
        return next.run(request).await;
    }
    let help = "send `Authorization: Bearer` with TOMTE_TOKEN, or else with the file `token` in data_dir";
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], help).into_response()
}

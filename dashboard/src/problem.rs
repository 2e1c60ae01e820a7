//! Errors, as RFC 9457 problem details.

use axum::body::{Body, to_bytes};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub struct Problem(pub StatusCode, pub &'static str);

impl Problem {
    pub const NO_TASK: Self = Self(StatusCode::NOT_FOUND, "there is no such task");
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("cannot answer a request: {error:#}");
        Self(StatusCode::SERVICE_UNAVAILABLE, "the store did not answer; the log says why")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// Handlers and axum's own extractors all refuse in plain text; this gives them one shape.
pub async fn as_problem_details(response: Response) -> Response {
    if response.status().as_u16() < 400 {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let detail = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let problem = json!({
        "status": head.status.as_u16(),
        "title": head.status.canonical_reason(),
        "detail": String::from_utf8_lossy(&detail),
    });
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    Response::from_parts(head, Body::from(problem.to_string()))
}

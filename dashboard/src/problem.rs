//! Errors, as RFC 9457 problem details.

use std::borrow::Cow;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::access::header;
use crate::pages;

pub struct Problem(StatusCode, Cow<'static, str>);

impl Problem {
    pub const NO_TASK: Self = Self(StatusCode::NOT_FOUND, Cow::Borrowed("there is no such task"));
    pub const NO_EVENT: Self = Self(StatusCode::NOT_FOUND, Cow::Borrowed("there is no such event"));

    pub fn new(status: StatusCode, detail: impl Into<Cow<'static, str>>) -> Self {
        Self(status, detail.into())
    }

    pub fn invalid(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("cannot answer a request: {error:#}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the store did not answer; the log says why")
    }
}

impl aide::OperationOutput for Problem {
    type Inner = ();
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// Handlers and axum's own extractors all refuse in plain text; this gives them one shape, or a page for a browser.
pub async fn as_problem_details(request: Request, next: Next) -> Response {
    let browser = pages::is_wanted(request.headers()).then(|| request.headers().clone());
    let response = next.run(request).await;
    let is_page =
        header(response.headers(), CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with("text/html"));
    if response.status().as_u16() < 400 || is_page {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let detail = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let detail = protocol::secrets::mask(&String::from_utf8_lossy(&detail)).into_owned();
    let (kind, body) = match browser {
        Some(headers) => {
            ("text/html; charset=utf-8", pages::trouble(&headers, head.status, &detail).into_string())
        }
        None => {
            let problem = json!({"status": head.status.as_u16(), "title": head.status.canonical_reason(), "detail": detail});
            ("application/problem+json", problem.to_string())
        }
    };
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    Response::from_parts(head, Body::from(body))
}

//! Records each action of an operator before it is taken, and takes it once for each idempotency key.

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use protocol::secrets::mask;
use protocol::text::clip;
use protocol::{Time, digest};
use store::{Action, Store};

use crate::access::Caller;
use crate::problem::Problem;

const LARGEST_BODY: usize = 1 << 20;
const LONGEST_KEPT: usize = 2000;

pub async fn record(State(store): State<Store>, request: Request, next: Next) -> Result<Response, Problem> {
    if request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    let (head, body) = request.into_parts();
    let body = to_bytes(body, LARGEST_BODY)
        .await
        .map_err(|_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "a body may have 1 MiB"))?;
    let browser = head.extensions.get::<Caller>().is_some_and(|caller| caller.browser);
    // A memory's words must be nowhere once it is forgotten.
    let is_memory = head.uri.path().starts_with("/api/v1/memory");
    let request = if is_memory { digest(&body).into() } else { String::from_utf8_lossy(&body) };
    let action = Action {
        at: Time::now(),
        via: if browser { "dashboard" } else { "token" }.to_owned(),
        path: clip(&head.uri.to_string(), LONGEST_KEPT).into_owned(),
        request: clip(&mask(&request), LONGEST_KEPT).into_owned(),
        ..Action::default()
    };
    let mut tx = store.begin().await?;
    let seq =
        match tx.begin_action(&action, head.headers.get("idempotency-key").map(digest).as_deref()).await? {
            Ok(seq) => seq,
            Err(earlier) => return again(&action, earlier),
        };
    tx.commit().await?;
    // In a task of its own, so that a caller who hangs up leaves no action half taken.
    let taken = tokio::spawn(take(store, seq, Request::from_parts(head, body.into()), next));
    Ok(taken.await.map_err(anyhow::Error::from)??)
}

async fn take(store: Store, seq: i64, request: Request, next: Next) -> anyhow::Result<Response> {
    let (head, body) = next.run(request).await.into_parts();
    let body = to_bytes(body, usize::MAX).await?;
    let mut tx = store.begin().await?;
    tx.end_action(seq, head.status.as_u16(), &String::from_utf8_lossy(&body)).await?;
    tx.commit().await?;
    Ok(Response::from_parts(head, Body::from(body)))
}

fn again(action: &Action, earlier: Action) -> Result<Response, Problem> {
    if (&earlier.path, &earlier.request) != (&action.path, &action.request) {
        return Err(Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "this Idempotency-Key was used for another request",
        ));
    }
    let status = earlier.status.and_then(|status| StatusCode::from_u16(status.try_into().ok()?).ok());
    let status = status.ok_or(Problem::new(
        StatusCode::CONFLICT,
        "the first request with this Idempotency-Key has not finished",
    ))?;
    Ok((status, [(CONTENT_TYPE, "application/json")], earlier.response.unwrap_or_default()).into_response())
}

//! `POST /hooks/mail`: one raw message, from a mail server's pipe or a relay.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::StreamExt;

use super::Mail;
use super::receive::{HEAD, LARGEST_MESSAGE, TOO_LARGE};
use crate::intake::NotStored;

/// A delivery is the only evidence that the relay works.
const LONGEST_SILENCE: Duration = Duration::from_secs(7 * 86_400);

pub fn routes(mail: Arc<Mail>) -> aide::axum::ApiRouter {
    Router::new().route("/hooks/mail", post(receive)).with_state(mail).into()
}

async fn receive(State(mail): State<Arc<Mail>>, body: Body) -> Result<Response, NotStored> {
    let most = if body.size_hint().lower() > LARGEST_MESSAGE as u64 { HEAD } else { LARGEST_MESSAGE };
    let (mut chunks, mut raw) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let Ok(chunk) = chunk else {
            return Ok((StatusCode::BAD_REQUEST, "the message was cut short\n").into_response());
        };
        raw.extend_from_slice(&chunk);
        if raw.len() > most {
            mail.set_aside(&raw, TOO_LARGE).await?;
            return Ok((StatusCode::PAYLOAD_TOO_LARGE, format!("{TOO_LARGE}\n")).into_response());
        }
    }
    if raw.is_empty() {
        return Ok((StatusCode::BAD_REQUEST, "the body must be one raw message\n").into_response());
    }
    mail.receive(raw).await?;
    if mail.mailbox.is_none() {
        mail.inlet.works("hook", LONGEST_SILENCE);
    }
    Ok(StatusCode::ACCEPTED.into_response())
}

//! One attempt at a call.

use std::time::{Duration, SystemTime};

use eventsource_stream::Eventsource;
use futures::StreamExt;
use protocol::text::one_line;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde_json::Value;

use crate::wire::{self, Answer};
use crate::{Model, Protocol};

/// About how many bytes of a streamed event are not the model's words.
const ENVELOPE: usize = 250;
const LARGEST_ANSWER: usize = 64 << 20;

pub enum Fault {
    /// Worth another try at once. `billed` if the provider had begun to answer.
    Passing {
        why: String,
        retry_after: Duration,
        billed: bool,
    },
    /// Needs time or a person: a bad key, an empty account, a provider that hangs.
    Lasting(String),
    Rejected(String),
}

pub const TIMED_OUT: &str = "no answer within the time limit";

pub async fn attempt(
    http: &reqwest::Client,
    model: &Model,
    request: &wire::Request,
    output: &mut u64,
) -> Result<Answer, Fault> {
    let mut post =
        http.post(&request.url).header(CONTENT_TYPE, "application/json").body(request.body.clone());
    if model.settings.protocol == Protocol::Anthropic {
        post = post.header("anthropic-version", "2023-06-01");
    }
    if let Some(key) = &model.key {
        post = match model.settings.protocol {
            Protocol::Openai | Protocol::OpenaiResponses => post.bearer_auth(key.expose()),
            Protocol::Anthropic => post.header("x-api-key", key.expose()),
            Protocol::Gemini => post.header("x-goog-api-key", key.expose()),
        };
    }
    let tidy =
        |text: &str| one_line(&model.key.as_ref().map_or_else(|| text.to_owned(), |key| key.mask(text)), 400);
    let passing = |error: anyhow::Error, billed| Fault::Passing {
        why: tidy(&format!("{error:#}")),
        retry_after: Duration::ZERO,
        billed,
    };
    let exchange = async {
        let response = post.send().await.map_err(|error| passing(error.without_url().into(), false))?;
        if response.status().is_success() {
            // Vectors are not billed as output.
            let output = if request.embeds { &mut 0 } else { output };
            return read(wire::decoder(model.settings.protocol, request), response, output)
                .await
                .map_err(|error| passing(error, true));
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Err(refusal(status, &headers, &tidy(&response.text().await.unwrap_or_default()), SystemTime::now()))
    };
    let limit = model.settings.timeout.unwrap_or(Duration::MAX);
    tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| Err(Fault::Lasting(TIMED_OUT.to_owned())))
}

async fn read(
    mut decoder: Box<dyn wire::Decoder>,
    response: reqwest::Response,
    output: &mut u64,
) -> anyhow::Result<Answer> {
    let mut feed = |data: &[u8]| {
        let value: Value = serde_json::from_slice(data)?;
        anyhow::ensure!(value["error"].is_null(), "the provider reported {}", value["error"]);
        *output += 1 + (data.len().saturating_sub(ENVELOPE) / crate::meter::BYTES_PER_TOKEN) as u64;
        decoder.feed(value)
    };
    let streamed = response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let mut size = 0;
    let mut bytes = response.bytes_stream().map(|chunk| {
        let chunk = chunk.map_err(reqwest::Error::without_url)?;
        size += chunk.len();
        anyhow::ensure!(size <= LARGEST_ANSWER, "the answer is too large");
        Ok(chunk)
    });
    let mut whole = !streamed;
    if streamed {
        let mut events = bytes.eventsource();
        while let Some(event) = events.next().await {
            match event.map_err(|error| anyhow::anyhow!("{error}"))?.data.trim() {
                "[DONE]" => {
                    whole = true;
                    break;
                }
                "" => {}
                data => feed(data.as_bytes())?,
            }
        }
    } else {
        let mut body = Vec::new();
        while let Some(chunk) = bytes.next().await {
            body.extend_from_slice(&chunk?);
        }
        feed(&body)?;
    }
    if whole {
        decoder.whole();
    }
    decoder.finish().ok_or_else(|| anyhow::anyhow!("the answer broke off"))
}

fn refusal(status: u16, headers: &HeaderMap, body: &str, now: SystemTime) -> Fault {
    let why = format!("HTTP {status}: {body}");
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    // Some providers report a bad key or an empty account under a status that means something else.
    let account = ["insufficient_quota", "API_KEY_INVALID", "API key not valid", "credit balance"];
    match status {
        _ if account.iter().any(|sign| body.contains(sign)) => Fault::Lasting(why),
        400 | 413 | 422 => Fault::Rejected(why),
        408 | 409 | 429 | 500.. if header("x-should-retry") != Some("false") => {
            let retry_after = header("retry-after").and_then(|value| pause(value, now)).unwrap_or_default();
            Fault::Passing { why, retry_after, billed: false }
        }
        _ => Fault::Lasting(why),
    }
}

/// `Retry-After` is seconds or a date.
fn pause(value: &str, now: SystemTime) -> Option<Duration> {
    let pause = match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(now).ok()?,
    };
    Some(pause.min(Duration::from_secs(3600)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(status: u16, retry_after: Option<&str>, body: &str) -> String {
        let headers = retry_after
            .iter()
            .map(|value| ("retry-after".parse().unwrap(), value.parse().unwrap()))
            .collect();
        match refusal(status, &headers, body, SystemTime::UNIX_EPOCH) {
            Fault::Passing { retry_after, .. } => format!("retry in {retry_after:?}"),
            Fault::Lasting(_) => "lasting".to_owned(),
            Fault::Rejected(_) => "rejected".to_owned(),
        }
    }

    #[test]
    fn refusals_are_sorted_by_what_can_help() {
        assert_eq!(check(429, Some("1.5"), ""), "retry in 1.5s");
        assert_eq!(check(529, Some("Thu, 01 Jan 1970 00:00:07 GMT"), ""), "retry in 7s");
        assert_eq!(check(503, Some("-1"), ""), "retry in 0ns");
        assert_eq!(check(429, None, r#"{"code":"insufficient_quota"}"#), "lasting");
        assert_eq!(check(400, None, "API key not valid"), "lasting");
        assert_eq!(check(402, None, ""), "lasting");
        assert_eq!(check(400, None, "context too long"), "rejected");
    }
}

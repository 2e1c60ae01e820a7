//! The long connection: opening it, pinging, acknowledging, and opening it again.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{SinkExt, StreamExt};
use prost::Message as _;
use protocol::Time;
use protocol::text::one_line;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use url::Url;

use super::api::Error;
use super::frame::{DATA, Frame, LARGEST_EVENT, Parts};
use super::{Feishu, text_at};

const CONNECTION: &str = "connection";
const TIMEOUT: Duration = Duration::from_secs(20);
/// Allowed on top of two silent intervals, for a slow network.
const SLACK: Duration = Duration::from_secs(3);

type Socket = WebSocketStream<reqwest::Upgraded>;

/// Feishu's `ClientConfig`.
struct Timing {
    ping: Duration,
    /// The first try after a loss waits a random part of this.
    first_retry: Duration,
    longest_retry: Duration,
}

impl Timing {
    fn update(&mut self, config: &Value) {
        let fields = [
            ("PingInterval", &mut self.ping),
            ("ReconnectNonce", &mut self.first_retry),
            ("ReconnectInterval", &mut self.longest_retry),
        ];
        for (name, field) in fields {
            *field =
                config[name].as_u64().map_or(*field, |seconds| Duration::from_secs(seconds.clamp(1, 600)));
        }
    }

    fn silence(&self) -> Duration {
        self.ping * 2 + SLACK
    }

    fn retry(&self, failures: u32) -> Duration {
        match failures {
            0 => self.first_retry.mul_f64(fastrand::f64()),
            _ => Duration::from_secs(1 << failures.min(10))
                .min(self.longest_retry)
                .mul_f64(0.5 + fastrand::f64() / 2.0),
        }
    }
}

impl Feishu {
    /// It never gives up: what the vendor calls fatal is mended in its console, with Tomte running.
    pub(super) async fn stay_connected(&self) {
        let [ping, first_retry, longest_retry] = [120, 30, 120].map(Duration::from_secs);
        let (mut timing, mut failures) = (Timing { ping, first_retry, longest_retry }, 0u32);
        loop {
            let Err(why) = self.converse(&mut timing).await;
            self.inlet.fails(CONNECTION, why);
            failures =
                if self.connected.swap(false, Ordering::Relaxed) { 0 } else { failures.saturating_add(1) };
            sleep(timing.retry(failures)).await;
        }
    }

    async fn converse(&self, timing: &mut Timing) -> Result<Infallible> {
        let (mut socket, service) = self.open(timing).await?;
        let (mut parts, mut heard_at, mut ping_at) = (Parts::default(), Instant::now(), Instant::now());
        let mut deaf = std::pin::pin!(self.deaf.notified());
        loop {
            let message = tokio::select! {
                biased;
                () = &mut deaf => bail!("it answered pings but missed messages"),
                () = sleep_until(ping_at) => {
                    ping_at = Instant::now() + timing.ping;
                    write(&mut socket, &Frame::ping(service)).await?;
                    continue;
                }
                message = socket.next() => message.context("Feishu closed it")??,
                () = sleep_until(heard_at + timing.silence()) => bail!("two pings went unanswered"),
            };
            let Message::Binary(bytes) = message else { continue };
            let Ok(frame) = Frame::decode(bytes) else {
                tracing::warn!("Feishu sent a frame that cannot be read");
                continue;
            };
            heard_at = Instant::now();
            if frame.header("type") == "pong" {
                timing.update(&serde_json::from_slice(frame.payload()).unwrap_or_default());
                ping_at = ping_at.min(heard_at + timing.ping);
            }
            self.inlet.works(CONNECTION, timing.silence());
            if !self.connected.swap(true, Ordering::Relaxed) {
                self.gap.notify_one();
            }
            if frame.method == DATA
                && let Some(answer) = self.answer(&frame, &mut parts).await
            {
                write(&mut socket, &frame.acknowledgement(&answer, heard_at.elapsed())).await?;
            }
        }
    }

    /// Nothing while an event still lacks parts. Any code but 200 has it pushed again.
    async fn answer(&self, frame: &Frame, parts: &mut Parts) -> Option<Value> {
        let payload = match parts.add(frame, Time::now()) {
            Ok(payload) => payload?,
            Err(why) => {
                tracing::warn!("an event from Feishu is refused: {why}");
                return Some(json!({"code": 500}));
            }
        };
        let stored = match serde_json::from_slice(&payload) {
            Ok(envelope) => self.receive(&envelope).await,
            Err(error) => {
                let why = format!("its payload is not JSON: {error}");
                self.inlet.set_aside(&protocol::digest(&payload), "", &why).await.map(|_| None)
            }
        };
        Some(match stored {
            Ok(None) => json!({"code": 200}),
            Ok(Some(data)) => json!({"code": 200, "data": BASE64_STANDARD.encode(data.to_string())}),
            Err(_) => json!({"code": 500}),
        })
    }

    /// Through the HTTP client, which knows the proxies and the certificate authorities.
    async fn open(&self, timing: &mut Timing) -> Result<(Socket, i32)> {
        let endpoint = self.api.endpoint().await?;
        timing.update(&endpoint["data"]["ClientConfig"]);
        let url = text_at(&endpoint, "/data/URL").strip_prefix("ws").map(|rest| format!("http{rest}"));
        let url = url.and_then(|url| Url::parse(&url).ok()).context("Feishu gave no WebSocket address")?;
        let service =
            url.query_pairs().find(|(name, _)| name == "service_id").and_then(|(_, id)| id.parse().ok());

        let key = generate_key();
        let request = (self.api.http.get(url).header("connection", "Upgrade").header("upgrade", "websocket"))
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", &key);
        let response =
            timeout(TIMEOUT, request.send()).await.context("the upgrade timed out")?.map_err(Error::from)?;
        let header = |name: &str| {
            response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
        };
        ensure!(
            response.status() == 101 && header("sec-websocket-accept") == derive_accept_key(key.as_bytes()),
            "Feishu refused the upgrade with {} {}",
            response.status(),
            one_line(
                &["handshake-status", "handshake-autherrcode", "handshake-msg"].map(header).join(" "),
                200
            )
        );
        let largest = Some(2 * LARGEST_EVENT);
        let config = WebSocketConfig::default().max_message_size(largest).max_frame_size(largest);
        let stream = response.upgrade().await.map_err(Error::from)?;
        Ok((Socket::from_raw_socket(stream, Role::Client, Some(config)).await, service.unwrap_or(0)))
    }
}

async fn write(socket: &mut Socket, frame: &Frame) -> Result<()> {
    let sent = timeout(TIMEOUT, socket.send(Message::binary(frame.encode_to_vec()))).await;
    Ok(sent.context("Feishu stopped reading")??)
}

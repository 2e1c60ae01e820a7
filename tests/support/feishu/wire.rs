//! The fake's long connection.

use std::collections::HashMap;

use axum::Json;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message as _;
use serde_json::{Value, json};

use super::{APP_ID, SECRET, Shared, TICKET};

const SERVICE: i32 = 7;

/// The required fields are optional here, so that one left out shows.
#[derive(Clone, PartialEq, prost::Message)]
struct Frame {
    #[prost(uint64, optional, tag = "1")]
    seq_id: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    log_id: Option<u64>,
    #[prost(int32, optional, tag = "3")]
    service: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    method: Option<i32>,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(bytes = "vec", optional, tag = "8")]
    payload: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

fn encode(method: i32, headers: &[(&str, &str)], payload: &[u8]) -> Vec<u8> {
    let headers =
        headers.iter().map(|&(key, value)| Header { key: key.into(), value: value.into() }).collect();
    let payload = Some(payload.to_vec());
    Frame { seq_id: Some(5), log_id: Some(6), service: Some(SERVICE), method: Some(method), headers, payload }
        .encode_to_vec()
}

pub fn data_frames(id: &str, payload: &[u8], parts: usize) -> Vec<Vec<u8>> {
    let chunks: Vec<_> = payload.chunks(payload.len().div_ceil(parts)).collect();
    let frame = |(seq, chunk): (usize, &&[u8])| {
        let (sum, seq) = (chunks.len().to_string(), seq.to_string());
        encode(
            1,
            &[("type", "event"), ("message_id", id), ("trace_id", id), ("sum", &sum), ("seq", &seq)],
            chunk,
        )
    };
    chunks.iter().enumerate().map(frame).collect()
}

fn config() -> Value {
    json!({"PingInterval": 2, "ReconnectCount": -1, "ReconnectInterval": 1, "ReconnectNonce": 1})
}

pub async fn endpoint(State(tenant): State<Shared>, Json(body): Json<Value>) -> Json<Value> {
    if body["AppID"] != APP_ID || body["AppSecret"] != SECRET {
        return Json(json!({"code": 1000040343, "msg": "internal error"}));
    }
    let (mut tenant, ticket) = (tenant.lock().unwrap(), format!("{TICKET}-{}", protocol::random_hex(4)));
    let url = format!(
        "{}/ws?device_id=1&service_id={SERVICE}&ticket={ticket}",
        tenant.url.replacen("http", "ws", 1)
    );
    tenant.tickets.push(ticket);
    Json(json!({"code": 0, "data": {"URL": url, "ClientConfig": config()}}))
}

/// A ticket works once.
pub async fn upgrade(
    State(tenant): State<Shared>,
    Query(query): Query<HashMap<String, String>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    if tenant.lock().unwrap().tickets.extract_if(.., |ticket| *ticket == query["ticket"]).count() == 0 {
        return (StatusCode::FORBIDDEN, [("handshake-status", "403"), ("handshake-msg", "stale")])
            .into_response();
    }
    upgrade.on_upgrade(|socket| converse(tenant, socket))
}

async fn converse(tenant: Shared, mut socket: WebSocket) {
    let (sender, mut outgoing) = tokio::sync::mpsc::unbounded_channel();
    {
        let mut tenant = tenant.lock().unwrap();
        (tenant.socket, tenant.connections) = (Some(sender), tenant.connections + 1);
    }
    loop {
        let frame = tokio::select! {
            frame = outgoing.recv() => if frame.is_some() { frame } else { return },
            message = socket.recv() => match message {
                Some(Ok(Message::Binary(bytes))) => hear(&tenant, &Frame::decode(bytes).unwrap()),
                Some(Ok(_)) => None,
                _ => break,
            },
        };
        if let Some(frame) = frame {
            socket.send(Message::binary(frame)).await.ok();
        }
    }
    drop(outgoing);
    tenant.lock().unwrap().socket.take_if(|sender| sender.is_closed());
}

/// Returns the pong, if one is due.
fn hear(tenant: &Shared, frame: &Frame) -> Option<Vec<u8>> {
    let header = |key: &str| frame.headers.iter().find(|header| header.key == key).unwrap().value.clone();
    let ids = (frame.seq_id, frame.log_id, frame.service, frame.method);
    if header("type") == "ping" {
        assert_eq!(ids, (Some(0), Some(0), Some(SERVICE), Some(0)));
        return (!tenant.lock().unwrap().mute)
            .then(|| encode(0, &[("type", "pong")], config().to_string().as_bytes()));
    }
    assert_eq!(ids, (Some(5), Some(6), Some(SERVICE), Some(1)));
    let mut answer: Value = serde_json::from_slice(frame.payload()).unwrap();
    if let Some(data) = answer["data"].as_str() {
        answer["data"] = serde_json::from_slice(&BASE64_STANDARD.decode(data).unwrap()).unwrap();
    }
    answer["biz_rt"] = json!(header("biz_rt").parse::<u64>().unwrap());
    tenant.lock().unwrap().acknowledgements.insert(header("message_id"), answer);
    None
}

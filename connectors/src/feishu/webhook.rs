//! Webhooks: plain with a token, or encrypted and signed.

use std::sync::Arc;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockDecryptMut, KeyIvInit};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use protocol::Secret;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::frame::LARGEST_EVENT;
use super::{Feishu, text_at};

pub struct Keys {
    pub token: Secret,
    pub encrypt: Option<Secret>,
}

pub fn hooks(feishu: Arc<Feishu>) -> Router {
    Router::new()
        .route("/hooks/feishu", post(receive))
        .layer(DefaultBodyLimit::max(LARGEST_EVENT))
        .with_state(feishu)
}

async fn receive(State(feishu): State<Arc<Feishu>>, headers: HeaderMap, body: Bytes) -> Response {
    let Some(keys) = &feishu.keys else {
        return (StatusCode::NOT_FOUND, "feishu.transport is not \"webhook\"\n").into_response();
    };
    // One answer for every cause, or it would tell a forger when their padding is right.
    let Some(envelope) = keys.open(&headers, &body) else {
        let why = "the verification token, the encryption or the signature does not match\n";
        return (StatusCode::UNAUTHORIZED, why).into_response();
    };
    if is_challenge(&envelope) {
        return Json(json!({"challenge": envelope["challenge"]})).into_response();
    }
    feishu.receive(&envelope).await.map(|answer| Json(answer.unwrap_or_else(|| json!({})))).into_response()
}

impl Keys {
    /// The envelope, if Feishu sent it.
    pub fn open(&self, headers: &HeaderMap, body: &[u8]) -> Option<Value> {
        let mut envelope: Value = serde_json::from_slice(body).ok()?;
        if let Some(key) = &self.encrypt {
            envelope = serde_json::from_slice(&decrypt(key, text_at(&envelope, "/encrypt"))?).ok()?;
            // Feishu does not sign its challenge.
            if !is_challenge(&envelope) && !is_signed(key, headers, body) {
                return None;
            }
        }
        let token = envelope.pointer("/header/token").or(envelope.get("token"))?.as_str()?;
        self.token.matches(token).then_some(envelope)
    }
}

fn is_challenge(envelope: &Value) -> bool {
    envelope["type"] == "url_verification"
}

/// A plain hash with the key inside, not an HMAC. Its time is not checked: retries come hours
/// late, and a replay is a duplicate.
fn is_signed(key: &Secret, headers: &HeaderMap, body: &[u8]) -> bool {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let head = [header("x-lark-request-timestamp"), header("x-lark-request-nonce"), key.expose()].concat();
    let signature = hex::encode(digest(&SHA256, &[head.as_bytes(), body].concat()));
    Secret::new(&signature).matches(header("x-lark-signature"))
}

pub fn decrypt(key: &Secret, encrypted: &str) -> Option<Vec<u8>> {
    let bytes = BASE64_STANDARD.decode(encrypted).ok()?;
    let (iv, blocks) = bytes.split_at_checked(16)?;
    let key = digest(&SHA256, key.expose().as_bytes());
    cbc::Decryptor::<aes::Aes256>::new_from_slices(key.as_ref(), iv)
        .ok()?
        .decrypt_padded_vec_mut::<Pkcs7>(blocks)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vendors_example_decrypts() {
        let example = "P37w+VZImNgPEO1RBhJ6RtKl7n6zymIbEG1pReEzghk=";
        assert_eq!(decrypt(&Secret::new("test key"), example).unwrap(), b"hello world");
        assert_eq!(decrypt(&Secret::new("other key"), example), None);
    }
}

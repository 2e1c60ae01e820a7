//! Webhooks as Feishu sends them.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockEncryptMut, KeyIvInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::support::tomte::Tomte;

pub const TOKEN: &str = "verification-token";
pub const KEY: &str = "encrypt-key";

pub struct Webhook {
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Webhook {
    pub fn plain(envelope: &Value) -> Self {
        Self { headers: Vec::new(), body: envelope.to_string() }
    }

    pub fn encrypted(envelope: &Value) -> Self {
        let iv = protocol::random_hex(8).into_bytes();
        let cipher =
            cbc::Encryptor::<aes::Aes256>::new_from_slices(digest(&SHA256, KEY.as_bytes()).as_ref(), &iv);
        let blocks = cipher.unwrap().encrypt_padded_vec_mut::<Pkcs7>(envelope.to_string().as_bytes());
        Self::plain(&json!({"encrypt": BASE64_STANDARD.encode([iv, blocks].concat())}))
    }

    pub fn signed(self, key: &str) -> Self {
        let signature = hex::encode(digest(&SHA256, format!("1700000000nonce{key}{}", self.body).as_bytes()));
        let headers = vec![
            ("X-Lark-Request-Timestamp", "1700000000".to_owned()),
            ("X-Lark-Request-Nonce", "nonce".to_owned()),
            ("X-Lark-Signature", signature),
        ];
        Self { headers, ..self }
    }

    /// The status and the body of Tomte's answer.
    pub async fn deliver(self, tomte: &Tomte) -> (u16, String) {
        let mut request = tomte.request("POST", "/hooks/feishu").body(self.body);
        for (name, value) in self.headers {
            request = request.header(name, value);
        }
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }
}

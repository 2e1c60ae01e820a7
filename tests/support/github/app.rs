//! The fake's side of a GitHub App: it checks signatures, grants tokens, and asks git for them.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::support::{command, stdout};

pub const ID: u64 = 4242;

pub struct App {
    /// Each with its expiry. A test revokes them by clearing this.
    pub tokens: Vec<(String, Timestamp)>,
    /// Of its installation.
    pub permissions: Value,
    tokens_last: Duration,
    public_key: Vec<u8>,
}

impl App {
    /// With its private key, in the form that GitHub hands out.
    pub(super) fn new(tokens_last: Duration) -> (Self, String) {
        let script = "crypto.generateKeyPairSync('rsa', {modulusLength: 2048}).privateKey.export({type: 'pkcs1', format: 'pem'})";
        let pem = stdout(command("node").args(["-p", script]).output().unwrap());
        let key = PrivatePkcs1KeyDer::from_pem_slice(pem.as_bytes()).unwrap();
        let public_key = RsaKeyPair::from_der(key.secret_pkcs1_der()).unwrap().public().as_ref().to_vec();
        (Self { tokens: Vec::new(), permissions: json!({}), tokens_last, public_key }, pem)
    }

    pub(super) fn signed(&self, jwt: &str) -> bool {
        let [header, claims, signature] = jwt.split('.').collect::<Vec<_>>()[..] else { return false };
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
        let read = |part| serde_json::from_slice::<Value>(&decode(part)).unwrap();
        let ahead = |name: &str| read(claims)[name].as_i64().unwrap() - Timestamp::now().as_second();
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
        key.verify(format!("{header}.{claims}").as_bytes(), &decode(signature)).is_ok()
            && (read(header)["alg"] == "RS256" && read(claims)["iss"] == ID)
            && (ahead("iat") <= 0 && (1..=600).contains(&ahead("exp")))
    }

    pub(super) fn grant(&mut self) -> Value {
        let (token, expiry) =
            (format!("ghs_{}", protocol::random_hex(8)), Timestamp::now() + self.tokens_last);
        self.tokens.push((token.clone(), expiry));
        json!({"token": token, "expires_at": expiry})
    }

    pub(super) fn granted(&self, offered: &str) -> bool {
        self.tokens.iter().any(|(token, expiry)| token == offered && Timestamp::now() < *expiry)
    }

    /// Git's smart HTTP, from git's own CGI program.
    pub(super) fn serve_git(&self, repo: &Path, request: &Parts, body: &[u8]) -> Response {
        let header = |name| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
        let pair = BASE64_STANDARD.decode(header("authorization").trim_start_matches("Basic ")).unwrap();
        if !self.granted(String::from_utf8(pair).unwrap().trim_start_matches("x-access-token:")) {
            return axum::http::StatusCode::UNAUTHORIZED.into_response();
        }
        let mut backend = command("git");
        backend
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", repo)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "app"),
                ("REQUEST_METHOD", request.method.as_str()),
                ("PATH_INFO", &request.uri.path().replace("/acme/calc.git", "/.git")),
                ("QUERY_STRING", request.uri.query().unwrap_or_default()),
                ("CONTENT_TYPE", header("content-type")),
                ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ]);
        let mut backend = backend.spawn().unwrap();
        backend.stdin.take().unwrap().write_all(body).unwrap();
        let output = backend.wait_with_output().unwrap().stdout;
        let gap = output.windows(4).position(|four| four == b"\r\n\r\n").unwrap();
        let head = String::from_utf8_lossy(&output[..gap]);
        let kind = head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap();
        ([("content-type", kind)], output[gap + 4..].to_vec()).into_response()
    }
}

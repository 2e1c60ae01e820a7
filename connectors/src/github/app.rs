//! A GitHub App's credentials. A token lasts an hour, so it is checked at the moment of use.

mod installation;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::anyhow;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use http::Method;
use protocol::{Secret, Time};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::wire::{Error, Wire};

/// Long enough for a slow push.
const MARGIN: Duration = Duration::from_secs(600);

pub struct App {
    id: u64,
    key: RsaKeyPair,
    /// By repository, with its expiry.
    tokens: Mutex<HashMap<String, (Secret, Time)>>,
}

#[derive(Deserialize)]
struct Identity {
    slug: String,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
}

#[derive(Deserialize)]
struct Grant {
    token: String,
    expires_at: Time,
}

impl App {
    pub fn new(id: u64, pem: &Secret) -> anyhow::Result<Self> {
        let key = match PrivateKeyDer::from_pem_slice(pem.expose().as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        let key = key.ok_or_else(|| anyhow!("the GitHub App's private key is not an RSA key in PEM"))?;
        Ok(Self { id, key, tokens: Mutex::default() })
    }

    pub async fn login(&self, wire: &Wire) -> Result<String, Error> {
        let Identity { slug } = wire.send(&self.jwt()?, Method::GET, "/app", None).await?.read()?;
        Ok(format!("{slug}[bot]"))
    }

    /// Good for this repository alone.
    pub async fn token(&self, wire: &Wire, repo: &str) -> Result<Secret, Error> {
        let mut tokens = self.tokens.lock().await;
        if let Some((token, _)) = tokens.get(repo).filter(|(_, expiry)| Time::now() + MARGIN < *expiry) {
            return Ok(token.clone());
        }
        let jwt = self.jwt()?;
        let Installation { id } =
            wire.send(&jwt, Method::GET, &format!("/repos/{repo}/installation"), None).await?.read()?;
        let (path, scope) = (
            format!("/app/installations/{id}/access_tokens"),
            json!({"repositories": [repo.rsplit('/').next()]}),
        );
        let Grant { token, expires_at } = wire.send(&jwt, Method::POST, &path, Some(&scope)).await?.read()?;
        tokens.insert(repo.to_owned(), (Secret::new(&token), expires_at));
        Ok(Secret::new(&token))
    }

    pub async fn forget(&self, refused: &Secret) {
        self.tokens.lock().await.retain(|_, (token, _)| token.expose() != refused.expose());
    }

    /// Both times leave a minute for clocks that differ.
    fn jwt(&self) -> Result<Secret, Error> {
        let now = Time::now().0 / 1000;
        let parts = [
            json!({"alg": "RS256", "typ": "JWT"}),
            json!({"iss": self.id, "iat": now - 60, "exp": now + 540}),
        ];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| Error::Unsent("cannot sign with the App's private key".to_owned()))?;
        Ok(Secret::new(&format!("{signed}.{}", BASE64.encode(signature))))
    }
}

//! Credentials, and mistakes in the settings.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::remote;
use crate::support::nats::Nats;
use crate::support::repo::write;

const OPERATOR: u8 = 14 << 3;
const ACCOUNT: u8 = 0;
const USER: u8 = 20 << 3;
const SEED: u8 = 18 << 3;

/// An NKey.
struct Key {
    pair: Ed25519KeyPair,
    public: String,
    seed: String,
}

impl Key {
    fn new(kind: u8) -> Self {
        let seed = hex::decode(protocol::random_hex(32)).unwrap();
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).unwrap();
        let public = encode(&[&[kind][..], pair.public_key().as_ref()].concat());
        Self { pair, public, seed: encode(&[&[SEED | kind >> 5, kind << 3][..], &seed].concat()) }
    }

    fn vouch_for(&self, subject: &Self, mut nats: Value) -> String {
        nats["version"] = 2.into();
        let claims = json!({"iat": 1, "iss": self.public, "sub": subject.public, "nats": nats});
        let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(self.pair.sign(signed.as_bytes())))
    }
}

/// Base32, after a CRC-16.
fn encode(bytes: &[u8]) -> String {
    let shift = |crc: u16, _| if crc & 0x8000 == 0 { crc << 1 } else { (crc << 1) ^ 0x1021 };
    let crc = bytes.iter().fold(0, |crc, byte| (0..8).fold(crc ^ (u16::from(*byte) << 8), shift));
    let bits: String = bytes.iter().chain(&crc.to_le_bytes()).map(|byte| format!("{byte:08b}")).collect();
    let letter = |five: &[u8]| {
        let number = usize::from_str_radix(&format!("{:0<5}", str::from_utf8(five).unwrap()), 2).unwrap();
        char::from(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[number])
    };
    bits.as_bytes().chunks(5).map(letter).collect()
}

#[tokio::test]
async fn a_credentials_file_gets_a_runner_in_however_it_was_saved() {
    let [operator, system, account, user] = [OPERATOR, ACCOUNT, ACCOUNT, USER].map(Key::new);
    let limits = json!({"type": "account", "limits": {"subs": -1, "conn": -1, "data": -1, "payload": -1}});
    let [preloaded_system, preloaded] = [&system, &account]
        .map(|key| format!("{}: \"{}\"", key.public, operator.vouch_for(key, limits.clone())));
    let trusted = operator.vouch_for(&operator, json!({"type": "operator"}));
    let config = format!(
        "operator: \"{trusted}\"\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{\n{preloaded_system}\n{preloaded}\n}}",
        system.public
    );
    let nats = Nats::start_with(1, &config).await;
    let mut runner = remote("ana", &nats.url());
    assert!(runner.refusal_to_run().await.contains("authorization violation"));

    let jwt = account.vouch_for(&user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    let credentials = format!(
        "\u{feff}-----BEGIN NATS USER JWT-----\r\n{jwt}\r\n------END NATS USER JWT------\r\n\r\n\
         -----BEGIN USER NKEY SEED-----\r\n{}\r\n------END USER NKEY SEED------",
        user.seed
    );
    write(&runner.dir.join("ana.creds"), &credentials);
    runner.set("nats.credentials_file = 'ana.creds'").dial_out().await;
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_named() {
    let repo = |keys: &str| format!("repos = [{{ name = 'a', test = 'true', {keys} }}]");
    for (mistake, named) in [
        ("runner.name = 'Ana.*'".to_owned(), "must be 1 to 40 of a-z"),
        (repo("branch = 'main'"), "a needs a `url` or a `folder`"),
        (repo("folder = '.'"), "`runners` must name the one runner"),
        (repo("url = 'file:///a', runners = []"), "empty list of `runners`"),
        ("nats.user = 'ana'".to_owned(), "both a user and `password_env`"),
        ("nats = { user = 'ana', password_env = 'hunter2' }".to_owned(), "must name a variable that is set"),
        ("nats.cert_file = 'tomte.toml'".to_owned(), "both cert_file and key_file"),
        ("nats.ca_file = 'lost.pem'".to_owned(), "cannot read nats.ca_file"),
        ("nats.credentials_file = 'tomte.toml'".to_owned(), "does not hold a user's JWT and seed"),
    ] {
        let refusal = remote("ana", "nats://127.0.0.1:1").set(&mistake).refusal_to_run().await;
        assert!(refusal.contains(named) && !refusal.contains("hunter2"), "{mistake}: {refusal}");
    }
}

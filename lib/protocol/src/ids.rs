use std::fmt;
use std::sync::Arc;

use ring::rand::{SecureRandom, SystemRandom};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secrets::{self, MARKER};

/// Ten hex digits, so it is safe in a path, a branch name and a NATS subject.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct TaskId(String);

impl TaskId {
    pub fn random() -> Self {
        Self(random_hex(5))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for TaskId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        if id.len() == 10 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(Self(id))
        } else {
            Err(format!("{id:?} is not a task id"))
        }
    }
}

impl std::str::FromStr for TaskId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A credential. It cannot be printed or serialised by accident, and [`secrets::mask`] knows it.
#[derive(Clone)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(value: &str) -> Self {
        Self(secrets::remember(value.trim()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares digests, so that the time taken says nothing about the secret.
    pub fn matches(&self, offered: &str) -> bool {
        digest(self.expose()) == digest(offered)
    }

    /// For text that a service sent back, which may repeat the credential, however short it is.
    pub fn mask(&self, text: &str) -> String {
        text.replace(self.expose(), MARKER)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MARKER)
    }
}

/// Unpredictable, so good for credentials as well as ids.
pub fn random_hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    SystemRandom::new().fill(&mut buffer).expect("the system has a source of randomness");
    hex::encode(buffer)
}

/// The first 128 bits of SHA-256, in hex.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, content.as_ref()).as_ref()[..16])
}

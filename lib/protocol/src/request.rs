use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A typed question from one role to another.
pub trait Request: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Who answers it.
    const ROLE: &'static str;
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

macro_rules! requests {
    ($role:literal: $($request:ident -> $reply:ty),+ $(,)?) => {$(
        impl crate::Request for $request {
            const ROLE: &'static str = $role;
            const NAME: &'static str = stringify!($request);
            type Reply = $reply;
        }
    )+};
}
pub(crate) use requests;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    /// Trying again later may work.
    #[error("{0}")]
    Unavailable(String),
    /// The same request will fail the same way; the text says what to change.
    #[error("{0}")]
    Refused(String),
}

impl Failure {
    pub fn unavailable(error: impl std::fmt::Display) -> Self {
        Self::Unavailable(format!("{error:#}"))
    }

    pub fn refused(error: impl std::fmt::Display) -> Self {
        Self::Refused(format!("{error:#}"))
    }
}

/// Bytes that need not be text; base64 in JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blob(pub Vec<u8>);

impl Blob {
    pub fn base64(&self) -> String {
        BASE64_STANDARD.encode(&self.0)
    }

    pub fn from_base64(text: &str) -> Result<Self, base64::DecodeError> {
        BASE64_STANDARD.decode(text).map(Self)
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}

impl From<String> for Blob {
    fn from(text: String) -> Self {
        Self(text.into_bytes())
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.base64())
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_base64(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

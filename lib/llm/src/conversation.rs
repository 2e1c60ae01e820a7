//! A conversation, in no provider's terms.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Protocol;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    Assistant(Reply),
    Result { id: String, name: String, text: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// It stopped at the token limit, so its calls may be incomplete and must not run.
    pub truncated: bool,
    /// Input and output together.
    pub tokens: u64,
    pub protocol: Protocol,
    /// As the provider sent it, with thinking and signatures, to be sent back unchanged.
    pub verbatim: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Empty if the provider gave none.
    pub id: String,
    pub name: String,
    /// JSON, if the model got it right.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

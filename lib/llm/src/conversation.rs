//! A conversation, in no provider's terms.

use protocol::Attachment;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Protocol;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    /// Part of the user's turn.
    Picture(Picture),
    Assistant(Reply),
    Result {
        id: String,
        name: String,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    pub media_type: String,
    pub base64: String,
}

impl Picture {
    /// How many of one message's pictures a model is shown.
    pub const MOST: usize = 4;
    /// In base64 this is the 5 MB that the strictest provider takes.
    const LARGEST: usize = 3_750_000;

    /// The attachments that a model can be shown, each with its media type.
    pub fn among(attachments: &[Attachment]) -> impl Iterator<Item = (&Attachment, &String)> {
        attachments
            .iter()
            .filter(|file| file.size <= Self::LARGEST)
            .filter_map(|file| Some((file, file.image.as_ref()?)))
            .take(Self::MOST)
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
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
    /// The one model that may be sent `verbatim`. Absent in older journals, where it is the role's first.
    #[serde(default)]
    pub origin: Option<String>,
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

impl ToolCall {
    /// Its name and its arguments' values, without the JSON around them.
    pub fn plain(&self) -> String {
        let Ok(Value::Object(fields)) = serde_json::from_str(&self.arguments) else {
            return format!("{} {}", self.name, self.arguments);
        };
        let mut values: Vec<_> = fields.iter().collect();
        values.sort_by_key(|(name, _)| ["path", "old"].iter().position(|first| first == name).unwrap_or(2));
        let values: Vec<_> = values
            .iter()
            .map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            .collect();
        format!("{} {}", self.name, values.join("\n"))
    }
}

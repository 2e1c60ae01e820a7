//! Structured answers, checked by code.

use protocol::TaskId;
use protocol::secrets::mask;
use protocol::text::clip;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Call, Error, Llm, Message, Role};

const TRIES: usize = 3;

/// `system` has to describe the JSON too, for providers that cannot enforce `schema`.
pub struct Question<'a> {
    pub role: Role,
    pub task: Option<&'a TaskId>,
    pub system: &'a str,
    pub text: String,
    pub schema: Value,
}

/// The schema of an object whose fields are all required, as strict providers demand.
pub fn object(properties: Value) -> Value {
    let required: Vec<_> =
        properties.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

impl Llm {
    /// Asks until the answer parses and passes `check`, whose objections go back to the model.
    /// The model reads all of it masked, so what it quotes may hold the mask.
    pub async fn judge<A: DeserializeOwned, T>(
        &self,
        question: Question<'_>,
        check: impl Fn(A) -> Result<T, String>,
    ) -> Result<T, Error> {
        let Question { role, task, system, text, schema } = question;
        let system = &*mask(system);
        let mut messages = vec![Message::User(mask(&text).into_owned())];
        let mut objection = String::new();
        for _ in 0..TRIES {
            let reply = self
                .send(&Call { role, task, system, messages: &messages, tools: &[] }, Some(&schema))
                .await?;
            match parse(&reply.text).and_then(&check) {
                Ok(answer) => return Ok(answer),
                Err(fault) => objection = mask(&fault).into_owned(),
            }
            let said = mask(&reply.text);
            let (said, why) = (clip(&said, 1000), clip(&objection, 500));
            messages.push(Message::User(format!("You answered:\n{said}\n\nThat cannot be used: {why}\nAnswer again, with only the JSON object.")));
        }
        tracing::warn!("the {} model gave no usable answer", role.name());
        Err(Error::Malformed(objection))
    }
}

/// Some servers leave a model's thinking in its text.
pub(crate) fn without_thinking(text: &str) -> &str {
    match text.trim_start().strip_prefix("<think>") {
        Some(thought) => thought.split_once("</think>").map_or("", |(_, answer)| answer),
        None => text,
    }
}

/// Models wrap JSON in fences, prose and thinking.
fn parse<A: DeserializeOwned>(text: &str) -> Result<A, String> {
    let text = without_thinking(text);
    let start = text.find('{').ok_or("it holds no JSON object")?;
    A::deserialize(&mut serde_json::Deserializer::from_str(&text[start..])).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_found_in_fences_prose_and_thinking() {
        for text in [
            "{\"a\":1}",
            "```json\n{\"a\":1}\n```",
            "Sure: {\"a\":1} Done.",
            "<think>{\"a\":2}?</think>{\"a\":1}",
        ] {
            assert_eq!(parse(text), Ok(json!({"a": 1})), "{text}");
        }
        for text in ["", "no", "{\"a\":", "<think>{\"a\":1}"] {
            assert!(parse::<Value>(text).is_err(), "{text}");
        }
    }
}

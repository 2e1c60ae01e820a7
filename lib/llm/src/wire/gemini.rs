//! Google's Gemini.

use serde_json::{Value, json};

use super::{Answer, Decoder, Format, Tokens, append, count, extend_turn, items, string};
use crate::{Call, Message, Settings, Thinking, ToolCall};

pub fn request(settings: &Settings, call: &Call<'_>, format: Format<'_>) -> Value {
    let mut contents = Vec::new();
    for message in call.messages {
        let (role, parts) = match message {
            Message::User(text) => ("user", vec![json!({"text": text})]),
            Message::Picture(picture) => (
                "user",
                vec![json!({"inlineData": {"mimeType": picture.media_type, "data": picture.base64}})],
            ),
            Message::Assistant(reply) => ("model", items(&reply.verbatim).to_vec()),
            Message::Result { id, name, text } => {
                let mut response = json!({"name": name, "response": {"output": text}});
                if !id.is_empty() {
                    response["id"] = json!(id);
                }
                ("user", vec![json!({"functionResponse": response})])
            }
        };
        extend_turn(&mut contents, role, "parts", parts);
    }
    let mut config = json!({"maxOutputTokens": settings.max_output_tokens});
    match settings.thinking {
        None => {}
        Some(level) if settings.name.starts_with("gemini-2") => {
            config["thinkingConfig"] = json!({"thinkingBudget": level.budget()})
        }
        // Later models always think, and `low` is the least that all of them take.
        Some(Thinking::Off) => config["thinkingConfig"] = json!({"thinkingLevel": Thinking::Low}),
        Some(level) => config["thinkingConfig"] = json!({"thinkingLevel": level}),
    }
    if !matches!(format, Format::Free) {
        config["responseMimeType"] = json!("application/json");
    }
    if let Format::Schema(schema) = format {
        config["responseJsonSchema"] = schema.clone();
    }
    let mut body =
        json!({"systemInstruction": {"parts": [{"text": call.system}]}, "generationConfig": config});
    if !call.tools.is_empty() {
        let tool = |tool: &crate::Tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters});
        body["tools"] = json!([{"functionDeclarations": call.tools.iter().map(tool).collect::<Value>()}]);
    }
    body["contents"] = contents.into();
    body
}

#[derive(Default)]
pub struct Stream {
    parts: Vec<Value>,
    finish: Option<String>,
    usage: Value,
}

impl Decoder for Stream {
    fn feed(&mut self, mut chunk: Value) -> anyhow::Result<()> {
        if chunk["usageMetadata"].is_object() {
            self.usage = chunk["usageMetadata"].take();
        }
        let candidate = &chunk["candidates"][0];
        // A signature belongs to its part, so only parts that are nothing but text are joined.
        let plain = |part: &Value| {
            part.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key("text"))
        };
        for part in items(&candidate["content"]["parts"]) {
            match self.parts.last_mut() {
                Some(last) if plain(last) && plain(part) => append(last, "text", &part["text"]),
                _ if plain(part) && part["text"] == "" => {}
                _ => self.parts.push(part.clone()),
            }
        }
        if let Some(reason) =
            candidate["finishReason"].as_str().or(chunk["promptFeedback"]["blockReason"].as_str())
        {
            self.finish = Some(reason.to_owned());
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Option<Answer> {
        let Self { parts, finish, usage } = *self;
        let call = |call: &Value| ToolCall {
            id: string(&call["id"]),
            name: string(&call["name"]),
            arguments: call.get("args").map_or_else(|| "{}".to_owned(), Value::to_string),
        };
        Some(Answer {
            text: parts
                .iter()
                .filter(|part| part["thought"] != true)
                .map(|part| string(&part["text"]))
                .collect(),
            calls: parts.iter().filter_map(|part| part.get("functionCall")).map(call).collect(),
            truncated: finish? == "MAX_TOKENS",
            tokens: usage.get("promptTokenCount").map(|input| Tokens {
                input: count(input),
                cached: count(&usage["cachedContentTokenCount"]),
                written: 0,
                output: count(&usage["candidatesTokenCount"]) + count(&usage["thoughtsTokenCount"]),
            }),
            verbatim: parts.into(),
            vectors: Vec::new(),
        })
    }
}

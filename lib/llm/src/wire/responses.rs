//! OpenAI's Responses.

use serde_json::{Value, json};

use super::{Answer, Decoder, Format, Tokens, count, items, string};
use crate::{Call, Message, Settings, Thinking, ToolCall};

pub fn request(settings: &Settings, call: &Call<'_>, format: Format<'_>) -> Value {
    let mut input = Vec::new();
    for message in call.messages {
        match message {
            Message::User(text) => input.push(json!({"role": "user", "content": text})),
            Message::Picture(picture) => input.push(json!({"role": "user", "content": [{"type": "input_image", "image_url": picture.data_url()}]})),
            Message::Assistant(reply) => input.extend_from_slice(items(&reply.verbatim)),
            Message::Result { id, text, .. } => {
                input.push(json!({"type": "function_call_output", "call_id": id, "output": text}));
            }
        }
    }
    // Without `store: false` the provider keeps every transcript for a month.
    let mut body = json!({
        "model": settings.name, "stream": true, "store": false, "include": ["reasoning.encrypted_content"],
        "max_output_tokens": settings.max_output_tokens, "instructions": call.system,
    });
    match settings.thinking {
        None => {}
        Some(Thinking::Off) => body["reasoning"] = json!({"effort": "none"}),
        Some(level) => body["reasoning"] = json!({"effort": level}),
    }
    if !call.tools.is_empty() {
        let tool = |tool: &crate::Tool| json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false});
        body["tools"] = call.tools.iter().map(tool).collect();
    }
    if let Some(task) = call.task {
        body["prompt_cache_key"] = json!(task);
    }
    match format {
        Format::Schema(schema) => {
            body["text"] = json!({"format": {"type": "json_schema", "name": "answer", "strict": true, "schema": schema}});
        }
        Format::Json => body["text"] = json!({"format": {"type": "json_object"}}),
        Format::Free => {}
    }
    body["input"] = input.into();
    body
}

/// Only finished items are read: the pieces before them lack the encrypted reasoning.
#[derive(Default)]
pub struct Stream {
    done: Vec<Value>,
    response: Option<Value>,
}

impl Decoder for Stream {
    fn feed(&mut self, mut event: Value) -> anyhow::Result<()> {
        match event["type"].as_str() {
            Some("response.output_item.done") => self.done.push(event["item"].take()),
            Some("response.completed" | "response.incomplete") => {
                self.response = Some(event["response"].take())
            }
            Some("response.failed") => anyhow::bail!("the provider reported {}", event["response"]["error"]),
            Some("error") => anyhow::bail!("the provider reported {}", event["message"]),
            None if event["output"].is_array() => self.response = Some(event),
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Option<Answer> {
        let response = self.response?;
        let mut output = if self.done.is_empty() { items(&response["output"]).to_vec() } else { self.done };
        // Reasoning that led to nothing is refused when it is sent back.
        while output.last().is_some_and(|item| item["type"] == "reasoning") {
            output.pop();
        }
        let of = |kind: &'static str| output.iter().filter(move |item| item["type"] == kind);
        let usage = &response["usage"];
        Some(Answer {
            text: of("message")
                .flat_map(|item| items(&item["content"]))
                .map(|part| string(&part["text"]))
                .collect(),
            calls: of("function_call")
                .map(|item| ToolCall {
                    id: string(&item["call_id"]),
                    name: string(&item["name"]),
                    arguments: string(&item["arguments"]),
                })
                .collect(),
            truncated: response["status"] == "incomplete",
            tokens: usage.get("input_tokens").map(|input| Tokens {
                input: count(input),
                cached: count(&usage["input_tokens_details"]["cached_tokens"]),
                written: count(&usage["input_tokens_details"]["cache_write_tokens"]),
                output: count(&usage["output_tokens"]),
            }),
            verbatim: output.into(),
            vectors: Vec::new(),
        })
    }
}

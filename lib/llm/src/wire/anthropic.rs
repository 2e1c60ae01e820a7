//! Anthropic's Messages.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Answer, Decoder, Format, Tokens, append, count, extend_turn, items, string};
use crate::{Call, Message, Settings, Thinking, ToolCall};

pub fn request(settings: &Settings, call: &Call<'_>, format: Format<'_>) -> Value {
    let mut messages = Vec::new();
    for message in call.messages {
        let (role, blocks) = match message {
            Message::User(text) => ("user", vec![json!({"type": "text", "text": text})]),
            Message::Picture(picture) => {
                let source =
                    json!({"type": "base64", "media_type": picture.media_type, "data": picture.base64});
                ("user", vec![json!({"type": "image", "source": source})])
            }
            Message::Assistant(reply) => ("assistant", items(&reply.verbatim).to_vec()),
            Message::Result { id, text, .. } => {
                ("user", vec![json!({"type": "tool_result", "tool_use_id": id, "content": text})])
            }
        };
        extend_turn(&mut messages, role, "content", blocks);
    }
    let cached = json!({"type": "ephemeral"});
    let mut body = json!({
        "model": settings.name, "stream": true, "max_tokens": settings.max_output_tokens,
        "system": [{"type": "text", "text": call.system, "cache_control": cached}],
    });
    if !call.tools.is_empty() {
        let tool = |tool: &crate::Tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
        body["tools"] = call.tools.iter().map(tool).collect();
        // Writing to the cache costs extra, which pays only where the conversation goes on.
        if let Some(last) = messages.last_mut().and_then(|turn| turn["content"].as_array_mut()?.last_mut()) {
            last["cache_control"] = cached;
        }
    }
    let takes_budget =
        ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025"].iter().any(|old| settings.name.contains(old));
    match settings.thinking {
        None => {}
        Some(Thinking::Off) => body["thinking"] = json!({"type": "disabled"}),
        Some(level) if takes_budget => {
            body["thinking"] = json!({"type": "enabled", "budget_tokens": level.budget()})
        }
        Some(level) => {
            body["thinking"] = json!({"type": "adaptive"});
            body["output_config"]["effort"] = json!(level);
        }
    }
    if let Format::Schema(schema) = format {
        body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
    }
    body["messages"] = messages.into();
    body
}

#[derive(Default)]
pub struct Stream {
    blocks: BTreeMap<u64, Value>,
    stop: Option<String>,
    usage: Map<String, Value>,
}

impl Decoder for Stream {
    fn feed(&mut self, event: Value) -> anyhow::Result<()> {
        let index = count(&event["index"]);
        match event["type"].as_str() {
            Some("message") => {
                self.blocks = (0..)
                    .zip(items(&event["content"]).iter().filter(|block| block.is_object()).cloned())
                    .collect();
                self.note(&event, &event["usage"]);
            }
            Some("message_start") => self.note(&Value::Null, &event["message"]["usage"]),
            Some("message_delta") => self.note(&event["delta"], &event["usage"]),
            Some("content_block_start") if event["content_block"].is_object() => {
                self.blocks.insert(index, event["content_block"].clone());
            }
            Some("content_block_delta") => {
                if let Some(block) = self.blocks.get_mut(&index) {
                    for field in ["text", "thinking", "signature", "partial_json"] {
                        append(block, field, &event["delta"][field]);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Option<Answer> {
        let truncated = matches!(self.stop?.as_str(), "max_tokens" | "model_context_window_exceeded");
        let mut answer = Answer { truncated, ..Answer::default() };
        let mut blocks = Vec::new();
        for mut block in self.blocks.into_values() {
            if block["type"] == "tool_use" {
                let streamed = block.as_object_mut()?.remove("partial_json").filter(|json| json != "");
                let arguments = streamed.map_or_else(|| block["input"].to_string(), |json| string(&json));
                block["input"] = serde_json::from_str(&arguments)
                    .ok()
                    .filter(Value::is_object)
                    .unwrap_or_else(|| json!({}));
                answer.calls.push(ToolCall {
                    id: string(&block["id"]),
                    name: string(&block["name"]),
                    arguments,
                });
            } else if block["type"] == "text" {
                // The API refuses blank text, also when it wrote that itself.
                if string(&block["text"]).trim().is_empty() {
                    continue;
                }
                answer.text += &string(&block["text"]);
            } else if truncated && block["type"] == "thinking" && string(&block["signature"]).is_empty() {
                // Cut off before its signature, it would be refused.
                continue;
            }
            blocks.push(block);
        }
        answer.verbatim = blocks.into();
        let usage = Value::Object(self.usage);
        let [cached, written] =
            ["cache_read_input_tokens", "cache_creation_input_tokens"].map(|kind| count(&usage[kind]));
        answer.tokens = usage.get("input_tokens").map(|fresh| Tokens {
            input: count(fresh) + cached + written,
            cached,
            written,
            output: count(&usage["output_tokens"]),
        });
        Some(answer)
    }
}

impl Stream {
    fn note(&mut self, ending: &Value, usage: &Value) {
        if let Some(stop) = ending["stop_reason"].as_str() {
            self.stop = Some(stop.to_owned());
        }
        self.usage.extend(
            usage
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, n)| n.is_u64())
                .map(|(k, n)| (k.clone(), n.clone())),
        );
    }
}

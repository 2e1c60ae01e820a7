//! OpenAI's Chat Completions, which DeepSeek, llama.cpp and most others also speak.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Answer, Decoder, Format, Tokens, append, count, items, string};
use crate::{Call, Message, Settings, Thinking, ToolCall};

pub fn request(settings: &Settings, call: &Call<'_>, format: Format<'_>) -> Value {
    let mut messages = vec![json!({"role": "system", "content": call.system})];
    messages.extend(call.messages.iter().map(|message| match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Picture(picture) => json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": picture.data_url()}}]}),
        Message::Assistant(reply) => {
            let mut turn = reply.verbatim.clone();
            // With tools, DeepSeek wants the field back on every turn, even where it was empty.
            if settings.is_deepseek() {
                append(&mut turn, "reasoning_content", &"".into());
            }
            turn
        }
        Message::Result { id, text, .. } => json!({"role": "tool", "tool_call_id": id, "content": text}),
    }));
    let mut body = json!({"model": settings.name, "stream": true, "stream_options": {"include_usage": true}});
    let openai = [".openai.com", ".azure.com"].iter().any(|host| settings.base_url.contains(host));
    body[if openai { "max_completion_tokens" } else { "max_tokens" }] = json!(settings.max_output_tokens);
    match (settings.thinking, settings.is_deepseek()) {
        (None, _) => {}
        (Some(Thinking::Off), true) => body["thinking"] = json!({"type": "disabled"}),
        (Some(Thinking::Off), false) => body["reasoning_effort"] = json!("none"),
        (Some(Thinking::Medium), true) => body["reasoning_effort"] = json!(Thinking::High),
        (Some(level), _) => body["reasoning_effort"] = json!(level),
    }
    if !call.tools.is_empty() {
        body["tools"] = call.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    match format {
        Format::Schema(schema) => {
            body["response_format"] = json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}});
        }
        Format::Json => body["response_format"] = json!({"type": "json_object"}),
        Format::Free => {}
    }
    body["messages"] = messages.into();
    body
}

#[derive(Default)]
pub struct Stream {
    message: Map<String, Value>,
    calls: BTreeMap<u64, Value>,
    finish: Option<String>,
    usage: Value,
}

impl Decoder for Stream {
    fn feed(&mut self, mut chunk: Value) -> anyhow::Result<()> {
        if chunk["usage"].is_object() {
            self.usage = chunk["usage"].take();
        }
        let choice = &chunk["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        for (field, piece) in delta.as_object().into_iter().flatten().filter(|(_, piece)| !piece.is_null()) {
            match (field.as_str(), self.message.get_mut(field), piece) {
                ("role", ..) => {}
                ("tool_calls", ..) => items(piece).iter().for_each(|piece| self.add_call(piece)),
                (_, Some(Value::String(text)), Value::String(more)) => text.push_str(more),
                (_, Some(Value::Array(list)), Value::Array(more)) => list.extend_from_slice(more),
                _ => drop(self.message.insert(field.clone(), piece.clone())),
            }
        }
        match choice["finish_reason"].as_str() {
            Some(reason @ ("insufficient_system_resource" | "aborted" | "error")) => {
                anyhow::bail!("the answer ended: {reason}")
            }
            Some("") | None => {}
            Some(reason) => self.finish = Some(reason.to_owned()),
        }
        Ok(())
    }

    fn whole(&mut self) {
        if !self.message.is_empty() || !self.calls.is_empty() {
            self.finish.get_or_insert_default();
        }
    }

    fn finish(self: Box<Self>) -> Option<Answer> {
        let Self { message, calls, finish, usage } = *self;
        let mut verbatim = Value::Object(message);
        verbatim["role"] = "assistant".into();
        append(&mut verbatim, "content", &"".into());
        let (mut sent_back, mut parsed) = (Vec::new(), Vec::new());
        for mut call in calls.into_values() {
            let arguments = string(&call["function"]["arguments"]);
            // Servers refuse a history that holds broken arguments.
            if !serde_json::from_str(&arguments).is_ok_and(|arguments: Value| arguments.is_object()) {
                call["function"]["arguments"] = "{}".into();
            }
            parsed.push(ToolCall {
                id: string(&call["id"]),
                name: string(&call["function"]["name"]),
                arguments,
            });
            sent_back.push(call);
        }
        if !sent_back.is_empty() {
            verbatim["tool_calls"] = sent_back.into();
        }
        let tokens = usage.get("prompt_tokens").map(|input| Tokens {
            input: count(input),
            cached: count(&usage["prompt_tokens_details"]["cached_tokens"])
                .max(count(&usage["prompt_cache_hit_tokens"])),
            written: count(&usage["prompt_tokens_details"]["cache_write_tokens"]),
            output: count(&usage["completion_tokens"]),
        });
        Some(Answer {
            text: string(&verbatim["content"]),
            calls: parsed,
            truncated: finish? == "length",
            verbatim,
            tokens,
            vectors: Vec::new(),
        })
    }
}

impl Stream {
    fn add_call(&mut self, piece: &Value) {
        let index = piece["index"].as_u64().unwrap_or(self.calls.len() as u64);
        let call = self
            .calls
            .entry(index)
            .or_insert_with(|| json!({"id": "", "type": "function", "function": {"name": ""}}));
        for (field, value) in
            piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && *value != "")
        {
            match field.as_str() {
                "index" => {}
                "function" => {
                    if value["name"].as_str().is_some_and(|name| !name.is_empty()) {
                        call["function"]["name"] = value["name"].clone();
                    }
                    append(&mut call["function"], "arguments", &value["arguments"]);
                }
                _ => call[field] = value.clone(),
            }
        }
    }
}

//! A model endpoint on loopback that gives recorded answers.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Conversation {
    /// Phrases that all stand in the conversation's first two messages.
    about: Vec<String>,
    answers: Vec<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    content: Option<Value>,
    #[serde(default)]
    tool_calls: Vec<Value>,
}

pub async fn start() -> Result<llm::Settings> {
    let recording: Vec<Conversation> = serde_json::from_str(include_str!("recording.json"))?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let settings = json!({"protocol": "openai", "base_url": format!("http://{}", listener.local_addr()?), "name": "recorded"});
    let routes = Router::new().route("/chat/completions", post(answer)).with_state(Arc::new(recording));
    tokio::spawn(async { axum::serve(listener, routes).await });
    Ok(serde_json::from_value(settings)?)
}

async fn answer(
    State(recording): State<Arc<Vec<Conversation>>>,
    Json(request): Json<Value>,
) -> Result<Json<Value>, (StatusCode, &'static str)> {
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let opening: String = messages.iter().take(2).filter_map(|message| message["content"].as_str()).collect();
    let turn = messages.iter().filter(|message| message["role"] == "assistant").count();
    let conversation = recording
        .iter()
        .find(|conversation| conversation.about.iter().all(|phrase| opening.contains(phrase)));
    let answer = conversation.and_then(|conversation| conversation.answers.get(turn));
    let answer = answer
        .ok_or((StatusCode::BAD_REQUEST, "the recording has no answer to this; try `tomte demo --live`"))?;
    let call = |(index, call): (usize, &Value)| json!({"id": format!("call_{turn}_{index}"), "function": {"name": call["name"], "arguments": call["arguments"].to_string()}});
    let calls: Vec<Value> = answer.tool_calls.iter().enumerate().map(call).collect();
    let message = json!({"content": answer.content.as_ref().map(Value::to_string), "tool_calls": calls});
    Ok(Json(json!({"choices": [{"message": message, "finish_reason": "stop"}]})))
}

//! A model that goes by the request alone, so that it answers the same when it is asked again.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::model::{Answer, Role, call, events, give_up, matches, mend, review, submit, text};

/// Returns its address, and its count of calls.
pub async fn start() -> (String, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let count = calls.clone();
    let respond = async move |Json(request): Json<Value>| {
        count.fetch_add(1, SeqCst);
        let Answer::Message(delta, finish) = answer(&request) else { unreachable!() };
        events(&[json!({"choices": [{"delta": delta, "finish_reason": finish}]})])
    };
    (crate::support::serve(Router::new().route("/chat/completions", post(respond))).await, calls)
}

fn answer(request: &Value) -> Answer {
    match Role::of(request) {
        Role::Filter => matches(1, "mean"),
        Role::Worker => work(request["messages"].as_array().unwrap()),
        Role::Reviewer => review(true),
        Role::Describer => text(json!({"title": "Keep fractions", "cause": "Floor division."})),
        other => panic!("the {other:?} was called unexpectedly"),
    }
}

/// It believes what its tools say, so a change that a crash lost silently fails the job.
fn work(messages: &[Value]) -> Answer {
    let [write, edit] = mend();
    let tool =
        messages.iter().rev().find_map(|message| message["tool_calls"][0]["function"]["name"].as_str());
    let result = messages.iter().rfind(|message| message["role"] == "tool");
    let result = result.and_then(|message| message["content"].as_str()).unwrap_or_default();
    match tool {
        None => write,
        Some("write") => edit,
        Some("edit") if result.starts_with("Interrupted by a restart") => {
            call("read", json!({"path": "calc.py"}))
        }
        Some("read") if result.contains("//") => edit,
        Some("edit" | "read") => submit(),
        _ => {
            eprintln!("the worker gives up after: {result}");
            give_up()
        }
    }
}

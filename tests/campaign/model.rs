//! A model that goes by the request alone, so that any node may ask it anything twice.

use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::reports::matter_in;
use crate::support::model::{Answer, Role, bash, call, events, give_up, review, route, text};
use crate::support::repo::MEAN_TEST;
use crate::support::serve;
use crate::support::weather::Weather;

/// Returns its address.
pub async fn start(weather: &Weather) -> String {
    let respond = async |Json(request): Json<Value>| {
        let Answer::Message(delta, finish) = answer(&request) else { unreachable!() };
        events(&[json!({"choices": [{"delta": delta, "finish_reason": finish}]})])
    };
    // So that faults find tasks at work.
    weather.set_lag(Duration::from_millis(100));
    serve(weather.over(Router::new().route("/chat/completions", post(respond)))).await
}

fn content(message: &Value) -> &str {
    message["content"].as_str().unwrap_or_default()
}

fn answer(request: &Value) -> Answer {
    let messages = request["messages"].as_array().unwrap();
    let prompt = content(messages.last().unwrap());
    match Role::of(request) {
        Role::Filter => filter(prompt),
        Role::Router => choose(prompt),
        Role::Worker => work(messages),
        Role::Reviewer => review(true),
        Role::Drift => text(json!({"reason": "It serves.", "drifting": false})),
        Role::Probe => text("Yes."),
        other => panic!("the {other:?} was called unexpectedly: {prompt}"),
    }
}

fn filter(prompt: &str) -> Answer {
    let (heard, _) = prompt.split_once("open tasks here:").unwrap_or((prompt, ""));
    let found = |row: &str| {
        let number: usize = row.split(' ').next()?.parse().ok()?;
        let matter = matter_in(row).filter(|matter| row.contains(&format!("{matter}.")))?;
        Some(json!({"policy": "fix-bugs", "messages": [number], "quote": matter}))
    };
    text(json!({"matches": heard.lines().filter_map(found).collect::<Vec<_>>(), "tasks": []}))
}

/// A task that Tomte leaves out of the list, it cannot find.
fn choose(prompt: &str) -> Answer {
    let (rows, message) = prompt.rsplit_once("\nIn \"").unwrap();
    let matter = matter_in(message).unwrap();
    let owner = rows.lines().find(|row| row.split(' ').nth(1) == Some("acme/calc") && row.contains(matter));
    match owner {
        _ if message.contains("Greetings from") => route("reply", "", &format!("Hello, {matter}.")),
        Some(row) => route("attach", row.split(' ').next().unwrap(), ""),
        None => route("start", "", &format!("Look at {matter}")),
    }
}

fn work(messages: &[Value]) -> Answer {
    let read: String = messages[1..].iter().map(content).collect();
    // What comes before may recall other tasks.
    let (_, mandate) = read.split_once("\nMandate: ").unwrap();
    let matter = matter_in(mandate).unwrap();
    let tool =
        messages.iter().rev().find_map(|message| message["tool_calls"][0]["function"]["name"].as_str());
    let result = messages.iter().rfind(|message| message["role"] == "tool").map_or("", content);
    if mandate.contains("Proved, and handed over") {
        give_up()
    } else if mandate.contains(&format!("{matter}.mean")) {
        mend(matter, tool, result)
    } else if !mandate.contains("It returns 42") {
        bash(format!("python3 -B -c 'import {matter}; print(\"It returns\", {matter}.double(21))'"))
    } else if mandate.contains("What does") {
        call("answer", json!({"text": format!("{matter} returns 42.")}))
    } else {
        give_up()
    }
}

/// It starts again when it is told that something was lost, and when its change is refused.
fn mend(matter: &str, tool: Option<&str>, result: &str) -> Answer {
    let test = MEAN_TEST.replace("calc", matter);
    let write = call("write", json!({"path": format!("tests/test_{matter}.py"), "content": test}));
    let edit = call("edit", json!({"path": format!("{matter}.py"), "old": "//", "new": "/"}));
    let title = format!("Keep the fraction in {matter}");
    let submit = call("submit", json!({"title": title, "cause": "It used floor division."}));
    match tool {
        Some("write") if !result.starts_with("Error") => edit,
        Some("edit") if result.starts_with("Interrupted") => edit,
        Some("edit") if !result.contains("made anew") => submit,
        Some("submit") if result.starts_with("Held back") => submit,
        _ => write,
    }
}

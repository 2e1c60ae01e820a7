//! A model that looks up the labels of what a request holds. What Tomte leaves out, it cannot find.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::labels::{DAY, Line, Remark};
use super::work::{WORK, cue};
use crate::support::model::{Answer, Role, call, events, review, text};
use crate::support::serve;

/// The last round that has got so far.
#[derive(Default)]
pub struct Progress {
    pub at_filter: usize,
    pub said: usize,
    pub routed: usize,
}

pub struct Oracle {
    pub url: String,
    pub progress: Arc<watch::Sender<Progress>>,
}

impl Oracle {
    pub async fn start() -> Self {
        let progress = Arc::new(watch::Sender::default());
        let routes = Router::new().route("/chat/completions", post(respond)).with_state(progress.clone());
        Self { url: serve(routes).await, progress }
    }
}

async fn respond(
    State(progress): State<Arc<watch::Sender<Progress>>>,
    Json(request): Json<Value>,
) -> Response {
    let messages = request["messages"].as_array().unwrap();
    let last = messages.last().unwrap()["content"].as_str().unwrap_or_default();
    let answer = match Role::of(&request) {
        Role::Filter => {
            let said = progress.borrow().said;
            if DAY.iter().find(|line| line.round == said + 1).is_some_and(|opener| holds(last, opener)) {
                progress.send_modify(|progress| progress.at_filter = said + 1);
                progress.subscribe().wait_for(|progress| progress.said > said).await.unwrap();
            }
            filter(last)
        }
        Role::Router => route(last),
        Role::Worker => work(messages, &progress).await,
        Role::Reviewer => review(true),
        role => panic!("the {role:?} was called"),
    };
    let Answer::Message(delta, finish) = answer else { unreachable!() };
    events(&[json!({"choices": [{"delta": delta, "finish_reason": finish}]})])
}

fn holds(prompt: &str, line: &Line) -> bool {
    let quoted = line.event["text"].to_string();
    // An issue's words follow its title.
    [": \"", "\\n\\n"].iter().any(|before| prompt.contains(&format!("{before}{}\n", &quoted[1..])))
}

/// The id that starts the matter's row.
fn listed<'a>(rows: &'a str, line: &Line) -> Option<&'a str> {
    let cue = cue(line.matter.as_ref()?);
    rows.lines().find(|row| row.contains(cue) && !is_memory(row))?.split(' ').next()
}

/// What an earlier task left names that task's matter.
fn is_memory(line: &str) -> bool {
    line.starts_with('[') && line.get(13..15) == Some("] ")
}

fn filter(prompt: &str) -> Answer {
    let (heard, open) = prompt.split_once("open tasks here:").unwrap_or((prompt, ""));
    let (mut matches, mut tasks) = (BTreeMap::new(), Vec::new());
    for row in heard.split_inclusive('\n') {
        let number = row.split(' ').next().unwrap().parse::<usize>();
        let (Ok(number), Some(line)) = (number, DAY.iter().find(|line| holds(row, line))) else { continue };
        let quote = line.get("text").chars().take(20).collect::<String>();
        if let Some(policy) = &line.policy {
            let new = json!({"policy": policy, "messages": [], "quote": quote});
            matches.entry(&line.matter).or_insert(new)["messages"]
                .as_array_mut()
                .unwrap()
                .push(json!(number));
        } else if let (Some(remark), Some(task)) = (&line.remark, listed(open, line)) {
            tasks.push(
                json!({"task": task, "messages": [number], "quote": quote, "stop": *remark == Remark::Stops}),
            );
        }
    }
    text(json!({"matches": matches.values().collect::<Vec<_>>(), "tasks": tasks}))
}

fn route(prompt: &str) -> Answer {
    let (rows, message) = prompt.split_once("\nIn \"").unwrap();
    let line = DAY.iter().find(|line| holds(message, line)).unwrap();
    let task = listed(rows, line);
    let action = match (line.policy.as_deref(), task) {
        (Some("being-fixed"), Some(_)) => "stop",
        (Some("being-fixed"), None) => "leave",
        (_, Some(_)) => "attach",
        (_, None) => "start",
    };
    let mut answer = line.route.clone().unwrap_or(json!({"action": action}));
    answer["task"] = json!(task);
    text(answer)
}

async fn work(messages: &[Value], progress: &watch::Sender<Progress>) -> Answer {
    let texts = messages.iter().filter_map(|message| message["content"].as_str());
    let read: String =
        texts.flat_map(|text| text.split_inclusive('\n')).filter(|line| !is_memory(line)).collect();
    let part = WORK.iter().find(|work| read.contains(&format!("Your part alone: \"{}", work.cue)));
    let work = part.or_else(|| WORK.iter().find(|work| read.contains(work.cue))).unwrap();
    progress.subscribe().wait_for(|progress| progress.routed >= work.busy_until).await.unwrap();
    if read.contains("can you fix that?") {
        return call("answer", json!({"text": "Its pull request is open, and waits for a review."}));
    }
    let taken = messages.iter().filter(|message| message["role"] == "assistant").count();
    let (tool, arguments) = &work.steps[taken.min(work.steps.len() - 1)];
    call(tool, arguments.clone())
}

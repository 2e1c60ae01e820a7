//! A scripted model behind Chat Completions. A request that the script did not expect fails the test.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::eventually;
use super::repo::MEAN_TEST;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Filter,
    Router,
    Worker,
    Reviewer,
    Describer,
    Vision,
    Probe,
    Guard,
    Summary,
    Drift,
    Advisor,
}

impl Role {
    pub fn of(request: &Value) -> Self {
        let openings = [
            ("You screen", Self::Filter),
            ("You sort one", Self::Filter),
            ("You are the front desk", Self::Router),
            ("You are Tomte", Self::Worker),
            ("You review", Self::Reviewer),
            ("Describe a change", Self::Describer),
            ("Transcribe this", Self::Vision),
            ("You guard", Self::Guard),
            ("Summarise a coding", Self::Summary),
            ("You oversee", Self::Drift),
            ("You advise", Self::Advisor),
            ("Answer in one word", Self::Probe),
        ];
        let request = request.to_string();
        openings.into_iter().find(|(opening, _)| request.contains(&format!(":\"{opening}"))).unwrap().1
    }
}

#[derive(Clone)]
pub enum Answer {
    Message(Value, &'static str),
    Status(u16, &'static str),
    /// Gives the answer once the test rings.
    After(Arc<Notify>, Box<Answer>),
}

pub fn text(text: impl ToString) -> Answer {
    Answer::Message(json!({"content": text.to_string()}), "stop")
}

pub fn call(name: &str, arguments: Value) -> Answer {
    let call = json!({"index": 0, "id": protocol::random_hex(4), "function": {"name": name, "arguments": arguments.to_string()}});
    Answer::Message(json!({"tool_calls": [call]}), "tool_calls")
}

pub fn bash(command: impl ToString) -> Answer {
    call("bash", json!({"command": command.to_string()}))
}

pub fn give_up() -> Answer {
    call("give_up", json!({"reason": "It does not happen."}))
}

pub fn submit() -> Answer {
    call("submit", json!({"title": "Keep the fraction of a mean", "cause": "It used floor division."}))
}

pub fn hang() -> Answer {
    Answer::After(Arc::default(), Box::new(text("")))
}

pub fn matches(number: usize, quote: &str) -> Answer {
    text(json!({"matches": [{"policy": "fix-bugs", "messages": [number], "quote": quote}]}))
}

pub fn no_match() -> Answer {
    text(json!({"matches": []}))
}

pub fn route(action: &str, task: &str, words: &str) -> Answer {
    text(json!({"action": action, "repo": "", "task": task, "text": words}))
}

pub fn review(general: bool) -> Answer {
    text(json!({"reason": "It handles one input.", "reported": true, "behaviour": true, "general": general}))
}

/// The worker's steps that test and fix `Repo::calc`, short of submitting.
pub fn mend() -> [Answer; 2] {
    [
        call("write", json!({"path": "tests/test_mean.py", "content": MEAN_TEST})),
        call("edit", json!({"path": "calc.py", "old": "//", "new": "/"})),
    ]
}

#[derive(Default)]
struct Script {
    next: HashMap<Role, VecDeque<Answer>>,
    otherwise: HashMap<Role, Answer>,
    requests: Vec<Value>,
    unexpected: Vec<Value>,
}

pub struct Model {
    pub url: String,
    script: Arc<Mutex<Script>>,
}

impl Model {
    pub async fn start() -> Self {
        let script = Arc::<Mutex<Script>>::default();
        // Whether a short task outlives a suspicion of drift is a matter of timing.
        let serves = text(json!({"reason": "It serves.", "drifting": false}));
        script.lock().unwrap().otherwise.insert(Role::Drift, serves);
        Self {
            url: super::serve(
                Router::new().route("/chat/completions", post(respond)).with_state(script.clone()),
            )
            .await,
            script,
        }
    }

    pub fn then(&self, role: Role, answers: impl IntoIterator<Item = Answer>) -> &Self {
        self.script.lock().unwrap().next.entry(role).or_default().extend(answers);
        self
    }

    pub fn always(&self, role: Role, answer: Answer) -> &Self {
        self.script.lock().unwrap().otherwise.insert(role, answer);
        self
    }

    pub fn will_fix(&self) -> &Self {
        self.then(Role::Worker, mend()).then(Role::Worker, [submit()]).then(Role::Reviewer, [review(true)])
    }

    pub fn requests(&self, role: Role) -> Vec<Value> {
        self.script
            .lock()
            .unwrap()
            .requests
            .iter()
            .filter(|request| Role::of(request) == role)
            .cloned()
            .collect()
    }

    /// Waits for the role's `nth` request, counting from one, and returns its last message.
    pub async fn asked(&self, role: Role, nth: usize) -> String {
        let request = eventually(&format!("request {nth} of the {role:?}"), async || {
            self.requests(role).get(nth - 1).cloned()
        })
        .await;
        request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let script = self.script.lock().unwrap();
            assert_eq!(script.unexpected, Vec::<Value>::new(), "the model was called unexpectedly");
            assert!(script.next.values().all(VecDeque::is_empty), "scripted answers were never asked for");
        }
    }
}

async fn respond(State(script): State<Arc<Mutex<Script>>>, Json(request): Json<Value>) -> Response {
    let mut answer = {
        let (mut script, role) = (script.lock().unwrap(), Role::of(&request));
        script.requests.push(request.clone());
        let next = script.next.entry(role).or_default().pop_front();
        next.or_else(|| script.otherwise.get(&role).cloned()).unwrap_or_else(|| {
            script.unexpected.push(request);
            Answer::Status(400, "")
        })
    };
    loop {
        match answer {
            Answer::After(bell, later) => {
                bell.notified().await;
                answer = *later;
            }
            Answer::Status(status, retry_after) => {
                return (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_after)])
                    .into_response();
            }
            Answer::Message(delta, finish) => {
                let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
                return events(&[
                    json!({"choices": [{"delta": delta, "finish_reason": finish}], "usage": usage}),
                ]);
            }
        }
    }
}

pub fn events(events: &[Value]) -> Response {
    (
        [("content-type", "text/event-stream")],
        events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>(),
    )
        .into_response()
}

//! Which task a message belongs to, and when none starts.

mod claims;
mod limits;
mod owners;
mod remembering;
mod requests;

use serde_json::{Value, json};

use crate::support::model::{Answer, text};
use crate::support::tomte::Tomte;
use crate::support::{column, eventually};

impl Tomte {
    /// The verdicts, once there are `count` events and all are past the router. Workers may still be busy.
    async fn routed(&self, count: usize) -> Vec<String> {
        eventually(&format!("{count} routed events"), async || {
            let events = self.list("events?limit=1000").await;
            let past = |event: &Value| event["stage"] == "done" || event["stage"] == "worker";
            (events.len() >= count && events.iter().all(past)).then(|| column(&events, "verdict"))
        })
        .await
    }

    async fn last_reason(&self) -> String {
        column(&self.list("events?limit=1000").await, "reason").pop().unwrap()
    }

    async fn tasks_column(&self, field: &str) -> Vec<String> {
        column(&self.list("tasks?limit=1000").await, field)
    }

    async fn hear_in(&self, chat: &str, text: &str) {
        self.post("events", json!({"thread": chat, "author": "dev", "text": text})).await;
    }
}

fn being_fixed(quote: &str) -> Answer {
    text(json!({"matches": [{"policy": "being-fixed", "messages": [1], "quote": quote}]}))
}

fn remark(task: &str, quote: &str, stop: bool) -> Answer {
    text(json!({"matches": [], "tasks": [{"task": task, "messages": [1], "quote": quote, "stop": stop}]}))
}

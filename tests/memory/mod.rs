//! What Tomte remembers, who is reminded of it, and what forgetting leaves.

mod audiences;
mod commands;
mod page;
mod reflection;
mod tasks;

use serde_json::{Value, json};

use crate::support::column;
use crate::support::model::{Answer, Model, Role, call, give_up};
use crate::support::repo::write;
use crate::support::tomte::Tomte;

impl Tomte {
    async fn memory(&self, args: &[&str]) -> Vec<Value> {
        let lines = self.cli(&[&["memory", "--json"], args].concat()).await;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Returns its id.
    async fn add_memory(&self, text: &str, flags: &[&str]) -> String {
        self.cli(&[&["memory", "add", text], flags].concat()).await
    }

    async fn import_memories(&self, lines: &[Value]) -> Value {
        write(
            &self.dir.join("lines.jsonl"),
            &lines.iter().map(|line| format!("{line}\n")).collect::<String>(),
        );
        self.memory(&["import", "lines.jsonl"]).await.remove(0)
    }

    /// The texts of those that are neither forgotten nor replaced.
    async fn remembered(&self) -> Vec<String> {
        let mut memories = self.memory(&["export"]).await;
        memories.retain(|memory| memory["replaced_by"].is_null());
        column(&memories, "text")
    }

    /// Everything that the model of a new task is sent, which takes these steps and gives up.
    async fn told_to_next_task(&self, model: &Model, steps: Vec<Answer>) -> String {
        model.then(Role::Worker, steps).then(Role::Worker, [give_up()]);
        self.assign("look around").await;
        self.settle().await;
        last_request(model)
    }
}

fn last_request(model: &Model) -> String {
    model.requests(Role::Worker).last().unwrap().to_string()
}

fn recall(query: &str) -> Answer {
    call("recall", json!({"query": query}))
}

fn rule(quote: &str) -> Answer {
    call("remember", json!({"text": quote, "rule": true}))
}

fn message(id: &str, thread: &str, text: &str) -> Value {
    json!({"id": id, "thread": thread, "author": "dev", "text": text, "at": "2026-05-08T09:00:00Z"})
}

#[track_caller]
fn assert_holds(text: &str, present: &[&str], absent: &[&str]) {
    present.iter().for_each(|words| assert!(text.contains(words), "{words:?} is missing from {text}"));
    absent.iter().for_each(|words| assert!(!text.contains(words), "{words:?} is in {text}"));
}

//! Several suites, flaky ones and slow ones, and tests that enshrine a bug.

mod amending;
mod flaky;
mod several;
mod slow;

use serde_json::{Value, json};

use crate::support::model::{Answer, call};
use crate::support::tomte::Tomte;

fn write(path: &str, content: &str) -> Answer {
    call("write", json!({"path": path, "content": content}))
}

impl Tomte {
    /// Assigns a task, and returns the proof of its change.
    async fn proof_of(&self, goal: &str) -> Value {
        self.assign(goal).await;
        self.settle().await;
        let tasks = self.list("tasks").await;
        let task = tasks.iter().find(|task| task["title"] == goal).unwrap();
        let task = self.task(task["id"].as_str().unwrap()).await;
        assert_eq!(task["outcome"], "proved", "{task}");
        crate::requests::change(&task)["proof"].clone()
    }
}

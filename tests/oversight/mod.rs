//! Long tasks: notes, checkpoints, compaction, and the watchdog.

mod notes;
mod transcripts;
mod watchdog;
mod workspaces;

use serde_json::Value;

use crate::support::eventually;
use crate::support::model::{Model, Role};
use crate::support::tomte::Tomte;

impl Tomte {
    pub async fn task_in(&self, id: &str, state: &str) -> Value {
        eventually(state, async || Some(self.task(id).await).filter(|task| task["state"] == state)).await
    }
}

impl Model {
    /// Every message of the worker's `nth` request.
    pub async fn shown(&self, nth: usize) -> String {
        self.asked(Role::Worker, nth).await;
        let messages = self.requests(Role::Worker)[nth - 1]["messages"].as_array().unwrap().clone();
        messages.iter().filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n")
    }
}

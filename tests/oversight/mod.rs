//! Long tasks: notes, checkpoints, compaction, and the watchdog.

mod notes;
mod transcripts;
mod watchdog;
mod workspaces;

use serde_json::Value;

use crate::support::eventually;
use crate::support::tomte::Tomte;

impl Tomte {
    pub async fn task_in(&self, id: &str, state: &str) -> Value {
        eventually(state, async || Some(self.task(id).await).filter(|task| task["state"] == state)).await
    }
}

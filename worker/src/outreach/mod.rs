//! Outreach.

pub mod read;

use anyhow::Result;
use llm::{Tool, ToolCall};
use protocol::Task;

use crate::Worker;
use crate::agent::Agent;
use crate::tools::Done;

/// Those that this task can use.
pub async fn tools(_worker: &Worker, _task: &Task) -> Result<Vec<Tool>> {
    Ok(Vec::new())
}

impl Agent<'_> {
    /// Nothing, if the tool is not one of this module's.
    pub async fn use_outreach_tool(&mut self, _call: &ToolCall) -> Result<Option<Done>> {
        Ok(None)
    }
}

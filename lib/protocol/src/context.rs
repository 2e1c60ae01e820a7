//! What the dashboard may ask of a worker.

use serde::{Deserialize, Serialize};

use crate::TaskId;
use crate::request::requests;

requests!("worker": Context -> Vec<Turn>);

/// All that a task's model was shown for the reply at `step`, or would be shown next.
#[derive(Debug, Serialize, Deserialize)]
pub struct Context {
    pub task: TaskId,
    pub step: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// `system`, `tools`, `user`, `picture`, `assistant` or `result`.
    pub role: String,
    pub text: String,
}

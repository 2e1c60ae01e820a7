use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::{Delivery, Outcome, State, TaskId, Verdict};

/// One change, as other programs may follow it. Fields and types may be added, and none is taken away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Update {
    /// An event was stored. It has a verdict already if no model was needed.
    Event {
        key: String,
        verdict: Option<Verdict>,
    },
    Verdict {
        key: String,
        verdict: Verdict,
        policy: Option<String>,
        task: Option<TaskId>,
    },
    Task {
        id: TaskId,
        state: State,
        outcome: Option<Outcome>,
    },
    Step {
        task: TaskId,
        number: u64,
    },
    Notice {
        id: String,
        task: Option<TaskId>,
        delivery: Delivery,
    },
}

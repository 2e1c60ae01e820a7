use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

/// A row of the outbox, and the message that carries it. It only names what to look at in SQL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub id: i64,
    pub queue: Queue,
    pub item: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Queue {
    /// An event, by its key, must be completed.
    Complete,
    /// A thread has events for the router.
    Route,
    /// A thread has events for the router that nobody is waiting on.
    Overheard,
    /// A task needs a worker.
    Run,
    /// A task that nobody is waiting on needs a worker.
    Unprompted,
    /// A running task has a new message, or was stopped. Goes straight to its worker.
    Nudge,
    /// A lane has notices to send.
    Send,
}

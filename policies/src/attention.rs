//! The attention gate: silence is the default.

use protocol::{Heard, Kind, Listener, Notice, Task};

use crate::phrases::Phrase;

/// `[attention]`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

/// Whoever asked gets an answer of any kind. Everyone else hears only of a result.
pub fn allows(kind: Kind, listener: &Listener) -> bool {
    listener.asked || kind == Kind::Result
}

/// For whoever is still waiting on a task that was stopped. Once there is a result, nobody is.
pub fn after_stop(task: &Task, events: &[Heard]) -> Vec<Notice> {
    let askers = Listener::of_task(task, events)
        .into_iter()
        .filter(|listener| listener.asked && task.result.is_none());
    askers.map(|asker| Phrase::Stopped.notice(Some(&task.id), &asker)).collect()
}

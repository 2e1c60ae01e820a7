//! What a worker shows of its work, and what it may be told.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Lease, Move};

/// A sign of life, with the evidence of progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub lease: Lease,
    pub step: u64,
    pub doing: Doing,
    /// How much longer that has lasted than it rightly may.
    pub overdue: Duration,
    /// Those since the last heartbeat, each with its step.
    pub moves: Vec<(u64, Move)>,
    /// Changed in the workspace.
    pub files: Vec<String>,
    /// What the latest proof found.
    pub tests: Option<String>,
    pub tokens: u64,
    /// Grows when people have said more.
    pub heard: usize,
}

impl Heartbeat {
    pub const EVERY: Duration = Duration::from_secs(2);

    pub fn new(lease: Lease) -> Self {
        let (moves, files) = Default::default();
        Self {
            lease,
            step: 0,
            doing: Doing::Preparing,
            overdue: Duration::ZERO,
            moves,
            files,
            tests: None,
            tokens: 0,
            heard: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Doing {
    /// Fetching, running the setup or making the workspace.
    Preparing,
    Thinking,
    Acting,
    /// Running tests that the model started.
    Testing,
    Proving,
}

/// An instruction to a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// Absent for Tomte's own.
    pub author: Option<String>,
    pub text: String,
    /// Absent if it is permanent.
    pub steps: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Directive {
    Note(Note),
    /// Go back to the workspace as it was at this step, with a new transcript.
    Restart {
        step: u64,
        why: String,
    },
    Stop {
        why: String,
    },
}

impl Directive {
    /// Whether calls that were chosen without it must not run.
    pub fn overrules(&self) -> bool {
        !matches!(self, Self::Note(Note { author: None, .. }))
    }
}

/// What the watchdog saw, and what it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Intervention {
    pub step: u64,
    pub trouble: Trouble,
    pub evidence: String,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Trouble {
    Dead,
    Hung,
    Looping,
    #[strum(to_string = "making no progress")]
    NoProgress,
    Drifting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Remedy {
    /// A suspicion was not confirmed.
    Nothing,
    /// Another worker goes on from the last step.
    Resume,
    Note,
    Advice,
    Restart,
    Stop,
}

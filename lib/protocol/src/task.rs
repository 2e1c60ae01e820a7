use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::{Audience, Money, ProofKind, TaskId, Time};

/// One piece of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: TaskId,
    pub title: String,
    pub state: State,
    pub outcome: Option<Outcome>,
    pub reason: String,
    /// The pull request's address, or the branch's name.
    pub result: Option<String>,
    pub mandate: Mandate,
    /// Rises whenever the task changes hands; a worker with an older one cannot write.
    pub epoch: i64,
    /// Restarts since it last got anywhere.
    pub interruptions: i64,
    /// The outage or the budget that it waits for.
    pub stalled_by: Option<String>,
    /// A test of its own has shown the bug.
    pub reproduced: bool,
    pub created_at: Time,
    pub updated_at: Time,
}

impl Task {
    pub fn new(title: &str, mandate: Mandate, now: Time) -> Self {
        Self {
            id: TaskId::random(),
            title: crate::text::one_line(title, 100),
            state: State::Queued,
            outcome: None,
            reason: String::new(),
            result: None,
            mandate,
            epoch: 0,
            interruptions: 0,
            reproduced: false,
            stalled_by: None,
            created_at: now,
            updated_at: now,
        }
    }

    pub fn lease(&self) -> Lease {
        Lease { task: self.id.clone(), epoch: self.epoch }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    /// For an answer to its question, in a state of its plan, or for what becomes of its pull request.
    Waiting,
    /// It cannot go on until the operator retries it.
    Blocked,
    Ended,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Proved,
    /// It handed over a change that no test shows to work.
    Drafted,
    /// Its pull request was merged.
    Merged,
    /// Its pull request was closed without a merge.
    Closed,
    Answered,
    GaveUp,
    Stopped,
    /// It reached a cap, or something outside the model's reach is broken.
    Failed,
}

/// What a task may do. Set once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mandate {
    pub authority: Authority,
    pub repo: String,
    pub proof: ProofKind,
    #[serde(default)]
    pub delivers: Deliverable,
    /// Who could read the words that started it.
    pub audience: Audience,
    /// Its push waits for a member.
    pub held: bool,
    pub budget: Budget,
}

impl Mandate {
    pub fn is_unprompted(&self) -> bool {
        matches!(self.authority, Authority::Policy { .. })
    }
}

/// What a task may give to people who did not ask for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Deliverable {
    #[default]
    Change,
    Answer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "by", rename_all = "lowercase")]
pub enum Authority {
    /// `event` is the key of the request.
    Member {
        name: String,
        event: String,
    },
    Policy {
        name: String,
        version: String,
        instructions: String,
        stranger: bool,
    },
}

/// The most that one task may use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Model calls and tool calls together.
    pub steps: u64,
    /// Time at work; waiting is free.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub time: Duration,
    pub tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub money: Option<Money>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { steps: 300, time: Duration::from_secs(3600), tokens: 3_000_000, money: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    pub task: TaskId,
    pub epoch: i64,
}

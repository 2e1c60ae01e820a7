//! Long work, as states.

use std::fmt;
use std::time::Duration;

use humantime_serde::re::humantime::format_duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::{TaskId, Time};

pub const NAMING: &str = "a name has 1 to 40 letters, digits, - and _";

/// For plans, states and signals.
pub fn is_name(name: &str) -> bool {
    (1..=40).contains(&name.chars().count()) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub about: String,
    /// Once saved, any task may read it, and not only the team's.
    pub public: bool,
    pub states: Vec<State>,
}

impl Plan {
    pub fn state(&self, name: &str) -> Option<&State> {
        self.states.iter().find(|state| state.name == name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PlanState")]
pub struct State {
    pub name: String,
    pub does: Does,
    pub next: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Does {
    /// The model works, on these instructions.
    Agent(String),
    Script(String),
    Poll {
        of: Polled,
        until: Until,
        every: Span,
        within: Span,
    },
    Timer(When),
    Wait {
        on: Awaited,
        within: Span,
    },
    End(End),
}

impl Does {
    /// Whether it runs with no model.
    pub fn is_automatic(&self) -> bool {
        !matches!(self, Self::Agent(_) | Self::End(_))
    }

    pub fn deadline(&self, entered: Time) -> Option<Time> {
        match self {
            Self::Poll { within, .. } | Self::Wait { within, .. } | Self::Timer(When::After(within)) => {
                Some(entered + within.0)
            }
            Self::Timer(When::At(time)) => Some(*time),
            Self::Agent(_) | Self::Script(_) | Self::End(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Polled {
    Script(String),
    /// Of a branch, a tag, a commit or a pull request.
    Ci(String),
    Thread(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    #[default]
    Succeeds,
    Changes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    After(Span),
    At(Time),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    Reply,
    Signal(String),
    /// Until all of them have ended.
    Tasks(Vec<TaskId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum End {
    Completed,
    Cancelled,
    Failed,
}

/// As in `14d` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Span(
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub Duration,
);

impl fmt::Display for Span {
    /// In whole days where it can, since the library's months are 30.44 days long.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs() {
            seconds @ 1.. if seconds % 86_400 == 0 => write!(f, "{}d", seconds / 86_400),
            _ => format_duration(self.0).fmt(f),
        }
    }
}

/// How a task left a state.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "PlanExit")]
pub enum Exit {
    Done,
    Failed,
    Expired,
    /// Something came for the model to read. If it goes straight back, the deadline stands.
    Heard,
    /// The task had its say without reaching an end.
    Dropped,
}

/// One version of a task's plan.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "PlanRevision")]
pub struct Revision {
    /// From one.
    pub number: i64,
    /// As it was written, and as a file would hold it.
    pub text: String,
    pub plan: Plan,
    pub at: Time,
}

/// One stay in a state.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Visit {
    /// The step at which it began.
    pub step: i64,
    pub revision: i64,
    pub state: String,
    pub at: Time,
    pub deadline: Option<Time>,
    /// Absent while it lasts.
    pub exit: Option<Exit>,
    /// How often a poll has looked.
    pub rounds: i64,
}

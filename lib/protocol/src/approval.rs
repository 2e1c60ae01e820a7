use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::{TaskId, Time};

/// Someone on the team, whatever account they write from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub name: String,
    #[serde(default)]
    pub approver: bool,
    /// Each a source and an author, as in `github:ana`.
    #[serde(default)]
    pub accounts: Vec<String>,
}

/// One exact action that waits for an approver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub hash: String,
    pub task: TaskId,
    /// What would be run, said or published.
    pub action: String,
    pub reasons: Vec<String>,
    pub expires_at: Time,
}

impl Approval {
    pub const HASH_LENGTH: usize = 16;
    /// For a tool call, whose task stands still meanwhile.
    pub const FOR_CALL: Duration = Duration::from_secs(86_400);
    /// For a change, whose proof grows stale meanwhile.
    pub const FOR_NOTICE: Duration = Duration::from_secs(14 * 86_400);

    pub fn hash_of(exact: &str) -> String {
        crate::digest(exact)[..Self::HASH_LENGTH].to_owned()
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Ruling {
    Approved,
    Denied,
    /// It expired, or its task went on without it.
    Lapsed,
}

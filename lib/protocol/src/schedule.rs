//! Work that recurs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::request::requests;
use crate::{Audience, Event, TaskId, Time};

/// In an event's `extra`: the message to reply to, if the event is not one.
pub const TARGET: &str = "target";

/// A schedule, and how far it has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scheduled {
    pub id: String,
    pub owner: Owner,
    pub goal: String,
    pub repo: String,
    /// Without one, it runs once.
    pub cron: Option<String>,
    pub timezone: String,
    /// The first occurrence that has no event yet. There is none while it is paused.
    pub next_at: Option<Time>,
    /// What the clock showed when `next_at` was set.
    pub planned_at: Time,
    pub paused: Option<Pause>,
    /// Its latest run.
    pub task: Option<TaskId>,
    /// Runs that failed in a row, before the latest.
    pub failures: u32,
    /// Runs since the last sign that someone wants them.
    pub runs: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "lowercase")]
pub enum Owner {
    /// The request is kept here, since events are forgotten sooner than schedules.
    Member {
        request: Box<Event>,
    },
    Policy {
        name: String,
        version: String,
    },
}

/// Why a schedule does not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    Failing,
    Unattended,
    NotAMember,
    OtherReaders,
    NoRepository,
    NoZone,
}

impl Scheduled {
    pub fn request(&self) -> Option<&Event> {
        match &self.owner {
            Owner::Member { request } => Some(request),
            Owner::Policy { .. } => None,
        }
    }

    pub fn policy(&self) -> Option<&str> {
        match &self.owner {
            Owner::Member { .. } => None,
            Owner::Policy { name, .. } => Some(name),
        }
    }
}

/// Who can read, by now, the place of a member's earlier event. `None` if its author is a member no longer.
#[derive(Serialize, Deserialize)]
pub struct Recheck(pub Event);

requests!("sources": Recheck -> Option<Audience>);

//! What a calendar holds.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Audience, Time};

/// One occurrence. Its words are whatever an invitation said: outside text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Meeting {
    pub calendar: String,
    pub audience: Audience,
    /// The same for all occurrences of a series.
    pub uid: String,
    /// Within a series, the start that the rule gave it, wherever it has moved since.
    pub occurrence: Option<String>,
    pub title: String,
    pub location: String,
    pub organizer: String,
    /// For an all-day meeting, midnight in the calendar's zone.
    pub start: Time,
    pub end: Time,
    /// Set if it lasts all day.
    pub days: Option<Days>,
    /// It is private, in a calendar that others read, so its words were not kept.
    pub private: bool,
}

/// Both are included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Days {
    #[schemars(with = "String")]
    pub first: Date,
    #[schemars(with = "String")]
    pub last: Date,
}

impl Meeting {
    /// An all-day meeting is on its dates wherever one is, so `zone` says which dates `span` touches.
    pub fn overlaps(&self, span: &Range<Time>, zone: &TimeZone) -> bool {
        let date = |time: Time| zone.to_datetime(Timestamp::from(time)).date();
        match self.days {
            _ if span.is_empty() => false,
            Some(Days { first, last }) => {
                first <= date(span.end - Duration::from_millis(1)) && last >= date(span.start)
            }
            None => self.start < span.end && (self.end > span.start || self.start >= span.start),
        }
    }
}

/// What happened to a meeting, or to several of one series at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// That of its event.
    pub id: String,
    /// When Tomte saw it.
    pub at: Time,
    pub kind: Kind,
    /// The earliest that it concerns: as it is now, or as it was before it was cancelled.
    pub meeting: Meeting,
    /// For a move, the meeting as it was.
    pub was: Option<Meeting>,
    /// Later meetings of the series changed with it.
    pub series: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    New,
    Moved,
    Cancelled,
}

/// How far a calendar's stored meetings can be believed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Calendar {
    pub name: String,
    /// Whose it is, unless it is the team's.
    pub person: Option<String>,
    /// When it was last read successfully.
    pub read_at: Option<Time>,
    /// Without another successful read, it is stale after this.
    pub fresh_until: Time,
    /// Why the last try failed. The meetings are then those of `read_at`.
    pub fault: Option<String>,
    /// What is wrong with single entries. They do not keep the others from being read.
    pub unreadable: Vec<String>,
}

impl Calendar {
    /// Neither failing nor stale.
    pub fn is_current(&self, now: Time) -> bool {
        self.fault.is_none() && self.read_at.is_some() && now <= self.fresh_until
    }
}

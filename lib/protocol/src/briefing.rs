//! What is kept for a person's morning briefing.

use serde::{Deserialize, Serialize};

use crate::text::Language;
use crate::{Source, Time};

/// One person's briefing, switched on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub person: String,
    /// With `author`, the account that switched it on, and so gets it.
    pub source: Source,
    pub author: String,
    pub language: Language,
    /// Their own hour and minute, in place of the policy's.
    pub clock: Option<(i8, i8)>,
    pub timezone: Option<String>,
    pub since: Time,
    /// Results up to here have been told.
    pub told_until: Time,
    /// And changes of meetings up to here.
    pub changes_until: Time,
    pub interrupted_at: Time,
    pub due_at: Time,
    /// The schedule that gave `due_at`.
    pub schedule: String,
    /// They asked for one at once, and so get an answer even if there is nothing to say.
    pub wanted_now: bool,
}

/// All that is kept of an unread message in a person's own mailbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MailNote {
    /// The mailbox's UIDVALIDITY and the message's UID.
    pub key: String,
    /// Its sender and gist, until they have been told. Nothing, if it is not worth telling.
    pub line: Option<String>,
    pub urgent: bool,
    pub arrived: Time,
    pub sorted_at: Time,
}

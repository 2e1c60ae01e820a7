use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::{TaskId, Time};

/// One thing that happened at a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Event {
    /// The object's id and the change, unique within the source.
    pub id: String,
    pub source: Source,
    pub place: String,
    pub thread: String,
    pub author: String,
    pub text: String,
    pub at: Time,
    pub addressed: bool,
    pub bot: bool,
    pub trust: Trust,
    pub audience: Audience,
    /// Posted to the event API. Its thread is a flat chat, and answers stay in the API.
    pub posted: bool,
    pub reply_to: Option<String>,
    /// The only repository that this event can be about.
    pub repo: Option<String>,
    pub opening: Option<Opening>,
    /// Its place is a chat, where one report may run over several messages in no common thread.
    pub flat: bool,
    /// It may be read but never answered, like automatic mail.
    pub silent: bool,
    pub signal: Option<Signal>,
    /// Those of its issue or pull request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// It is its issue once more, since this label was put on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_label: Option<String>,
    /// The person to whom its issue is assigned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee: Option<String>,
    pub attachments: Vec<Attachment>,
    /// What its connector needs in order to complete or answer it. Nobody else reads this.
    pub extra: BTreeMap<String, String>,
}

/// What an event does, where it is not someone's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Its thread is a pull request, which was merged.
    Merged,
    /// Its thread is a pull request, which was closed without a merge.
    Closed,
    /// The event with this id was taken back.
    Recalled(String),
    /// What Tomte sent to this thread bounced, was refused, or may not have arrived.
    Undelivered,
}

/// A file that came with an event. The store keeps its content under `digest`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    /// Safe as a file's name.
    pub name: String,
    pub digest: String,
    pub size: usize,
    /// The media type, if it is a picture that models can take.
    pub image: Option<String>,
}

/// The message that began a thread, which Tomte may never have heard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Opening {
    pub author: String,
    pub text: String,
}

impl Event {
    pub fn key(&self) -> String {
        format!("{}:{}", self.source, self.id)
    }

    /// Names its author among all sources.
    pub fn account(&self) -> String {
        self.address().source.account(&self.author)
    }

    /// Where an answer to this event goes.
    pub fn address(&self) -> Address {
        Address {
            source: if self.posted { Source::Web } else { self.source },
            place: self.place.clone(),
            thread: self.thread.clone(),
            reply_to: self.id.clone(),
        }
    }

    /// A task that subscribes to this anchor hears this event.
    pub fn follows(&self) -> Option<String> {
        let parent = if self.posted { self.reply_to.as_ref()? } else { &self.id };
        Some(self.address().anchor(parent))
    }

    /// The anchor that a task subscribes to, to hear what follows this event.
    pub fn anchor(&self) -> String {
        self.address().anchor(&self.id)
    }
}

/// A thread, and the message in it that is being answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub source: Source,
    pub place: String,
    pub thread: String,
    pub reply_to: String,
}

impl Address {
    /// Names the thread among all sources. Routing and sending keep order within one.
    pub fn thread_key(&self) -> String {
        format!("{}:{}", self.source, self.thread)
    }

    /// In a flat chat a task hears only replies to a message; elsewhere, the whole thread.
    pub fn anchor(&self, message: &str) -> String {
        match self.source {
            Source::Web => format!("{}\n{message}", self.thread_key()),
            _ => self.thread_key(),
        }
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Github,
    Feishu,
    Mail,
    Calendar,
    #[default]
    Web,
}

impl Source {
    pub fn account(self, author: &str) -> String {
        format!("{self}:{}", author.to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    Member,
    /// The connector has to ask its source.
    #[default]
    Unknown,
}

/// Who can read a place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    Public,
    #[default]
    Team,
    /// A closed place whose readers need not all be members.
    Chat(String),
    /// One member alone.
    Person(String),
}

impl Audience {
    /// Whether words said before this audience may be shown to `other`.
    pub fn may_reach(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Public, _) | (Self::Team, Self::Person(_))) || self == other
    }
}

/// A stored event, with what has become of it so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Heard {
    pub seq: i64,
    #[serde(flatten)]
    pub event: Event,
    #[serde(flatten)]
    pub fate: Fate,
    /// Tries in a row at the current stage that an outage cut short.
    #[serde(skip)]
    pub failures: i64,
    #[serde(skip)]
    pub due_at: Time,
}

/// Where an event is now, and its verdict once it has one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Fate {
    pub stage: Stage,
    pub verdict: Option<Verdict>,
    /// The rule, the quoted words or the router's ground.
    pub reason: String,
    pub policy: Option<String>,
    pub task: Option<TaskId>,
    /// For a report spread over several messages, the first one's sequence number.
    #[serde(skip)]
    pub report: Option<i64>,
}

impl Fate {
    pub fn at(stage: Stage) -> Self {
        Self { stage, ..Self::default() }
    }

    /// For an event in a thread that `task` follows.
    pub fn delivered(task: &TaskId) -> Self {
        Self {
            stage: Stage::Worker,
            task: Some(task.clone()),
            ..Self::done(Verdict::Delivered, "in the task's thread")
        }
    }

    /// Its task has read it.
    pub fn was_read(&self) -> bool {
        self.stage == Stage::Done && matches!(self.verdict, Some(Verdict::Started | Verdict::Delivered))
    }

    pub fn done(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { stage: Stage::Done, verdict: Some(verdict), reason: reason.into(), ..Self::default() }
    }
}

/// Who looks at the event next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// Its connector has more to fetch, or its pictures need words.
    Complete,
    #[default]
    Filter,
    Router,
    Worker,
    Done,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// A rule dropped it; only its key is kept.
    Dropped,
    /// Its connector could not read it.
    Unreadable,
    /// The model filter read it and no policy matched.
    Ignored,
    /// The model gave no usable answer, so nobody has judged it.
    Unavailable,
    /// It matched a policy that only observes.
    Observed,
    /// It matched or asked, but may not start work.
    Refused,
    /// A person is fixing it, or says so.
    Claimed,
    Started,
    /// It went to a task that already existed.
    Delivered,
    /// A task already covers it, and does not read it.
    Duplicate,
    /// The router answered it without a task.
    Answered,
}

//! Threads that Tomte starts, and what a task may read at a source.

use serde::{Deserialize, Serialize};

use crate::request::requests;
use crate::text::Language;
use crate::{Address, Audience, Body, Event, Kind, Listener, Notice, Signal, Source, TaskId, Time, Trust};

requests!("sources": Outlets -> Vec<Source>, Readers -> Vec<Audience>, ReadCi -> Ci, ReadThread -> Thread);

/// Whom a notice goes to, when it answers nobody.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    pub source: Source,
    /// Mail addresses, or one Feishu chat or open id, or one repository.
    pub to: Vec<String>,
    /// Feishu has none.
    pub subject: String,
    /// The id of the notice that started the thread, unless this one does.
    pub follows: Option<String>,
}

impl Contact {
    pub fn new(source: Source, to: Vec<String>, subject: &str) -> Self {
        Self { source, to, subject: subject.to_owned(), follows: None }
    }

    /// As guards and budgets name them.
    pub fn accounts(&self) -> Vec<String> {
        self.to.iter().map(|to| self.source.account(to)).collect()
    }

    /// `occasion` tells it from other notices to the same people. It is unasked until the caller says otherwise.
    pub fn notice(self, occasion: &str, task: Option<&TaskId>, audience: Audience, text: &str) -> Notice {
        let place = self.to.join(", ");
        let address =
            Address { source: self.source, place: place.clone(), thread: place, reply_to: String::new() };
        let to = Listener { address, asked: false, language: Language::of(text), audience };
        let mut notice = Notice::new(occasion, task, &to, Kind::Result, Body::text(text));
        // The source names a thread only once it exists. Until then this name keeps its notices in order.
        let first = self.follows.as_ref().unwrap_or(&notice.id);
        notice.to.address.thread = format!("sent-{}", first.get(..12).unwrap_or(first));
        Notice { contact: Some(self), ..notice }
    }
}

impl Notice {
    /// Tells its task `what` became of it, in Tomte's own words and once for each `occasion`.
    pub fn undelivered(&self, occasion: &str, what: &str, at: Time) -> Event {
        let Address { source, place, thread, .. } = self.to.address.clone();
        Event {
            id: format!("{}:undelivered-{}", self.id, &crate::digest(occasion)[..8]),
            author: "Tomte".to_owned(),
            text: format!("Your message to {place} {what}"),
            bot: true,
            silent: true,
            trust: Trust::Member,
            signal: Some(Signal::Undelivered),
            source,
            place,
            thread,
            at,
            ..Event::default()
        }
    }
}

/// Asks where a task of this repository can start a thread.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outlets {
    pub repo: String,
}

/// Asks who would read what goes to each recipient. One that cannot be written to is refused.
#[derive(Debug, Serialize, Deserialize)]
pub struct Readers(pub Contact);

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadCi {
    pub repo: String,
    /// A branch, a tag, a commit, or a pull request as `#7`.
    pub of: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ci {
    pub state: CiState,
    /// The names of the checks that failed.
    pub failed: Vec<String>,
    pub audience: Audience,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CiState {
    /// Nothing has failed, and something still runs or nothing has begun.
    Pending,
    Passed,
    Failed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadThread {
    pub task: TaskId,
    pub source: Source,
    /// As its events name it.
    pub thread: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// The latest, oldest first, without Tomte's own.
    pub messages: Vec<Post>,
}

impl Thread {
    pub const MOST_MESSAGES: usize = 10;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    pub author: String,
    pub text: String,
    pub at: Time,
    pub bot: bool,
    pub member: bool,
    pub audience: Audience,
}

mod enclosure;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

pub use self::enclosure::*;
use crate::outreach::Contact;
use crate::text::Language;
use crate::{Address, Audience, Blob, Heard, Proof, Source, Task, TaskId, Time, Verdict};

/// Anything that Tomte sends out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// Stable, so that making the same notice twice sends it once.
    pub id: String,
    pub task: Option<TaskId>,
    pub to: Listener,
    pub kind: Kind,
    pub body: Body,
    /// The ids of the deferred notices that it stands for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub digest_of: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enclosure: Option<Enclosure>,
    /// Present if it starts a thread, or follows up in one that Tomte started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contact: Option<Contact>,
}

impl Notice {
    /// `occasion` tells this notice from others to the same listener.
    pub fn new(occasion: &str, task: Option<&TaskId>, to: &Listener, kind: Kind, body: Body) -> Self {
        let owner = task.map_or("", TaskId::as_str);
        let id = crate::digest(format!(
            "{occasion}\n{owner}\n{}\n{}",
            to.address.thread_key(),
            to.address.reply_to
        ));
        Self {
            id,
            task: task.cloned(),
            to: to.clone(),
            kind,
            body,
            digest_of: Vec::new(),
            enclosure: None,
            contact: None,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        match &self.enclosure {
            Some(Enclosure::Report(report)) => Some(report),
            _ => None,
        }
    }

    pub fn is_digest(&self) -> bool {
        !self.digest_of.is_empty()
    }

    /// A digest of several tasks, which is for a whole chat rather than one thread.
    pub fn is_overview(&self) -> bool {
        self.is_digest() && self.task.is_none()
    }

    /// With no credential in a message's words.
    pub fn masked(mut self) -> Self {
        if let Body::Message { text, options, .. } = &mut self.body {
            for words in
                options.iter_mut().chain([text]).chain(self.enclosure.iter_mut().flat_map(Enclosure::words))
            {
                *words = crate::secrets::mask(words).into_owned();
            }
        }
        if let Some(contact) = &mut self.contact {
            contact.subject = crate::secrets::mask(&contact.subject).into_owned();
        }
        self
    }

    /// Notices in one lane leave in order. A change has its own, so that a slow push delays no message.
    pub fn lane(&self) -> String {
        match self.body {
            Body::Message { .. } => self.to.address.thread_key(),
            Body::PullRequest(ref change) => format!("change:{}", change.branch),
        }
    }
}

/// A thread that may be told something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listener {
    pub address: Address,
    /// Someone there spoke to Tomte, and so expects an answer.
    pub asked: bool,
    pub language: Language,
    pub audience: Audience,
}

impl Listener {
    pub fn of(heard: &Heard) -> Self {
        let event = &heard.event;
        Self {
            address: event.address(),
            asked: event.addressed,
            language: Language::of(&event.text),
            audience: event.audience.clone(),
        }
    }

    /// Names a place and its readers, who share a budget and a digest. A mailbox is a chat per writer.
    pub fn chat(&self) -> String {
        let readers = match &self.audience {
            Audience::Public => "public",
            Audience::Team => "team",
            Audience::Chat(name) | Audience::Person(name) => name,
        };
        format!("{}:{}\n{readers}", self.address.source, self.address.place)
    }

    /// Whether its readers can read the repository too.
    pub fn reads(&self, repo: &str, readers: &Audience) -> bool {
        self.is_in(repo) || readers.may_reach(&self.audience)
    }

    pub fn is_in(&self, repo: &str) -> bool {
        self.address.source == Source::Github && self.address.place.eq_ignore_ascii_case(repo)
    }

    /// One listener for each thread that may know of `task`: the last who asked there, or else the
    /// first who spoke. Whoever only made a duplicate has had their answer from the router.
    pub fn of_task(task: &Task, events: &[Heard]) -> Vec<Self> {
        let mut listeners: Vec<Self> = Vec::new();
        let knows = |heard: &&Heard| {
            heard.fate.verdict != Some(Verdict::Duplicate)
                || task.mandate.audience.may_reach(&heard.event.audience)
        };
        for heard in
            events.iter().filter(knows).filter(|heard| !heard.event.silent && heard.event.signal.is_none())
        {
            let asked = heard.event.addressed && heard.fate.verdict != Some(Verdict::Duplicate);
            let listener = Self { asked, ..Self::of(heard) };
            let thread = listener.address.thread_key();
            match listeners.iter_mut().find(|known| known.address.thread_key() == thread) {
                Some(known) if listener.asked => *known = listener,
                Some(_) => {}
                None => listeners.push(listener),
            }
        }
        listeners
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The request is heard; more will follow.
    Acknowledgement,
    Question,
    Answer,
    Failure,
    Result,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// `text` is made inert before it is sent; `link` comes from a connector and stays live.
    Message {
        text: String,
        link: Option<String>,
        /// A question's likely answers.
        options: Vec<String>,
    },
    PullRequest(Box<PullRequest>),
}

impl Body {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Message { text: text.into(), link: None, options: Vec::new() }
    }
}

/// A proved change, with all that a connector needs to publish it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub repo: String,
    /// Who can read the repository.
    pub audience: Audience,
    pub base_branch: String,
    pub branch: String,
    pub patch: Blob,
    /// The tree that the patch must give on the proof's base.
    pub tree: String,
    pub title: String,
    pub cause: String,
    pub proof: Proof,
    /// The keys of the threads whose words led to this version.
    pub prompted_by: Vec<String>,
    /// Why it waits for an approver, if it does.
    #[serde(default)]
    pub held_for: Vec<String>,
    /// Dates the commit, so that publishing twice gives the same one.
    pub at: Time,
}

impl PullRequest {
    pub fn outcome(&self) -> crate::Outcome {
        if self.proof.kind == crate::ProofKind::Unproved {
            crate::Outcome::Drafted
        } else {
            crate::Outcome::Proved
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Delivery {
    /// Waits for a member's approval.
    Held,
    Pending,
    /// Waits for quiet hours to end, or for the next day's budget.
    Deferred,
    /// A digest took its place.
    Digested,
    Sent,
    /// The attention gate or a member refused it.
    Withheld,
    /// It may have arrived and nobody can tell, so it is not sent again.
    Unknown,
    Failed,
}

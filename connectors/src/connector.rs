//! What a source must do to be one. Everything else is written once, around this.

use std::num::NonZeroU32;
use std::sync::Arc;

use aide::axum::ApiRouter;
use anyhow::Result;
use async_trait::async_trait;
use axum::Router;
use governor::Quota;
use protocol::outreach::Contact;
use protocol::text::Language;
use protocol::{Audience, Enclosure, Event, Failure, Kind, Secret, TaskId};
use store::outreach::Landed;

use crate::files::File;

const NO_THREADS: &str = "no thread can be started at this source";

/// Gives the secret in a variable. Its arguments are the configuration's key, and the variable's name.
pub type Secrets<'a> = &'a dyn Fn(&str, &str) -> Result<Secret>;

#[derive(Default)]
pub struct Routes {
    /// Authenticated as their vendors specify.
    pub hooks: Router,
    /// To be put behind Tomte's token.
    pub api: ApiRouter,
}

#[async_trait]
pub trait Connector: Send + Sync {
    fn routes(self: Arc<Self>) -> Routes;

    /// What every node must know of the source before it takes a webhook.
    async fn prepare(&self) {}

    /// Another node has had a push, which may name its event.
    fn pushed(&self, _id: Option<&str>) {}

    /// Keeps its connections and polls going, on the node that holds the lease. It may return if it has none.
    async fn listen(self: Arc<Self>);

    /// Fetches what was too slow to fetch before the source was answered. It may rewrite the text,
    /// the author, the opening, `addressed` and `extra`. After `Unavailable` it is called again, a few times.
    async fn complete(&self, _event: &mut Event) -> Result<Vec<File>, Failure> {
        Ok(Vec::new())
    }

    /// Only asked about events whose trust is unknown.
    async fn is_member(&self, _place: &str, _author: &str) -> Result<bool, Failure> {
        Ok(false)
    }

    /// Who can read, by now, the place of a member's earlier event. `None` if its author is a member no longer.
    async fn recheck(&self, _event: &Event) -> Result<Option<Audience>, Failure> {
        Ok(None)
    }

    /// Makes the text inert and sends it. Returns the message's address or id.
    async fn send(&self, message: &Message<'_>) -> Result<String, NotSent>;

    fn starts_threads(&self) -> bool {
        false
    }

    /// Who would read a message to this recipient. Refused if it is none.
    async fn readers(&self, _to: &str) -> Result<Audience, Failure> {
        Err(Failure::refused(NO_THREADS))
    }

    /// As [`Self::send`], for a message that starts a thread or follows up in one.
    async fn start(&self, _contact: &Contact, _message: &Message<'_>) -> Result<Landed, NotSent> {
        Err(NotSent::Refused(NO_THREADS.to_owned()))
    }

    fn pace(&self) -> Pace {
        Pace { per_place: Quota::per_second(NonZeroU32::MIN), per_thread_per_day: 60 }
    }
}

pub struct Pace {
    pub per_place: Quota,
    /// More are withheld, which ends any loop that nothing else caught.
    pub per_thread_per_day: i64,
}

pub struct Message<'a> {
    /// Thirty-two hex digits, the same at every try.
    pub id: &'a str,
    pub answers: &'a Event,
    pub kind: Kind,
    pub language: Language,
    /// From a model or a user.
    pub text: &'a str,
    /// From a connector, so it may stay live.
    pub link: Option<&'a str>,
    /// A question's likely answers, from a model.
    pub options: &'a [String],
    pub enclosure: Option<&'a Enclosure>,
    pub task: Option<&'a TaskId>,
    /// It is for the whole chat, so it opens no topic.
    pub overview: bool,
    /// An earlier try may have arrived: look before sending, or say [`NotSent::Unknown`].
    pub again: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum NotSent {
    /// It certainly did not arrive; try later.
    #[error("{0}")]
    Later(String),
    /// It may have arrived; try later, with `again`.
    #[error("{0}")]
    Unclear(String),
    /// It may have arrived, and there is no way to look.
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Refused(String),
}

impl From<Failure> for NotSent {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unavailable(why) => Self::Unclear(why),
            Failure::Refused(why) => Self::Refused(why),
        }
    }
}

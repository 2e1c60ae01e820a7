//! A raw message becomes an event, the same whichever way it came.

use std::sync::Arc;

use protocol::text::clip;
use protocol::{Audience, Event, Opening, Source, Time, Trust, digest};

use super::letter::{self, Letter};
use super::threads::{self, Thread};
use super::{Mail, quotes, reply};
use crate::intake::{Arrival, Incoming, NotStored};

pub const LARGEST_MESSAGE: usize = 25 << 20;
pub const TOO_LARGE: &str = "the message is larger than 25 MiB";
/// This much of its start tells one message from another.
pub const HEAD: usize = 16 << 10;
const LONGEST_TEXT: usize = 200_000;

impl Mail {
    /// Returns once the message, or the reason why it cannot be read, is stored.
    pub(super) async fn receive(&self, raw: Vec<u8>) -> Result<(), NotStored> {
        let raw = Arc::new(raw);
        let shared = raw.clone();
        // On its own thread, a slow message delays no other work and a parser's panic ends nothing.
        match tokio::task::spawn_blocking(move || letter::read(&shared)).await {
            Ok(Ok(letter)) => self.accept(letter, &raw).await,
            Ok(Err(why)) => self.set_aside(&raw, &format!("{why:#}")).await,
            Err(why) if why.is_panic() => self.set_aside(&raw, "the parser failed on it").await,
            Err(why) => Err(anyhow::Error::from(why).into()),
        }
    }

    pub(super) async fn set_aside(&self, raw: &[u8], why: &str) -> Result<(), NotStored> {
        let id = format!("unreadable-{}", digest(&raw[..raw.len().min(HEAD)]));
        self.inlet.set_aside(&id, self.address.as_ref(), why).await.map(drop)
    }

    async fn accept(&self, letter: Letter, raw: &[u8]) -> Result<(), NotStored> {
        let member = self.members.wrote(&letter);
        let id = id(&letter, member);
        let place = self.address.to_string();
        if letter.author == place {
            let event = Event { id, source: Source::Mail, at: Time::now(), ..Event::default() };
            return self.inlet.accept(Incoming { arrival: Arrival::Own, ..event.into() }).await.map(drop);
        }
        if let Some(bounce) = self.bounce(&letter, raw).await? {
            return self.inlet.accept(bounce.into()).await.map(drop);
        }
        // An out-of-office note is kept out of a member's thread too, where it would pass for an answer.
        let answerable = member && !letter.automatic;
        let thread = match self.sent_among(&letter.ancestors).await? {
            Some(sent) => Thread { name: sent.to.address.thread, is_new: false, answers_tomte: true },
            None => threads::place(&self.inlet, &letter, &id, answerable).await?,
        };
        let (text, opening) = words(&letter, &thread);
        let author = letter.author.clone();
        let event = Event {
            id,
            source: Source::Mail,
            at: Time::now(),
            addressed: answerable && (letter.to.contains(&place) || thread.answers_tomte),
            bot: letter.automatic,
            silent: !answerable,
            trust: if member { Trust::Member } else { Trust::Unknown },
            audience: if member { Audience::Person(author.clone()) } else { Audience::Chat(author.clone()) },
            extra: reply::extra(&letter),
            thread: thread.name,
            place,
            author,
            text,
            opening,
            ..Event::default()
        };
        self.inlet.accept(Incoming { files: letter.files, ..event.into() }).await.map(drop)
    }
}

/// Anyone can copy a Message-ID, so it stands alone only beside an authenticated author.
fn id(letter: &Letter, member: bool) -> String {
    let content = if member && letter.message_id.is_some() { "" } else { &letter.digest };
    digest(format!("{:?}", (member, &letter.author, &letter.message_id, content)))
}

/// The text, and the history if Tomte has not heard it before.
fn words(letter: &Letter, thread: &Thread) -> (String, Option<Opening>) {
    let parts = quotes::split(&letter.subject, &letter.body, !letter.ancestors.is_empty());
    let text = format!("{}\n\n{}\n\n{}", letter.subject, parts.new, letter.enclosed);
    let opening = (thread.is_new && !parts.history.is_empty()).then(|| Opening {
        author: format!("someone quoted by {}", letter.author),
        text: clip(&parts.history, LONGEST_TEXT).into_owned(),
    });
    (clip(text.trim(), LONGEST_TEXT).into_owned(), opening)
}

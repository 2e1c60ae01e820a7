//! A person's own mailbox. It is only ever examined, so nothing in it changes, and none of it becomes an event.

use std::time::Duration;

use anyhow::{Result, ensure};
use policies::briefing::triage::Unread;
use protocol::Time;

use super::imap::{Refusal, Session};
use super::server::{Server, Settings};
use super::{letter, quotes};
use crate::connector::Secrets;

/// Enough for the headers and the first words.
const START: usize = 64 << 10;

pub struct Personal {
    server: Server,
    name: String,
    pub poll: Duration,
}

pub struct Opened {
    session: Session,
    validity: u32,
}

impl Personal {
    pub fn new(person: &str, settings: &Settings, secrets: Secrets<'_>) -> Result<Self> {
        let (table, poll) =
            (format!("mailboxes.{person}"), settings.poll.unwrap_or(Duration::from_secs(600)));
        let server = Server::new(&table, settings, (993, 143), "", secrets)?;
        ensure!(!server.user.is_empty(), "{table} needs a `user`");
        ensure!(poll >= Duration::from_secs(1), "{table}.poll must be at least 1s");
        Ok(Self { server, name: settings.mailbox.as_deref().unwrap_or("INBOX").to_owned(), poll })
    }

    pub async fn open(&self) -> Result<Opened> {
        let mut session = Session::open(&self.server).await?;
        let (validity, _) = session.examine(&self.name).await?;
        Ok(Opened { session, validity })
    }
}

impl Opened {
    /// The key and the UID of each unread message from the day of `since` on, newest first.
    pub async fn unread(&mut self, since: Time) -> Result<Vec<(String, u32)>> {
        let day = jiff::Timestamp::from(since).strftime("%d-%b-%Y");
        let uids = self.session.search(&format!("UNSEEN UNDELETED SINCE {day}")).await?;
        Ok(uids.into_iter().rev().map(|uid| (format!("{}:{uid:010}", self.validity), uid)).collect())
    }

    /// Nothing, if the server will not hand it over.
    pub async fn read(&mut self, key: &str, uid: u32) -> Result<Option<Unread>> {
        let fetched = async {
            anyhow::Ok((self.session.entry(uid).await?, self.session.content(uid, Some(START)).await?))
        };
        let (entry, raw) = match fetched.await {
            Err(why) if why.is::<Refusal>() => return Ok(None),
            fetched => fetched?,
        };
        let known = Unread {
            key: key.to_owned(),
            arrived: Time(entry.arrived.unwrap_or_default().saturating_mul(1000)),
            ..Unread::default()
        };
        Ok(Some(match tokio::task::spawn_blocking(move || letter::read(&raw)).await {
            Ok(Ok(letter)) => Unread {
                text: quotes::split(&letter.subject, &letter.body, !letter.ancestors.is_empty())
                    .new
                    .to_string(),
                message_id: letter.message_id,
                from: letter.author,
                subject: letter.subject,
                automatic: letter.automatic,
                ..known
            },
            _ => Unread {
                from: "unknown".to_owned(),
                subject: "a message that cannot be read".to_owned(),
                ..known
            },
        }))
    }
}

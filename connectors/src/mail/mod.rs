//! Mail: in through IMAP or `/hooks/mail`, out through SMTP.

mod authentication;
mod credential;
mod examine;
mod hook;
mod html;
mod imap;
mod letter;
mod mailbox;
mod nesting;
mod outreach;
mod personal;
mod quotes;
mod receive;
mod reply;
mod server;
mod smtp;
mod stream;
mod threads;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use governor::Quota;
use lettre::Address;
use protocol::outreach::Contact;
use protocol::{Audience, Event, Failure, Time};
use serde::Deserialize;
use store::outreach::Landed;

use self::authentication::Members;
use self::mailbox::Mailbox;
pub(crate) use self::personal::Personal;
use self::server::Server;
pub use self::server::Settings as MailboxSettings;
use crate::connector::{Connector, Message, NotSent, Pace, Routes, Secrets};
use crate::inlet::Inlet;

const REPLIES_PER_THREAD_PER_DAY: i64 = 10;
/// Microsoft 365 takes no more.
const REPLIES_PER_MINUTE: NonZeroU32 = NonZeroU32::new(30).expect("it is not zero");

/// The `[mail]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    address: String,
    /// Addresses, or whole domains as `@example.com`.
    #[serde(default)]
    members: Vec<String>,
    /// The name under which our own server writes `Authentication-Results`.
    authserv_id: Option<String>,
    imap: Option<server::Settings>,
    smtp: Option<server::Settings>,
}

struct Mail {
    address: Address,
    members: Members,
    mailbox: Option<Mailbox>,
    smtp: Option<Server>,
    inlet: Inlet,
}

pub(crate) fn connect(settings: &Settings, secrets: Secrets<'_>, inlet: Inlet) -> Result<Arc<dyn Connector>> {
    let address: Address =
        settings.address.to_lowercase().parse().context("mail.address is not an address")?;
    let mailbox = settings.imap.as_ref().map(|imap| {
        let poll = imap.poll.unwrap_or(Duration::from_secs(120));
        // Servers hang up on an IDLE of half an hour.
        ensure!((1..=25 * 60).contains(&poll.as_secs()), "mail.imap.poll must be between 1s and 25m");
        let server = Server::new("mail.imap", imap, (993, 143), &settings.address, secrets)?;
        Ok(Mailbox { server, name: imap.mailbox.as_deref().unwrap_or("INBOX").to_owned(), poll })
    });
    let smtp = settings.smtp.as_ref().map(|smtp| {
        ensure!(smtp.mailbox.is_none() && smtp.poll.is_none(), "mailbox and poll belong in mail.imap");
        Server::new("mail.smtp", smtp, (465, 587), &settings.address, secrets)
    });
    Ok(Arc::new(Mail {
        address,
        members: Members::new(&settings.members, settings.authserv_id.as_deref())?,
        mailbox: mailbox.transpose()?,
        smtp: smtp.transpose()?,
        inlet,
    }))
}

#[async_trait]
impl Connector for Mail {
    fn routes(self: Arc<Self>) -> Routes {
        Routes { api: hook::routes(self), ..Routes::default() }
    }

    async fn listen(self: Arc<Self>) {
        if let Some(mailbox) = &self.mailbox {
            mailbox.watch(&self).await;
        }
    }

    async fn recheck(&self, event: &Event) -> Result<Option<Audience>, Failure> {
        Ok(self.members.lists(&event.author).then(|| event.audience.clone()))
    }

    async fn send(&self, message: &Message<'_>) -> Result<String, NotSent> {
        self.post(message, |id| reply::compose(&self.address, id, message)).await
    }

    fn starts_threads(&self) -> bool {
        self.smtp.is_some()
    }

    async fn readers(&self, to: &str) -> Result<Audience, Failure> {
        self.readers_of(to)
    }

    async fn start(&self, contact: &Contact, message: &Message<'_>) -> Result<Landed, NotSent> {
        let detail = self.post(message, |id| outreach::compose(&self.address, id, contact, message)).await?;
        let (place, thread) = (self.address.to_string(), message.answers.thread.clone());
        Ok(Landed { detail, place, thread, direct: false, at: Time::now() })
    }

    fn pace(&self) -> Pace {
        Pace {
            per_place: Quota::per_minute(REPLIES_PER_MINUTE),
            per_thread_per_day: REPLIES_PER_THREAD_PER_DAY,
        }
    }
}

impl Mail {
    /// `compose` is given the Message-ID.
    async fn post(
        &self,
        message: &Message<'_>,
        compose: impl FnOnce(&str) -> Result<lettre::Message>,
    ) -> Result<String, NotSent> {
        let id = format!("{}@{}", message.id, self.address.domain());
        let later = |why: anyhow::Error| NotSent::Later(format!("{why:#}"));
        if message.again && threads::is_own(&self.inlet, &id).await.map_err(later)? {
            return Err(NotSent::Unknown("an earlier try may have arrived, so it is not sent again".into()));
        }
        let server = self
            .smtp
            .as_ref()
            .ok_or_else(|| NotSent::Refused("replies need [mail.smtp] in the configuration".into()))?;
        let mail = compose(&id).map_err(|why| NotSent::Refused(format!("{why:#}")))?;
        // Before the text, because the answer to it may come before the server's. And no sooner, because
        // a try that was cut off without this mark can be made again.
        let thread = &message.answers.thread;
        let mark = async { threads::remember_own(&self.inlet, &id, thread).await.map_err(later) };
        let sent = smtp::send(server, &self.address, &mail, mark).await;
        if matches!(sent, Err(NotSent::Later(_))) {
            // If the mark stays, the worst is that the mail counts as unknown.
            threads::disown(&self.inlet, &id, thread).await.ok();
        }
        sent.map(|()| format!("<{id}>"))
    }
}

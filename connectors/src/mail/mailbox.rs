//! Follows a mailbox with a cursor of our own, which moves only past what is stored.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use protocol::Time;
use serde::{Deserialize, Serialize};

use super::Mail;
use super::imap::{Entry, Refusal, Session};
use super::receive::{HEAD, LARGEST_MESSAGE, TOO_LARGE};
use super::server::Server;

const PART: &str = "imap";
/// Enough for the exchanges between two waits.
const GRACE: Duration = Duration::from_secs(180);
/// Then a message that the server will not hand over is set aside.
const MOST_REFUSALS: u32 = 6;

pub struct Mailbox {
    pub server: Server,
    pub name: String,
    pub poll: Duration,
}

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    validity: u32,
    uid: u32,
    /// Up to this UID, the messages were renumbered, and some may be from before the first start.
    renumbered: u32,
    /// When the last message before the first start arrived.
    old_until: i64,
    /// Of the old messages from that very second, to tell them from new ones.
    old_sizes: Vec<u32>,
}

#[derive(Default)]
struct Setbacks {
    failures: i64,
    /// A UID, and how often the server has refused it.
    refusals: (u32, u32),
}

impl Mailbox {
    pub(super) async fn watch(&self, mail: &Mail) {
        let mut setbacks = Setbacks::default();
        loop {
            let Err(why) = self.follow(mail, &mut setbacks).await;
            mail.inlet.fails(PART, why);
            setbacks.failures += 1;
            let now = Time::now();
            tokio::time::sleep(now.after_backoff(setbacks.failures).since(now)).await;
        }
    }

    async fn follow(&self, mail: &Mail, setbacks: &mut Setbacks) -> Result<Infallible> {
        let mut session = Session::open(&self.server).await?;
        let mut cursor = self.resume(mail, &mut session).await?;
        loop {
            for uid in session.uids_after(cursor.uid).await? {
                match take(mail, &mut session, &cursor, uid).await {
                    Err(why) if why.is::<Refusal>() && setbacks.gives_up_on(uid) => {
                        let name = format!("{} {} {uid}", self.bookmark(), cursor.validity);
                        mail.set_aside(name.as_bytes(), &format!("UID {uid}: {why}")).await?;
                    }
                    taken => taken?,
                }
                cursor.uid = uid;
                self.save(mail, &cursor).await?;
                mail.inlet.works(PART, self.poll + GRACE);
            }
            mail.inlet.works(PART, self.poll + GRACE);
            *setbacks = Setbacks::default();
            session.wait(self.poll).await?;
        }
    }

    async fn resume(&self, mail: &Mail, session: &mut Session) -> Result<Cursor> {
        let (validity, count) = session.examine(&self.name).await?;
        let saved = mail.inlet.bookmark(&self.bookmark()).await?;
        let cursor = match saved.as_deref().map(serde_json::from_str::<Cursor>).transpose()? {
            Some(cursor) if cursor.validity == validity => return Ok(cursor),
            // Everything since the first start is read again, and the intake knows what it has.
            Some(cursor) => {
                let renumbered = session.uids_after(0).await?.pop().unwrap_or(0);
                Cursor { validity, uid: 0, renumbered, ..cursor }
            }
            None if count == 0 => Cursor { validity, ..Cursor::default() },
            None => Cursor::after(validity, &session.entries(count.saturating_sub(100).max(1), count).await?),
        };
        self.save(mail, &cursor).await?;
        Ok(cursor)
    }

    async fn save(&self, mail: &Mail, cursor: &Cursor) -> Result<()> {
        mail.inlet.set_bookmark(&self.bookmark(), &serde_json::to_string(cursor)?).await
    }

    /// Without the host: a mailbox that moves to another one is only renumbered.
    fn bookmark(&self) -> String {
        format!("cursor:{}/{}", self.server.user, self.name)
    }
}

async fn take(mail: &Mail, session: &mut Session, cursor: &Cursor, uid: u32) -> Result<()> {
    let entry = session.entry(uid).await?;
    if cursor.is_old(&entry) {
        return Ok(());
    }
    if entry.size as usize > LARGEST_MESSAGE {
        return Ok(mail.set_aside(&session.content(uid, Some(HEAD)).await?, TOO_LARGE).await?);
    }
    Ok(mail.receive(session.content(uid, None).await?).await?)
}

impl Cursor {
    fn after(validity: u32, old: &[Entry]) -> Self {
        let last = old.iter().filter_map(|entry| entry.arrived).max();
        Self {
            validity,
            uid: old.iter().map(|entry| entry.uid).max().unwrap_or(0),
            renumbered: 0,
            old_until: last.unwrap_or(0),
            old_sizes: old.iter().filter(|entry| entry.arrived == last).map(|entry| entry.size).collect(),
        }
    }

    fn is_old(&self, entry: &Entry) -> bool {
        entry.uid <= self.renumbered
            && entry.arrived.is_some_and(|at| {
                at < self.old_until || (at == self.old_until && self.old_sizes.contains(&entry.size))
            })
    }
}

impl Setbacks {
    fn gives_up_on(&mut self, uid: u32) -> bool {
        let (last, count) = self.refusals;
        self.refusals = (uid, if last == uid { count + 1 } else { 1 });
        self.refusals.1 >= MOST_REFUSALS
    }
}

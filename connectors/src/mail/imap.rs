//! One read-only IMAP session.
//!
//! The library's own SEARCH and FETCH take a refusal or a lost connection for an empty result, which
//! would skip mail and look healthy. So commands are sent here, and each must end in `OK`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_imap::imap_proto::{AttributeValue, MailboxDatum, RequestId, Response, Status};
use async_imap::{Authenticator, Client};
use protocol::text::one_line;

use super::server::{Server, Tls, within};
use super::stream::Stream;

const EXCHANGE: Duration = Duration::from_secs(60);
const DOWNLOAD: Duration = Duration::from_secs(600);

pub struct Session {
    inner: async_imap::Session<Stream>,
    can_idle: bool,
    /// The server has announced mail since the last search began.
    has_news: bool,
}

/// The server answered, and did not do it.
#[derive(Debug, thiserror::Error)]
#[error("the server refused: {0}")]
pub struct Refusal(String);

#[derive(Default)]
pub struct Entry {
    pub uid: u32,
    pub size: u32,
    /// When the server got it, in seconds by its own clock.
    pub arrived: Option<i64>,
    content: Option<Vec<u8>>,
}

impl Session {
    pub async fn open(server: &Server) -> Result<Self> {
        let mut inner = within(EXCHANGE, log_in(server)).await?;
        let capabilities = within(EXCHANGE, async { Ok(inner.capabilities().await?) }).await?;
        let mut session = Self { inner, can_idle: capabilities.has_str("IDLE"), has_news: false };
        // NetEase opens no mailbox for a client that has not named itself.
        if capabilities.has_str("ID") {
            let id = concat!(r#"ID ("name" "Tomte" "version" ""#, env!("CARGO_PKG_VERSION"), r#"")"#);
            session.run(id, EXCHANGE, |_| {}).await?;
        }
        Ok(session)
    }

    /// Returns the mailbox's UIDVALIDITY, and how many messages it holds.
    pub async fn examine(&mut self, name: &str) -> Result<(u32, u32)> {
        let mailbox = within(EXCHANGE, async { Ok(self.inner.examine(name).await?) }).await;
        let mailbox = mailbox.with_context(|| format!("cannot open {name}"))?;
        // An answer that was cut short would pass for an empty mailbox.
        self.run("NOOP", EXCHANGE, |_| {}).await?;
        Ok((mailbox.uid_validity.context("the mailbox has no UIDVALIDITY")?, mailbox.exists))
    }

    pub async fn uids_after(&mut self, last: u32) -> Result<Vec<u32>> {
        self.run("NOOP", EXCHANGE, |_| {}).await?;
        self.has_news = false;
        let mut uids = self.search(&format!("UID {}:*", last.saturating_add(1))).await?;
        // `N:*` includes the last message even if it is below N.
        uids.retain(|&uid| uid > last);
        Ok(uids)
    }

    /// UIDs, in order.
    pub async fn search(&mut self, criteria: &str) -> Result<Vec<u32>> {
        let mut uids = Vec::new();
        self.run(&format!("UID SEARCH {criteria}"), EXCHANGE, |response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend(found.iter().copied());
            }
        })
        .await?;
        uids.sort_unstable();
        Ok(uids)
    }

    /// By position in the mailbox, counting from one.
    pub async fn entries(&mut self, first: u32, last: u32) -> Result<Vec<Entry>> {
        self.fetch(&format!("FETCH {first}:{last} (UID RFC822.SIZE INTERNALDATE)"), EXCHANGE).await
    }

    pub async fn entry(&mut self, uid: u32) -> Result<Entry> {
        let entries =
            self.fetch(&format!("UID FETCH {uid} (UID RFC822.SIZE INTERNALDATE)"), EXCHANGE).await?;
        let entry = entries.into_iter().find(|entry| entry.uid == uid && entry.arrived.is_some());
        Ok(entry.ok_or_else(|| Refusal(format!("message {uid} is not there")))?)
    }

    /// All of it, or only its first bytes.
    pub async fn content(&mut self, uid: u32, most: Option<usize>) -> Result<Vec<u8>> {
        let range = most.map(|most| format!("<0.{most}>")).unwrap_or_default();
        let entries = self.fetch(&format!("UID FETCH {uid} (BODY.PEEK[]{range})"), DOWNLOAD).await?;
        let content = entries.into_iter().find_map(|entry| entry.content);
        Ok(content.ok_or_else(|| Refusal(format!("message {uid} has no content")))?)
    }

    /// Returns when there may be new mail, and after `longest` in any case.
    pub async fn wait(&mut self, longest: Duration) -> Result<()> {
        if self.has_news {
            return Ok(());
        }
        if !self.can_idle {
            tokio::time::sleep(longest).await;
            return Ok(());
        }
        let tag = within(EXCHANGE, async { Ok(self.inner.run_command("IDLE").await?) }).await?;
        let begun = self.read_until(&tag, |response| matches!(response, Response::Continue { .. }));
        match within(EXCHANGE, begun).await {
            Err(why) if why.is::<Refusal>() => {
                self.can_idle = false;
                return Ok(());
            }
            begun => begun?,
        }
        if !self.has_news {
            tokio::time::timeout(longest, self.read_until(&tag, is_news)).await.unwrap_or(Ok(()))?;
        }
        within(EXCHANGE, async {
            self.inner.run_command_untagged("DONE").await?;
            self.read_until(&tag, |_| false).await
        })
        .await
    }

    async fn fetch(&mut self, command: &str, limit: Duration) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.run(command, limit, |response| {
            if let Response::Fetch(_, attributes) = response {
                entries.push(entry(attributes));
            }
        })
        .await?;
        Ok(entries)
    }

    async fn run(&mut self, command: &str, limit: Duration, mut each: impl FnMut(&Response)) -> Result<()> {
        within(limit, async {
            let tag = self.inner.run_command(command).await?;
            self.read_until(&tag, |response| {
                each(response);
                false
            })
            .await
        })
        .await
    }

    /// Reads to the end of the command, or until `enough`.
    async fn read_until(&mut self, tag: &RequestId, mut enough: impl FnMut(&Response) -> bool) -> Result<()> {
        loop {
            let response = self.inner.read_response().await?.context("the server hung up")?;
            self.has_news |= is_news(response.parsed());
            match response.parsed() {
                Response::Done { tag: ended, status, outcome, .. } if ended == tag => {
                    let why = one_line(outcome.information.as_deref().unwrap_or_default(), 200);
                    ensure!(*status == Status::Ok, Refusal(why));
                    return Ok(());
                }
                other if enough(other) => return Ok(()),
                _ => {}
            }
        }
    }
}

fn is_news(response: &Response) -> bool {
    matches!(response, Response::MailboxData(MailboxDatum::Exists(_)))
}

fn entry(attributes: &[AttributeValue]) -> Entry {
    let mut entry = Entry::default();
    for attribute in attributes {
        match attribute {
            AttributeValue::Uid(uid) => entry.uid = *uid,
            AttributeValue::Rfc822Size(size) => entry.size = *size,
            AttributeValue::InternalDate(date) => {
                // A date that cannot be read counts as recent, so that its message is not skipped.
                let time = jiff::Timestamp::strptime("%d-%b-%Y %H:%M:%S %z", date.trim());
                entry.arrived = Some(time.unwrap_or_else(|_| jiff::Timestamp::now()).as_second());
            }
            AttributeValue::BodySection { data, .. } => entry.content = data.as_deref().map(<[u8]>::to_vec),
            _ => {}
        }
    }
    entry
}

async fn log_in(server: &Server) -> Result<async_imap::Session<Stream>> {
    let credential = server.credential.as_ref().context("there is no password or token")?;
    let mut client = Client::new(Stream::open(server).await?);
    client.read_response().await?.context("the server hung up before its greeting")?;
    if server.tls == Tls::Starttls {
        client.run_command_and_check_ok("STARTTLS", None).await.context("STARTTLS failed")?;
        client = Client::new(client.into_inner().encrypt(server).await?);
    }
    let secret = credential.secret().await?;
    let session = if credential.is_token() {
        let answer = format!("user={}\x01auth=Bearer {}\x01\x01", server.user, secret.expose());
        client.authenticate("XOAUTH2", Xoauth2(answer)).await
    } else {
        client.login(&server.user, secret.expose()).await
    };
    session.map_err(|(why, _)| anyhow!("cannot log in: {}", secret.mask(&why.to_string())))
}

struct Xoauth2(String);

impl Authenticator for Xoauth2 {
    type Response = String;

    /// A second challenge is a refusal, which wants an empty answer.
    fn process(&mut self, _challenge: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

//! Logging in to both servers. No mail is read, marked or sent.

use anyhow::Result;
use protocol::Source;

use super::imap::Session;
use super::server::{self, Server};
use super::{Settings, connect, smtp};
use crate::{Check, Examiner};

impl Examiner<'_> {
    pub async fn mail(&self, settings: &Settings) -> Vec<Check> {
        let remedy = |table| format!("Check [{table}] and its credential; see docs/mail.md.");
        if let Err(why) = connect(settings, self.secrets, self.inlet(Source::Mail)) {
            return vec![Check::failed("mail", why, &remedy("mail"))];
        }
        let address = &settings.address;
        let imap = match &settings.imap {
            Some(imap) => Check::of("mail imap", self.imap(imap, address).await, &remedy("mail.imap")),
            None => Check::unverified(
                "mail imap",
                "there is no [mail.imap], so mail comes only to /hooks/mail",
                "Send a mail, and look for it in `tomte events`.",
            ),
        };
        let smtp = match &settings.smtp {
            Some(smtp) => Check::of("mail smtp", self.smtp(smtp, address).await, &remedy("mail.smtp")),
            None => {
                Check::unverified("mail smtp", "there is no [mail.smtp]", "Add it, if Tomte is to reply.")
            }
        };
        vec![imap, smtp]
    }

    pub async fn mailbox(&self, person: &str, settings: &server::Settings) -> Check {
        let opens = async {
            super::Personal::new(person, settings, self.secrets)?
                .open()
                .await
                .map(|_| "it opens, read-only".to_owned())
        };
        let remedy = format!("Check [mailboxes.{person}] and its credential; see docs/briefing.md.");
        Check::of(&format!("mailbox of {person}"), opens.await, &remedy)
    }

    async fn imap(&self, settings: &server::Settings, address: &str) -> Result<String> {
        let server = Server::new("mail.imap", settings, (993, 143), address, self.secrets)?;
        let name = settings.mailbox.as_deref().unwrap_or("INBOX");
        let (_, messages) = Session::open(&server).await?.examine(name).await?;
        Ok(format!("{name} opens, and holds {messages} messages"))
    }

    async fn smtp(&self, settings: &server::Settings, address: &str) -> Result<String> {
        let server = Server::new("mail.smtp", settings, (465, 587), address, self.secrets)?;
        smtp::trial::try_login(&server, &address.parse()?).await?;
        Ok(format!(
            "{} {}",
            server.host,
            if server.credential.is_some() { "takes the login" } else { "answers" }
        ))
    }
}

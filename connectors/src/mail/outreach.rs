//! Mail that answers nobody, and what comes back to it.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use lettre::Address;
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use protocol::outreach::Contact;
use protocol::text::one_line;
use protocol::{Audience, Event, Failure, Notice, State, Time};
use regex::bytes::Regex;

use super::letter::Letter;
use super::{Mail, reply};
use crate::connector::Message;

/// A bounce quotes the lost mail's headers near its start.
const BOUNCE_HEAD: usize = 64 << 10;
const MOST_IDS: usize = 30;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

impl Mail {
    pub(super) fn readers_of(&self, to: &str) -> Result<Audience, Failure> {
        let to = to.to_lowercase();
        // Quotes and comments would let one address read as another.
        let plain = to.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@._+-=#'".contains(&byte));
        if !plain || to.parse::<Address>().is_err() || to == self.address.to_string() {
            return Err(Failure::Refused(format!("{to:?} is not someone's plain mail address")));
        }
        Ok(if self.members.lists(&to) { Audience::Person(to) } else { Audience::Chat(to) })
    }

    /// The latest of these Message-IDs that is of a mail which an open task sent. Nobody can guess one.
    pub(super) async fn sent_among(&self, ids: &[String]) -> Result<Option<Notice>> {
        let domain = format!("@{}", self.address.domain());
        for id in ids.iter().rev().filter_map(|id| id.strip_suffix(&domain)) {
            let mut db = self.inlet.store.read().await?;
            if let Some(sent) = db.notice(id).await?.filter(|sent| sent.notice.contact.is_some())
                && let Some(task) = &sent.notice.task
                && db.task(task).await?.is_some_and(|task| task.state != State::Ended)
            {
                return Ok(Some(sent.notice));
            }
        }
        Ok(None)
    }

    /// The event for a task whose mail this one reports as lost. It holds none of the report's words.
    pub(super) async fn bounce(&self, letter: &Letter, raw: &[u8]) -> Result<Option<Event>> {
        static ID: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)<([0-9a-f]{32}@[A-Za-z0-9.-]+)>"));
        static STATUS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?im-u)^Status: *(5\.\d{1,3}\.\d{1,3})"));
        static FAILED: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"(?im-u)^(?:Final-Recipient|Original-Recipient|X-Failed-Recipients):(.*)")
        });
        let raw = &raw[..raw.len().min(BOUNCE_HEAD)];
        if !letter.automatic || !is_bounce(&letter.author, raw) {
            return Ok(None);
        }
        let found = |pattern: &Regex| -> Vec<String> {
            let all = pattern.captures_iter(raw).take(MOST_IDS);
            all.map(|found| String::from_utf8_lossy(&found[1]).to_lowercase()).collect()
        };
        let Some(notice) = self.sent_among(&found(&ID)).await? else { return Ok(None) };
        let failed = found(&FAILED).join(" ");
        let recipients = notice.contact.iter().flat_map(|contact| &contact.to);
        let named: Vec<_> = recipients.filter(|to| failed.contains(&to.to_lowercase())).cloned().collect();
        let mut what = "bounced".to_owned();
        what.extend((!named.is_empty()).then(|| format!(" for {}", named.join(", "))));
        what.extend(found(&STATUS).first().map(|status| format!(" with status {status}")));
        Ok(Some(notice.undelivered(&format!("bounce {}", named.join(" ")), &what, Time::now())))
    }
}

/// RFC 3464, and the older customs. A warning of delay is none.
fn is_bounce(author: &str, raw: &[u8]) -> bool {
    static FAILURE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?im-u)^(?:Action: *failed|X-Failed-Recipients:)"));
    static OTHER_REPORT: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?im-u)^(?:Action:|Subject:.*(?:delay|warning))"));
    FAILURE.is_match(raw) || (author.starts_with("mailer-daemon@") && !OTHER_REPORT.is_match(raw))
}

pub fn compose(
    from: &Address,
    id: &str,
    contact: &Contact,
    message: &Message<'_>,
) -> Result<lettre::Message> {
    let subject = one_line(&contact.subject, 500);
    // RFC 3834: nothing automatic should answer it.
    let automatic =
        HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".to_owned());
    let mut mail = lettre::Message::builder()
        .from(Mailbox::new(Some("Tomte".to_owned()), from.clone()))
        .message_id(Some(format!("<{id}>")))
        .raw_header(automatic);
    for to in &contact.to {
        mail = mail.to(Mailbox::new(None, to.parse().with_context(|| format!("{to:?} is not an address"))?));
    }
    mail = match contact.follows.as_ref().map(|first| format!("<{first}@{}>", from.domain())) {
        Some(first) => mail.subject(format!("Re: {subject}")).in_reply_to(first.clone()).references(first),
        None => mail.subject(subject),
    };
    Ok(mail.header(ContentType::TEXT_PLAIN).body(reply::body(message))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_is_a_bounce() {
        let daemon = |raw: &str| is_bounce("mailer-daemon@mx.test", raw.as_bytes());
        assert!(
            daemon("Subject: Undelivered\r\n\r\nAction: failed\r\n") && daemon("Subject: failure notice\r\n")
        );
        assert!(
            !daemon("Subject: Report\r\n\r\nAction: delayed\r\n") && !daemon("Subject: Warning: delayed\r\n")
        );
        assert!(!is_bounce("sales@vendor.test", b"Subject: Away\r\n"));
    }
}

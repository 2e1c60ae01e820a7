//! What Tomte needs of a raw message, as plain data.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use mail_parser::{Address, HeaderValue, Message, MessageParser, MessagePart, MimeHeaders, PartType};
use protocol::digest;
use protocol::text::one_line;

use super::html::{self, MOST_TAGS};
use super::nesting::{self, MOST_PARTS};
use crate::files::File;

const MOST_ANCESTORS: usize = 30;
const DEEPEST_ENCLOSURE: usize = 3;

static NO_REPLY: LazyLock<regex::Regex> = LazyLock::new(|| {
    regex::Regex::new(
        r"(^|[-_.+])((no|do[-_.]?not)[-_.]?reply|mailer-daemon|postmaster|bounces?)([-_.+].*)?@",
    )
    .expect("it is a valid pattern")
});

#[derive(Debug, Default)]
pub struct Letter {
    /// The From address in lower case, or whatever stands in its place.
    pub author: String,
    /// There is one From header, with one address that can be written to.
    pub has_one_author: bool,
    pub to: Vec<String>,
    pub subject: String,
    pub message_id: Option<String>,
    /// The root first, the parent last.
    pub ancestors: Vec<String>,
    /// The topmost first.
    pub authentication_results: Vec<String>,
    pub automatic: bool,
    pub body: String,
    /// The text of the messages that are attached to it.
    pub enclosed: String,
    pub files: Vec<File>,
    /// Of what its author wrote, without what servers add on the way.
    pub digest: String,
}

pub fn read(raw: &[u8]) -> Result<Letter> {
    let raw = nesting::bounded(raw)?;
    let message = parse(&raw)?;
    let mut content = Content::default();
    let body = content.read(&message, 0)?;
    let (author, subject) = (author(&message), subject(&message));
    let authors = message.from().map_or(0, |from| from.iter().count());
    let files: Vec<_> = content.files.iter().map(|file| digest(&file.content)).collect();
    let date = message.date().map(mail_parser::DateTime::to_timestamp);
    Ok(Letter {
        has_one_author: (headers(&message, "From").count(), authors) == (1, 1)
            && author.is_ascii()
            && addresses(message.from()) == [author.as_str()]
            && author.parse::<lettre::Address>().is_ok(),
        to: addresses(message.to()),
        message_id: ids(message.header("Message-ID").unwrap_or(&HeaderValue::Empty)).next(),
        ancestors: ancestors(&message),
        authentication_results: headers(&message, "Authentication-Results").collect(),
        automatic: is_automatic(&message) || NO_REPLY.is_match(&author),
        digest: digest(format!("{:?}", (date, &subject, body.trim(), &content.enclosed, files))),
        enclosed: content.enclosed,
        files: content.files,
        author,
        subject,
        body,
    })
}

fn parse(raw: &[u8]) -> Result<Message<'_>> {
    // In a debug build, the parser asserts things that a corrupt multipart makes false.
    let message =
        std::panic::catch_unwind(|| MessageParser::new().parse(raw)).ok().context("its parts are corrupt")?;
    message.filter(is_mail).context("it has none of a mail's headers")
}

fn is_mail(message: &Message) -> bool {
    message.parts.first().is_some_and(|root| root.headers.iter().any(|header| !header.name.is_other()))
}

fn author(message: &Message) -> String {
    let from = message.from().and_then(Address::first);
    let name = from.and_then(|from| from.address().or(from.name()));
    one_line(name.unwrap_or("unknown"), 254).to_ascii_lowercase()
}

fn subject(message: &Message) -> String {
    one_line(message.subject().unwrap_or_default(), 500)
}

fn addresses(header: Option<&Address>) -> Vec<String> {
    header
        .into_iter()
        .flat_map(Address::iter)
        .filter_map(|one| Some(one.address()?.to_ascii_lowercase()))
        .collect()
}

fn ids<'a>(header: &'a HeaderValue) -> impl Iterator<Item = String> + 'a {
    let ids = header.as_text_list().unwrap_or_default();
    ids.iter().map(|id| id.trim().to_owned()).filter(|id| !id.is_empty())
}

fn ancestors(message: &Message) -> Vec<String> {
    let mut ancestors: Vec<_> = ids(message.references()).collect();
    let parent = ids(message.in_reply_to()).next();
    ancestors.extend(parent.filter(|parent| !ancestors.contains(parent)));
    if ancestors.len() > MOST_ANCESTORS {
        ancestors.drain(1..=ancestors.len() - MOST_ANCESTORS);
    }
    ancestors
}

/// As they were written, the topmost first.
fn headers<'a>(message: &'a Message, name: &'a str) -> impl Iterator<Item = String> + 'a {
    message.headers().iter().filter(move |header| header.name().eq_ignore_ascii_case(name)).map(|header| {
        let value = message.raw_message.get(header.offset_start as usize..header.offset_end as usize);
        String::from_utf8_lossy(value.unwrap_or_default()).trim().to_owned()
    })
}

/// RFC 3834, and the older customs.
fn is_automatic(message: &Message) -> bool {
    let says = |name, test: fn(&str) -> bool| {
        headers(message, name).any(|value| {
            test(&value.split([';', '(']).next().unwrap_or_default().replace(' ', "").to_lowercase())
        })
    };
    let mut names = message.headers().iter().map(|header| header.name().to_ascii_lowercase());
    says("Auto-Submitted", |value| value != "no")
        || says("Precedence", |value| ["bulk", "list", "junk", "auto_reply"].contains(&value))
        || says("Return-Path", |value| value == "<>" || value.is_empty())
        || says("Content-Type", |value| value == "multipart/report")
        || names.any(|name| {
            name.starts_with("list-")
                || ["x-autoreply", "x-autorespond", "x-failed-recipients"].contains(&&*name)
        })
}

#[derive(Default)]
struct Content {
    enclosed: String,
    files: Vec<File>,
    parts: usize,
    tags: usize,
}

impl Content {
    /// Returns the message's own text, and gathers what is attached to it.
    fn read(&mut self, message: &Message, depth: usize) -> Result<String> {
        let mut body = self.text(message.text_bodies())?;
        if body.is_empty() {
            body = self.text(message.html_bodies())?;
        }
        for part in message.attachments() {
            self.parts += 1;
            ensure!(self.parts <= MOST_PARTS, "the message has more than {MOST_PARTS} parts");
            let is_closed = part.content_type().is_some_and(|kind| kind.ctype() == nesting::CLOSED);
            let raw = is_closed.then(|| nesting::bounded(part.contents())).transpose()?;
            let opened = raw.as_deref().and_then(|raw| parse(raw).ok());
            match opened
                .as_ref()
                .or(part.message())
                .filter(|inner| depth < DEEPEST_ENCLOSURE && is_mail(inner))
            {
                Some(inner) => self.enclose(inner, depth + 1)?,
                None => self.files.push(File { name: file_name(part), content: part.contents().to_vec() }),
            }
        }
        Ok(body)
    }

    fn enclose(&mut self, message: &Message, depth: usize) -> Result<()> {
        let at = self.enclosed.len();
        let (from, subject, text) = (author(message), subject(message), self.read(message, depth)?);
        self.enclosed.insert_str(
            at,
            &format!("[An attached message]\nFrom: {from}\nSubject: {subject}\n\n{text}\n\n"),
        );
        Ok(())
    }

    fn text<'a>(&mut self, parts: impl Iterator<Item = &'a MessagePart<'a>>) -> Result<String> {
        let mut texts = Vec::new();
        for part in parts {
            match &part.body {
                PartType::Text(text) => texts.push(text.replace("\r\n", "\n")),
                PartType::Html(html) => texts.push(self.render(html)?),
                _ => {}
            }
        }
        Ok(protocol::text::without_nul(&texts.join("\n")).trim_end().to_owned())
    }

    fn render(&mut self, html: &str) -> Result<String> {
        self.tags += html.matches('<').count();
        ensure!(self.tags <= MOST_TAGS, "its HTML has more than {MOST_TAGS} tags");
        html::render(html)
    }
}

fn file_name(part: &MessagePart) -> String {
    let kind = part.content_type().and_then(|kind| kind.subtype()).filter(|kind| *kind != "plain");
    part.attachment_name().map_or_else(|| format!("attachment.{}", kind.unwrap_or("txt")), str::to_owned)
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::mail::authentication::Members;
    use crate::mail::quotes;

    const SAMPLE: &str = "Authentication-Results: mx.test; dmarc=fail (p=none) header.from=example.com
From: =?gbk?B?v6q3og==?= <Dev@example.com>\nTo: tomte@example.com\nSubject: Re: =?utf-8?Q?caf=C3=A9?=
Date: Fri, 1 Jan 2027 10:00:00 +0800\nMessage-ID: <c@x>\nReferences: <a@x>\nIn-Reply-To: <b@x>
Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/html\n
<p>See <b>this</b></p><table><tr><td>1</td></tr></table>Dev wrote:<blockquote>Old</blockquote>
--b\nContent-Type: message/rfc822\n\nFrom: user@other.test\nSubject: Broken\n\nIt fails.
--b\nContent-Type: image/png\nContent-Transfer-Encoding: base64\n\nAAEC\n--b--\n";

    #[test]
    fn an_attached_message_is_read_and_an_unnamed_picture_is_kept() {
        let letter = read(SAMPLE.as_bytes()).unwrap();
        assert_eq!([letter.author, letter.subject], ["dev@example.com", "Re: café"]);
        assert_eq!(letter.ancestors, ["a@x", "b@x"]);
        assert_eq!(
            letter.enclosed,
            "[An attached message]\nFrom: user@other.test\nSubject: Broken\n\nIt fails.\n\n"
        );
        assert_eq!(letter.files, [File { name: "attachment.png".into(), content: vec![0, 1, 2] }]);
    }

    #[test]
    fn endless_nesting_is_refused() {
        let why = |raw: String| read(raw.as_bytes()).unwrap_err().to_string();
        assert_eq!(
            why("Content-Type: message/rfc822\n\n".repeat(100_000)),
            "the message has more than 1000 parts"
        );
        assert_eq!(
            why(format!("Content-Type: text/html\n\n{}", "<div>".repeat(100_000))),
            "its HTML has more than 20000 tags"
        );
    }

    #[test]
    fn an_encoded_message_is_read_but_hides_no_nesting() {
        let encoded = |headers: &str, inner: &str| {
            read(
                format!("{headers}Content-Transfer-Encoding: base64\n\n{}", BASE64_STANDARD.encode(inner))
                    .as_bytes(),
            )
        };
        let endless = "Content-Type: message/rfc822\n\n".repeat(5000) + "Subject: Deep\n\nEnd";
        for headers in ["Content-Type: message/rfc822\n", "Content - Type:\n (a; b) MESSAGE/global\n"] {
            assert!(encoded(headers, &endless).is_err(), "{headers}");
        }
        let digest = encoded("Content-Type: multipart/digest; boundary=b\n\n--b\n", &endless);
        assert_eq!(digest.unwrap().enclosed, "");
        assert_eq!(
            encoded("Content-Type: message/rfc822\n", "From: a@b.test\nSubject: Broken\n\nIt fails.")
                .unwrap()
                .enclosed,
            "[An attached message]\nFrom: a@b.test\nSubject: Broken\n\nIt fails.\n\n"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_mutated_message_never_panics_or_gains_trust(
            edits in prop::collection::vec(any::<(Index, Index, u8, u8)>(), 1..12),
        ) {
            let mut raw = SAMPLE.as_bytes().to_vec();
            for (at, from, kind, byte) in edits {
                let (at, from) = (at.index(raw.len()), from.index(SAMPLE.len()));
                let piece = &SAMPLE.as_bytes()[from..SAMPLE.len().min(from + usize::from(byte))];
                match kind % 4 {
                    0 => raw[at] = byte,
                    1 => drop(raw.splice(at..at, piece.iter().copied())),
                    2 => drop(raw.drain(at + 1..raw.len().min(at + 1 + usize::from(byte % 16)))),
                    _ => raw.insert(at, b"\n\r\0<>\"(=;:"[usize::from(byte) % 10]),
                }
            }
            if let Ok(letter) = read(&raw) {
                prop_assert!(!Members::new(&["@example.com".into()], Some("mx.test")).unwrap().wrote(&letter));
                prop_assert!(!letter.subject.contains(['\r', '\n']) && !letter.body.contains('\0'));
                prop_assert!(quotes::split(&letter.subject, &letter.body, true).new.len() <= letter.body.len());
            }
        }
    }
}

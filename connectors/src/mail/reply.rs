//! The mail that answers an event.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use lettre::Address;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Body, Mailbox, MultiPart, SinglePart};
use protocol::text::one_line;
use protocol::{Enclosure, Trust};

use super::letter::Letter;
use crate::connector::Message;

/// What `compose` needs to find in an event.
pub fn extra(letter: &Letter) -> BTreeMap<String, String> {
    let parent = header_of(letter.message_id.iter());
    let references = header_of(letter.ancestors.iter().chain(&letter.message_id));
    [("subject", letter.subject.clone()), ("parent", parent), ("references", references)]
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

/// Leaves out the ids that a header cannot hold as they are.
fn header_of<'a>(ids: impl Iterator<Item = &'a String>) -> String {
    let fits =
        |id: &&String| id.len() < 900 && id.bytes().all(|c| c.is_ascii_graphic() && !b"<>".contains(&c));
    ids.filter(fits).map(|id| format!("<{id}>")).collect::<Vec<_>>().join(" ")
}

pub fn compose(from: &Address, id: &str, message: &Message<'_>) -> Result<lettre::Message> {
    let event = message.answers;
    ensure!(event.trust == Trust::Member, "only a member's mail is answered");
    let subject = event.extra.get("subject").map_or("", String::as_str);
    let is_reply = subject.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("re:"));
    let header = |name, value: &str| HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned());
    // Never to Reply-To or Cc: nobody has vouched for those.
    let mut mail = lettre::Message::builder()
        .from(Mailbox::new(Some("Tomte".to_owned()), from.clone()))
        .to(Mailbox::new(None, event.author.parse().context("its author is not an address")?))
        .subject(if is_reply { subject.to_owned() } else { format!("Re: {subject}") })
        .message_id(Some(format!("<{id}>")))
        .raw_header(header("Auto-Submitted", "auto-replied"))
        .raw_header(header("X-Auto-Response-Suppress", "All"));
    if let Some(parent) = event.extra.get("parent") {
        mail = mail.in_reply_to(parent.clone());
    }
    if let Some(references) = event.extra.get("references") {
        mail = mail.references(references.clone());
    }
    let Some(Enclosure::Report(report)) = message.enclosure else {
        return Ok(mail.header(ContentType::TEXT_PLAIN).body(body(message))?);
    };
    // Base64 keeps its line endings as they are.
    let content = Body::new_with_encoding(report.text.clone().into_bytes(), ContentTransferEncoding::Base64);
    let file = Attachment::new(report.name.clone())
        .body(content.ok().context("cannot encode the file")?, ContentType::TEXT_PLAIN);
    Ok(mail.multipart(MultiPart::mixed().singlepart(SinglePart::plain(body(message))).singlepart(file))?)
}

pub fn body(message: &Message<'_>) -> String {
    // Servers disagree on whether a lone carriage return ends a line, and so on where a mail ends.
    let text = protocol::text::without_nul(message.text).replace("\r\n", "\n").replace('\r', "\n");
    let options: Vec<_> =
        message.options.iter().map(|option| format!("- {}", one_line(option, 500))).collect();
    let parts = [text.trim_end(), &options.join("\n"), message.link.unwrap_or_default()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use protocol::text::Language;
    use protocol::{Event, Kind};

    use super::*;

    fn check(letter: &Letter, text: &str, options: &[String]) -> Vec<u8> {
        let answers = &Event {
            author: "dev@example.com".into(),
            trust: Trust::Member,
            extra: extra(letter),
            ..Event::default()
        };
        let (kind, language) = (Kind::Question, Language::English);
        let message = Message {
            id: "1",
            answers,
            kind,
            language,
            text,
            link: None,
            options,
            enclosure: None,
            task: None,
            overview: false,
            again: false,
        };
        compose(&"tomte@example.com".parse().unwrap(), "1@example.com", &message).unwrap().formatted()
    }

    #[test]
    fn a_questions_options_are_listed() {
        let mail = check(&Letter::default(), "Which?", &["Round\nup".into(), "Keep it".into()]);
        assert!(mail.ends_with(b"\r\n\r\nWhich?\r\n\r\n- Round up\r\n- Keep it"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nobodys_text_adds_a_header(text in "(\r|\n|\r\n|Bcc: x@y.z|<|>| |\\.|好){1,12}") {
            let letter = Letter {
                subject: one_line(&text, 200),
                message_id: Some(text.clone()),
                ancestors: vec![text.clone()],
                ..Letter::default()
            };
            let raw = check(&letter, &text, std::slice::from_ref(&text));
            let mail = mail_parser::MessageParser::new().parse(&raw).unwrap();
            prop_assert!(mail.bcc().is_none() && mail.header("Auto-Submitted").is_some());
            prop_assert!(raw.windows(2).all(|pair| (pair[0] == b'\r') == (pair[1] == b'\n')));
        }
    }
}

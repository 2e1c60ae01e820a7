//! From the model's arguments to the exact words and recipients that an approver reads.

use protocol::outreach::Contact;
use protocol::text::one_line;
use protocol::{Notice, Source, secrets};
use serde::Deserialize;

const LONGEST_TEXT: usize = 8000;
const LONGEST_SUBJECT: usize = 200;
const MOST_RECIPIENTS: usize = 10;

#[derive(Debug, PartialEq)]
pub struct Draft {
    pub contact: Contact,
    pub text: String,
}

#[derive(Deserialize)]
struct Arguments {
    via: Option<String>,
    to: Option<Vec<String>>,
    subject: Option<String>,
    text: String,
    thread: Option<String>,
}

impl Draft {
    /// `earlier` is what the task has sent. An error is for the model.
    pub fn read(arguments: &str, repo: &str, earlier: &[Notice]) -> Result<Self, String> {
        let arguments: Arguments = serde_json::from_str(arguments).map_err(|error| error.to_string())?;
        // Some models fill in every parameter.
        let contact = match arguments.thread.as_deref().map(str::trim).filter(|name| !name.is_empty()) {
            Some(name) => {
                follow_up(name, earlier).ok_or_else(|| format!("you started no thread {name:?}"))?
            }
            None => new_thread(&arguments, repo)?,
        };
        let text = arguments.text.trim().replace("\r\n", "\n");
        let all = [contact.subject.as_str(), text.as_str()]
            .into_iter()
            .chain(contact.to.iter().map(String::as_str));
        let all: Vec<&str> = all.collect();
        if text.is_empty() || text.len() > LONGEST_TEXT {
            Err(format!("the text must have 1 to {LONGEST_TEXT} bytes"))
        } else if all.iter().any(|words| words.contains(is_hidden)) || contact.subject.contains("=?") {
            Err("it holds control characters or encoded words, which an approver could not read".to_owned())
        } else if all.iter().any(|words| secrets::mask(words) != *words) {
            Err("part of it looks like a credential".to_owned())
        } else {
            Ok(Self { contact, text })
        }
    }
}

fn follow_up(name: &str, earlier: &[Notice]) -> Option<Contact> {
    let first = earlier.iter().find(|notice| {
        notice.to.address.thread == name
            && notice.contact.as_ref().is_some_and(|contact| contact.follows.is_none())
    })?;
    Some(Contact { follows: Some(first.id.clone()), ..first.contact.clone()? })
}

fn new_thread(Arguments { via, to, subject, .. }: &Arguments, repo: &str) -> Result<Contact, String> {
    let subject = one_line(subject.as_deref().unwrap_or_default(), LONGEST_SUBJECT);
    let mut to: Vec<String> = to.iter().flatten().map(|to| to.trim().to_lowercase()).collect();
    to.retain(|to| !to.is_empty());
    to.sort();
    to.dedup();
    match via.as_deref().and_then(|via| via.parse().ok()) {
        Some(Source::Feishu) if to.len() == 1 => Ok(Contact::new(Source::Feishu, to, "")),
        Some(Source::Feishu) => Err("a Feishu message goes to one chat or person".to_owned()),
        Some(Source::Mail | Source::Github) if subject.is_empty() => Err("it needs a subject".to_owned()),
        Some(Source::Mail) if (1..=MOST_RECIPIENTS).contains(&to.len()) => {
            Ok(Contact::new(Source::Mail, to, &subject))
        }
        Some(Source::Mail) => Err(format!("a mail goes to 1 to {MOST_RECIPIENTS} addresses")),
        Some(Source::Github) if to.iter().all(|to| to.eq_ignore_ascii_case(repo)) => {
            Ok(Contact::new(Source::Github, vec![repo.to_owned()], &subject))
        }
        Some(Source::Github) => Err(format!("an issue can only be opened in {repo}; leave `to` out")),
        _ => Err("say `via` which source, or in which `thread`".to_owned()),
    }
}

/// What changes or carries text without showing: controls, marks of direction, spaces of no width, and tags.
/// Joiners stay, since emoji and Persian need them.
fn is_hidden(sign: char) -> bool {
    (sign.is_control() && !matches!(sign, '\n' | '\t'))
        || matches!(sign, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(sign, '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e01ef}')
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(arguments: Value) -> String {
        match Draft::read(&arguments.to_string(), "acme/shop", &[]) {
            Ok(Draft { contact, text }) => {
                format!("{} {:?} {text:?}", contact.accounts().join(" "), contact.subject)
            }
            Err(why) => why,
        }
    }

    #[test]
    fn a_draft_has_one_spelling() {
        let mail = json!({"via": "mail", "to": [" B@x.test", "b@x.test", ""], "subject": "a\r\nBcc: c", "text": "好\r\nd\n", "thread": ""});
        assert_eq!(check(mail), r#"mail:b@x.test "a Bcc: c" "好\nd""#);
        assert_eq!(
            check(json!({"via": "github", "subject": "a", "text": "b"})),
            r#"github:acme/shop "a" "b""#
        );
    }

    #[test]
    fn what_cannot_be_sent_as_it_reads_is_refused() {
        let issue = |field: &str, value: Value| {
            let mut issue = json!({"via": "github", "subject": "a", "text": "b"});
            issue[field] = value;
            check(issue)
        };
        assert!(issue("to", json!(["acme/other"])).starts_with("an issue can only be opened in acme/shop"));
        for hidden in ["a\u{202e}b", "a\u{200b}b", "a\u{e0141}"] {
            assert!(issue("text", json!(hidden)).contains("control characters"));
        }
        assert!(issue("text", json!("a".repeat(LONGEST_TEXT + 1))).contains("8000 bytes"));
        assert_eq!(issue("thread", json!("sent-1")), "you started no thread \"sent-1\"");
    }
}

//! Which of a person's unread messages matter. The model has no tools, and only that person reads its words.

use llm::{Llm, Question, Role, object};
use protocol::Time;
use protocol::briefing::MailNote;
use protocol::secrets::mask;
use protocol::text::{Language, one_line};
use serde::Deserialize;
use serde_json::json;

use crate::Policy;

pub const AT_ONCE: usize = 25;
const LONGEST_TEXT: usize = 600;
const LONGEST_GIST: usize = 140;

#[derive(Clone, Debug, Default)]
pub struct Unread {
    pub key: String,
    pub arrived: Time,
    pub message_id: Option<String>,
    pub from: String,
    pub subject: String,
    pub text: String,
    pub automatic: bool,
}

#[derive(Deserialize)]
struct Answer {
    mail: Vec<Mention>,
}

#[derive(Deserialize)]
struct Mention {
    n: usize,
    gist: String,
    urgent: bool,
}

/// One note for each message. Fails only in an outage; with no usable answer, each is mentioned by its subject.
pub async fn sort(
    llm: &Llm,
    policy: &Policy,
    language: Language,
    mail: &[Unread],
    now: Time,
) -> Result<Vec<MailNote>, llm::Error> {
    let system =
        format!("{}Write each gist in {language:?}.\n\n{}", include_str!("triage.md"), policy.instructions);
    let line = |(n, one): (usize, &Unread)| {
        // Masked before it is cut, since half a credential is no longer recognised.
        let text = one_line(&mask(&one.text), LONGEST_TEXT);
        json!({"n": n, "from": one.from, "automatic": one.automatic, "subject": one.subject, "text": text})
            .to_string()
    };
    let mention =
        object(json!({"n": {"type": "integer"}, "gist": {"type": "string"}, "urgent": {"type": "boolean"}}));
    let question = Question {
        role: Role::Filter,
        task: None,
        system: &system,
        text: (1..).zip(mail).map(line).collect::<Vec<_>>().join("\n"),
        schema: object(json!({"mail": {"type": "array", "items": mention}})),
    };
    let check = |answer: Answer| match answer.mail.iter().find(|one| !(1..=mail.len()).contains(&one.n)) {
        Some(wrong) => Err(format!("there is no message {}", wrong.n)),
        None => Ok(answer.mail),
    };
    let mentions = match llm.judge(question, check).await {
        Ok(mentions) => mentions,
        Err(outage @ llm::Error::Outage { .. }) => return Err(outage),
        Err(_) => {
            (1..).zip(mail).map(|(n, one)| Mention { n, gist: one.subject.clone(), urgent: false }).collect()
        }
    };
    Ok((1..)
        .zip(mail)
        .map(|(n, one)| note(one, mentions.iter().find(|mention| mention.n == n), now))
        .collect())
}

fn note(unread: &Unread, mention: Option<&Mention>, now: Time) -> MailNote {
    let line = |mention: &Mention| {
        format!("{}: {}", one_line(&unread.from, 60), one_line(&mask(&mention.gist), LONGEST_GIST))
    };
    MailNote {
        key: unread.key.clone(),
        line: mention.map(line),
        urgent: mention.is_some_and(|mention| mention.urgent),
        arrived: unread.arrived,
        sorted_at: now,
    }
}

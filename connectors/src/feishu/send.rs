//! Replies: inert, in their thread, and once.

use anyhow::Result;
use protocol::schedule::TARGET;
use protocol::text::clip;
use protocol::{Enclosure, Kind, Report};
use serde_json::{Value, json};

use super::Feishu;
use super::api::Error;
use super::card::Question;
use super::message::Said;
use crate::connector::{Message, NotSent};

/// In `extra`: answers to this event go into a topic.
pub const IN_TOPIC: &str = "in_topic";
/// Escaped twice, as JSON within JSON, it still fits Feishu's 150 KB.
pub const LONGEST_TEXT: usize = 20_000;
const NO_TOPICS_HERE: i64 = 230071;

impl Feishu {
    pub(super) async fn reply(&self, message: &Message<'_>) -> Result<Said, NotSent> {
        let earlier = match message.again {
            true => self.find_sent(message).await.map_err(cannot_look)?,
            false => None,
        };
        let sent = match earlier {
            Some(sent) => sent,
            None => self.say(message).await?,
        };
        let sent = Said { chat: message.answers.place.clone(), ..sent };
        self.record_sent(&sent, message, false).await?;
        Ok(sent)
    }

    pub(super) async fn record_sent(
        &self,
        sent: &Said,
        message: &Message<'_>,
        direct: bool,
    ) -> Result<(), NotSent> {
        let record = async {
            self.inlet.set_bookmark(&format!("sent:{}", sent.id), message.id).await?;
            // Its topic may be new, and the answer will come there.
            self.watch(sent, direct).await
        };
        record.await.map_err(|error| NotSent::Unclear(format!("{error:#}")))
    }

    /// The notice that a message carried, if Tomte sent it.
    pub(super) async fn notice_of(&self, message: &str) -> Result<Option<String>> {
        self.inlet.bookmark(&format!("sent:{message}")).await
    }

    async fn say(&self, message: &Message<'_>) -> Result<Said, Error> {
        if let Some(Enclosure::Report(report)) = message.enclosure {
            match self.send_file(message, report).await {
                Err(Error::Refused { why, .. }) => {
                    tracing::warn!(notice = message.id, "its file is left out: {why}")
                }
                result => return result,
            }
        }
        let mut text = inert(&clip(message.text, LONGEST_TEXT));
        if message.kind == Kind::Question && !message.options.is_empty() {
            let question = Question::new(message);
            self.remember(&question).await?;
            match self.post_reply(message, "interactive", &question.card(None)).await {
                Err(Error::Refused { why, .. }) => {
                    tracing::warn!(notice = message.id, "its card goes as text: {why}")
                }
                result => return result,
            }
            text.extend(question.options.iter().map(|option| format!("\n- {}", inert(option))));
        }
        text.extend(message.link.map(|link| format!("\n{link}")));
        self.post_reply(message, "text", &json!({"text": text})).await
    }

    async fn send_file(&self, message: &Message<'_>, report: &Report) -> Result<Said, Error> {
        let key = self.api.upload(report).await?;
        self.post_reply(message, "file", &json!({"file_key": key})).await
    }

    async fn post_reply(&self, message: &Message<'_>, kind: &str, content: &Value) -> Result<Said, Error> {
        let mut in_topic = message.answers.extra.contains_key(IN_TOPIC) && !message.overview;
        loop {
            let body = json!({"msg_type": kind, "content": content.to_string(), "reply_in_thread": in_topic, "uuid": message.id});
            match self.api.post("open-apis/im/v1/messages/{}/reply", &[target(message)], &[], &body).await {
                Err(Error::Refused { code: NO_TOPICS_HERE, .. }) if in_topic => in_topic = false,
                answer => return Ok(Said::listed(&answer?["data"])),
            }
        }
    }

    /// A `uuid` lasts an hour and history does not show it. But a thread's notices go one at a time,
    /// so a message of Tomte's there that no other notice accounts for is this one.
    async fn find_sent(&self, message: &Message<'_>) -> Result<Option<Said>, Error> {
        let Some(target) = self.look_up(target(message)).await?.into_iter().next() else { return Ok(None) };
        let mut listed = self.history("chat", &message.answers.place, target.at).await?;
        if !target.topic.is_empty() {
            listed.extend(self.history("thread", &target.topic, target.at).await?);
        }
        for said in listed {
            let here = said.parent == target.id || (!said.topic.is_empty() && said.topic == target.topic);
            if here
                && said.at >= target.at
                && self.wrote(&said)
                && self.notice_of(&said.id).await?.is_none_or(|notice| notice == message.id)
            {
                return Ok(Some(said));
            }
        }
        Ok(None)
    }
}

pub fn cannot_look(error: Error) -> NotSent {
    match error {
        Error::Refused { why, .. } => NotSent::Unknown(format!("cannot look for an earlier try: {why}")),
        error => error.into(),
    }
}

fn target<'a>(message: &Message<'a>) -> &'a str {
    message.answers.extra.get(TARGET).unwrap_or(&message.answers.id)
}

/// A text message obeys `<at>` and other tags, mention keys, and `[label](address)`.
pub fn inert(text: &str) -> String {
    text.replace('<', "＜").replace("@_", "@\u{200b}_").replace("](", "]\u{200b}(")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::feishu::fuzz::seeded())]

        #[test]
        fn inert_text_reads_the_same_and_holds_no_markup(text in "(<at user_id=\"all\">|@_all|[\\]\\[(@_<a两]){0,20}") {
            let sent = inert(&text);
            prop_assert!(!["<", "@_", "]("].iter().any(|markup| sent.contains(markup)));
            prop_assert_eq!(sent.replace('\u{200b}', "").replace('＜', "<"), text);
        }
    }
}

//! Messages that answer nobody, to a group or to one person.

use std::time::Duration;

use protocol::outreach::Contact;
use protocol::text::clip;
use protocol::{Audience, Event, Failure, Source, Time};
use serde_json::json;
use store::outreach::Landed;

use super::api::Error;
use super::message::Said;
use super::send::{IN_TOPIC, LONGEST_TEXT, inert};
use super::{Feishu, text_at};
use crate::connector::{Connector, Message, NotSent};

/// Feishu says an hour.
const UUID_LASTS: Duration = Duration::from_secs(55 * 60);
const CLOCKS_DIFFER: Duration = Duration::from_secs(300);

impl Feishu {
    pub(super) async fn readers_of(&self, to: &str) -> Result<Audience, Failure> {
        let is_id = to.len() <= 100 && to.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_id || !(is_person(to) || to.starts_with("oc_")) {
            return Err(Failure::Refused(format!(
                "{to:?} is neither a chat's id (oc_…) nor an open id (ou_…)"
            )));
        }
        if is_person(to) && self.is_member("", to).await? {
            return Ok(Audience::Person(to.to_owned()));
        }
        Ok(self.people.audience(to, false, ""))
    }

    pub(super) async fn write_to(&self, contact: &Contact, message: &Message<'_>) -> Result<Landed, NotSent> {
        let [to] = &contact.to[..] else { return Err(NotSent::Refused("Feishu takes one recipient".into())) };
        let (direct, root) = (is_person(to), message.answers);
        if contact.follows.is_some() {
            let extra = (!direct).then(|| (IN_TOPIC.to_owned(), String::new())).into_iter().collect();
            let sent = self.reply(&Message { answers: &Event { extra, ..root.clone() }, ..*message }).await?;
            let (place, thread) = (root.place.clone(), root.thread.clone());
            return Ok(Landed { detail: sent.id, place, thread, direct, at: sent.at });
        }
        let sent = self.create_once(to, message).await?;
        if sent.id.is_empty() || sent.chat.is_empty() {
            return Err(NotSent::Unknown("Feishu took it without saying where it is".into()));
        }
        self.record_sent(&sent, message, direct).await?;
        Ok(Landed { detail: sent.id.clone(), place: sent.chat, thread: sent.id, direct, at: sent.at })
    }

    async fn create_once(&self, to: &str, message: &Message<'_>) -> Result<Said, NotSent> {
        let (text, name) = (inert(&clip(message.text, LONGEST_TEXT)), format!("tried:{}", message.id));
        let first_try = self.inlet.bookmark(&name).await.map_err(Error::from)?;
        match first_try.and_then(|at| at.parse().ok()).map(Time).filter(|_| message.again) {
            None => self.inlet.set_bookmark(&name, &Time::now().0.to_string()).await.map_err(Error::from)?,
            Some(since) if !is_person(to) => {
                if let Some(sent) = self.find_created(to, since, &text, message).await? {
                    return Ok(sent);
                }
            }
            // Only the lost answer named the direct chat, so there is no history to read.
            Some(since) if Time::now().since(since) > UUID_LASTS => {
                return Err(NotSent::Unknown(
                    "an earlier try may have arrived, so it is not sent again".into(),
                ));
            }
            Some(_) => {}
        }
        let query = [("receive_id_type", if is_person(to) { "open_id" } else { "chat_id" })];
        let content = json!({"text": text}).to_string();
        let body = json!({"receive_id": to, "msg_type": "text", "content": content, "uuid": message.id});
        Ok(Said::listed(&self.api.post("open-apis/im/v1/messages", &[], &query, &body).await?["data"]))
    }

    async fn find_created(
        &self,
        chat: &str,
        since: Time,
        text: &str,
        message: &Message<'_>,
    ) -> Result<Option<Said>, NotSent> {
        let floor = since - CLOCKS_DIFFER;
        let listed = self.history("chat", chat, floor).await.map_err(super::send::cannot_look)?;
        let mut doubt = false;
        for said in
            listed.into_iter().filter(|said| said.at >= floor && said.root.is_empty() && self.wrote(said))
        {
            let notice = self.notice_of(&said.id).await.map_err(Error::from)?;
            let same = text_at(&serde_json::from_str(&said.json).unwrap_or_default(), "/text") == text;
            match notice {
                Some(notice) if notice == message.id => return Ok(Some(said)),
                None if same => return Ok(Some(said)),
                notice => doubt |= notice.is_none(),
            }
        }
        // History may spell the words differently. The `uuid` settles it while it lasts.
        if doubt && Time::now().since(since) > UUID_LASTS {
            return Err(NotSent::Unknown("the chat holds a message of Tomte's that may be this one".into()));
        }
        Ok(None)
    }

    /// A task may wait for weeks, long after the comparison with history has stopped reading its topic.
    pub(super) async fn catch_up_with_started(&self) -> Result<(), Error> {
        let started = self.inlet.store.read().await?.started_at(Source::Feishu).await?;
        let watched = self.change_watched(|_| {}).await?;
        for (place, root) in started.iter().filter_map(|one| Some((&one.place, one.thread.as_ref()?))) {
            let direct = watched.chats.get(place).is_some_and(|chat| chat.direct);
            let replies = match self.topic_under(root).await {
                Err(Error::Refused { .. }) => continue,
                replies => replies?,
            };
            for said in replies.iter().filter(|said| !said.recalled && said.kind != "system") {
                self.hear(said, direct).await.map_err(anyhow::Error::from)?;
            }
        }
        Ok(())
    }

    async fn topic_under(&self, root: &str) -> Result<Vec<Said>, Error> {
        match self.look_up(root).await?.first().filter(|root| !root.topic.is_empty()) {
            Some(root) => self.history("thread", &root.topic, root.at).await,
            None => Ok(Vec::new()),
        }
    }
}

fn is_person(id: &str) -> bool {
    id.starts_with("ou_")
}

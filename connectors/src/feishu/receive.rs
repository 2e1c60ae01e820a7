//! From what Feishu pushes or lists to stored events.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use protocol::text::clip;
use protocol::{Event, Opening, Signal, Source, Time, Trust};
use serde_json::Value;

use super::content::{BUNDLE, CARD, Content};
use super::fetch::{LONGEST_OPENING, Lacking};
use super::message::Said;
use super::{EVENTS, Feishu, send, text_at};
use crate::intake::{Arrival, Incoming, NotStored};
use crate::signs::Sign;

impl Feishu {
    /// Returns once the event is stored, with the answer if it was a click.
    pub(super) async fn receive(&self, envelope: &Value) -> Result<Option<Value>, NotStored> {
        let event = &envelope["event"];
        match text_at(envelope, "/header/event_type") {
            "im.message.receive_v1" => {
                self.pushes.fetch_add(1, Ordering::Relaxed);
                self.inlet.pass_on(|| Sign::Pushed(None));
                let (said, direct) = (Said::pushed(event), event["message"]["chat_type"] == "p2p");
                if said.id.is_empty() || said.chat.is_empty() {
                    let id = protocol::digest(event.to_string());
                    self.inlet.set_aside(&id, &said.chat, "it names no message or no chat").await?;
                } else {
                    self.watch(&said, direct).await?;
                    self.hear(&said, direct).await?;
                }
                // Quiet is no fault; the comparison with history finds out if it is deafness.
                self.inlet.works(EVENTS, Duration::MAX);
            }
            "im.message.recalled_v1" => {
                self.recall(text_at(event, "/message_id"), text_at(event, "/chat_id")).await?
            }
            "card.action.trigger" => return self.click(event).await.map(Some),
            _ => {}
        }
        Ok(None)
    }

    /// Says whether the message was new.
    pub(super) async fn hear(&self, said: &Said, direct: bool) -> Result<bool, NotStored> {
        // A late retry can come after its own recall.
        if self.inlet.event(&recall_of(&said.id)).await?.is_some() {
            return Ok(false);
        }
        let incoming = match said.content() {
            _ if self.wrote(said) => Incoming { arrival: Arrival::Own, ..self.event(said, direct).into() },
            Ok(content) => self.incoming(said, direct, content).await?,
            Err(why) => return self.inlet.set_aside(&said.id, &said.chat, &why).await,
        };
        self.inlet.accept(incoming).await
    }

    pub(super) async fn recall(&self, id: &str, chat: &str) -> Result<(), NotStored> {
        let event = Event {
            id: recall_of(id),
            source: Source::Feishu,
            place: chat.to_owned(),
            at: Time::now(),
            signal: Some(Signal::Recalled(id.to_owned())),
            ..Event::default()
        };
        self.inlet.accept(event.into()).await.map(drop)
    }

    async fn incoming(&self, said: &Said, direct: bool, content: Content) -> Result<Incoming> {
        let mut event = Event { text: content.text, ..self.event(said, direct) };
        if direct && event.trust != Trust::Member && self.inlet.knows(&event.author).await? {
            (event.trust, event.audience) = (Trust::Member, protocol::Audience::Person(event.author.clone()));
        }
        let mut lacking = Lacking {
            resources: content.resources,
            bundle: said.kind == BUNDLE,
            card: said.kind == CARD,
            ..Lacking::default()
        };
        if !said.bot {
            event.addressed =
                direct || (!said.parent.is_empty() && self.notice_of(&said.parent).await?.is_some());
            let mut mentioned = said.mentions.iter().map(|mention| &mention.id);
            match self.own_id.get() {
                Some(own) => event.addressed |= mentioned.any(|id| id == own),
                None if event.addressed => {}
                None => lacking.mentions = mentioned.cloned().collect(),
            }
            // No rule may drop it before it is known whom it mentions.
            event.addressed |= !lacking.mentions.is_empty();
        }
        if !said.root.is_empty() {
            let root = self.inlet.event(&said.root).await?.filter(|root| !root.text.is_empty());
            // "Fix this" under a screenshot needs the screenshot. Overheard replies are not worth a call.
            lacking.opening = event.addressed && root.as_ref().is_none_or(Lacking::ever);
            event.opening = root.map(|root| Opening {
                author: root.author,
                text: clip(&root.text, LONGEST_OPENING).into_owned(),
            });
        }
        let arrival = lacking.note_in(&mut event)?;
        Ok(Incoming { arrival, ..event.into() })
    }

    fn event(&self, said: &Said, direct: bool) -> Event {
        // A group's message gets a topic, to keep the chat quiet. A plain reply stays a plain reply.
        let in_topic = !said.topic.is_empty() || (!direct && said.root.is_empty());
        Event {
            id: said.id.clone(),
            source: Source::Feishu,
            place: said.chat.clone(),
            thread: said.thread().to_owned(),
            author: said.sender.clone(),
            at: said.at,
            bot: said.bot,
            trust: if self.people.is_member(&said.chat, &said.sender) {
                Trust::Member
            } else {
                Trust::Unknown
            },
            audience: self.people.audience(&said.chat, direct, &said.sender),
            reply_to: Some(said.parent.clone()).filter(|parent| !parent.is_empty()),
            flat: true,
            extra: in_topic.then(|| (send::IN_TOPIC.to_owned(), String::new())).into_iter().collect(),
            ..Event::default()
        }
    }
}

fn recall_of(id: &str) -> String {
    format!("{id}:recalled")
}

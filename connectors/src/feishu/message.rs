//! A message, from either of its shapes: pushed as an event, or listed by the API.

use protocol::Time;
use serde_json::Value;

use super::content::{self, Content, Mention};
use super::{list_at, text_at};

/// What is absent is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Said {
    pub id: String,
    pub chat: String,
    /// The top of its reply chain or topic.
    pub root: String,
    pub parent: String,
    /// An `omt_` id.
    pub topic: String,
    /// The bundle that it was forwarded in.
    pub bundle: String,
    /// An open id, or for a listed bot its app id.
    pub sender: String,
    pub bot: bool,
    pub kind: String,
    pub mentions: Vec<Mention>,
    pub at: Time,
    pub recalled: bool,
    pub json: String,
}

impl Said {
    pub fn pushed(event: &Value) -> Self {
        let (message, sender) = (&event["message"], &event["sender"]);
        Self::new(message, sender, ["/message_type", "/content", "/sender_id/open_id", "/id/open_id"])
    }

    pub fn listed(item: &Value) -> Self {
        Self::new(item, &item["sender"], ["/msg_type", "/body/content", "/id", "/id"])
    }

    /// The pointers are all that differs between the shapes.
    fn new(message: &Value, sender: &Value, [kind, content, sender_id, mention_id]: [&str; 4]) -> Self {
        let field = |pointer| text_at(message, pointer).to_owned();
        let mention = |mention: &Value| {
            let [key, id, name] =
                ["/key", mention_id, "/name"].map(|pointer| text_at(mention, pointer).to_owned());
            Mention { key, id, name }
        };
        Self {
            id: field("/message_id"),
            chat: field("/chat_id"),
            root: field("/root_id"),
            parent: field("/parent_id"),
            topic: field("/thread_id"),
            bundle: field("/upper_message_id"),
            sender: text_at(sender, sender_id).to_owned(),
            bot: matches!(text_at(sender, "/sender_type"), "app" | "bot"),
            kind: field(kind),
            mentions: list_at(message, "/mentions").iter().map(mention).collect(),
            at: field("/create_time").parse().map_or_else(|_| Time::now(), Time),
            recalled: message["deleted"] == true,
            json: field(content),
        }
    }

    /// The same for a reply chain and for a topic, whose own id appears only once it has a reply.
    pub fn thread(&self) -> &str {
        if self.root.is_empty() { &self.id } else { &self.root }
    }

    pub fn content(&self) -> Result<Content, String> {
        content::read(&self.kind, &self.json, &self.mentions)
    }
}

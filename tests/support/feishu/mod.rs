//! A stateful Feishu. A message from Tomte that a test never read fails it.

mod rest;
pub mod webhook;
mod wire;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use protocol::Time;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::tomte::Tomte;
use super::weather::Weather;
use super::{eventually, serve};

pub const APP_ID: &str = "cli_0123456789abcdef";
pub const SECRET: &str = "app-secret";
pub const TICKET: &str = "connection-ticket";
pub const BOT: &str = "ou_tomte";
/// Everyone in it is a member.
pub const TEAM: &str = "oc_team";
/// A group that is not the team's.
pub const GUESTS: &str = "oc_guests";
/// The one chat that is not a group.
pub const DIRECT: &str = "oc_direct";
pub const MEMBER: &str = "ou_member";

/// What happens to the next message that Tomte sends.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// It arrives, but seems to fail.
    BadGateway,
    /// It arrives, and no answer comes.
    Hang,
    /// It does not arrive.
    Code(i64),
}

#[derive(Default)]
pub struct Tenant {
    /// As the API lists them, oldest first.
    pub messages: Vec<Value>,
    pub files: HashMap<String, Vec<u8>>,
    pub mishaps: VecDeque<Mishap>,
    /// The path and the time of every call with a token.
    pub calls: Vec<(String, Time)>,
    /// Every call with a token gets this code.
    pub refusal: Option<i64>,
    /// Each with whether an administrator has approved it.
    pub scopes: Vec<(&'static str, bool)>,
    /// Pings go unanswered.
    pub mute: bool,
    /// How many connections have been opened.
    pub connections: usize,
    weather: Weather,
    url: String,
    down: bool,
    /// Milliseconds that its clock is ahead.
    ahead: i64,
    tokens: Vec<String>,
    tickets: Vec<String>,
    uuids: HashMap<String, Value>,
    socket: Option<UnboundedSender<Vec<u8>>>,
    acknowledgements: HashMap<String, Value>,
    sent: Vec<Reply>,
    read: usize,
}

type Shared = Arc<Mutex<Tenant>>;

/// A message from Tomte.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub id: String,
    /// The message that it replies to, or else its chat or person.
    pub to: String,
    pub in_topic: bool,
    /// Empty for a card.
    pub text: String,
    pub content: Value,
}

/// A message before it is posted.
pub struct Draft(pub Value);

impl Draft {
    pub fn new(chat: &str, sender: &str, kind: &str, content: impl ToString) -> Self {
        let sender_type = if sender.starts_with("cli_") { "app" } else { "user" };
        Self(json!({
            "chat_id": chat, "msg_type": kind, "body": {"content": content.to_string()}, "mentions": [],
            "sender": {"id": sender, "sender_type": sender_type}, "deleted": false,
        }))
    }

    /// `@Tomte` mentions the bot.
    pub fn text(chat: &str, sender: &str, text: &str) -> Self {
        let draft = Self::new(chat, sender, "text", json!({"text": text.replace("@Tomte", "@_user_1")}));
        if text.contains("@Tomte") { draft.mentioning(BOT, "Tomte") } else { draft }
    }

    pub fn mentioning(self, id: &str, name: &str) -> Self {
        self.with("mentions", json!([{"key": "@_user_1", "id": id, "name": name}]))
    }

    pub fn replying_to(self, parent: &str) -> Self {
        self.with("parent_id", json!(parent))
    }

    pub fn in_topic(self, root: &str) -> Self {
        self.replying_to(root).with("thread_id", json!(""))
    }

    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.0[field] = value;
        self
    }
}

impl Tenant {
    fn find(&mut self, id: &Value) -> Option<&mut Value> {
        self.messages.iter_mut().find(|message| message["message_id"] == *id)
    }

    fn add(&mut self, Draft(mut message): Draft) -> Value {
        let number = self.messages.len() + 1;
        let latest =
            self.messages.last().map_or(0, |last| last["create_time"].as_str().unwrap().parse().unwrap());
        message["message_id"] = json!(format!("om_{number}"));
        message["create_time"] = json!((Time::now().0 + self.ahead).max(latest + 1).to_string());
        if let Some(parent) = self.find(&message["parent_id"]) {
            message["root_id"] = parent.get("root_id").unwrap_or(&parent["message_id"]).clone();
            if message.get("thread_id").is_some() && parent.get("thread_id").is_none() {
                parent["thread_id"] = json!(format!("omt_{number}"));
            }
            if let Some(topic) = parent.get("thread_id") {
                (message["thread_id"], message["parent_id"]) = (topic.clone(), message["root_id"].clone());
            }
        }
        self.messages.push(message.clone());
        message
    }
}

pub struct Feishu(Shared);

impl Feishu {
    /// Gives Tomte a `[feishu]` table with the long connection, [`TEAM`] and [`MEMBER`].
    pub async fn start(tomte: &mut Tomte) -> Self {
        let feishu = Self::alone().await;
        feishu.configure(tomte, "");
        feishu
    }

    pub async fn alone() -> Self {
        let tenant = Shared::default();
        let weather = tenant.lock().unwrap().weather.clone();
        let url = serve(weather.over(rest::routes(tenant.clone()))).await;
        tenant.lock().unwrap().url = url;
        Self(tenant)
    }

    /// `more` is further keys of the table.
    pub fn configure(&self, tomte: &mut Tomte, more: &str) {
        tomte.env("FEISHU_APP_SECRET", SECRET).set(&format!(
            "[feishu]\nbase_url = '{}'\napp_id = '{APP_ID}'\napp_secret_env = 'FEISHU_APP_SECRET'
             members = ['{MEMBER}']\nteam_chats = ['{TEAM}']\n{more}",
            self.url()
        ));
    }

    /// Returns the certificate to trust.
    pub async fn use_tls(&self) -> String {
        let (url, certificate) = super::behind_tls(&self.url()).await;
        self.tenant().url = url;
        certificate
    }

    pub fn url(&self) -> String {
        self.tenant().url.clone()
    }

    pub fn weather(&self) -> Weather {
        self.tenant().weather.clone()
    }

    pub fn tenant(&self) -> MutexGuard<'_, Tenant> {
        self.0.lock().unwrap()
    }

    /// Returns the message's id once it is acknowledged.
    pub async fn say(&self, chat: &str, sender: &str, text: &str) -> String {
        self.send(Draft::text(chat, sender, text)).await
    }

    pub async fn send(&self, draft: Draft) -> String {
        let id = self.post(draft);
        assert_eq!(self.push(&self.event_of(&id)).await["code"], 200);
        id
    }

    /// Only into history, as if its push were lost.
    pub fn post(&self, draft: Draft) -> String {
        self.tenant().add(draft)["message_id"].as_str().unwrap().to_owned()
    }

    /// A push of the message, with a new event id each time.
    pub fn event_of(&self, id: &str) -> Value {
        let mut message = self.tenant().find(&json!(id)).unwrap().clone();
        let [sender, body, kind] = ["sender", "body", "msg_type"]
            .map(|field| message.as_object_mut().unwrap().remove(field).unwrap());
        (message["message_type"], message["content"]) = (kind, body["content"].clone());
        message["chat_type"] = json!(if message["chat_id"] == DIRECT { "p2p" } else { "group" });
        for mention in message["mentions"].as_array_mut().unwrap() {
            mention["id"] = json!({"open_id": mention["id"]});
        }
        let sender_type = if sender["sender_type"] == "app" { "bot" } else { "user" };
        let sender = json!({"sender_id": {"open_id": sender["id"]}, "sender_type": sender_type});
        envelope("im.message.receive_v1", json!({"sender": sender, "message": message}))
    }

    /// Marks the message as recalled, and returns the event that would say so.
    pub fn recall(&self, id: &str) -> Value {
        let mut tenant = self.tenant();
        let message = tenant.find(&json!(id)).unwrap();
        (message["deleted"], message["body"]["content"]) = (json!(true), json!("This message was recalled"));
        envelope("im.message.recalled_v1", json!({"message_id": id, "chat_id": message["chat_id"]}))
    }

    /// Clicks the button with this label, and returns what the clicker is shown.
    pub async fn click(&self, card: &Reply, chat: &str, clicker: &str, label: &str) -> Value {
        let elements = card.content["body"]["elements"].as_array().unwrap();
        let button = elements.iter().find(|element| element["text"]["content"] == label).unwrap();
        let click = json!({
            "operator": {"open_id": clicker},
            "action": {"tag": "button", "value": button["behaviors"][0]["value"]},
            "context": {"open_message_id": card.id, "open_chat_id": chat},
        });
        self.push(&envelope("card.action.trigger", click)).await["data"].take()
    }

    /// Returns the acknowledgement, with its `data` decoded.
    pub async fn push(&self, envelope: &Value) -> Value {
        self.push_split(envelope.to_string().as_bytes(), 1).await
    }

    /// The parts go last first.
    pub async fn push_split(&self, payload: &[u8], parts: usize) -> Value {
        let id = protocol::random_hex(8);
        let socket = eventually("a connection to Feishu", async || self.tenant().socket.clone()).await;
        for frame in wire::data_frames(&id, payload, parts).into_iter().rev() {
            // If the connection has just ended, no acknowledgement comes.
            socket.send(frame).ok();
        }
        drop(socket);
        eventually("an acknowledgement", async || self.tenant().acknowledgements.remove(&id)).await
    }

    pub async fn next_reply(&self) -> Reply {
        let reply = eventually("a message in Feishu", async || {
            let tenant = self.tenant();
            tenant.sent.get(tenant.read).cloned()
        });
        let reply = reply.await;
        self.tenant().read += 1;
        reply
    }

    /// Every message that has not been read yet.
    pub fn read_all(&self) -> Vec<Reply> {
        let mut tenant = self.tenant();
        let unread = tenant.sent[tenant.read..].to_vec();
        tenant.read += unread.len();
        unread
    }

    /// While it is down, it has no connections and answers 503.
    pub fn set_down(&self, down: bool) {
        let mut tenant = self.tenant();
        (tenant.down, tenant.socket) = (down, None);
    }

    /// Its clock moves on, and its tokens and `uuid`s expire.
    pub fn pass_minutes(&self, minutes: i64) {
        let mut tenant = self.tenant();
        tenant.ahead += minutes * 60_000;
        tenant.tokens.clear();
        tenant.uuids.clear();
    }
}

impl Drop for Feishu {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let tenant = self.tenant();
            assert_eq!(tenant.sent[tenant.read..], [], "Tomte spoke unexpectedly");
        }
    }
}

pub fn envelope(kind: &str, event: Value) -> Value {
    let header = json!({"event_id": protocol::random_hex(16), "event_type": kind, "token": webhook::TOKEN, "app_id": APP_ID});
    json!({"schema": "2.0", "header": header, "event": event})
}

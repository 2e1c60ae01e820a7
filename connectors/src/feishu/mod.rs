//! Feishu and Lark, as a custom app with a bot.

mod api;
mod card;
mod content;
mod examine;
mod fetch;
mod frame;
#[cfg(test)]
mod fuzz;
mod history;
mod message;
mod outreach;
mod people;
mod receive;
mod send;
mod socket;
mod watched;
mod webhook;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use governor::Quota;
use protocol::outreach::Contact;
use protocol::{Audience, Event, Failure};
use serde::Deserialize;
use store::outreach::Landed;
use tokio::sync::{Mutex, Notify, OnceCell};

use self::api::Api;
use self::people::People;
use self::webhook::Keys;
use crate::connector::{Connector, Message, NotSent, Pace, Routes, Secrets};
use crate::files::File;
use crate::inlet::Inlet;

/// The `[feishu]` table.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    base_url: String,
    transport: Transport,
    app_id: String,
    app_secret_env: String,
    verification_token_env: String,
    encrypt_key_env: Option<String>,
    /// Open ids.
    members: Vec<String>,
    /// Chats where everyone is a member.
    team_chats: Vec<String>,
    /// How often history is compared with what was pushed.
    #[serde(with = "humantime_serde")]
    compare_every: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Transport {
    Websocket,
    Webhook,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            base_url: "https://open.feishu.cn".into(),
            transport: Transport::Websocket,
            app_id: String::new(),
            app_secret_env: "FEISHU_APP_SECRET".into(),
            verification_token_env: "FEISHU_VERIFICATION_TOKEN".into(),
            encrypt_key_env: None,
            members: Vec::new(),
            team_chats: Vec::new(),
            compare_every: Duration::from_secs(3600),
        }
    }
}

/// The part of health that says whether Feishu pushes what is said.
const EVENTS: &str = "events";

struct Feishu {
    api: Api,
    inlet: Inlet,
    people: People,
    /// Present if events come by webhook.
    keys: Option<Keys>,
    compare_every: Duration,
    own_id: OnceCell<String>,
    /// Held while the bookmark of watched chats is changed.
    watching: Mutex<()>,
    /// How many events Feishu has pushed since the start.
    pushes: AtomicU64,
    connected: AtomicBool,
    /// Rung when a connection opens, since the time before it is a gap.
    gap: Notify,
    /// Rung when the connection answers pings but has missed a message.
    deaf: Notify,
}

pub(crate) fn connect(settings: &Settings, secrets: Secrets<'_>, inlet: Inlet) -> Result<Arc<dyn Connector>> {
    ensure!(!settings.app_id.is_empty(), "feishu.app_id is missing");
    ensure!(settings.compare_every >= Duration::from_secs(1), "feishu.compare_every must be at least 1s");
    let base = settings.base_url.parse().context("feishu.base_url is not a URL")?;
    let secret = secrets("feishu.app_secret_env", &settings.app_secret_env)?;
    let keys = match settings.transport {
        Transport::Websocket => None,
        Transport::Webhook => Some(Keys {
            token: secrets("feishu.verification_token_env", &settings.verification_token_env)?,
            encrypt: (settings.encrypt_key_env.as_ref())
                .map(|name| secrets("feishu.encrypt_key_env", name))
                .transpose()?,
        }),
    };
    Ok(Arc::new(Feishu {
        api: Api::new(base, &settings.app_id, secret)?,
        inlet,
        people: People { members: settings.members.clone(), team_chats: settings.team_chats.clone() },
        keys,
        compare_every: settings.compare_every,
        own_id: OnceCell::new(),
        watching: Mutex::default(),
        pushes: AtomicU64::default(),
        connected: AtomicBool::default(),
        gap: Notify::new(),
        deaf: Notify::new(),
    }))
}

#[async_trait]
impl Connector for Feishu {
    fn routes(self: Arc<Self>) -> Routes {
        Routes { hooks: webhook::hooks(self.clone()), api: card::trial(self) }
    }

    fn pushed(&self, _id: Option<&str>) {
        self.pushes.fetch_add(1, Ordering::Relaxed);
        self.inlet.works(EVENTS, Duration::MAX);
    }

    async fn listen(self: Arc<Self>) {
        // An earlier term's connection was dropped without a word.
        self.connected.store(false, Ordering::Relaxed);
        let connection = async {
            match self.keys {
                Some(_) => self.gap.notify_one(),
                None => self.stay_connected().await,
            }
        };
        tokio::join!(connection, self.keep_comparing());
    }

    async fn complete(&self, event: &mut Event) -> Result<Vec<File>, Failure> {
        Ok(self.fetch(event).await?)
    }

    async fn is_member(&self, chat: &str, author: &str) -> Result<bool, Failure> {
        Ok(self.people.is_member(chat, author)
            || self.inlet.knows(author).await.map_err(Failure::unavailable)?)
    }

    async fn recheck(&self, event: &Event) -> Result<Option<Audience>, Failure> {
        let readers = match &event.audience {
            Audience::Person(_) => event.audience.clone(),
            _ => self.people.audience(&event.place, false, &event.author),
        };
        Ok(self.is_member(&event.place, &event.author).await?.then_some(readers))
    }

    async fn send(&self, message: &Message<'_>) -> Result<String, NotSent> {
        Ok(self.reply(message).await?.id)
    }

    fn starts_threads(&self) -> bool {
        true
    }

    async fn readers(&self, to: &str) -> Result<Audience, Failure> {
        self.readers_of(to).await
    }

    async fn start(&self, contact: &Contact, message: &Message<'_>) -> Result<Landed, NotSent> {
        self.write_to(contact, message).await
    }

    fn pace(&self) -> Pace {
        // A group takes five messages a second from all its bots together.
        const PER_SECOND: NonZeroU32 = NonZeroU32::new(2).expect("not zero");
        Pace { per_place: Quota::per_second(PER_SECOND), per_thread_per_day: 60 }
    }
}

/// The string at a JSON pointer, or an empty one: Feishu both omits and blanks what is absent.
fn text_at<'a>(value: &'a serde_json::Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(serde_json::Value::as_str).unwrap_or_default()
}

fn list_at<'a>(value: &'a serde_json::Value, pointer: &str) -> &'a [serde_json::Value] {
    value.pointer(pointer).and_then(serde_json::Value::as_array).map_or(&[], Vec::as_slice)
}

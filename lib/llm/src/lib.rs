//! Every model call, over four protocols, metered.

mod conversation;
mod http;
mod judge;
mod meter;
mod settings;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use protocol::{Secret, TaskId, Time};
use store::Store;

pub use conversation::{Message, Picture, Reply, Tool, ToolCall};
pub use judge::{Question, object};
pub use settings::{Protocol, Role, Settings, Thinking};

use crate::http::Fault;
use crate::meter::Meter;
use crate::wire::Format;

const USUAL_CONTEXT: u64 = 128_000;
const ATTEMPTS: u32 = 4;
/// After this many outages in a row, the request itself may be the cause.
pub const SUSPECT_AFTER: i64 = 2;
/// A longer wait is the caller's to schedule, so that it holds nothing up.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The provider is down or busy, the key is bad, or the day's tokens are spent. Keep the work.
    #[error("{why}")]
    Outage { why: String, not_before: Time },
    /// The provider will never take this request.
    #[error("{0}")]
    Rejected(String),
    /// The model answered several times, never usably.
    #[error("the model gave no usable answer: {0}")]
    Malformed(String),
}

pub struct Call<'a> {
    pub role: Role,
    pub task: Option<&'a TaskId>,
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [Tool],
}

#[derive(Clone)]
pub struct Llm {
    http: reqwest::Client,
    models: Arc<HashMap<Role, Model>>,
    meter: Meter,
}

struct Model {
    settings: Settings,
    key: Option<Secret>,
    /// From `Retry-After`; it holds back every call, not just the one that was refused.
    not_before: AtomicI64,
    /// How many ways of asking for JSON this provider has turned down.
    formats_refused: AtomicU8,
}

impl Llm {
    /// `model` gives each role's settings and key. Only `vision` may have none.
    pub async fn new(
        store: Store,
        tokens_per_day: u64,
        model: impl Fn(Role) -> anyhow::Result<Option<(Settings, Option<Secret>)>>,
    ) -> anyhow::Result<Self> {
        let mut models = HashMap::new();
        for role in Role::ALL {
            let Some((settings, key)) = model(role)? else { continue };
            let formats_refused = u8::from(settings.is_deepseek()).into();
            models.insert(
                role,
                Model { settings: settings.for_role(role), key, not_before: 0.into(), formats_refused },
            );
        }
        // A redirect could carry the key to another host.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = http.connect_timeout(Duration::from_secs(15)).build()?;
        Ok(Self { http, models: Arc::new(models), meter: Meter::new(store, tokens_per_day).await? })
    }

    pub fn sees(&self, role: Role) -> bool {
        self.models.get(&role).is_some_and(|model| model.settings.images)
    }

    pub fn context_tokens(&self, role: Role) -> u64 {
        self.models[&role].settings.context_tokens.unwrap_or(USUAL_CONTEXT)
    }

    /// With every try that a call or a question may need.
    pub fn longest_call(&self) -> Duration {
        let timeout =
            self.models.values().filter_map(|model| model.settings.timeout).max().unwrap_or_default();
        (timeout + LONGEST_PAUSE) * ATTEMPTS * 3
    }

    /// Whether the provider answers a harmless request, after `failures` outages in a row over one
    /// message. If it does and that message fails again, the message is at fault, and must not block the rest.
    pub async fn blames_message(&self, role: Role, failures: i64) -> bool {
        let call = Call {
            role,
            task: None,
            system: "Answer in one word.",
            messages: &[Message::User("Ready?".to_owned())],
            tools: &[],
        };
        failures >= SUSPECT_AFTER + 2 && self.complete(&call).await.is_ok()
    }

    pub async fn complete(&self, call: &Call<'_>) -> Result<Reply, Error> {
        self.send(call, Format::Free).await
    }

    async fn send(&self, call: &Call<'_>, format: Format<'_>) -> Result<Reply, Error> {
        let model = &self.models[&call.role];
        let request = wire::request(&model.settings, call, format);
        let mut why = "the provider asked for a pause".to_owned();
        for attempt in 0..ATTEMPTS {
            let backoff = Duration::from_millis(fastrand::u64(100..200) << (attempt + 1)) * attempt.min(1);
            let pause = Time(model.not_before.load(Relaxed)).since(Time::now()).max(backoff);
            if pause > LONGEST_PAUSE {
                break;
            } else if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let reading = self.meter.start(call, &model.settings, request.body.len())?;
            let result = http::attempt(&self.http, model, &request).await;
            match reading.finish(result).await {
                Ok(reply) => return Ok(reply),
                Err(Fault::Rejected(why)) => return Err(Error::Rejected(why)),
                Err(Fault::Lasting(fault)) => {
                    why = fault;
                    break;
                }
                Err(Fault::Passing { why: fault, retry_after, .. }) => {
                    model.not_before.fetch_max((Time::now() + retry_after).0, Relaxed);
                    why = fault;
                }
            }
        }
        Err(Error::Outage {
            why: format!("model {}: {why}", model.settings.name),
            not_before: Time(model.not_before.load(Relaxed)),
        })
    }
}

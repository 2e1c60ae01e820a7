//! Every model call, over four protocols, metered.

mod conversation;
mod embed;
mod failover;
mod http;
mod judge;
mod limits;
mod meter;
mod model;
mod price;
mod report;
mod settings;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use protocol::{Secret, TaskId, Time};
use serde_json::Value;
use store::Store;

pub use conversation::{Message, Picture, Reply, Tool, ToolCall};
pub use judge::{Question, object};
pub use limits::{Amount, Gauge, Limits, PolicyLimits};
pub use meter::Tally;
pub use price::Price;
pub use report::{USUAL_DAYS, spending};
pub use settings::{Protocol, Role, Settings, Thinking};

use crate::failover::Health;
use crate::meter::Meter;
use crate::model::{Miss, Model, Patience};

const USUAL_CONTEXT: u64 = 128_000;
const USUAL_FAILBACK: Duration = Duration::from_secs(60);
/// After this many outages in a row, the request itself may be the cause.
pub const SUSPECT_AFTER: i64 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The provider is down or busy, the key is bad, or a daily budget is spent. Keep the work.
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
    /// Each role's model, and then its fallback.
    models: Arc<HashMap<Role, Vec<Model>>>,
    meter: Arc<Meter>,
}

impl Llm {
    /// `models` gives each role's model and then its fallback, with their keys. Optional roles may have none.
    pub fn new(
        store: Store,
        limits: Limits,
        models: impl Fn(Role) -> anyhow::Result<Vec<(Settings, Option<Secret>)>>,
    ) -> anyhow::Result<Self> {
        let (mut all, mut healths) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for role in Role::ALL {
            for (index, (settings, key)) in models(role)?.into_iter().enumerate() {
                let health =
                    healths.entry((settings.origin(), settings.api_key_env.clone())).or_insert_with(|| {
                        Arc::new(Health::new(settings.failback_after.unwrap_or(USUAL_FAILBACK)))
                    });
                let settings = Settings { is_fallback: index > 0, ..settings.for_role(role) };
                all.entry(role).or_default().push(Model::new(settings, key, health.clone()));
            }
        }
        // A redirect could carry the key to another host.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = http.connect_timeout(Duration::from_secs(15)).build()?;
        Ok(Self { http, models: Arc::new(all), meter: Arc::new(Meter::new(store, limits)) })
    }

    pub fn sees(&self, role: Role) -> bool {
        self.models.get(&role).is_some_and(|models| models[0].settings.images)
    }

    /// What fits whichever model answers.
    pub fn context_tokens(&self, role: Role) -> u64 {
        let sizes =
            self.models[&role].iter().map(|model| model.settings.context_tokens.unwrap_or(USUAL_CONTEXT));
        sizes.min().unwrap_or(USUAL_CONTEXT)
    }

    /// With every try that a call or a question may need.
    pub fn longest_call(&self) -> Duration {
        let Patience { attempts, longest_pause } = Patience::FULL;
        let one_try = |model: &Model| model.settings.timeout.unwrap_or_default() + longest_pause;
        let of_roles = self.models.values().map(|models| models.iter().map(one_try).sum::<Duration>());
        of_roles.max().unwrap_or_default() * attempts * 3
    }

    pub fn with_own_tally(&self) -> Self {
        Self { meter: Arc::new(self.meter.with_own_tally()), ..self.clone() }
    }

    pub fn tally(&self) -> Tally {
        self.meter.tally()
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
        self.send(call, None).await
    }

    async fn send(&self, call: &Call<'_>, schema: Option<&Value>) -> Result<Reply, Error> {
        let mut models: Vec<_> = self.models[&call.role].iter().collect();
        let has_fallback = models.len() > 1;
        if has_fallback && !models[0].health.admits(Time::now()) {
            models.reverse();
        }
        let (mut faults, mut soonest) = (Vec::new(), None::<Time>);
        for model in models {
            let Settings { name, is_fallback, .. } = &model.settings;
            let is_backed = has_fallback && !is_fallback;
            match self
                .ask(model, call, schema, if is_backed { Patience::LITTLE } else { Patience::FULL })
                .await
            {
                Ok(reply) => {
                    if is_backed && model.health.answered() {
                        tracing::info!("model {name} answers again");
                    }
                    return Ok(reply);
                }
                Err(Miss::Refused(error)) => return Err(error),
                // The first model may take it once it is back, so the work is kept.
                Err(Miss::Rejected(why)) if *is_fallback => faults.push(format!("model {name}: {why}")),
                Err(Miss::Rejected(why)) => return Err(Error::Rejected(why)),
                Err(Miss::Down { why, not_before }) => {
                    if is_backed && model.health.failed(Time::now()) {
                        tracing::warn!("failing over: {why}");
                    }
                    faults.push(why);
                    soonest = Some(soonest.map_or(not_before, |other| other.min(not_before)));
                }
            }
        }
        Err(Error::Outage { why: faults.join("; "), not_before: soonest.unwrap_or_default() })
    }
}

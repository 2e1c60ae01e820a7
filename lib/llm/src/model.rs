//! Asking one model: its retries, and the ways of asking for JSON that it takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use protocol::{Secret, Time};
use serde_json::Value;

use crate::failover::Health;
use crate::http::{self, Fault};
use crate::wire::{self, Answer, Format};
use crate::{Call, Error, Llm, Reply, Settings};

pub struct Model {
    pub settings: Settings,
    pub key: Option<Secret>,
    pub health: Arc<Health>,
    /// From `Retry-After`; it holds back every call, not just the one that was refused.
    not_before: AtomicI64,
    /// How many ways of asking for JSON this provider has turned down.
    formats_refused: AtomicU8,
}

#[derive(Clone, Copy)]
pub struct Patience {
    pub attempts: u32,
    /// A longer wait is the caller's to schedule, so that it holds nothing up.
    pub longest_pause: Duration,
}

impl Patience {
    pub const FULL: Self = Self { attempts: 4, longest_pause: Duration::from_secs(20) };
    /// While another model could answer.
    pub const LITTLE: Self = Self { attempts: 2, longest_pause: Duration::from_secs(2) };
}

/// Why one model gave no reply.
pub enum Miss {
    Down {
        why: String,
        not_before: Time,
    },
    Rejected(String),
    /// By the meter, and so for any model.
    Refused(Error),
}

impl Model {
    pub fn new(settings: Settings, key: Option<Secret>, health: Arc<Health>) -> Self {
        let formats_refused = u8::from(settings.is_deepseek()).into();
        Self { settings, key, health, not_before: 0.into(), formats_refused }
    }
}

impl Llm {
    /// With a schema, uses the strictest format that the provider takes, and remembers which that is.
    pub(crate) async fn ask(
        &self,
        model: &Model,
        call: &Call<'_>,
        schema: Option<&Value>,
        patience: Patience,
    ) -> Result<Reply, Miss> {
        let Some(schema) = schema else { return self.reply(model, call, Format::Free, patience).await };
        let formats = [Format::Schema(schema), Format::Json, Format::Free];
        let mut index = model.formats_refused.load(Relaxed);
        loop {
            match self.reply(model, call, formats[usize::from(index)], patience).await {
                Err(Miss::Rejected(_)) if usize::from(index) + 1 < formats.len() => index += 1,
                Err(Miss::Rejected(why)) => {
                    tracing::warn!("the {} model rejects the request: {why}", call.role.name());
                    return Err(Miss::Rejected(why));
                }
                result => return result.inspect(|_| model.formats_refused.store(index, Relaxed)),
            }
        }
    }

    async fn reply(
        &self,
        model: &Model,
        call: &Call<'_>,
        format: Format<'_>,
        patience: Patience,
    ) -> Result<Reply, Miss> {
        let settings = &model.settings;
        let (Answer { text, calls, truncated, verbatim, .. }, tokens) =
            self.persist(model, call, &wire::request(settings, call, format), patience).await?;
        let (protocol, origin) = (settings.protocol, Some(settings.origin()));
        Ok(Reply { text, calls, truncated, tokens, protocol, origin, verbatim })
    }

    /// The answer, and the tokens that it took.
    pub(crate) async fn persist(
        &self,
        model: &Model,
        call: &Call<'_>,
        request: &wire::Request,
        patience: Patience,
    ) -> Result<(Answer, u64), Miss> {
        let settings = &model.settings;
        let mut why = "the provider asked for a pause".to_owned();
        for attempt in 0..patience.attempts {
            let backoff = Duration::from_millis(fastrand::u64(100..200) << (attempt + 1)) * attempt.min(1);
            let pause = Time(model.not_before.load(Relaxed)).since(Time::now()).max(backoff);
            if pause > patience.longest_pause {
                break;
            } else if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let mut reading =
                self.meter.start(call, settings, request.body.len()).await.map_err(Miss::Refused)?;
            let result = http::attempt(&self.http, model, request, reading.output()).await;
            let tokens = reading.finish(&result).await;
            match result {
                Ok(answer) => return Ok((answer, tokens)),
                Err(Fault::Rejected(why)) => return Err(Miss::Rejected(why)),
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
        let not_before = Time(model.not_before.load(Relaxed));
        Err(Miss::Down { why: format!("model {}: {why}", settings.name), not_before })
    }
}

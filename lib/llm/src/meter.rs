//! Records every request to a model, and stops at the day's cap.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use protocol::Time;
use store::{Store, Usage};

use crate::http::{Fault, TIMED_OUT};
use crate::wire::Answer;
use crate::{Call, Error, Message, Protocol, Reply, Settings};

const DAY: i64 = 86_400_000;
const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_PICTURE: usize = 1500;

#[derive(Clone)]
pub struct Meter {
    store: Store,
    tokens_per_day: u64,
    /// Midnight UTC, and the tokens used since.
    today: Arc<Mutex<(Time, u64)>>,
}

impl Meter {
    pub async fn new(store: Store, tokens_per_day: u64) -> anyhow::Result<Self> {
        let midnight = midnight(Time::now());
        let used = store.read().await?.spent_since(midnight).await?.tokens();
        Ok(Self { store, tokens_per_day, today: Arc::new(Mutex::new((midnight, used))) })
    }

    pub fn start(
        &self,
        call: &Call<'_>,
        settings: &Settings,
        request_bytes: usize,
    ) -> Result<Reading, Error> {
        let now = Time::now();
        if self.add(0, now) >= self.tokens_per_day {
            let why = format!(
                "today's {} tokens are spent; raise limits.tokens_per_day to go on",
                self.tokens_per_day
            );
            return Err(Error::Outage { why, not_before: now + Duration::from_secs(60) });
        }
        let usage = Usage {
            role: call.role.name().to_owned(),
            model: settings.name.clone(),
            task: call.task.cloned(),
            input: estimate(call, request_bytes),
            estimated: true,
            failed: true,
            ..Usage::default()
        };
        Ok(Reading { meter: self.clone(), protocol: settings.protocol, usage: Some(usage) })
    }

    /// Returns the day's total.
    fn add(&self, tokens: u64, now: Time) -> u64 {
        let mut today = self.today.lock().unwrap_or_else(PoisonError::into_inner);
        if today.0 != midnight(now) {
            *today = (midnight(now), 0);
        }
        today.1 += tokens;
        today.1
    }

    async fn record(self, usage: Usage) {
        let now = Time::now();
        self.add(usage.input + usage.output, now);
        let record = async {
            let mut tx = self.store.begin().await?;
            tx.record_usage(&usage, now).await?;
            tx.commit().await
        };
        if let Err(error) = record.await {
            tracing::error!(?usage, "cannot record usage: {error:#}");
        }
    }
}

/// A picture costs far less than its bytes would as text.
fn estimate(call: &Call<'_>, request_bytes: usize) -> u64 {
    let pictures = call.messages.iter().filter_map(|message| {
        if let Message::Picture(picture) = message { Some(picture.base64.len()) } else { None }
    });
    let (count, bytes) = pictures.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
    (request_bytes.saturating_sub(bytes) / BYTES_PER_TOKEN + count * TOKENS_PER_PICTURE) as u64
}

fn midnight(now: Time) -> Time {
    Time(now.0 - now.0.rem_euclid(DAY))
}

/// A request under way. If it is dropped, the provider may still bill it, so it is recorded too.
pub struct Reading {
    meter: Meter,
    protocol: Protocol,
    usage: Option<Usage>,
}

impl Reading {
    pub async fn finish(mut self, result: Result<Answer, Fault>) -> Result<Reply, Fault> {
        let mut usage = self.usage.take().unwrap_or_default();
        match &result {
            Ok(Answer { tokens: Some(tokens), .. }) => {
                (usage.input, usage.cached, usage.output) = (tokens.input, tokens.cached, tokens.output);
                usage.estimated = false;
            }
            Ok(answer) => usage.output = (answer.verbatim.to_string().len() / BYTES_PER_TOKEN) as u64,
            Err(Fault::Passing { billed: true, .. }) => {}
            Err(Fault::Lasting(why)) if why == TIMED_OUT => {}
            Err(_) => usage.input = 0,
        }
        usage.failed = result.is_err();
        let tokens = usage.input + usage.output;
        // In a task of its own, so that it is recorded even if the caller is cancelled now.
        tokio::spawn(self.meter.clone().record(usage)).await.ok();
        result.map(|Answer { text, calls, truncated, verbatim, .. }| Reply {
            text,
            calls,
            truncated,
            tokens,
            protocol: self.protocol,
            verbatim,
        })
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        if let (Some(usage), Ok(runtime)) = (self.usage.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(self.meter.clone().record(usage));
        }
    }
}

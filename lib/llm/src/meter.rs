//! The one place where a request to a model is allowed, and recorded.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use protocol::{Authority, Heard, Money, Time, Trust};
use store::{Spent, Store, Usage};

use crate::http::{Fault, TIMED_OUT};
use crate::limits::{Limits, Purpose};
use crate::wire::{Answer, Tokens};
use crate::{Call, Error, Message, Price, Role, Settings};

pub const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_PICTURE: usize = 1500;
/// Asking again costs nothing, and lets a raised limit take effect before midnight.
const ASK_AGAIN: Duration = Duration::from_secs(60);

/// What one [`crate::Llm`] and its clones have used, whatever else shares the database.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub spent: Spent,
    pub request_bytes: u64,
}

pub struct Meter {
    store: Store,
    limits: Limits,
    tally: Mutex<Tally>,
    /// What the store could not take. No call is made until it has.
    unrecorded: Arc<Mutex<Vec<(Usage, Time)>>>,
}

impl Meter {
    pub fn new(store: Store, limits: Limits) -> Self {
        Self { store, limits, tally: Mutex::default(), unrecorded: Arc::default() }
    }

    pub fn with_own_tally(&self) -> Self {
        Self { unrecorded: self.unrecorded.clone(), ..Self::new(self.store.clone(), self.limits.clone()) }
    }

    pub fn tally(&self) -> Tally {
        *self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn start(
        self: &Arc<Self>,
        call: &Call<'_>,
        settings: &Settings,
        request_bytes: usize,
    ) -> Result<Reading, Error> {
        let now = Time::now();
        let policy = match self.allow(call, now).await {
            Ok(Ok(policy)) => policy,
            Ok(Err(why)) => return Err(Error::Outage { why, not_before: now + ASK_AGAIN }),
            Err(error) => {
                return Err(Error::Outage { why: format!("cannot meter: {error:#}"), not_before: now });
            }
        };
        self.tally.lock().unwrap_or_else(PoisonError::into_inner).request_bytes += request_bytes as u64;
        let usage = Usage {
            role: call.role.name().to_owned(),
            model: settings.name.clone(),
            task: call.task.cloned(),
            policy,
            estimated: true,
            failed: true,
            ..Usage::default()
        };
        let tokens = Tokens { input: estimate(call, request_bytes), ..Tokens::default() };
        Ok(Reading { meter: self.clone(), price: settings.price, tokens, usage: Some(usage) })
    }

    /// The policy that pays for the call, or why it must wait. The totals come from the store each time,
    /// since another process may be spending too.
    async fn allow(self: &Arc<Self>, call: &Call<'_>, now: Time) -> Result<Result<Option<String>, String>> {
        let unrecorded = std::mem::take(&mut *self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner));
        if !unrecorded.is_empty() {
            tokio::spawn(self.clone().record(unrecorded)).await??;
        }
        let mut db = self.store.read().await?;
        let task = match call.task {
            Some(id) => db.task(id).await?,
            None => None,
        };
        let policy = match task.map(|task| task.mandate.authority) {
            Some(Authority::Policy { name, .. }) => Some(name),
            _ => None,
        };
        let purpose = match call.role {
            _ if policy.is_some() => Purpose::Unprompted(policy.as_deref()),
            Role::Filter | Role::Embedding => Purpose::Unprompted(None),
            Role::Vision => Purpose::Unsorted,
            _ => Purpose::Request,
        };
        let today = db.spending(now, now).await?;
        let mut refusal = self.limits.refusal(purpose, &today);
        // What a member asks of a policy's task is a request too.
        let asks = |Heard { event, fate, .. }: &Heard| {
            event.addressed && !event.bot && event.trust == Trust::Member && fate.was_read()
        };
        if let Some(task) = call.task.filter(|_| refusal.is_some())
            && db.events_of(task).await?.iter().any(asks)
        {
            refusal = self.limits.refusal(Purpose::Request, &today);
        }
        Ok(refusal.map_or(Ok(policy), Err))
    }

    async fn record(self: Arc<Self>, calls: Vec<(Usage, Time)>) -> Result<()> {
        let record = async {
            let mut tx = self.store.begin().await?;
            for (usage, at) in &calls {
                tx.record_usage(usage, *at).await?;
            }
            tx.commit().await
        };
        let recorded = record.await;
        if let Err(error) = &recorded {
            tracing::error!(?calls, "cannot record usage: {error:#}");
            self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner).extend(calls);
        }
        recorded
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

/// A request under way. If it is dropped, the provider may still bill it, so it is recorded too.
pub struct Reading {
    meter: Arc<Meter>,
    price: Option<Price>,
    tokens: Tokens,
    usage: Option<Usage>,
}

impl Reading {
    /// The output tokens so far, which count if the answer never ends.
    pub fn output(&mut self) -> &mut u64 {
        &mut self.tokens.output
    }

    /// Returns the tokens, input and output together.
    pub async fn finish(mut self, result: &Result<Answer, Fault>) -> u64 {
        match result {
            Ok(Answer { tokens: Some(tokens), .. }) => self.tokens = *tokens,
            Ok(answer) if !answer.vectors.is_empty() => {}
            Ok(answer) => self.tokens.output = (answer.verbatim.to_string().len() / BYTES_PER_TOKEN) as u64,
            Err(Fault::Passing { billed: true, .. }) => {}
            Err(Fault::Lasting(why)) if why == TIMED_OUT => {}
            Err(_) => self.tokens.input = 0,
        }
        if let (Some(usage), Ok(answer)) = (&mut self.usage, result) {
            (usage.failed, usage.estimated) = (false, answer.tokens.is_none());
        }
        if let Some(recording) = self.record() {
            recording.await.ok();
        }
        self.tokens.input + self.tokens.output
    }

    /// In a task of its own, so that it is recorded even if the caller is cancelled now.
    fn record(&mut self) -> Option<tokio::task::JoinHandle<Result<()>>> {
        let Tokens { input, cached, output, .. } = self.tokens;
        let cost =
            self.price.map(|price| price.of(&self.tokens)).or((input + output == 0).then_some(Money(0)));
        let usage = Usage { input, cached, output, cost, ..self.usage.take()? };
        let mut tally = self.meter.tally.lock().unwrap_or_else(PoisonError::into_inner);
        tally.spent = tally.spent + Spent::from(&usage);
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        Some(runtime.spawn(self.meter.clone().record(vec![(usage, Time::now())])))
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.record();
    }
}

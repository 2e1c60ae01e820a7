//! Each connector's health. It is green only on fresh evidence, never for lack of bad news.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use protocol::sources::{self, Condition};
use protocol::{Source, Time};

/// Sending well says nothing about hearing.
pub const SENDING: &str = "sending";

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<BTreeMap<String, Status>>>);

#[derive(Default)]
struct Status {
    last_event: Option<Time>,
    /// Until when each is known to work, or why it does not.
    parts: BTreeMap<String, Result<Time, String>>,
}

impl Status {
    fn faults(&self, now: Time) -> BTreeMap<&str, &str> {
        let faults = self.parts.iter().filter_map(|(part, state)| match state {
            Ok(until) => (*until < now).then_some((part.as_str(), "no sign of life")),
            Err(why) => Some((part.as_str(), why.as_str())),
        });
        faults.collect()
    }

    fn has_listened(&self) -> bool {
        self.parts.keys().any(|part| part != SENDING)
    }
}

impl Health {
    pub fn register(&self, source: Source, last_event: Option<Time>) {
        self.all().entry(source.to_string()).or_default().last_event = last_event;
    }

    pub fn heard(&self, source: Source, now: Time) {
        self.register(source, Some(now));
    }

    pub fn works(&self, source: Source, part: &str, until: Time) {
        if let Some(Err(_)) = self.set(source, part, Ok(until)) {
            tracing::info!("{source} {part} works again");
        }
    }

    pub fn fails(&self, source: Source, part: &str, why: String) {
        if !matches!(self.set(source, part, Err(why.clone())), Some(Err(_))) {
            tracing::error!("{source} {part} fails: {why}");
        }
    }

    /// For a part that says nothing about whether its source hears.
    pub fn forget(&self, source: Source, part: &str) {
        self.all().retain(|name, status| {
            *name != source.to_string() || status.parts.remove(part).is_none() || !status.parts.is_empty()
        });
    }

    /// Sending is left out: one refused message marks it until the next, while the store knows what still waits.
    pub fn condition(&self, broken_policies: Vec<String>, now: Time) -> Condition {
        let mut condition = Condition { broken_policies, ..Condition::default() };
        for (source, status) in self.all().iter() {
            let parts = status.faults(now).into_keys().filter(|part| *part != SENDING);
            let parts: Vec<_> = parts.map(str::to_owned).collect();
            if !parts.is_empty() {
                condition.deaf.push((source.clone(), parts));
            } else if !status.has_listened() {
                condition.unverified.push(source.clone());
            }
        }
        condition
    }

    fn set(&self, source: Source, part: &str, state: Result<Time, String>) -> Option<Result<Time, String>> {
        self.all().entry(source.to_string()).or_default().parts.insert(part.to_owned(), state)
    }

    pub fn view(&self, now: Time) -> Vec<sources::Health> {
        let view = |(source, status): (&String, &Status)| {
            let faults = status.faults(now);
            let health = if !faults.is_empty() {
                "failing"
            } else if status.has_listened() {
                "ok"
            } else {
                "unverified"
            };
            let faults = faults
                .into_iter()
                .map(|(part, why)| (part.to_owned(), protocol::secrets::mask(why).into_owned()))
                .collect();
            sources::Health {
                source: source.clone(),
                health: health.to_owned(),
                last_event: status.last_event,
                faults,
            }
        };
        self.all().iter().map(view).collect()
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<String, Status>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn green_needs_fresh_evidence_of_hearing() {
        let health = Health::default();
        let at = |ms| health.view(Time(ms))[0].health.clone();
        health.works(Source::Mail, SENDING, Time(i64::MAX));
        assert_eq!(at(0), "unverified");
        health.works(Source::Mail, "imap", Time(10));
        assert_eq!([at(10), at(11)], ["ok", "failing"]);
    }
}

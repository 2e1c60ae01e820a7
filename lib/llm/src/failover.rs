//! When a model that was down is asked again.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use protocol::Time;

const LONGEST_REST: Duration = Duration::from_secs(900);

/// Shared by the roles that use one model, so that each need not find out for itself.
pub struct Health {
    shortest_rest: Duration,
    outage: Mutex<Option<Outage>>,
}

struct Outage {
    since: Time,
    next_try: Time,
}

impl Health {
    pub fn new(shortest_rest: Duration) -> Self {
        Self { shortest_rest, outage: Mutex::default() }
    }

    /// Whether a call should go to this model first. After a rest, only one does until it is answered.
    pub fn admits(&self, now: Time) -> bool {
        let mut outage = self.outage();
        let Some(outage) = outage.as_mut() else { return true };
        let due = now >= outage.next_try;
        if due {
            outage.next_try = now + self.rest(outage.since, now);
        }
        due
    }

    /// Says whether that is news.
    pub fn failed(&self, now: Time) -> bool {
        let mut outage = self.outage();
        let since = outage.as_ref().map_or(now, |outage| outage.since);
        outage.replace(Outage { since, next_try: now + self.rest(since, now) }).is_none()
    }

    /// Says whether that is news.
    pub fn answered(&self) -> bool {
        self.outage().take().is_some()
    }

    /// As long as the outage has lasted, so that rests double however many calls fail at once.
    fn rest(&self, since: Time, now: Time) -> Duration {
        now.since(since).min(LONGEST_REST).max(self.shortest_rest)
    }

    fn outage(&self) -> MutexGuard<'_, Option<Outage>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minutes at which the model is tried, with two calls a minute.
    fn check(down_until: i64, until: i64) -> Vec<i64> {
        let health = Health::new(Duration::from_secs(60));
        let tried = |minute: &i64| {
            let now = Time(minute * 60_000);
            let admitted = health.admits(now);
            if admitted {
                _ = if *minute < down_until { health.failed(now) } else { health.answered() };
            }
            admitted
        };
        (0..until).flat_map(|minute| [minute; 2]).filter(tried).collect()
    }

    #[test]
    fn a_model_that_is_down_is_tried_ever_more_rarely_and_then_used_again() {
        assert_eq!(check(40, 48), [0, 1, 2, 4, 8, 16, 31, 46, 46, 47, 47]);
    }
}

//! Switching a briefing on and off.

use std::time::Duration;

use anyhow::Result;
use policies::briefing::{self, Switch, Switched};
use protocol::briefing::Subscription;
use protocol::text::Language;
use protocol::{Audience, Event, Person, Time};
use store::Tx;

use crate::Router;

const DAY: Duration = Duration::from_secs(86_400);

impl Router {
    /// Nothing is said to "briefing now", since the briefing answers that.
    pub(crate) async fn switch_briefing(
        &self,
        tx: &mut Tx,
        event: &Event,
        person: Option<&Person>,
        switch: &Switch,
        now: Time,
    ) -> Result<Option<Switched>> {
        let Some(person) = person else { return Ok(Some(Switched::NotListed)) };
        if *switch == Switch::Off {
            return tx.drop_subscription(&person.name).await.map(|()| Some(Switched::Off));
        }
        // What is posted to the event API could name any author.
        if event.posted || event.audience != Audience::Person(event.author.clone()) {
            return Ok(Some(Switched::NotInPrivate));
        }
        let Some(policy) = briefing::policy(&self.policies.get()) else {
            return Ok(Some(Switched::NoPolicy));
        };
        let (clock, timezone, old) = match (switch, tx.briefing(&person.name).await?) {
            (Switch::On { clock, timezone }, old) => {
                (*clock, timezone.as_ref().map(ToString::to_string), old)
            }
            (Switch::Now, Some(old)) => {
                return tx.keep_subscription(&Subscription { wanted_now: true, ..old }).await.map(|()| None);
            }
            (Switch::Now, None) => return Ok(Some(Switched::NotOn)),
            _ => return Ok(Some(Switched::Unclear)),
        };
        let subscription = Subscription {
            person: person.name.clone(),
            source: event.source,
            author: event.author.clone(),
            language: Language::of(&event.text),
            clock: clock.or(old.as_ref().and_then(|old| old.clock)),
            timezone: timezone.or(old.as_ref().and_then(|old| old.timezone.clone())),
            since: old.as_ref().map_or(now, |old| old.since),
            told_until: old.map_or(now - DAY, |old| old.told_until),
            changes_until: now,
            interrupted_at: Time::default(),
            due_at: now,
            schedule: String::new(),
            wanted_now: false,
        };
        let Some(schedule) = briefing::schedule(&policy, &subscription, &self.attention) else {
            return Ok(Some(Switched::Unclear));
        };
        let subscription = briefing::planned(&subscription, &schedule, now);
        tx.keep_subscription(&subscription).await?;
        Ok(Some(Switched::On(subscription.due_at, schedule.timezone)))
    }
}

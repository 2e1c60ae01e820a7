//! Sends each person's morning briefing, and what cannot wait for it.

mod inbox;
mod morning;
mod telling;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use llm::Llm;
use policies::schedule::Schedule;
use policies::{Policy, attention, briefing};
use protocol::briefing::Subscription;
use protocol::{Person, Source, Time};
use store::Store;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::health::Health;
use crate::mail::Personal;

const TICK: Duration = Duration::from_secs(2);
/// For news of meetings.
const LOOK_EVERY: Duration = Duration::from_secs(60);
/// Servers lock an account whose wrong password is tried too often.
const LONGEST_BACKOFF: Duration = Duration::from_secs(6 * 3600);

pub struct Briefer {
    pub store: Store,
    pub llm: Llm,
    pub policies: policies::Current,
    pub attention: attention::Settings,
    pub health: Health,
    /// By person.
    pub mailboxes: BTreeMap<String, Personal>,
}

/// Someone whose briefing is on.
struct Reader {
    person: Person,
    subscription: Subscription,
    policy: Policy,
    schedule: Schedule,
}

/// One person's rounds, which are lost with the process at no cost.
#[derive(Default)]
struct Rounds {
    looked_at: Time,
    mail_at: Time,
    /// Tries of the mailbox in a row.
    failures: u32,
    unsorted: usize,
}

impl Briefer {
    /// Each person has rounds of their own, so that one slow mailbox delays nobody else.
    pub async fn run(self) {
        let (this, mut under_way) = (Arc::new(self), JoinSet::new());
        let mut all: HashMap<String, Arc<Mutex<Rounds>>> = HashMap::new();
        loop {
            tokio::time::sleep(TICK).await;
            while under_way.try_join_next().is_some() {}
            let subscriptions =
                async { this.store.read().await?.briefings().await }.await.unwrap_or_default();
            all.retain(|person, _| {
                let is_on = subscriptions.iter().any(|subscription| subscription.person == *person);
                if !is_on && this.mailboxes.contains_key(person) {
                    this.health.forget(Source::Mail, &part(person));
                }
                is_on
            });
            for subscription in subscriptions {
                let rounds = all.entry(subscription.person.clone()).or_default().clone();
                let (Ok(mut rounds), this, now) = (rounds.try_lock_owned(), this.clone(), Time::now()) else {
                    continue;
                };
                if is_due(&subscription, now)
                    || this.wants_mail(&subscription, &rounds, now)
                    || apart(rounds.looked_at, now) >= LOOK_EVERY
                {
                    under_way.spawn(async move {
                        if let Err(error) = this.round(&subscription.person, &mut rounds, now).await {
                            tracing::warn!(person = subscription.person, "no briefing yet: {error:#}");
                            tokio::time::sleep(LOOK_EVERY).await;
                        }
                    });
                }
            }
        }
    }

    fn wants_mail(&self, subscription: &Subscription, rounds: &Rounds, now: Time) -> bool {
        self.mailboxes.get(&subscription.person).is_some_and(|mailbox| {
            let backoff = mailbox.poll.saturating_mul(1 << rounds.failures.min(15)).min(LONGEST_BACKOFF);
            apart(rounds.mail_at, now) >= backoff.max(mailbox.poll)
        })
    }

    async fn round(&self, person: &str, rounds: &mut Rounds, now: Time) -> Result<()> {
        rounds.looked_at = now;
        let Some(reader) = self.reader(person).await? else {
            rounds.mail_at = now;
            return Ok(());
        };
        if briefing::is_outdated(&reader.subscription, &reader.schedule) {
            return self.replan(&reader, now).await;
        }
        let due = is_due(&reader.subscription, now);
        if let Some(mailbox) = self.mailboxes.get(person)
            && (due || self.wants_mail(&reader.subscription, rounds, now))
        {
            rounds.mail_at = now;
            match self.sort_mail(&reader, mailbox, now).await {
                Ok(unsorted) => {
                    (rounds.failures, rounds.unsorted) = (0, unsorted);
                    self.health.forget(Source::Mail, &part(person));
                }
                Err(why) => {
                    rounds.failures += 1;
                    self.health.fails(Source::Mail, &part(person), format!("{why:#}"));
                }
            }
        }
        if due {
            self.brief(&reader, rounds, Time::now()).await
        } else {
            self.interrupt(&reader, Time::now()).await
        }
    }

    /// Nothing while Tomte is paused or the policy is off, or once the account is no longer the person's.
    async fn reader(&self, person: &str) -> Result<Option<Reader>> {
        let mut db = self.store.read().await?;
        let (Some(subscription), false) = (db.briefing(person).await?, db.paused().await?) else {
            return Ok(None);
        };
        let account = subscription.source.account(&subscription.author);
        let is_theirs = |listed: &Person| listed.name == person && listed.accounts.contains(&account);
        let Some(person) = db.people().await?.into_iter().find(is_theirs) else {
            drop(db);
            let mut tx = self.store.begin().await?;
            tx.drop_subscription(person).await?;
            return tx.commit().await.map(|()| None);
        };
        let Some(policy) = briefing::policy(&self.policies.get()) else { return Ok(None) };
        let schedule = briefing::schedule(&policy, &subscription, &self.attention);
        Ok(schedule.map(|schedule| Reader { person, subscription, policy, schedule }))
    }
}

fn is_due(subscription: &Subscription, now: Time) -> bool {
    subscription.wanted_now || subscription.due_at <= now
}

/// Either way, since the clock may have been set back.
fn apart(one: Time, other: Time) -> Duration {
    one.since(other).max(other.since(one))
}

fn part(person: &str) -> String {
    format!("mailbox of {person}")
}

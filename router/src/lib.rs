//! Which task an event belongs to. The router knows the task table, and never the code.

mod ask;
mod commit;
mod decide;
mod orders;

use std::sync::Arc;

use anyhow::Result;
use bus::Bus;
use llm::{Llm, Role};
use policies::orders::Order;
use policies::phrases::Phrase;
use policies::{Mode, Policy};
use protocol::{Budget, Delivery, Heard, Listener, Queue, Repo, Time};
use store::Store;

use crate::commit::Report;
use crate::decide::{Choice, RECENT, Situation};

/// After this many outages in a row, whoever asked is told of the delay.
const PATIENCE: i64 = 2;

pub struct Router {
    pub store: Store,
    pub bus: Bus,
    pub llm: Llm,
    pub policies: policies::Current,
    pub repos: Vec<Repo>,
    pub limits: Limits,
}

pub struct Limits {
    pub budget: Budget,
    pub unprompted_tasks_per_day: usize,
    pub strangers_tasks_per_day: usize,
    /// In one repository. At this many, no unprompted task starts there.
    pub unread_pull_requests: usize,
    pub tasks_at_once: usize,
}

impl Router {
    /// Takes one event at a time, so that two reports of a bug cannot both start a task.
    pub async fn run(self) {
        outbox::consume(
            self.store.clone(),
            self.bus.clone(),
            Queue::Route,
            1,
            Arc::new(self),
            Self::route_thread,
        )
        .await;
    }

    async fn route_thread(self: Arc<Self>, thread: String) -> Result<()> {
        loop {
            let events = self.store.read().await?.to_route(&thread).await?;
            match events.first() {
                Some(first) if first.due_at <= Time::now() => self.route(&events).await?,
                _ => return Ok(()),
            }
        }
    }

    async fn route(&self, events: &[Heard]) -> Result<()> {
        let first = &events[0];
        let matched = first.fate.policy.is_some();
        let member = match self.bus.all_members(events, matched).await {
            Ok(member) => member,
            Err(error) => return self.postpone(first, &error.to_string(), Time::default()).await,
        };
        let acting = |policy: &&Policy| {
            Some(&policy.name) == first.fate.policy.as_ref()
                && matches!(policy.mode, Mode::Shadow | Mode::Act)
        };
        let policies = self.policies.get();
        let policy = policies.iter().find(acting);

        let now = Time::now();
        let mut db = self.store.read().await?;
        let subscriber = db.subscribers(first.event.follows().as_slice()).await?.into_values().next();
        let recent = db.tasks_since(now - RECENT).await?;
        drop(db);

        let open = subscriber.as_ref().filter(|task| task.state != protocol::State::Ended);
        let order = Order::of(&first.event, open.is_some()).filter(|_| !matched);
        if let Some(order) = order.as_ref().filter(|order| **order != Order::Stop) {
            let mut tx = self.store.begin().await?;
            orders::obey(&mut tx, first, order, now).await?;
            return tx.commit().await;
        }
        let (event, repos, limits) = (&first.event, &self.repos[..], &self.limits);
        let situation = Situation {
            event,
            matched,
            member,
            subscriber: subscriber.as_ref(),
            recent: &recent,
            repos,
            limits,
            now,
        };
        let choice = match decide::decide(&situation) {
            _ if matched && policy.is_none() => {
                Choice::Refuse { reason: "its policy was switched off".to_owned(), phrase: None }
            }
            Ok(Choice::Attach(id)) if member && order.is_some() => Choice::Stop(id),
            Ok(choice) => choice,
            Err(options) => match (
                self.llm.blames_message(Role::Router, first.failures).await,
                ask::choose(&self.llm, events, &options).await,
            ) {
                (_, Ok(choice)) => choice,
                (false, Err(llm::Error::Outage { why, not_before })) => {
                    return self.postpone(first, &why, not_before).await;
                }
                (_, Err(error)) => Choice::Unavailable(error.to_string()),
            },
        };
        tracing::debug!(event = event.key(), ?choice, "routed");

        let mut tx = self.store.begin().await?;
        if tx.event(&event.key()).await?.is_some_and(|stored| stored.fate.stage == first.fate.stage) {
            commit::commit(&mut tx, &Report { events, policy, member }, choice, limits.budget, Time::now())
                .await?;
        }
        tx.commit().await
    }

    async fn postpone(&self, heard: &Heard, why: &str, not_before: Time) -> Result<()> {
        tracing::warn!(event = heard.event.key(), "routing waits: {why}");
        let now = Time::now();
        let mut tx = self.store.begin().await?;
        let due_at = tx.postpone(heard, not_before, now).await?;
        tx.enqueue(Queue::Route, &heard.event.address().thread_key(), due_at).await?;
        if heard.failures == PATIENCE && heard.fate.policy.is_none() {
            tx.insert_notice(&Phrase::Delayed.notice(None, &Listener::of(heard)), Delivery::Pending, now)
                .await?;
        }
        tx.commit().await
    }
}

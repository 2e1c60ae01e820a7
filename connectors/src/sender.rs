//! Where every notice leaves: through the attention gate, in order, and once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bus::Bus;
use governor::{DefaultKeyedRateLimiter, RateLimiter};
use policies::attention;
use protocol::{Body, Delivery, Failure, Notice, Queue, Source, Time};
use store::{Outgoing, Store};

use crate::connector::{Message, NotSent};
use crate::health::{Health, SENDING};
use crate::repos::Repos;
use crate::{Sources, publish};

const LANES_AT_ONCE: usize = 8;
/// With backoff, about a day.
const MOST_ATTEMPTS: i64 = 1440;
const DAY: Duration = Duration::from_secs(86_400);

pub struct Sender {
    store: Store,
    repos: Arc<Repos>,
    sources: Sources,
    paces: HashMap<Source, DefaultKeyedRateLimiter<String>>,
    health: Health,
}

impl Sender {
    pub fn new(
        store: Store,
        repos: Arc<Repos>,
        sources: Sources,
        health: Health,
        _attention: attention::Settings,
    ) -> Self {
        let paces = sources
            .iter()
            .map(|(&source, connector)| (source, RateLimiter::keyed(connector.pace().per_place)))
            .collect();
        Self { store, repos, sources, paces, health }
    }

    pub async fn run(self, bus: Bus) {
        outbox::consume(self.store.clone(), bus, Queue::Send, LANES_AT_ONCE, Arc::new(self), Self::drain)
            .await;
    }

    async fn drain(self: Arc<Self>, lane: String) -> Result<()> {
        loop {
            let next = self.store.read().await?.notices_in(&lane, Delivery::Pending, 0, 1).await?.pop();
            match next {
                Some(outgoing) if outgoing.due_at <= Time::now() => self.send(outgoing).await?,
                _ => return Ok(()),
            }
        }
    }

    async fn send(&self, read: Outgoing) -> Result<()> {
        let notice = &read.notice;
        let trying = match (self.gate(notice).await?, &notice.body, notice.to.address.source) {
            (Some(why), ..) => {
                Outgoing { delivery: Delivery::Withheld, detail: why.to_owned(), ..read.clone() }
            }
            // The event API's listeners read the store.
            (_, Body::Message { .. }, Source::Web) => Outgoing { delivery: Delivery::Sent, ..read.clone() },
            _ => Outgoing { attempts: read.attempts + 1, unclear: true, ..read.clone() },
        };
        let mut tx = self.store.begin().await?;
        let ours = tx.update_notice(&read, &trying, Time::now()).await?;
        tx.commit().await?;
        if !ours || trying.delivery != Delivery::Pending {
            return Ok(());
        }

        let (published, result) = match &notice.body {
            Body::Message { text, link, options } => {
                (None, self.say(notice, text, link.as_deref(), options, read.unclear).await)
            }
            Body::PullRequest(change) => {
                let published =
                    publish::publish(&self.store, &self.repos, notice, change, read.unclear).await;
                (
                    Some(published.clone()),
                    published.map(|published| published.result(change).to_owned()).map_err(NotSent::from),
                )
            }
        };
        let (settled, now) = (settle(&read, &trying, &result, Time::now()), Time::now());
        if let Err(why) = &result {
            tracing::warn!(notice = notice.id, delivery = ?settled.delivery, "cannot send: {why}");
        }
        let mut tx = self.store.begin().await?;
        let recorded = tx.update_notice(&trying, &settled, now).await?;
        // A stop that came during the push is too late, and the record must say so.
        if let (Some(published), Body::PullRequest(change)) = (published, &notice.body)
            && (result.is_ok() || (recorded && settled.delivery == Delivery::Failed))
        {
            publish::conclude(&mut tx, notice, change, published, now).await?;
        }
        tx.commit().await
    }

    /// Why the notice may not go, if it may not.
    async fn gate(&self, notice: &Notice) -> Result<Option<&'static str>> {
        let most =
            self.sources.get(&notice.to.address.source).map(|connector| connector.pace().per_thread_per_day);
        Ok(match most {
            _ if !attention::allows(notice.kind, &notice.to) => Some("nobody there asked"),
            Some(most)
                if self.store.read().await?.sent_since(&notice.lane(), Time::now() - DAY).await? >= most =>
            {
                Some("too much was said in this thread today")
            }
            _ => None,
        })
    }

    async fn say(
        &self,
        notice: &Notice,
        text: &str,
        link: Option<&str>,
        options: &[String],
        again: bool,
    ) -> Result<String, NotSent> {
        let (address, source) = (&notice.to.address, notice.to.address.source);
        let connector = self
            .sources
            .get(&source)
            .ok_or_else(|| NotSent::Refused(format!("{source} is not in the configuration")))?;
        let heard = async { self.store.read().await?.event(&format!("{source}:{}", address.reply_to)).await };
        let answers = heard
            .await
            .map_err(Failure::unavailable)?
            .map(|heard| heard.event)
            .filter(|event| !event.silent && !event.thread.is_empty());
        let answers = &answers
            .ok_or_else(|| NotSent::Refused("the message that it answers may not be answered".to_owned()))?;
        self.paces[&source].retain_recent();
        self.paces[&source].until_key_ready(&address.place).await;
        let message = Message {
            id: &notice.id,
            answers,
            kind: notice.kind,
            language: notice.to.language,
            text,
            link,
            options,
            again,
        };
        let result = connector.send(&message).await;
        match &result {
            Ok(_) => self.health.works(source, SENDING, Time(i64::MAX)),
            Err(why) => self.health.fails(source, SENDING, why.to_string()),
        }
        result
    }
}

fn settle(read: &Outgoing, trying: &Outgoing, result: &Result<String, NotSent>, now: Time) -> Outgoing {
    let delivery = match result {
        Ok(_) => Delivery::Sent,
        Err(NotSent::Later(_) | NotSent::Unclear(_)) if trying.attempts < MOST_ATTEMPTS => Delivery::Pending,
        Err(NotSent::Unknown(_)) => Delivery::Unknown,
        Err(_) => Delivery::Failed,
    };
    let unclear = read.unclear || !matches!(result, Err(NotSent::Later(_)));
    let detail = result.as_ref().map_or_else(ToString::to_string, String::clone);
    Outgoing { delivery, detail, unclear, due_at: now.after_backoff(trying.attempts), ..trying.clone() }
}

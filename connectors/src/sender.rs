//! Where every notice leaves: through the attention gate, in order, and once.

mod deferral;
mod gate;
mod outreach;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use governor::{DefaultKeyedRateLimiter, RateLimiter};
use outbox::Node;
use policies::attention;
use protocol::{Body, Delivery, Event, Failure, Queue, Source, Time};
use store::leases::Term;
use store::outreach::Landed;
use store::{Outgoing, Store};

use crate::connector::{Message, NotSent};
use crate::health::{Health, SENDING};
use crate::repos::Repos;
use crate::{Sources, publish};

const LANES_AT_ONCE: usize = 8;
/// With backoff, about a day.
const MOST_ATTEMPTS: i64 = 1440;
/// A notice's detail from the start of a try until its result is recorded.
const UNDER_WAY: &str = "being sent";
/// Longer than any request to a source is waited for.
const MAY_STILL_LAND: Duration = Duration::from_secs(35);

pub struct Sender {
    node: Node,
    store: Store,
    repos: Arc<Repos>,
    sources: Sources,
    paces: HashMap<Source, DefaultKeyedRateLimiter<String>>,
    health: Health,
    attention: attention::Settings,
}

impl Sender {
    pub fn new(
        node: Node,
        repos: Arc<Repos>,
        sources: Sources,
        health: Health,
        attention: attention::Settings,
    ) -> Self {
        let paces = sources
            .iter()
            .map(|(&source, connector)| (source, RateLimiter::keyed(connector.pace().per_place)))
            .collect();
        Self { store: node.store.clone(), node, repos, sources, paces, health, attention }
    }

    pub async fn run(self: Arc<Self>) {
        if let Err(error) = self.advance().await {
            tracing::warn!("deferred notices keep their times: {error:#}");
        }
        outbox::consume(&self.node, Queue::Send, LANES_AT_ONCE, self.clone(), Self::handle).await;
    }

    async fn advance(&self) -> Result<()> {
        let mut tx = self.store.begin().await?;
        deferral::advance(&mut tx, &self.attention, Time::now()).await?;
        tx.commit().await
    }

    async fn handle(self: Arc<Self>, item: String) -> Result<()> {
        let Some((chat, due)) = deferral::due(&item) else { return self.drain(&item).await };
        let mut tx = self.store.begin().await?;
        // The relay's clock may be ahead of this machine's, and the item does not come again.
        deferral::release(&mut tx, &self.attention, chat, due.max(Time::now())).await?;
        tx.commit().await
    }

    async fn drain(&self, lane: &str) -> Result<()> {
        loop {
            let mut db = self.store.read().await?;
            let next = db.notices_in(lane, Delivery::Pending, 0, 1).await?.pop();
            // An error keeps the lane in the outbox.
            anyhow::ensure!(next.is_none() || !db.paused().await?, "Tomte is paused");
            drop(db);
            let Some(next) = next.filter(|next| next.due_at <= Time::now()) else { return Ok(()) };
            anyhow::ensure!(!self.node.is_draining(), "this node is draining");
            if let Some(wait) = may_still_land(&next) {
                let mut tx = self.store.begin().await?;
                tx.enqueue(Queue::Send, lane, Time::now() + wait).await?;
                return tx.commit().await;
            }
            self.send(next).await?;
        }
    }

    /// Records a try, if the notice passes the gate and a connector has to carry it.
    async fn begin_try(&self, read: &Outgoing) -> Result<Option<Outgoing>> {
        let source = read.notice.to.address.source;
        let most = self.sources.get(&source).map(|connector| connector.pace().per_thread_per_day);
        let trying = match (&read.notice.body, source) {
            // The event API's listeners read the store.
            (Body::Message { .. }, Source::Web) => Outgoing { delivery: Delivery::Sent, ..read.clone() },
            _ => Outgoing {
                attempts: read.attempts + 1,
                unclear: true,
                detail: UNDER_WAY.to_owned(),
                ..read.clone()
            },
        };
        let (mut tx, now) = (self.store.begin().await?, Time::now());
        // What may have arrived is seen through, or a digest could say it a second time.
        let passes = read.unclear || gate::pass(&mut tx, &self.attention, read, most, now).await?;
        let ours = passes && tx.update_notice(read, &trying, now).await?;
        tx.commit().await?;
        Ok(Some(trying).filter(|trying| ours && trying.delivery == Delivery::Pending))
    }

    async fn send(&self, read: Outgoing) -> Result<()> {
        let Some(trying) = self.begin_try(&read).await? else { return Ok(()) };
        let notice = &read.notice;
        let mut landed = None;
        let (published, result) = match &notice.body {
            Body::Message { text, link, options } => {
                let said = self.say(&read, text, link.as_deref(), options).await;
                landed = said.as_ref().ok().and_then(|(_, landed)| landed.clone());
                (None, said.map(|(detail, _)| detail))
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
        // A runner that has the only copy may sleep for weeks.
        let patient =
            matches!(&notice.body, Body::PullRequest(change) if self.repos.keeper(&change.repo).is_some());
        let most = if patient { i64::MAX } else { MOST_ATTEMPTS };
        let (settled, now) = (settle(&read, &trying, &result, most, Time::now()), Time::now());
        if let Err(why) = &result {
            tracing::warn!(notice = notice.id, delivery = ?settled.delivery, "cannot send: {why}");
        }
        let mut tx = self.store.begin().await?;
        let recorded = tx.update_notice(&trying, &settled, now).await?;
        if recorded && settled.delivery == Delivery::Failed {
            deferral::dissolve(&mut tx, notice, now).await?;
        }
        if let Some(landed) = &landed {
            tx.land(notice, landed).await?;
        }
        if recorded && notice.contact.is_some() {
            outreach::report_loss(&mut tx, notice, settled.delivery, &settled.detail, now).await?;
            tx.release_early_replies(now).await?;
        }
        // A stop that came during the push is too late, and the record must say so.
        if let (Some(published), Body::PullRequest(change)) = (published, &notice.body)
            && (result.is_ok() || (recorded && settled.delivery == Delivery::Failed))
        {
            publish::conclude(&mut tx, notice, change, published, now).await?;
        }
        tx.commit().await
    }

    /// Returns the message's address or id, and where it is if it answers nobody.
    async fn say(
        &self,
        read: &Outgoing,
        text: &str,
        link: Option<&str>,
        options: &[String],
    ) -> Result<(String, Option<Landed>), NotSent> {
        let notice = &read.notice;
        let (address, source) = (&notice.to.address, notice.to.address.source);
        let connector = self
            .sources
            .get(&source)
            .ok_or_else(|| NotSent::Refused(format!("{source} is not in the configuration")))?;
        let answers = &self.answered(read).await.map_err(Failure::unavailable)?.map_err(Failure::refused)?;
        self.paces[&source].retain_recent();
        self.paces[&source].until_key_ready(&address.place).await;
        let message = Message {
            id: &notice.id,
            answers,
            kind: notice.kind,
            language: notice.to.language,
            text: &attention::shorten(notice, text),
            link,
            options,
            enclosure: notice.enclosure.as_ref(),
            task: notice.task.as_ref(),
            overview: notice.is_overview(),
            again: read.unclear,
        };
        let result = match &notice.contact {
            Some(contact) => {
                let started = connector.start(contact, &Message { text, ..message }).await;
                started.map(|landed| (landed.detail.clone(), Some(landed)))
            }
            None => connector.send(&message).await.map(|detail| (detail, None)),
        };
        match &result {
            Ok(_) => self.health.works(source, SENDING, Time(i64::MAX)),
            Err(why) => self.health.fails(source, SENDING, why.to_string()),
        }
        result
    }

    /// The event that the notice goes under, or why there is none.
    async fn answered(&self, read: &Outgoing) -> Result<Result<Event, &'static str>> {
        let mut db = self.store.read().await?;
        Ok(match &read.notice.contact {
            Some(contact) => {
                outreach::stand_in(&mut db, read, contact).await?.ok_or("its thread has not been started")
            }
            None => {
                let event = gate::answered_by(&mut db, &read.notice).await?;
                let event = event.filter(|event| !event.silent && !event.thread.is_empty());
                event.ok_or("the message that it answers may not be answered")
            }
        })
    }
}

/// How long a try by the lease's last holder could still arrive. Until then, looking for it proves nothing.
fn may_still_land(read: &Outgoing) -> Option<Duration> {
    let term = Term::current().filter(|_| read.detail == UNDER_WAY)?;
    MAY_STILL_LAND.checked_sub(term.began.elapsed())
}

fn settle(
    read: &Outgoing,
    trying: &Outgoing,
    result: &Result<String, NotSent>,
    most: i64,
    now: Time,
) -> Outgoing {
    let delivery = match result {
        Ok(_) => Delivery::Sent,
        Err(NotSent::Later(_) | NotSent::Unclear(_)) if trying.attempts < most => Delivery::Pending,
        Err(NotSent::Unknown(_)) => Delivery::Unknown,
        Err(_) => Delivery::Failed,
    };
    let unclear = read.unclear || !matches!(result, Err(NotSent::Later(_)));
    let detail = result.as_ref().map_or_else(ToString::to_string, String::clone);
    Outgoing { delivery, detail, unclear, due_at: now.after_backoff(trying.attempts), ..trying.clone() }
}

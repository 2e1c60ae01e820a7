//! Where every notice leaves: through the attention gate, in order, and once.

use std::sync::Arc;

use anyhow::{Context, Result};
use bus::Bus;
use policies::attention;
use policies::phrases::{self, Phrase};
use protocol::{Body, Delivery, Failure, Kind, Listener, Notice, Outcome, PullRequest, Queue, Source, Time};
use store::{Outgoing, Store, Tx};

use crate::github::{GitHub, pull_request};
use crate::repos::Repos;

const LANES_AT_ONCE: usize = 8;
/// With backoff, about a day.
const MOST_ATTEMPTS: i64 = 1440;

pub struct Sender {
    pub store: Store,
    pub repos: Arc<Repos>,
    pub github: Option<Arc<GitHub>>,
}

impl Sender {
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
        let trying = match (&notice.body, notice.to.address.source) {
            _ if !attention::allows(notice.kind, &notice.to) => {
                Outgoing { delivery: Delivery::Withheld, ..read.clone() }
            }
            // The event API's listeners read the store.
            (Body::Message { .. }, Source::Web) => Outgoing { delivery: Delivery::Sent, ..read.clone() },
            _ => Outgoing { attempts: read.attempts + 1, ..read.clone() },
        };
        let mut tx = self.store.begin().await?;
        let ours = tx.update_notice(&read, &trying, Time::now()).await?;
        tx.commit().await?;
        if !ours || trying.delivery != Delivery::Pending {
            return Ok(());
        }

        let result = self.deliver(notice, read.attempts > 0).await;
        let now = Time::now();
        let (delivery, detail) = match &result {
            Ok(link) => (Delivery::Sent, link.clone().unwrap_or_default()),
            Err(Failure::Unavailable(why)) if trying.attempts < MOST_ATTEMPTS => {
                (Delivery::Pending, why.clone())
            }
            Err(failure) => (Delivery::Failed, failure.to_string()),
        };
        if result.is_err() {
            tracing::warn!(notice = notice.id, ?delivery, "cannot send: {detail}");
        }
        let settled =
            Outgoing { delivery, detail, due_at: now.after_backoff(trying.attempts), ..trying.clone() };
        let mut tx = self.store.begin().await?;
        let recorded = tx.update_notice(&trying, &settled, now).await?;
        // A stop that came during the push is too late, and the record must say so.
        if let Body::PullRequest(change) = &notice.body
            && (result.is_ok() || (recorded && delivery == Delivery::Failed))
        {
            conclude(&mut tx, notice, change, result, now).await?;
        }
        tx.commit().await
    }

    /// Returns the address of what was made, if it has one. `again` if an earlier try may have arrived.
    async fn deliver(&self, notice: &Notice, again: bool) -> Result<Option<String>, Failure> {
        match (&notice.body, notice.to.address.source, &self.github) {
            (Body::PullRequest(change), ..) => self.publish(notice, change, again).await,
            (Body::Message { text, link }, Source::Github, Some(github)) => {
                github.comment(notice, text, link.as_deref(), again).await.map(Some)
            }
            (_, source, _) => Err(Failure::Refused(format!("{source} is not in the configuration"))),
        }
    }

    async fn publish(
        &self,
        notice: &Notice,
        change: &PullRequest,
        again: bool,
    ) -> Result<Option<String>, Failure> {
        let Some(github) = self.repos.host(&change.repo) else {
            return self.repos.push(change).await.map(|()| None);
        };
        if again && let Some(link) = github.find_pull_request(change).await? {
            return Ok(Some(link));
        }
        let events = async {
            self.store.read().await?.events_of(notice.task.as_ref().context("a change has no task")?).await
        };
        let body = pull_request::body(change, &events.await.map_err(Failure::unavailable)?);
        self.repos.push(change).await?;
        github.open_pull_request(notice, change, &body).await.map(Some)
    }
}

/// Records what became of a change, and tells the task's threads.
async fn conclude(
    tx: &mut Tx,
    notice: &Notice,
    change: &PullRequest,
    result: Result<Option<String>, Failure>,
    now: Time,
) -> Result<()> {
    let id = notice.task.as_ref().context("a change has no task")?;
    match &result {
        Ok(link) => {
            tx.conclude(id, Outcome::Proved, &change.title, Some(link.as_ref().unwrap_or(&change.branch)))
                .await?
        }
        Err(failure) => {
            tx.conclude(id, Outcome::Failed, &format!("proved, but not published: {failure}"), None).await?
        }
    }
    let task = tx.task(id).await?.context("the task is gone")?;
    tracing::info!(task = %id, result = task.result, "{}", task.reason);
    for to in Listener::of_task(&task, &tx.events_of(id).await?) {
        let published =
            |text, link| Notice::new("published", Some(id), &to, Kind::Result, Body::Message { text, link });
        let linked =
            to.address.source == Source::Github && to.address.place.eq_ignore_ascii_case(&change.repo);
        let notice = match &result {
            // The host shows the pull request in the threads that it names.
            Ok(Some(_)) if linked && !to.asked => continue,
            Ok(Some(link)) => {
                published(phrases::pull_request_opened(to.language, &change.title), Some(link.clone()))
            }
            Ok(None) => published(phrases::branch_pushed(to.language, &change.title, &change.branch), None),
            Err(_) => Phrase::Broken.notice(Some(id), &to),
        };
        if attention::allows(notice.kind, &to) {
            tx.insert_notice(&notice, Delivery::Pending, now).await?;
        }
    }
    Ok(())
}

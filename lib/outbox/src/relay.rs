//! From the store to the bus.

use std::time::{Duration, Instant};

use anyhow::Result;
use bus::QueueState;
use protocol::{Queue, Time, Work};

use crate::{AFTER_ERROR, Node};

const BATCH: i64 = 128;
/// How soon the relay notices an emptied bus, or rows that another process wrote.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A stream that fails for longer than an election takes has lost too many of its servers.
const BROKEN_AFTER: Duration = Duration::from_secs(20);

/// Publishes the outbox, and all of it again whenever the bus may have lost it. Returns when the node drains.
pub async fn relay(node: Node) {
    node.hold("outbox", || node.until_draining(Relay { node: &node, filled: None, failing: None }.run()))
        .await;
}

struct Relay<'a> {
    node: &'a Node,
    /// The stream that was last filled, and when that was checked.
    filled: Option<(QueueState, Instant)>,
    /// Since when the bus has refused.
    failing: Option<Instant>,
}

impl Relay<'_> {
    async fn run(mut self) {
        loop {
            let pause = self.once().await.unwrap_or_else(|error| {
                tracing::warn!("cannot relay the outbox: {error:#}");
                AFTER_ERROR
            });
            tokio::time::timeout(pause, self.node.store.enqueued()).await.ok();
        }
    }

    /// Returns how long to pause.
    async fn once(&mut self) -> Result<Duration> {
        if self.filled.is_none_or(|(_, checked)| checked.elapsed() >= LOOK_EVERY) {
            self.refill().await?;
        }
        let (Node { store, bus, .. }, now) = (self.node, Time::now());
        let rows = store.read().await?.unpublished(BATCH).await?;
        let Some((first_due, _)) = rows.first() else { return Ok(LOOK_EVERY) };
        if *first_due > now {
            return Ok(first_due.since(now).min(LOOK_EVERY));
        }
        let due: Vec<Work> =
            rows.into_iter().filter(|(due_at, _)| *due_at <= now).map(|(_, work)| work).collect();
        let paused = store.read().await?.paused().await?;
        bus.publish_work(&due).await?;
        let ids = |nudges: bool| {
            due.iter()
                .filter(|work| (work.queue == Queue::Nudge) == nudges)
                .map(|work| work.id)
                .collect::<Vec<_>>()
        };
        let mut tx = store.begin().await?;
        // If the pause has ended meanwhile, consumers may have let these go, and nothing else would publish them again.
        if !paused || tx.paused().await? {
            tx.mark_published(&ids(false)).await?;
        }
        tx.mark_done(&ids(true)).await?;
        tx.commit().await?;
        Ok(Duration::ZERO)
    }

    async fn refill(&mut self) -> Result<()> {
        let current = self.sound_stream().await?;
        if self.filled.is_none_or(|(filled, _)| filled.created != current.created) {
            let mut tx = self.node.store.begin().await?;
            tx.republish_all().await?;
            tx.commit().await?;
        }
        self.filled = Some((current, Instant::now()));
        Ok(())
    }

    /// A cluster remembers a stream whose messages it has lost, so that one is made anew.
    async fn sound_stream(&mut self) -> Result<QueueState> {
        let bus = &self.node.bus;
        match bus.ensure_queues().await {
            Ok(current) if self.filled.is_none_or(|(filled, _)| !current.has_forgotten(&filled)) => {
                self.failing = None;
                return Ok(current);
            }
            Err(error) if self.failing.get_or_insert_with(Instant::now).elapsed() < BROKEN_AFTER => {
                return Err(error);
            }
            _ => {}
        }
        tracing::warn!("the queues in NATS are lost, and are made again from the store");
        (self.filled, self.failing) = (None, None);
        bus.delete_queues().await;
        bus.ensure_queues().await
    }
}

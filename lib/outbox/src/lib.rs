//! Carries committed work from the store over the bus, and back to whoever does it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use bus::{Bus, Taken};
use protocol::{Queue, Time, Work};
use store::Store;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

const BATCH: i64 = 128;
/// How soon the relay notices an emptied bus, or rows that another process wrote.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const AFTER_ERROR: Duration = Duration::from_millis(500);

/// Publishes the outbox, and all of it again whenever the bus may have lost it. Never returns.
pub async fn relay(store: Store, bus: Bus) {
    let mut stream = None;
    loop {
        let pause = relay_once(&store, &bus, &mut stream).await.unwrap_or_else(|error| {
            tracing::warn!("cannot relay the outbox: {error:#}");
            AFTER_ERROR
        });
        tokio::time::timeout(pause, store.enqueued()).await.ok();
    }
}

/// `stream` is which one was last filled, and when that was checked. Returns how long to pause.
async fn relay_once(store: &Store, bus: &Bus, stream: &mut Option<(i128, Time)>) -> Result<Duration> {
    let now = Time::now();
    if stream.is_none_or(|(_, checked)| now.since(checked) >= LOOK_EVERY || now < checked) {
        let current = bus.ensure_queues().await?;
        if stream.map(|(filled, _)| filled) != Some(current) {
            let mut tx = store.begin().await?;
            tx.republish_all().await?;
            tx.commit().await?;
        }
        *stream = Some((current, now));
    }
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

/// Calls `handle` with the items of a queue, up to `at_once` together but never two that are equal.
///
/// An item comes again until `handle` has succeeded, and may come again even then. Never returns.
pub async fn consume<S, A>(
    store: Store,
    bus: Bus,
    queue: Queue,
    at_once: usize,
    state: S,
    handle: fn(S, String) -> A,
) where
    S: Clone + Send + Sync + 'static,
    A: Future<Output = Result<()>> + Send + 'static,
{
    let by_item = |(state, handle): (S, fn(S, String) -> A), work: Work| handle(state, work.item);
    consume_all(store, bus, vec![(queue, at_once)], (state, handle), by_item).await;
}

/// As [`consume`], for several queues, each with its own `at_once`. Equal items take turns across them.
pub async fn consume_all<S, A>(
    store: Store,
    bus: Bus,
    queues: Vec<(Queue, usize)>,
    state: S,
    handle: fn(S, Work) -> A,
) where
    S: Clone + Send + Sync + 'static,
    A: Future<Output = Result<()>> + Send + 'static,
{
    let (busy, mut consumers) = (Busy::default(), JoinSet::new());
    for queue in queues {
        consumers.spawn(consume_one(store.clone(), bus.clone(), queue, busy.clone(), state.clone(), handle));
    }
    consumers.join_all().await;
}

async fn consume_one<S, A>(
    store: Store,
    bus: Bus,
    (queue, at_once): (Queue, usize),
    busy: Busy,
    state: S,
    handle: fn(S, Work) -> A,
) where
    S: Clone + Send + Sync + 'static,
    A: Future<Output = Result<()>> + Send + 'static,
{
    let slots = Arc::new(Semaphore::new(at_once));
    let mut handling = JoinSet::new();
    loop {
        let take_all = async {
            let mut consumer = bus.consumer(queue).await?;
            loop {
                let slot = slots.clone().acquire_owned().await?;
                let taken = consumer.next().await?;
                while handling.try_join_next().is_some() {}
                let (store, busy, state) = (store.clone(), busy.clone(), state.clone());
                handling.spawn(async move {
                    if let Err(error) = process(&store, &taken, &busy, move |work| handle(state, work)).await
                    {
                        tracing::warn!(%queue, item = taken.work.item, "will try again: {error:#}");
                    }
                    drop(slot);
                });
            }
        };
        let Err::<std::convert::Infallible, anyhow::Error>(error) = take_all.await;
        tracing::warn!(%queue, "cannot take work: {error:#}");
        tokio::time::sleep(AFTER_ERROR).await;
    }
}

async fn process<A>(store: &Store, taken: &Taken, busy: &Busy, handle: impl FnOnce(Work) -> A) -> Result<()>
where
    A: Future<Output = Result<()>>,
{
    let work = &taken.work;
    let handled = async {
        let _turn = busy.turn(&work.item).await;
        let mut db = store.read().await?;
        // During a pause the row stays, and is published again afterwards.
        let due = db.is_undone(work).await? && !db.paused().await?;
        drop(db);
        if due {
            handle(work.clone()).await?;
            let mut tx = store.begin().await?;
            tx.mark_done(&[work.id]).await?;
            tx.commit().await?;
        }
        anyhow::Ok(())
    };
    taken.during(handled).await?;
    taken.acknowledge().await
}

/// The items being handled in this process.
#[derive(Clone, Default)]
struct Busy(Arc<(Mutex<HashSet<String>>, tokio::sync::Notify)>);

struct Turn<'a>(&'a Busy, &'a str);

impl Busy {
    async fn turn<'a>(&'a self, item: &'a str) -> Turn<'a> {
        loop {
            let freed = self.0.1.notified();
            if self.0.0.lock().unwrap_or_else(PoisonError::into_inner).insert(item.to_owned()) {
                return Turn(self, item);
            }
            freed.await;
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (items, freed) = &*self.0.0;
        items.lock().unwrap_or_else(PoisonError::into_inner).remove(self.1);
        freed.notify_waiters();
    }
}

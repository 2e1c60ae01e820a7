//! From the bus to whoever does the work.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bus::Taken;
use protocol::{Queue, Time, Work};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::{AFTER_ERROR, Node};

const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// The bus has had its chance to bring what is this overdue.
const OVERDUE: Duration = Duration::from_secs(3);
/// More than any queue has in hand.
const MOST_SWEPT: i64 = 512;
const HEAD_START: Duration = Duration::from_millis(100);

pub struct Lanes {
    /// Each with how many of its items are handled at once. Equal items take turns across them.
    pub queues: Vec<(Queue, usize)>,
    /// No more is asked for while this many are in hand, and then the first queue is asked first.
    pub in_all: usize,
}

/// Calls `handle` with the items of a queue, up to `at_once` together but never two that are equal.
///
/// An item comes again until `handle` has succeeded, and may come again even then. Returns once the
/// node drains and nothing is in hand. Equal items may meet on two nodes, unless the caller holds a lease.
pub async fn consume<S, A>(node: &Node, queue: Queue, at_once: usize, state: S, handle: fn(S, String) -> A)
where
    S: Clone + Send + Sync + 'static,
    A: Future<Output = Result<()>> + Send + 'static,
{
    let by_item = |(state, handle): (S, fn(S, String) -> A), work: Work| handle(state, work.item);
    consume_all(node, Lanes { queues: vec![(queue, at_once)], in_all: at_once }, (state, handle), by_item)
        .await;
}

/// As [`consume`], for several queues.
pub async fn consume_all<S, A>(node: &Node, lanes: Lanes, state: S, handle: fn(S, Work) -> A)
where
    S: Clone + Send + Sync + 'static,
    A: Future<Output = Result<()>> + Send + 'static,
{
    let desk = Arc::new(Desk {
        node: node.clone(),
        in_hand: watch::Sender::default(),
        busy: Mutex::default(),
        freed: Notify::new(),
        failed: Mutex::default(),
    });
    let lane = |(index, &(queue, at_once)): (usize, &(Queue, usize))| Lane {
        desk: desk.clone(),
        queue,
        at_once,
        in_all: lanes.in_all,
        is_first: index == 0,
        slots: Arc::new(Semaphore::new(at_once)),
        delivered: Mutex::new(Instant::now()),
        handling: Mutex::default(),
        state: state.clone(),
        handle,
    };
    let lanes: Vec<_> = lanes.queues.iter().enumerate().map(lane).collect();
    let taking: Vec<_> = lanes.iter().map(Lane::take).collect();
    node.draining.run_until_cancelled(futures::future::join_all(taking)).await;
    desk.in_hand.subscribe().wait_for(Vec::is_empty).await.ok();
}

/// What the queues of one consumer share.
struct Desk {
    node: Node,
    in_hand: watch::Sender<Vec<(Queue, i64)>>,
    /// The items being handled.
    busy: Mutex<HashSet<String>>,
    freed: Notify,
    /// Rows that a sweep leaves alone for a while.
    failed: Mutex<HashMap<i64, Instant>>,
}

struct Lane<S, A> {
    desk: Arc<Desk>,
    queue: Queue,
    at_once: usize,
    in_all: usize,
    is_first: bool,
    /// The bus and a sweep may both bring something for the last place.
    slots: Arc<Semaphore>,
    /// When the bus last brought something.
    delivered: Mutex<Instant>,
    handling: Mutex<JoinSet<()>>,
    state: S,
    handle: fn(S, Work) -> A,
}

impl<S, A> Lane<S, A>
where
    S: Clone + Send + Sync + 'static,
    A: Future<Output = Result<()>> + Send + 'static,
{
    async fn take(&self) {
        tokio::join!(self.keep_pulling(), self.keep_sweeping());
    }

    async fn keep_pulling(&self) {
        loop {
            let Err(error) = self.pull().await;
            tracing::warn!(queue = %self.queue, "cannot take work: {error:#}");
            sleep(AFTER_ERROR).await;
        }
    }

    async fn pull(&self) -> Result<Infallible> {
        let mut consumer = self.desk.node.bus.consumer(self.queue).await?;
        loop {
            self.room().await;
            let Some(taken) = consumer.next().await? else { continue };
            *locked(&self.delivered) = Instant::now();
            // What a sweep has taken comes again, and is then found to be done.
            if self.desk.node.is_alone() || !self.desk.holds(&taken.work) {
                self.start(taken.work.clone(), Some(taken));
            }
        }
    }

    /// In a cluster, work does not wait for a JetStream that has lost it or is choosing a leader.
    async fn keep_sweeping(&self) {
        while !self.desk.node.is_alone() {
            sleep(SWEEP_EVERY).await;
            let has_room = self.has_room(&self.desk.in_hand.borrow());
            // A node that cannot reach the others would only take work to fail at it.
            if has_room
                && self.desk.node.has_heard_within(SWEEP_EVERY * 2)
                && let Err(error) = self.sweep().await
            {
                tracing::debug!(queue = %self.queue, "cannot look for overdue work: {error:#}");
            }
        }
    }

    async fn sweep(&self) -> Result<()> {
        let mut db = self.desk.node.store.read().await?;
        if db.paused().await? {
            return Ok(());
        }
        let overdue = db.untaken(self.queue, Time::now() - OVERDUE, MOST_SWEPT).await?;
        drop(db);
        locked(&self.desk.failed).retain(|_, at| at.elapsed() < bus::ACK_WAIT * 2);
        for work in overdue {
            if self.desk.holds(&work) || locked(&self.desk.failed).contains_key(&work.id) {
                continue;
            }
            self.start(work, None);
            self.room().await;
            if locked(&self.delivered).elapsed() < SWEEP_EVERY {
                break;
            }
        }
        Ok(())
    }

    fn has_room(&self, in_hand: &[(Queue, i64)]) -> bool {
        in_hand.len() < self.in_all
            && in_hand.iter().filter(|(queue, _)| *queue == self.queue).count() < self.at_once
    }

    async fn room(&self) {
        let mut in_hand = self.desk.in_hand.subscribe();
        loop {
            let was_full = in_hand.borrow().len() >= self.in_all;
            in_hand.wait_for(|in_hand| self.has_room(in_hand)).await.ok();
            if self.is_first || !was_full {
                return;
            }
            sleep(HEAD_START).await;
        }
    }

    fn start(&self, work: Work, taken: Option<Taken>) {
        let (desk, slots, state, handle) =
            (self.desk.clone(), self.slots.clone(), self.state.clone(), self.handle);
        desk.in_hand.send_modify(|in_hand| in_hand.push((work.queue, work.id)));
        let held = Held(desk, work);
        let mut handling = locked(&self.handling);
        while handling.try_join_next().is_some() {}
        handling.spawn(store::leases::inherit(async move {
            let Held(desk, work) = &held;
            let handled = async {
                let _slot = slots.acquire().await?;
                desk.process(work, move |work| handle(state, work)).await
            };
            let handled = match &taken {
                Some(taken) => taken.during(handled).await,
                None => handled.await,
            };
            desk.settle(work, taken, handled).await;
        }));
    }
}

impl Desk {
    fn holds(&self, work: &Work) -> bool {
        self.in_hand.borrow().contains(&(work.queue, work.id))
    }

    async fn process<A>(&self, work: &Work, handle: impl FnOnce(Work) -> A) -> Result<()>
    where
        A: Future<Output = Result<()>>,
    {
        let (store, _turn) = (&self.node.store, self.turn(&work.item).await);
        ensure!(!self.node.is_draining(), "this node is draining");
        let mut db = store.read().await?;
        // During a pause the row stays, and is published again afterwards.
        let due = db.is_undone(work).await? && !db.paused().await?;
        drop(db);
        if due {
            // On the heap, or each caller up to here would have room for it on its stack.
            Box::pin(handle(work.clone())).await?;
            let mut tx = store.begin().await?;
            tx.mark_done(&[work.id]).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// If the bus misses this, the work comes again by itself.
    async fn settle(&self, work: &Work, taken: Option<Taken>, handled: Result<()>) {
        match (handled, taken) {
            (Ok(()), Some(taken)) => taken.acknowledge().await,
            (Err(_), Some(taken)) if self.node.is_draining() => taken.give_back().await,
            (Err(error), _) if !self.node.is_draining() => {
                tracing::warn!(queue = %work.queue, item = work.item, "will try again: {error:#}");
                let mut failed = locked(&self.failed);
                failed.retain(|_, at| at.elapsed() < bus::ACK_WAIT * 2);
                failed.insert(work.id, Instant::now());
            }
            _ => {}
        }
    }

    async fn turn<'a>(&'a self, item: &'a str) -> Turn<'a> {
        loop {
            let freed = self.freed.notified();
            if locked(&self.busy).insert(item.to_owned()) {
                return Turn(self, item);
            }
            freed.await;
        }
    }
}

/// Work counts as in hand until this is dropped.
struct Held(Arc<Desk>, Work);

impl Drop for Held {
    fn drop(&mut self) {
        let Self(desk, work) = self;
        desk.in_hand.send_modify(|in_hand| {
            if let Some(index) = in_hand.iter().position(|(_, id)| *id == work.id) {
                in_hand.swap_remove(index);
            }
        });
    }
}

struct Turn<'a>(&'a Desk, &'a str);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        locked(&self.0.busy).remove(self.1);
        self.0.freed.notify_waiters();
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Work that one node does at a time, under a named lease.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use store::leases::{Holder, LASTS, Term};
use tokio::time::{sleep, timeout};

use crate::Node;

const RENEW_EVERY: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// By the challenger's own clock. The margin is for clocks that run at different rates.
const ABANDONED_AFTER: Duration = LASTS.saturating_add(Duration::from_secs(2));
/// Leaves time for a second try, on another connection, before the term ends.
const ONE_TRY: Duration = Duration::from_secs(3);
/// Without the bus a holder is of no use. This outlasts an election among NATS servers.
const CUT_OFF_AFTER: Duration = Duration::from_secs(12);

/// One node's standing towards one lease.
#[derive(Clone)]
pub struct Seat {
    node: Node,
    name: &'static str,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The latest, which may be over.
    term: Option<Term>,
    /// Another node has taken the lease since.
    succeeded: bool,
}

impl Node {
    pub fn seat(&self, name: &'static str) -> Seat {
        Seat { node: self.clone(), name, state: Arc::default() }
    }

    /// Does `work` whenever this node holds the lease. See [`Seat::hold`].
    pub async fn hold<F: Future<Output = ()>>(&self, name: &'static str, work: impl FnMut() -> F) {
        self.seat(name).hold(work).await;
    }
}

impl Seat {
    /// Starts `work` each time that this node wins the lease, and drops it when the term ends.
    ///
    /// Returns when `work` does, which it should soon after the node begins to drain.
    pub async fn hold<F: Future<Output = ()>>(&self, mut work: impl FnMut() -> F) {
        let Self { node, name, .. } = self;
        let Some(id) = &node.id else {
            node.leaving.run_until_cancelled(Box::pin(work())).await;
            return;
        };
        while let Some(term) = node.draining.run_until_cancelled(self.win(id)).await {
            tracing::info!(epoch = term.epoch, "this node holds the lease {name}");
            *self.state() = State { term: Some(term.clone()), succeeded: false };
            let done = tokio::select! {
                done = term.guard(Box::pin(work())) => done.is_some(),
                () = self.keep(&term) => false,
                () = node.leaving.cancelled() => true,
            };
            // If this fails, the others wait until the lease looks abandoned.
            timeout(ONE_TRY, node.store.release_lease(&term)).await.ok();
            if done {
                return;
            }
            tracing::warn!(epoch = term.epoch, "this node has lost the lease {name}");
        }
    }

    pub fn is_held(&self) -> bool {
        self.node.is_alone() || self.state().term.as_ref().is_some_and(|term| !term.is_over())
    }

    /// Does `work` only if this node holds the lease, and only while it does.
    pub async fn if_held<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        if self.node.is_alone() {
            return Some(work.await);
        }
        let term = self.state().term.clone()?;
        term.guard(work).await
    }

    /// Whether this node was the last to hold the lease, as far as it can tell. During an outage of the
    /// store or the bus nobody holds any, and this still names one node.
    pub async fn was_last_held(&self) -> bool {
        if self.is_held() {
            return true;
        }
        self.look().await.ok();
        let state = self.state();
        state.term.is_some() && !state.succeeded
    }

    async fn look(&self) -> Result<Option<Holder>> {
        let read = async { self.node.store.read().await?.holder(self.name).await };
        let holder = timeout(ONE_TRY, read).await.context("the store does not answer")??;
        let mut state = self.state();
        state.succeeded |=
            state.term.as_ref().zip(holder.as_ref()).is_some_and(|(ours, now)| now.epoch > ours.epoch);
        Ok(holder)
    }

    async fn win(&self, id: &str) -> Term {
        let mut watch = Watch { own_epoch: self.state().term.as_ref().map(|term| term.epoch), seen: None };
        loop {
            match self.challenge(id, &mut watch).await {
                Ok(Some(term)) => return term,
                Ok(None) => {}
                Err(error) => tracing::debug!("cannot ask for the lease {}: {error:#}", self.name),
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn challenge(&self, id: &str, watch: &mut Watch) -> Result<Option<Term>> {
        let holder = self.look().await?;
        let open = holder.as_ref().is_none_or(|holder| watch.may_take(holder, id, Instant::now()));
        if !open || !self.node.has_heard_within(CUT_OFF_AFTER / 3) {
            return Ok(None);
        }
        self.node.store.take_lease(self.name, id, holder.as_ref()).await
    }

    /// Returns when the term is over, or had better be.
    async fn keep(&self, term: &Term) {
        while !term.is_over() && self.node.has_heard_within(CUT_OFF_AFTER) {
            sleep(RENEW_EVERY).await;
            if let Ok(Err(error)) = timeout(ONE_TRY, self.node.store.renew_lease(term)).await {
                tracing::debug!("cannot renew the lease {}: {error:#}", self.name);
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a challenger remembers.
struct Watch {
    /// Absent until this process has held the lease.
    own_epoch: Option<i64>,
    /// With since when it has been so.
    seen: Option<(Holder, Instant)>,
}

impl Watch {
    fn may_take(&mut self, holder: &Holder, id: &str, now: Instant) -> bool {
        // The lock on data_dir shows that this node's earlier process is gone. Later on, the same id
        // can only be a copy of the folder, which is treated as any other node.
        if self.seen.is_none() && self.own_epoch.is_none() && holder.node == id {
            self.own_epoch = Some(holder.epoch);
        }
        self.seen.take_if(|(seen, _)| seen != holder);
        let (_, since) = self.seen.get_or_insert((holder.clone(), now));
        holder.free || self.own_epoch == Some(holder.epoch) || now.duration_since(*since) >= ABANDONED_AFTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each look is its second, and the lease's node, epoch and beats. Gives the first at which `a` may take it.
    fn check(looks: &[(u64, &str, i64, i64)]) -> Option<u64> {
        let (start, mut watch) = (Instant::now(), Watch { own_epoch: None, seen: None });
        let open = |&&(second, node, epoch, beats): &&(u64, &str, i64, i64)| {
            let holder = Holder { name: String::new(), node: node.to_owned(), epoch, beats, free: false };
            watch.may_take(&holder, "a", start + Duration::from_secs(second))
        };
        looks.iter().find(open).map(|look| look.0)
    }

    #[test]
    fn a_lease_is_taken_only_after_it_has_stood_still() {
        assert_eq!(check(&[(0, "b", 1, 5), (7, "b", 1, 5), (8, "b", 1, 5)]), Some(8));
        assert_eq!(check(&[(0, "b", 1, 5), (60, "b", 1, 6), (67, "b", 1, 6), (68, "c", 2, 6)]), None);
    }

    #[test]
    fn a_restarted_node_takes_its_own_lease_at_once_but_not_a_copys() {
        assert_eq!(check(&[(0, "a", 3, 9)]), Some(0));
        assert_eq!(check(&[(0, "b", 3, 9), (1, "a", 4, 9)]), None);
    }
}

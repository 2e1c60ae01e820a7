//! Named leases, and the fence around the work that is done under one.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use sqlx::{query, query_as, query_scalar};

use crate::{Db, Store, Tx};

/// How long after a renewal was sent its holder may still act.
pub const LASTS: Duration = Duration::from_secs(6);

tokio::task_local! {
    static CURRENT: Term;
}

/// A lease as the store has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub name: String,
    pub node: String,
    pub epoch: i64,
    /// Grows with each renewal.
    pub beats: i64,
    /// The node has let go of it.
    pub free: bool,
}

/// By two clocks, since the monotonic one stands still while a machine is suspended.
#[derive(Clone, Copy)]
struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

/// One node's unbroken hold of a lease. Once it is over, nothing revives it.
#[derive(Clone)]
pub struct Term {
    name: &'static str,
    pub epoch: i64,
    pub began: Instant,
    renewed: Arc<Mutex<Option<Moment>>>,
}

impl Term {
    /// The term under which the caller runs.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    pub fn is_over(&self) -> bool {
        self.renewed().is_none()
    }

    pub fn end(&self) {
        *self.renewed() = None;
    }

    /// Runs `work` while the term lasts, and gives `None` if that ended first.
    ///
    /// The clock is read each time that `work` is about to go on, so a process that was frozen takes no
    /// further step, outward or not. Each transaction that `work` begins checks the epoch.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(CURRENT.scope(self.clone(), work));
        std::future::poll_fn(|context| match self.is_over() {
            true => Poll::Ready(None),
            false => work.as_mut().poll(context).map(Some),
        })
        .await
    }

    fn renewed(&self) -> MutexGuard<'_, Option<Moment>> {
        let mut renewed = self.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        renewed.take_if(|renewed| renewed.elapsed() >= LASTS);
        renewed
    }
}

/// For work that is to be spawned: it stays under the caller's term, if there is one.
pub fn inherit<F: Future<Output = ()>>(work: F) -> impl Future<Output = ()> {
    let (term, work) = (Term::current(), Box::pin(work));
    async move {
        match term {
            Some(term) => term.guard(work).await.unwrap_or_default(),
            None => work.await,
        }
    }
}

impl Store {
    /// Takes a lease, unless it has changed since it was `seen`.
    pub async fn take_lease(
        &self,
        name: &'static str,
        node: &str,
        seen: Option<&Holder>,
    ) -> Result<Option<Term>> {
        let mut tx = self.begin().await?;
        let sent = Moment::now();
        let upsert = query_scalar(
            "INSERT INTO leases (name, node, epoch, beats, free) VALUES ($1, $2, 1, 0, 0)
             ON CONFLICT (name) DO UPDATE SET node = $2, epoch = leases.epoch + 1, free = 0
             WHERE leases.epoch = $3 AND leases.beats = $4 RETURNING epoch",
        );
        let (epoch, beats) = seen.map_or((0, 0), |seen| (seen.epoch, seen.beats));
        let epoch: Option<i64> =
            upsert.bind(name).bind(node).bind(epoch).bind(beats).fetch_optional(tx.conn()).await?;
        tx.commit().await?;
        let renewed = Arc::new(Mutex::new(Some(sent)));
        Ok(epoch.map(|epoch| Term { name, epoch, began: Instant::now(), renewed }))
    }

    /// Ends the term if another node has the lease.
    pub async fn renew_lease(&self, term: &Term) -> Result<()> {
        let sent = Moment::now();
        let ours = self.touch_lease(term, false).await?;
        let mut renewed = term.renewed();
        *renewed = renewed.and(ours.then_some(sent));
        Ok(())
    }

    pub async fn release_lease(&self, term: &Term) -> Result<()> {
        term.end();
        self.touch_lease(term, true).await.map(drop)
    }

    /// Without the write lock: a node that freezes with that must not cost the others their leases.
    async fn touch_lease(&self, term: &Term, free: bool) -> Result<bool> {
        let update = query(
            "UPDATE leases SET beats = beats + 1, free = $1 WHERE name = $2 AND epoch = $3 AND free = 0",
        );
        let update = update.bind(i64::from(free)).bind(term.name).bind(term.epoch);
        Ok(update.execute(self.read().await?.conn()).await?.rows_affected() == 1)
    }
}

impl Tx {
    /// A lease changes hands only under the write lock, so this holds until the commit.
    pub(crate) async fn fence(&mut self) -> Result<()> {
        let Some(term) = Term::current() else { return Ok(()) };
        if self.holder(term.name).await?.is_none_or(|holder| holder.epoch != term.epoch) {
            term.end();
        }
        ensure!(!term.is_over(), "this node no longer holds the lease {}", term.name);
        Ok(())
    }
}

impl Db {
    pub async fn holder(&mut self, name: &str) -> Result<Option<Holder>> {
        Ok(self.holders().await?.into_iter().find(|holder| holder.name == name))
    }

    pub async fn holders(&mut self) -> Result<Vec<Holder>> {
        let select = query_as("SELECT name, node, epoch, beats, free FROM leases ORDER BY name");
        let rows: Vec<(String, String, i64, i64, i64)> = select.fetch_all(self.conn()).await?;
        let holder = |(name, node, epoch, beats, free)| Holder { name, node, epoch, beats, free: free != 0 };
        Ok(rows.into_iter().map(holder).collect())
    }
}

//! All SQL. Each query is written once and runs on SQLite and PostgreSQL.
//!
//! Reads are methods of [`Db`], writes are methods of [`Tx`]. Write transactions run one at a
//! time on both databases, so what a transaction reads still holds when it commits.

mod actions;
mod alerts;
mod approvals;
pub mod backup;
pub mod briefings;
mod browsing;
mod checkpoints;
mod events;
mod findings;
mod gauges;
pub mod leases;
pub mod meetings;
pub mod memories;
mod notices;
mod open;
mod outages;
mod outbox;
pub mod outreach;
mod oversight;
mod people;
pub mod plans;
mod policies;
mod retention;
mod routing;
pub mod runners;
pub mod schedules;
mod sources;
mod steps;
mod suites;
mod tasks;
mod updates;
mod usage;
pub mod vectors;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use anyhow::Result;
use protocol::text::without_nul as text;
use sqlx::any::AnyRow;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, Row, Transaction};
use tokio::sync::{Notify, watch};

pub use actions::Action;
pub use alerts::*;
pub use approvals::{Awaited, Stale};
pub use browsing::{Funnel, Newest};
pub use checkpoints::Checkpoint;
pub use events::*;
pub use gauges::Census;
pub use notices::*;
pub use outages::is_outage;
pub use policies::*;
pub use routing::*;
pub use suites::*;
pub use tasks::LeaseLost;
pub use updates::{HEARD, INTERRUPTION, MATCHED};
pub use usage::*;

#[derive(Clone)]
pub struct Store {
    readers: AnyPool,
    writer: AnyPool,
    begin: &'static str,
    enqueued: Arc<Bells>,
    updated: watch::Sender<()>,
}

#[derive(Default)]
struct Bells {
    relay: Notify,
    /// Rung only for this process's own commits.
    peers: Notify,
}

impl Store {
    /// For a process that must outlast a database that falls silent.
    pub async fn wary(mut self) -> Self {
        if self.is_remote() {
            for pool in [&mut self.readers, &mut self.writer] {
                let wary = outages::wary(pool);
                std::mem::replace(pool, wary).close().await;
            }
        }
        self
    }

    fn is_remote(&self) -> bool {
        self.writer.connect_options().database_url.scheme() != "sqlite"
    }

    pub async fn read(&self) -> Result<Db> {
        Ok(Db::Reading(self.readers.acquire().await?))
    }

    pub async fn begin(&self) -> Result<Tx> {
        // In a task of its own: cancelled half-way, it would leave the write lock with an idle connection.
        let (writer, begin, remote) = (self.writer.clone(), self.begin, self.is_remote());
        let begin = async move { outages::in_time(remote, writer.begin_with(begin)).await };
        let mut tx = Tx {
            db: Db::Writing(tokio::spawn(begin).await??),
            enqueued: false,
            bells: self.enqueued.clone(),
            news: Default::default(),
            updated: self.updated.clone(),
        };
        tx.fence().await?;
        Ok(tx)
    }

    /// Resolves once something may have been committed to the outbox.
    pub async fn enqueued(&self) {
        self.enqueued.relay.notified().await;
    }

    /// Resolves once this process has committed something that others wait for.
    pub async fn committed(&self) {
        self.enqueued.peers.notified().await;
    }

    /// Another process has.
    pub fn wake(&self) {
        self.enqueued.relay.notify_one();
        self.updated.send_replace(());
    }

    /// Changes when an update may have been committed.
    pub fn updated(&self) -> watch::Receiver<()> {
        self.updated.subscribe()
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

pub enum Db {
    Reading(PoolConnection<Any>),
    Writing(Transaction<'static, Any>),
}

impl Db {
    fn conn(&mut self) -> outages::Timed<'_> {
        match self {
            Self::Reading(connection) => outages::Timed(connection),
            Self::Writing(transaction) => outages::Timed(transaction),
        }
    }
}

/// Rolls back unless committed.
pub struct Tx {
    db: Db,
    enqueued: bool,
    bells: Arc<Bells>,
    news: updates::News,
    updated: watch::Sender<()>,
}

impl Tx {
    pub async fn commit(mut self) -> Result<()> {
        let has_news = self.write_news(protocol::Time::now()).await?;
        if let Db::Writing(transaction) = self.db {
            outages::in_time(outages::is_remote(&transaction), transaction.commit()).await?;
        }
        if has_news {
            self.updated.send_replace(());
        }
        if self.enqueued {
            self.bells.relay.notify_one();
        }
        if self.enqueued || has_news {
            self.bells.peers.notify_one();
        }
        Ok(())
    }
}

impl Deref for Tx {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.db
    }
}

fn json<T: serde::de::DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_str(&row.try_get::<String, _>(column)?)?)
}

fn word<T: std::str::FromStr>(row: &AnyRow, column: &str) -> Result<Option<T>> {
    let parse =
        |word: String| word.parse().map_err(|_| anyhow::anyhow!("unknown {column} {word:?} in the store"));
    row.try_get::<Option<String>, _>(column)?.map(parse).transpose()
}

fn required<T: std::str::FromStr>(row: &AnyRow, column: &str) -> Result<T> {
    word(row, column)?.ok_or_else(|| anyhow::anyhow!("no {column} in the store"))
}

/// `($1, $2), ($3, $4)` for two rows of two columns.
fn placeholders(rows: usize, columns: usize) -> String {
    let row =
        |row: usize| (1..=columns).map(|n| format!("${}", row * columns + n)).collect::<Vec<_>>().join(", ");
    (0..rows).map(|n| format!("({})", row(n))).collect::<Vec<_>>().join(", ")
}

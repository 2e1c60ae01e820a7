//! All SQL. Each query is written once and runs on SQLite and PostgreSQL.
//!
//! Reads are methods of [`Db`], writes are methods of [`Tx`]. Write transactions run one at a
//! time on both databases, so what a transaction reads still holds when it commits.

mod actions;
mod alerts;
mod approvals;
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
use sqlx::{Any, AnyConnection, AnyPool, Row, Transaction};
use tokio::sync::{Notify, watch};

pub use actions::Action;
pub use alerts::*;
pub use approvals::{Awaited, Stale};
pub use browsing::{Funnel, Newest};
pub use checkpoints::Checkpoint;
pub use events::*;
pub use gauges::Census;
pub use notices::*;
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
    enqueued: Arc<Notify>,
    updated: watch::Sender<()>,
}

impl Store {
    pub async fn read(&self) -> Result<Db> {
        Ok(Db::Reading(self.readers.acquire().await?))
    }

    pub async fn begin(&self) -> Result<Tx> {
        // In a task of its own: cancelled half-way, it would leave the write lock with an idle connection.
        let (writer, begin) = (self.writer.clone(), self.begin);
        let db = Db::Writing(tokio::spawn(async move { writer.begin_with(begin).await }).await??);
        Ok(Tx {
            db,
            enqueued: false,
            relay: self.enqueued.clone(),
            news: Default::default(),
            updated: self.updated.clone(),
        })
    }

    /// Resolves once this process has committed something to the outbox.
    pub async fn enqueued(&self) {
        self.enqueued.notified().await;
    }

    /// Changes when this process commits an update.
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
    fn conn(&mut self) -> &mut AnyConnection {
        match self {
            Self::Reading(connection) => connection,
            Self::Writing(transaction) => transaction,
        }
    }
}

/// Rolls back unless committed.
pub struct Tx {
    db: Db,
    enqueued: bool,
    relay: Arc<Notify>,
    news: updates::News,
    updated: watch::Sender<()>,
}

impl Tx {
    pub async fn commit(mut self) -> Result<()> {
        let has_news = self.write_news(protocol::Time::now()).await?;
        if let Db::Writing(transaction) = self.db {
            transaction.commit().await?;
        }
        if has_news {
            self.updated.send_replace(());
        }
        if self.enqueued {
            self.relay.notify_one();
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

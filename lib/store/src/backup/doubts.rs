//! The Tomte that a backup was taken from went on, and nothing records what it did. What it was about
//! to do is therefore left for a person to start again.

use anyhow::Result;
use protocol::{Queue, Time};
use serde::Serialize;
use sqlx::{AnyConnection, query};

use crate::Db;

pub const IN_DOUBT: &str = "a backup was restored, and this may have been dealt with after it was taken";
const RESTORED_AT: &str = "restored at";

/// How many of each were set aside.
#[derive(Debug, Default, Serialize)]
pub struct Doubts {
    pub blocked_tasks: u64,
    pub held_changes: u64,
    pub unsent_messages: u64,
    pub refused_events: u64,
}

impl Db {
    /// What a source dates before this may have been handled already, though the store does not have it.
    pub async fn in_doubt_until(&mut self) -> Result<Option<Time>> {
        Ok(self.bookmark(RESTORED_AT).await?.and_then(|time| time.parse().ok()).map(Time))
    }
}

pub async fn set_aside(tx: &mut AnyConnection, now: Time) -> Result<Doubts> {
    let tasks = "UPDATE tasks SET state = 'blocked', reason = $1, deadline = NULL, updated_at = $2
                 WHERE state IN ('queued', 'running') OR (state = 'waiting' AND deadline <= $2)";
    let blocked_tasks = query(tasks).bind(IN_DOUBT).bind(now.0).execute(&mut *tx).await?.rows_affected();
    // A worker that took one would tell its askers that it is blocked.
    query("DELETE FROM outbox WHERE queue IN ($1, $2) AND item IN (SELECT id FROM tasks WHERE state = 'blocked')")
        .bind(<&str>::from(Queue::Run))
        .bind(<&str>::from(Queue::Unprompted))
        .execute(&mut *tx)
        .await?;
    let held_changes = hold_changes(tx).await?;
    let messages = "UPDATE notices SET delivery = 'unknown', detail = $1
                    WHERE delivery = 'pending' OR (delivery = 'deferred' AND due_at <= $2)";
    let unsent_messages = query(messages).bind(IN_DOUBT).bind(now.0).execute(&mut *tx).await?.rows_affected();
    let events = "UPDATE events SET stage = 'done', verdict = 'refused', reason = $1
                  WHERE stage IN ('complete', 'filter', 'router')";
    let refused_events = query(events).bind(IN_DOUBT).execute(&mut *tx).await?.rows_affected();
    // A mail's event is dated when it is fetched. Without a cursor, a mailbox is read from its end.
    query("DELETE FROM bookmarks WHERE name LIKE 'mail:cursor:%'").execute(&mut *tx).await?;
    query("INSERT INTO bookmarks (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2")
        .bind(RESTORED_AT)
        .bind(now.0.to_string())
        .execute(tx)
        .await?;
    Ok(Doubts { blocked_tasks, held_changes, unsent_messages, refused_events })
}

/// Once approved, each looks for its pull request before it opens one.
async fn hold_changes(tx: &mut AnyConnection) -> Result<u64> {
    let tasks = "UPDATE tasks SET reason = $1
                 WHERE id IN (SELECT task FROM notices WHERE delivery = 'pending' AND lane LIKE 'change:%')";
    query(tasks).bind(IN_DOUBT).execute(&mut *tx).await?;
    let changes = "UPDATE notices SET delivery = 'held', detail = $1
                   WHERE delivery IN ('pending', 'deferred') AND lane LIKE 'change:%'";
    let held = query(changes).bind(IN_DOUBT).execute(&mut *tx).await?.rows_affected();
    query("UPDATE notices SET unclear = 1 WHERE delivery = 'held' AND lane LIKE 'change:%'")
        .execute(tx)
        .await?;
    Ok(held)
}

/// No worker has a task any more, and the bus has none of the outbox.
pub async fn requeue(tx: &mut AnyConnection, now: Time) -> Result<()> {
    query(
        "INSERT INTO outbox (queue, item, due_at) SELECT $1, id, $3 FROM tasks
         WHERE state = 'running' AND id NOT IN (SELECT item FROM outbox WHERE queue IN ($1, $2))",
    )
    .bind(<&str>::from(Queue::Run))
    .bind(<&str>::from(Queue::Unprompted))
    .bind(now.0)
    .execute(&mut *tx)
    .await?;
    query("UPDATE tasks SET state = 'queued' WHERE state = 'running'").execute(&mut *tx).await?;
    query("UPDATE outbox SET published = 0").execute(tx).await?;
    Ok(())
}

//! A row stays until its work is done, so the bus may lose anything.

use anyhow::Result;
use protocol::{Queue, Time, Work};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_scalar};

use crate::{Db, Tx, placeholders, required, text};

impl Tx {
    pub async fn enqueue(&mut self, queue: Queue, item: &str, due_at: Time) -> Result<()> {
        query("INSERT INTO outbox (queue, item, due_at) VALUES ($1, $2, $3)")
            .bind(<&str>::from(queue))
            .bind(text(item))
            .bind(due_at.0)
            .execute(self.conn())
            .await?;
        self.enqueued = true;
        Ok(())
    }

    pub async fn mark_published(&mut self, ids: &[i64]) -> Result<()> {
        self.for_ids("UPDATE outbox SET published = 1", ids).await
    }

    pub async fn mark_done(&mut self, ids: &[i64]) -> Result<()> {
        self.for_ids("DELETE FROM outbox", ids).await
    }

    /// For when the bus may have lost what it held.
    pub async fn republish_all(&mut self) -> Result<()> {
        query("UPDATE outbox SET published = 0 WHERE published = 1").execute(self.conn()).await?;
        Ok(())
    }

    async fn for_ids(&mut self, statement: &'static str, ids: &[i64]) -> Result<()> {
        if !ids.is_empty() {
            let statement =
                query(AssertSqlSafe(format!("{statement} WHERE id IN {}", placeholders(1, ids.len()))));
            ids.iter().fold(statement, |statement, id| statement.bind(id)).execute(self.conn()).await?;
        }
        Ok(())
    }
}

impl Db {
    /// The next rows to publish, each with the time from which it may go.
    pub async fn unpublished(&mut self, limit: i64) -> Result<Vec<(Time, Work)>> {
        let select =
            query("SELECT * FROM outbox WHERE published = 0 ORDER BY due_at, id LIMIT $1").bind(limit);
        let rows = select.fetch_all(self.conn()).await?;
        rows.iter().map(|row| Ok((Time(row.try_get("due_at")?), work(row)?))).collect()
    }

    /// A queue's oldest rows that were due by then, without those of tasks that have a worker.
    pub async fn untaken(&mut self, queue: Queue, due_by: Time, limit: i64) -> Result<Vec<Work>> {
        let select = query(
            "SELECT * FROM outbox WHERE queue = $1 AND due_at <= $2
             AND NOT EXISTS (SELECT 1 FROM tasks WHERE tasks.id = outbox.item AND state = 'running')
             ORDER BY due_at, id LIMIT $3",
        );
        let select = select.bind(<&str>::from(queue)).bind(due_by.0).bind(limit);
        select.fetch_all(self.conn()).await?.iter().map(work).collect()
    }

    /// Each queue with work that was due by then and is not done, and when its oldest was due.
    pub async fn undone_since(&mut self, due_by: Time) -> Result<Vec<(Queue, Time)>> {
        let select =
            query("SELECT queue, MIN(due_at) AS oldest FROM outbox WHERE due_at <= $1 GROUP BY queue");
        let rows = select.bind(due_by.0).fetch_all(self.conn()).await?;
        rows.iter().map(|row| Ok((required(row, "queue")?, Time(row.try_get("oldest")?)))).collect()
    }

    pub async fn is_undone(&mut self, work: &Work) -> Result<bool> {
        let select = query_scalar("SELECT id FROM outbox WHERE id = $1").bind(work.id);
        let id: Option<i64> = select.fetch_optional(self.conn()).await?;
        Ok(id.is_some())
    }
}

fn work(row: &AnyRow) -> Result<Work> {
    Ok(Work { id: row.try_get("id")?, queue: required(row, "queue")?, item: row.try_get("item")? })
}

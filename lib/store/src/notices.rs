use anyhow::Result;
use protocol::{Delivery, Notice, Queue, TaskId, Time};
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use crate::{Db, Tx, json, required, text};

/// A stored notice, and how far it has got.
#[derive(Clone, Debug, PartialEq)]
pub struct Outgoing {
    pub seq: i64,
    pub notice: Notice,
    pub delivery: Delivery,
    pub detail: String,
    pub attempts: i64,
    /// An earlier try may have arrived. It is set before each try, since a crash leaves no word.
    pub unclear: bool,
    pub due_at: Time,
}

impl Tx {
    /// Does nothing if the notice is known.
    pub async fn insert_notice(&mut self, notice: &Notice, delivery: Delivery, now: Time) -> Result<()> {
        let lane = notice.lane();
        query(
            "INSERT INTO notices (id, task, lane, body, delivery, created_at) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (id) DO NOTHING",
        )
        .bind(&notice.id)
        .bind(notice.task.as_ref().map(TaskId::as_str))
        .bind(text(&lane))
        .bind(serde_json::to_string(notice)?)
        .bind(<&str>::from(delivery))
        .bind(now.0)
        .execute(self.conn())
        .await?;
        if let Some(task) = &notice.task {
            // In a flat chat, a reply to this notice is for its task.
            let anchor = notice.to.address.anchor(&notice.id);
            if anchor != notice.to.address.thread_key() {
                self.subscribe(&anchor, task).await?;
            }
        }
        self.enqueue(Queue::Send, &lane, now).await
    }

    /// Stores `next` over a notice, unless someone else has changed it since it was `read`.
    pub async fn update_notice(&mut self, read: &Outgoing, next: &Outgoing, now: Time) -> Result<bool> {
        let update = query(
            "UPDATE notices SET delivery = $1, detail = $2, attempts = $3, due_at = $4, unclear = $8
             WHERE seq = $5 AND delivery = $6 AND attempts = $7",
        )
        .bind(<&str>::from(next.delivery))
        .bind(text(&next.detail))
        .bind(next.attempts)
        .bind(next.due_at.0)
        .bind(read.seq)
        .bind(<&str>::from(read.delivery))
        .bind(read.attempts)
        .bind(i64::from(next.unclear));
        let changed = update.execute(self.conn()).await?.rows_affected() == 1;
        if changed && next.delivery == Delivery::Pending && next.attempts == read.attempts {
            self.enqueue(Queue::Send, &read.notice.lane(), next.due_at.max(now)).await?;
        }
        Ok(changed)
    }
}

impl Db {
    /// A lane's notices in one state, oldest first.
    pub async fn notices_in(
        &mut self,
        lane: &str,
        delivery: Delivery,
        after: i64,
        limit: i64,
    ) -> Result<Vec<Outgoing>> {
        let select = query(
            "SELECT * FROM notices WHERE lane = $1 AND delivery = $2 AND seq > $3 ORDER BY seq LIMIT $4",
        );
        all(select
            .bind(text(lane))
            .bind(<&str>::from(delivery))
            .bind(after)
            .bind(limit)
            .fetch_all(self.conn())
            .await?)
    }

    pub async fn sent_since(&mut self, lane: &str, since: Time) -> Result<i64> {
        let select = query_scalar(
            "SELECT COUNT(*) FROM notices WHERE lane = $1 AND delivery IN ('sent', 'unknown') AND created_at >= $2",
        );
        Ok(select.bind(text(lane)).bind(since.0).fetch_one(self.conn()).await?)
    }

    pub async fn notices_of(&mut self, task: &TaskId) -> Result<Vec<Outgoing>> {
        all(query("SELECT * FROM notices WHERE task = $1 ORDER BY seq")
            .bind(task.as_str())
            .fetch_all(self.conn())
            .await?)
    }
}

fn all(rows: Vec<AnyRow>) -> Result<Vec<Outgoing>> {
    let outgoing = |row: &AnyRow| {
        Ok(Outgoing {
            seq: row.try_get("seq")?,
            notice: json(row, "body")?,
            delivery: required(row, "delivery")?,
            detail: row.try_get("detail")?,
            attempts: row.try_get("attempts")?,
            unclear: row.try_get::<i64, _>("unclear")? != 0,
            due_at: Time(row.try_get("due_at")?),
        })
    };
    rows.iter().map(outgoing).collect()
}

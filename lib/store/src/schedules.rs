//! Schedules.

use anyhow::Result;
use protocol::Time;
use protocol::schedule::Scheduled;
use sqlx::any::AnyRow;
use sqlx::query;

use crate::{Db, Tx, json, text};

impl Tx {
    pub async fn put_schedule(&mut self, schedule: &Scheduled) -> Result<()> {
        query(
            "INSERT INTO schedules (id, next_at, planned_at, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (id) DO UPDATE SET next_at = $2, planned_at = $3, body = $4",
        )
        .bind(&schedule.id)
        .bind(schedule.next_at.map(|time| time.0))
        .bind(schedule.planned_at.0)
        .bind(serde_json::to_string(schedule)?)
        .execute(self.conn())
        .await?;
        Ok(())
    }

    pub async fn delete_schedule(&mut self, id: &str) -> Result<()> {
        query("DELETE FROM schedules WHERE id = $1").bind(text(id)).execute(self.conn()).await?;
        Ok(())
    }
}

impl Db {
    pub async fn schedule(&mut self, id: &str) -> Result<Option<Scheduled>> {
        let select = query("SELECT body FROM schedules WHERE id = $1").bind(text(id));
        Ok(all(select.fetch_all(self.conn()).await?)?.pop())
    }

    /// The paused ones, and then the soonest.
    pub async fn schedules(&mut self) -> Result<Vec<Scheduled>> {
        let select = query("SELECT body FROM schedules ORDER BY COALESCE(next_at, 0), id");
        all(select.fetch_all(self.conn()).await?)
    }

    /// With those that a clock planned which showed a time after `wrong`.
    pub async fn due_schedules(&mut self, now: Time, wrong: Time) -> Result<Vec<Scheduled>> {
        let select = query(
            "SELECT body FROM schedules WHERE next_at <= $1
             UNION SELECT body FROM schedules WHERE planned_at > $2 AND next_at IS NOT NULL",
        );
        all(select.bind(now.0).bind(wrong.0).fetch_all(self.conn()).await?)
    }
}

fn all(rows: Vec<AnyRow>) -> Result<Vec<Scheduled>> {
    rows.iter().map(|row| json(row, "body")).collect()
}

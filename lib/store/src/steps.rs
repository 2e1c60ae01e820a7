use anyhow::{Result, bail};
use protocol::{Lease, TaskId, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::query;

use crate::{Db, LeaseLost, Tx, json};

impl Tx {
    /// Adds to a task's journal, under its lease. `progress` clears the count of interruptions.
    pub async fn append_step(
        &mut self,
        lease: &Lease,
        number: u64,
        step: &(impl Serialize + Sync),
        progress: bool,
        now: Time,
    ) -> Result<()> {
        let update = query(
            "UPDATE tasks SET interruptions = interruptions * $4, stalled_at = NULL, updated_at = $1
             WHERE id = $2 AND epoch = $3 AND state = 'running'",
        );
        if update
            .bind(now.0)
            .bind(lease.task.as_str())
            .bind(lease.epoch)
            .bind(i64::from(!progress))
            .execute(self.conn())
            .await?
            .rows_affected()
            == 0
        {
            bail!(LeaseLost);
        }
        self.news.updates.push(protocol::Update::Step { task: lease.task.clone(), number });
        query("INSERT INTO steps (task, number, body, at) VALUES ($1, $2, $3, $4)")
            .bind(lease.task.as_str())
            .bind(number as i64)
            .bind(serde_json::to_string(step)?)
            .bind(now.0)
            .execute(self.conn())
            .await?;
        Ok(())
    }
}

impl Db {
    pub async fn steps<T: DeserializeOwned>(&mut self, task: &TaskId) -> Result<Vec<T>> {
        let select = query("SELECT body FROM steps WHERE task = $1 ORDER BY number").bind(task.as_str());
        select.fetch_all(self.conn()).await?.iter().map(|row| json(row, "body")).collect()
    }
}

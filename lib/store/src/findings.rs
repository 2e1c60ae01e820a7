//! Bugs that were reproduced, fixed or not.

use anyhow::Result;
use protocol::{Finding, TaskId};
use sqlx::{Row, query};

use crate::{Db, Tx, json, required};

impl Tx {
    pub async fn mark_reproduced(&mut self, task: &TaskId) -> Result<()> {
        query("UPDATE tasks SET reproduced = 1 WHERE id = $1")
            .bind(task.as_str())
            .execute(self.conn())
            .await?;
        Ok(())
    }

    pub async fn keep_finding(&mut self, task: &TaskId, finding: &Finding) -> Result<()> {
        let upsert = query(
            "INSERT INTO findings (task, body) VALUES ($1, $2) ON CONFLICT (task) DO UPDATE SET body = $2",
        );
        upsert.bind(task.as_str()).bind(serde_json::to_string(finding)?).execute(self.conn()).await?;
        self.mark_reproduced(task).await
    }
}

impl Db {
    pub async fn finding(&mut self, task: &TaskId) -> Result<Option<Finding>> {
        let select = query("SELECT body FROM findings WHERE task = $1").bind(task.as_str());
        select.fetch_optional(self.conn()).await?.map(|row| json(&row, "body")).transpose()
    }

    /// Those that have no change after all, oldest first, each with its sequence number.
    pub async fn findings(&mut self, after: i64, limit: i64) -> Result<Vec<(i64, TaskId, Finding)>> {
        let select = query(
            "SELECT findings.* FROM findings JOIN tasks ON tasks.id = task
             WHERE findings.seq > $1 AND outcome IN ('gave_up', 'failed') ORDER BY findings.seq LIMIT $2",
        );
        let rows = select.bind(after).bind(limit).fetch_all(self.conn()).await?;
        rows.iter().map(|row| Ok((row.try_get("seq")?, required(row, "task")?, json(row, "body")?))).collect()
    }
}

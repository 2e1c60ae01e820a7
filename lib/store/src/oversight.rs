//! What people and the watchdog tell tasks, and the switch that halts them all.

use anyhow::Result;
use protocol::{Directive, Intervention, Queue, TaskId, Time};
use sqlx::{Row, query};

use crate::{Db, Tx, json};

const PAUSED: &str = "paused";

impl Tx {
    /// A waiting task is left to wait, and reads it before its next step.
    pub async fn direct(&mut self, task: &TaskId, directive: &Directive, now: Time) -> Result<()> {
        let insert = query("INSERT INTO directives (task, body) VALUES ($1, $2)");
        insert.bind(task.as_str()).bind(serde_json::to_string(directive)?).execute(self.conn()).await?;
        self.enqueue(Queue::Nudge, task.as_str(), now).await
    }

    /// In the transaction that journals it.
    pub async fn take_directive(&mut self, seq: i64) -> Result<()> {
        query("DELETE FROM directives WHERE seq = $1").bind(seq).execute(self.conn()).await?;
        Ok(())
    }

    pub async fn record_intervention(
        &mut self,
        task: &TaskId,
        intervention: &Intervention,
        now: Time,
    ) -> Result<()> {
        query("INSERT INTO interventions (task, body, at) VALUES ($1, $2, $3)")
            .bind(task.as_str())
            .bind(serde_json::to_string(intervention)?)
            .bind(now.0)
            .execute(self.conn())
            .await?;
        Ok(())
    }

    pub async fn set_paused(&mut self, paused: bool, now: Time) -> Result<()> {
        self.set_bookmark(PAUSED, if paused { "yes" } else { "" }).await?;
        for lease in self.leases().await? {
            self.enqueue(Queue::Nudge, lease.task.as_str(), now).await?;
        }
        // What consumers were handed during the pause, they let go.
        if !paused {
            self.republish_all().await?;
            self.enqueued = true;
        }
        Ok(())
    }
}

impl Db {
    /// Those that the task has not taken, oldest first.
    pub async fn directives(&mut self, task: &TaskId) -> Result<Vec<(i64, Directive)>> {
        let select =
            query("SELECT seq, body FROM directives WHERE task = $1 ORDER BY seq").bind(task.as_str());
        select
            .fetch_all(self.conn())
            .await?
            .iter()
            .map(|row| Ok((row.try_get("seq")?, json(row, "body")?)))
            .collect()
    }

    pub async fn is_overruled(&mut self, task: &TaskId) -> Result<bool> {
        Ok(self.directives(task).await?.iter().any(|(_, directive)| directive.overrules()))
    }

    pub async fn interventions(&mut self, task: &TaskId) -> Result<Vec<Intervention>> {
        let select = query("SELECT body FROM interventions WHERE task = $1 ORDER BY seq").bind(task.as_str());
        select.fetch_all(self.conn()).await?.iter().map(|row| json(row, "body")).collect()
    }

    pub async fn paused(&mut self) -> Result<bool> {
        Ok(self.bookmark(PAUSED).await?.is_some_and(|value| !value.is_empty()))
    }
}

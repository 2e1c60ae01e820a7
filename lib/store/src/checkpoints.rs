//! A workspace's changes over time, from which it can be made again.

use anyhow::Result;
use protocol::{Blob, Lease, TaskId};
use sqlx::{query, query_as};

use crate::{Db, Tx};

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    /// It holds what the steps before this one did.
    pub step: u64,
    pub base: String,
    pub patch: Blob,
}

impl Tx {
    pub async fn save_checkpoint(&mut self, lease: &Lease, checkpoint: &Checkpoint) -> Result<()> {
        self.hold(lease).await?;
        query(
            "INSERT INTO checkpoints (task, step, base, patch) VALUES ($1, $2, $3, $4)
             ON CONFLICT (task, step) DO UPDATE SET base = $3, patch = $4",
        )
        .bind(lease.task.as_str())
        .bind(checkpoint.step as i64)
        .bind(&checkpoint.base)
        .bind(checkpoint.patch.base64())
        .execute(self.conn())
        .await?;
        Ok(())
    }
}

impl Db {
    /// The latest one at or before `step`.
    pub async fn checkpoint(&mut self, task: &TaskId, step: u64) -> Result<Option<Checkpoint>> {
        let select = query_as(
            "SELECT step, base, patch FROM checkpoints WHERE task = $1 AND step <= $2 ORDER BY step DESC LIMIT 1",
        );
        let row: Option<(i64, String, String)> = select
            .bind(task.as_str())
            .bind(i64::try_from(step).unwrap_or(i64::MAX))
            .fetch_optional(self.conn())
            .await?;
        row.map(|(step, base, patch)| {
            Ok(Checkpoint { step: step.unsigned_abs(), base, patch: Blob::from_base64(&patch)? })
        })
        .transpose()
    }
}

//! Which runner holds a task's workspace, and which tasks wait for a runner.

use anyhow::Result;
use protocol::{Lease, TaskId, Time};
use sqlx::{query, query_as};

use crate::{Db, Tx};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub runner: Option<String>,
    /// How often it has changed runners.
    pub moves: i64,
    pub waits: bool,
}

impl Tx {
    /// Binds the task to a runner. The time that it waited for one does not count as an outage.
    pub async fn place(&mut self, lease: &Lease, runner: &str) -> Result<()> {
        self.hold(lease).await?;
        let update = query(
            "UPDATE tasks SET runner_moves = runner_moves + CASE WHEN runner <> $1 THEN 1 ELSE 0 END, runner = $1,
             stalled_at = CASE WHEN awaited_runners IS NULL THEN stalled_at END, awaited_runners = NULL WHERE id = $2",
        );
        update.bind(runner).bind(lease.task.as_str()).execute(self.conn()).await?;
        Ok(())
    }

    /// Queues a running task again for when one of `runners` is back, or for `due_at`.
    pub async fn await_runner(
        &mut self,
        lease: &Lease,
        runners: &[String],
        since: Time,
        due_at: Time,
    ) -> Result<()> {
        self.release(lease, false, due_at).await?;
        let update = query("UPDATE tasks SET awaited_runners = $1, stalled_at = $2 WHERE id = $3");
        update
            .bind(format!(" {} ", runners.join(" ")))
            .bind(since.0)
            .bind(lease.task.as_str())
            .execute(self.conn())
            .await?;
        Ok(())
    }

    pub async fn runner_is_back(&mut self, runner: &str, now: Time) -> Result<()> {
        let update = query(
            "UPDATE outbox SET due_at = $1 WHERE published = 0 AND due_at > $1 AND queue IN ('run', 'unprompted')
             AND item IN (SELECT id FROM tasks WHERE state = 'queued' AND awaited_runners IS NOT NULL
                          AND awaited_runners LIKE $2)",
        );
        update.bind(now.0).bind(among(runner)).execute(self.conn()).await?;
        self.enqueued = true;
        Ok(())
    }
}

impl Db {
    pub async fn placement(&mut self, task: &TaskId) -> Result<Placement> {
        let select = query_as("SELECT runner, runner_moves, awaited_runners FROM tasks WHERE id = $1");
        let row: Option<(Option<String>, i64, Option<String>)> =
            select.bind(task.as_str()).fetch_optional(self.conn()).await?;
        Ok(row.map_or_else(Placement::default, |(runner, moves, awaited)| Placement {
            runner,
            moves,
            waits: awaited.is_some(),
        }))
    }

    pub async fn is_awaited(&mut self, runner: &str) -> Result<bool> {
        let select = query(
            "SELECT id FROM tasks WHERE state = 'queued' AND awaited_runners IS NOT NULL AND awaited_runners LIKE $1 LIMIT 1",
        );
        Ok(select.bind(among(runner)).fetch_optional(self.conn()).await?.is_some())
    }

    /// For each of `tasks` that has ended or is another runner's, the lease under which its workspace may go.
    pub async fn done_with(&mut self, runner: &str, tasks: &[TaskId]) -> Result<Vec<Lease>> {
        let mut leases = Vec::new();
        for task in tasks {
            let select = query_as("SELECT state, epoch, runner FROM tasks WHERE id = $1");
            let row: Option<(String, i64, Option<String>)> =
                select.bind(task.as_str()).fetch_optional(self.conn()).await?;
            let epoch = match row {
                // Its present worker may yet move it back.
                Some((state, epoch, holder)) if state != "ended" => {
                    holder.filter(|holder| holder != runner).map(|_| epoch - 1)
                }
                _ => Some(i64::MAX),
            };
            leases.extend(epoch.map(|epoch| Lease { task: task.clone(), epoch }));
        }
        Ok(leases)
    }
}

/// A runner's name holds no wildcard.
fn among(runner: &str) -> String {
    format!("% {runner} %")
}

//! Plans: their revisions, the path through them, and what a waiting task waits for.

use std::time::Duration;

use anyhow::Result;
use protocol::plan::{Awaited, Exit, Plan, Revision, Visit};
use protocol::{Lease, TaskId, Time};
use sqlx::{Row, query, query_as, query_scalar};

use crate::{Db, Tx, json, required, text, word};

/// Of one task, that no wait has taken.
pub const MOST_SIGNALS: i64 = 100;

/// What a stay in a state has done that is not in the journal.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rounds {
    pub count: i64,
    pub worked: Duration,
    /// When to look next. Absent until the task has waited there.
    pub due_at: Option<Time>,
}

impl Tx {
    pub async fn revise_plan(&mut self, task: &TaskId, written: &str, plan: &Plan, now: Time) -> Result<()> {
        query(
            "INSERT INTO plans (task, number, written, body, at)
             SELECT $1, COALESCE(MAX(number), 0) + 1, $2, $3, $4 FROM plans WHERE task = $1",
        )
        .bind(task.as_str())
        .bind(text(written))
        .bind(serde_json::to_string(plan)?)
        .bind(now.0)
        .execute(self.conn())
        .await?;
        Ok(())
    }

    /// A state of the latest revision. A stay that still lasts is done.
    pub async fn enter_state(
        &mut self,
        task: &TaskId,
        step: u64,
        state: &str,
        deadline: Option<Time>,
        now: Time,
    ) -> Result<()> {
        self.leave_state(task, Exit::Done).await?;
        query(
            "INSERT INTO visits (task, step, revision, state, at, deadline)
             SELECT $1, $2, MAX(number), $3, $4, NULLIF($5, CAST(0 AS BIGINT)) FROM plans WHERE task = $1",
        )
        .bind(task.as_str())
        .bind(step as i64)
        .bind(text(state))
        .bind(now.0)
        .bind(deadline.unwrap_or_default().0)
        .execute(self.conn())
        .await?;
        Ok(())
    }

    pub async fn leave_state(&mut self, task: &TaskId, exit: Exit) -> Result<()> {
        let update = query("UPDATE visits SET left_as = $1 WHERE task = $2 AND left_as IS NULL");
        update.bind(<&str>::from(exit)).bind(task.as_str()).execute(self.conn()).await?;
        query("DELETE FROM waits WHERE task = $1").bind(task.as_str()).execute(self.conn()).await?;
        Ok(())
    }

    pub async fn count_rounds(&mut self, task: &TaskId, rounds: &Rounds) -> Result<()> {
        query("UPDATE visits SET rounds = $1, worked_ms = $2 WHERE task = $3 AND left_as IS NULL")
            .bind(rounds.count)
            .bind(rounds.worked.as_millis() as i64)
            .bind(task.as_str())
            .execute(self.conn())
            .await?;
        Ok(())
    }

    /// Parks a task in its state until `due_at`, a message, or what it awaits.
    pub async fn wait_in_state(
        &mut self,
        lease: &Lease,
        awaited: Option<&Awaited>,
        due_at: Time,
        now: Time,
    ) -> Result<()> {
        let task = lease.task.as_str();
        self.wait(lease, due_at, now).await?;
        let update = query("UPDATE visits SET due_at = $1 WHERE task = $2 AND left_as IS NULL");
        update.bind(due_at.0).bind(task).execute(self.conn()).await?;
        // A round is progress though it is no step, or weeks of rounds would add up every restart and outage.
        let update = query("UPDATE tasks SET interruptions = 0, stalled_at = NULL WHERE id = $1");
        update.bind(task).execute(self.conn()).await?;
        let causes = match awaited {
            Some(Awaited::Signal(name)) => vec![by_signal(name)],
            Some(Awaited::Tasks(others)) => others.iter().map(by_end).collect(),
            Some(Awaited::Reply) | None => Vec::new(),
        };
        for cause in causes {
            let insert =
                query("INSERT INTO waits (task, cause) VALUES ($1, $2) ON CONFLICT (task, cause) DO NOTHING");
            insert.bind(task).bind(cause).execute(self.conn()).await?;
        }
        Ok(())
    }

    /// Keeps a signal until a wait takes it. Says whether there was room.
    pub async fn signal(&mut self, task: &TaskId, name: &str, words: &str, now: Time) -> Result<bool> {
        let count = query_scalar("SELECT COUNT(*) FROM signals WHERE task = $1").bind(task.as_str());
        let kept: i64 = count.fetch_one(self.conn()).await?;
        if kept >= MOST_SIGNALS {
            return Ok(false);
        }
        let insert = query("INSERT INTO signals (task, name, body) VALUES ($1, $2, $3)");
        insert.bind(task.as_str()).bind(text(name)).bind(text(words)).execute(self.conn()).await?;
        // A task that waits for an answer to its question would take being woken for that wait's end.
        let select = query("SELECT task FROM waits WHERE task = $1 AND cause = $2");
        if select.bind(task.as_str()).bind(by_signal(name)).fetch_optional(self.conn()).await?.is_some() {
            self.wake(task, now).await?;
        }
        Ok(true)
    }

    /// The words of the oldest with this name, in the transaction that journals them.
    pub async fn take_signal(&mut self, task: &TaskId, name: &str) -> Result<Option<String>> {
        let delete = query_scalar(
            "DELETE FROM signals WHERE seq = (SELECT MIN(seq) FROM signals WHERE task = $1 AND name = $2) RETURNING body",
        );
        Ok(delete.bind(task.as_str()).bind(text(name)).fetch_optional(self.conn()).await?)
    }

    /// For a task that has ended: it waits for nothing, and whoever waits for it looks again.
    pub(crate) async fn end_waits(&mut self, id: &TaskId, now: Time) -> Result<()> {
        for delete in ["DELETE FROM waits WHERE task = $1", "DELETE FROM signals WHERE task = $1"] {
            query(delete).bind(id.as_str()).execute(self.conn()).await?;
        }
        let delete = query("DELETE FROM waits WHERE cause = $1 RETURNING task").bind(by_end(id));
        for row in delete.fetch_all(self.conn()).await? {
            self.wake(&required(&row, "task")?, now).await?;
        }
        Ok(())
    }
}

fn by_signal(name: &str) -> String {
    format!("signal {}", text(name))
}

fn by_end(task: &TaskId) -> String {
    format!("task {task}")
}

impl Db {
    /// Of the stay that lasts.
    pub async fn rounds(&mut self, task: &TaskId) -> Result<Rounds> {
        let select =
            query_as("SELECT rounds, worked_ms, due_at FROM visits WHERE task = $1 AND left_as IS NULL");
        let row: Option<(i64, i64, Option<i64>)> =
            select.bind(task.as_str()).fetch_optional(self.conn()).await?;
        let (count, worked_ms, due_at) = row.unwrap_or_default();
        Ok(Rounds {
            count,
            worked: Duration::from_millis(worked_ms.unsigned_abs()),
            due_at: due_at.map(Time),
        })
    }

    /// Oldest first.
    pub async fn plan_revisions(&mut self, task: &TaskId) -> Result<Vec<Revision>> {
        let select = query("SELECT * FROM plans WHERE task = $1 ORDER BY number").bind(task.as_str());
        let revision = |row: &sqlx::any::AnyRow| {
            Ok(Revision {
                number: row.try_get("number")?,
                text: row.try_get("written")?,
                plan: json(row, "body")?,
                at: Time(row.try_get("at")?),
            })
        };
        select.fetch_all(self.conn()).await?.iter().map(revision).collect()
    }

    /// Oldest first.
    pub async fn visits(&mut self, task: &TaskId) -> Result<Vec<Visit>> {
        let select = query("SELECT * FROM visits WHERE task = $1 ORDER BY step").bind(task.as_str());
        let visit = |row: &sqlx::any::AnyRow| {
            Ok(Visit {
                step: row.try_get("step")?,
                revision: row.try_get("revision")?,
                state: row.try_get("state")?,
                at: Time(row.try_get("at")?),
                deadline: row.try_get::<Option<i64>, _>("deadline")?.map(Time),
                exit: word(row, "left_as")?,
                rounds: row.try_get("rounds")?,
            })
        };
        select.fetch_all(self.conn()).await?.iter().map(visit).collect()
    }
}

use std::collections::HashMap;

use anyhow::{Result, bail};
use protocol::{
    Authority, Body, Delivery, Fate, Heard, Lease, Outcome, Queue, Stage, State, Task, TaskId, Time, Trust,
};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_scalar};

use crate::{Db, Outgoing, Tx, json, placeholders, required, text, word};

/// The task was stopped or given to another worker, so this one may not write.
#[derive(Debug, thiserror::Error)]
#[error("the task was stopped or has another worker")]
pub struct LeaseLost;

impl Tx {
    pub async fn insert_task(&mut self, task: &Task) -> Result<()> {
        self.news.tasks.insert(task.id.clone());
        query(
            "INSERT INTO tasks (id, title, state, reason, mandate, epoch, interruptions, created_at, updated_at)
             VALUES ($1, $2, 'queued', '', $3, 0, 0, $4, $4)",
        )
        .bind(task.id.as_str())
        .bind(text(&task.title))
        .bind(serde_json::to_string(&task.mandate)?)
        .bind(task.created_at.0)
        .execute(self.conn())
        .await?;
        let queue = if task.mandate.is_unprompted() { Queue::Unprompted } else { Queue::Run };
        self.enqueue(queue, task.id.as_str(), task.created_at).await
    }

    /// An anchor has one task: the latest to subscribe. One that tasks share has none.
    pub async fn subscribe(&mut self, anchor: &str, task: &TaskId) -> Result<()> {
        query(
            "INSERT INTO subscriptions (anchor, task) SELECT $1, $2
             WHERE NOT EXISTS (SELECT 1 FROM shares WHERE anchor = $1) ON CONFLICT (anchor) DO UPDATE SET task = $2",
        )
            .bind(text(anchor))
            .bind(task.as_str())
            .execute(self.conn())
            .await?;
        Ok(())
    }

    /// Takes a queued task under a new epoch.
    pub async fn claim(&mut self, id: &TaskId, now: Time) -> Result<Option<Task>> {
        let update = query(
            "UPDATE tasks SET state = 'running', epoch = epoch + 1, updated_at = $1
             WHERE id = $2 AND state = 'queued' RETURNING *",
        );
        let claimed = all(update.bind(now.0).bind(id.as_str()).fetch_all(self.conn()).await?)?.pop();
        self.news.tasks.extend(claimed.as_ref().map(|_| id.clone()));
        Ok(claimed)
    }

    /// Queues a running task again at `due_at`. An interruption counts towards giving up on it.
    pub async fn release(&mut self, lease: &Lease, interrupted: bool, due_at: Time) -> Result<()> {
        self.news.tasks.insert(lease.task.clone());
        self.hold(lease).await?;
        query("UPDATE tasks SET state = 'queued', interruptions = interruptions + $1 WHERE id = $2")
            .bind(i64::from(interrupted))
            .bind(lease.task.as_str())
            .execute(self.conn())
            .await?;
        let queue = self.queue_for(&lease.task).await?;
        self.enqueue(queue, lease.task.as_str(), due_at).await
    }

    /// Notes why the watchdog released a task.
    pub async fn presume_dead(&mut self, lease: &Lease) -> Result<()> {
        let update = query("UPDATE tasks SET presumed_dead = $1 WHERE id = $2");
        update.bind(lease.epoch).bind(lease.task.as_str()).execute(self.conn()).await?;
        Ok(())
    }

    /// A worker that was taken for dead was only cut off, so that interruption does not count.
    pub async fn prove_alive(&mut self, lease: &Lease) -> Result<()> {
        let update = query(
            "UPDATE tasks SET interruptions = interruptions - 1, presumed_dead = NULL
             WHERE id = $1 AND presumed_dead = $2 AND interruptions > 0",
        );
        update.bind(lease.task.as_str()).bind(lease.epoch).execute(self.conn()).await?;
        Ok(())
    }

    /// Notes that a task waits for a service, and returns since when it has.
    pub async fn stall(&mut self, id: &TaskId, why: &str, now: Time) -> Result<Time> {
        let update = query_scalar(
            "UPDATE tasks SET stalled_at = COALESCE(stalled_at, $1), stalled_by = $2 WHERE id = $3 RETURNING stalled_at",
        );
        Ok(Time(update.bind(now.0).bind(text(why)).bind(id.as_str()).fetch_one(self.conn()).await?))
    }

    pub async fn block(&mut self, lease: &Lease, reason: &str, now: Time) -> Result<()> {
        self.news.tasks.insert(lease.task.clone());
        self.hold(lease).await?;
        let update = query("UPDATE tasks SET state = 'blocked', reason = $1, updated_at = $2 WHERE id = $3");
        update.bind(text(reason)).bind(now.0).bind(lease.task.as_str()).execute(self.conn()).await?;
        Ok(())
    }

    /// Queues a blocked task, and says whether it was one.
    pub async fn retry(&mut self, id: &TaskId, now: Time) -> Result<bool> {
        self.news.tasks.insert(id.clone());
        let update = query(
            "UPDATE tasks SET state = 'queued', reason = '', interruptions = 0, stalled_at = NULL, updated_at = $1
             WHERE id = $2 AND state = 'blocked'",
        );
        let retried = update.bind(now.0).bind(id.as_str()).execute(self.conn()).await?.rows_affected() == 1;
        self.enqueue(Queue::Run, id.as_str(), now).await.map(|()| retried)
    }

    /// Parks a task until a message comes or the deadline passes.
    pub async fn wait(&mut self, lease: &Lease, deadline: Time, now: Time) -> Result<()> {
        self.news.tasks.insert(lease.task.clone());
        self.hold(lease).await?;
        query("UPDATE tasks SET state = 'waiting', deadline = $1, updated_at = $2 WHERE id = $3")
            .bind(deadline.0)
            .bind(now.0)
            .bind(lease.task.as_str())
            .execute(self.conn())
            .await?;
        Ok(())
    }

    /// Queues a waiting task, or nudges a running one.
    pub async fn wake(&mut self, id: &TaskId, now: Time) -> Result<()> {
        let update = query(
            "UPDATE tasks SET state = 'queued', deadline = NULL, updated_at = $1 WHERE id = $2 AND state = 'waiting'",
        );
        let woken = update.bind(now.0).bind(id.as_str()).execute(self.conn()).await?.rows_affected() == 1;
        // Whoever speaks to a blocked task is told so by a worker.
        let overtakes = |task: Task| {
            task.state == State::Blocked || (task.state == State::Queued && task.mandate.is_unprompted())
        };
        self.news.tasks.extend(woken.then(|| id.clone()));
        let queue = if woken {
            self.queue_for(id).await?
        } else if self.task(id).await?.is_some_and(overtakes) && self.queue_for(id).await? == Queue::Run {
            Queue::Run
        } else {
            Queue::Nudge
        };
        self.enqueue(queue, id.as_str(), now).await
    }

    /// Unprompted work counts as a request while someone who spoke to it waits, unless it is a stranger's.
    async fn queue_for(&mut self, id: &TaskId) -> Result<Queue> {
        let Some(Authority::Policy { stranger, .. }) =
            self.task(id).await?.map(|task| task.mandate.authority)
        else {
            return Ok(Queue::Run);
        };
        let waits =
            |Heard { event, .. }: &Heard| event.addressed && (!stranger || event.trust == Trust::Member);
        Ok(if self.unread(id).await?.iter().any(waits) { Queue::Run } else { Queue::Unprompted })
    }

    /// Ends a task, whoever has it, and says whether it was still open.
    pub async fn end(&mut self, id: &TaskId, outcome: Outcome, reason: &str, now: Time) -> Result<bool> {
        let update = query(
            "UPDATE tasks SET state = 'ended', outcome = $1, reason = $2, deadline = NULL, updated_at = $3
             WHERE id = $4 AND state <> 'ended'",
        );
        let update = update.bind(<&str>::from(outcome)).bind(text(reason)).bind(now.0).bind(id.as_str());
        if update.execute(self.conn()).await?.rows_affected() == 0 {
            return Ok(false);
        }
        for heard in self.unread(id).await? {
            self.decide(&heard, &Fate { stage: Stage::Done, ..heard.fate.clone() }, now).await?;
        }
        self.news.tasks.insert(id.clone());
        self.let_go(id).await?;
        self.end_waits(id, now).await?;
        self.enqueue(Queue::Nudge, id.as_str(), now).await?;
        // The worker that takes an ended task deletes its workspace.
        self.enqueue(Queue::Run, id.as_str(), now).await?;
        Ok(true)
    }

    /// Ends a task and withdraws its unpublished change. Says whether there was either.
    pub async fn stop(&mut self, id: &TaskId, reason: &str, now: Time) -> Result<bool> {
        let ended = self.end(id, Outcome::Stopped, reason, now).await?;
        let withdrew = self.withdraw(id, &[Delivery::Held, Delivery::Pending], reason, now).await?;
        if withdrew {
            self.conclude(id, Outcome::Stopped, reason, None).await?;
        }
        Ok(ended || withdrew)
    }

    /// Takes back the task's changes that are in one of these states, and says whether there were any.
    pub async fn withdraw(
        &mut self,
        id: &TaskId,
        states: &[Delivery],
        reason: &str,
        now: Time,
    ) -> Result<bool> {
        let mut withdrew = false;
        for unsent in self.notices_of(id).await? {
            if states.contains(&unsent.delivery) && matches!(unsent.notice.body, Body::PullRequest(_)) {
                let withdrawn =
                    Outgoing { delivery: Delivery::Withheld, detail: reason.to_owned(), ..unsent.clone() };
                withdrew |= self.update_notice(&unsent, &withdrawn, now).await?;
            }
        }
        Ok(withdrew)
    }

    /// Records what became of a task's change.
    pub async fn conclude(
        &mut self,
        id: &TaskId,
        outcome: Outcome,
        reason: &str,
        result: Option<&str>,
    ) -> Result<()> {
        self.news.tasks.insert(id.clone());
        query("UPDATE tasks SET outcome = $1, reason = $2, result = COALESCE($3, result) WHERE id = $4")
            .bind(<&str>::from(outcome))
            .bind(text(reason))
            .bind(result.map(text))
            .bind(id.as_str())
            .execute(self.conn())
            .await?;
        Ok(())
    }
}

impl Db {
    /// Fails with [`LeaseLost`] unless the lease is still good.
    pub async fn hold(&mut self, lease: &Lease) -> Result<()> {
        let select = query("SELECT epoch FROM tasks WHERE id = $1 AND epoch = $2 AND state = 'running'");
        if select.bind(lease.task.as_str()).bind(lease.epoch).fetch_optional(self.conn()).await?.is_none() {
            bail!(LeaseLost);
        }
        Ok(())
    }

    pub async fn task(&mut self, id: &TaskId) -> Result<Option<Task>> {
        Ok(all(query("SELECT * FROM tasks WHERE id = $1").bind(id.as_str()).fetch_all(self.conn()).await?)?
            .pop())
    }

    /// Oldest first, each with its sequence number.
    pub async fn tasks(&mut self, after: i64, limit: i64) -> Result<Vec<(i64, Task)>> {
        let select =
            query("SELECT * FROM tasks WHERE seq > $1 ORDER BY seq LIMIT $2").bind(after).bind(limit);
        select.fetch_all(self.conn()).await?.iter().map(|row| Ok((row.try_get("seq")?, task(row)?))).collect()
    }

    /// With the tasks that are still open. Newest first. Those that wait with nothing handed over have a
    /// limit of their own, so that thousands of plans neither fill the memory nor crowd out the rest.
    pub async fn tasks_since(&mut self, since: Time) -> Result<Vec<Task>> {
        let select = query(
            "SELECT * FROM (SELECT * FROM tasks WHERE (created_at >= $1 OR state IN ('queued', 'running', 'waiting', 'blocked'))
                            AND NOT (state = 'waiting' AND outcome IS NULL) ORDER BY created_at DESC, seq DESC LIMIT 2000) AS others
             UNION ALL SELECT * FROM (SELECT * FROM tasks WHERE state = 'waiting' AND outcome IS NULL
                                      ORDER BY seq DESC LIMIT 500) AS waiting
             ORDER BY created_at DESC, seq DESC",
        );
        all(select.bind(since.0).fetch_all(self.conn()).await?)
    }

    pub async fn queued(&mut self) -> Result<i64> {
        Ok(query_scalar("SELECT COUNT(*) FROM tasks WHERE state = 'queued'").fetch_one(self.conn()).await?)
    }

    pub async fn leases(&mut self) -> Result<Vec<Lease>> {
        let rows =
            query("SELECT id, epoch FROM tasks WHERE state = 'running'").fetch_all(self.conn()).await?;
        rows.iter()
            .map(|row| Ok(Lease { task: required(row, "id")?, epoch: row.try_get("epoch")? }))
            .collect()
    }

    /// The longest overdue, so that waking thousands never holds the write lock for long.
    pub async fn overdue(&mut self, now: Time) -> Result<Vec<TaskId>> {
        let select = query(
            "SELECT id FROM tasks WHERE state = 'waiting' AND deadline <= $1 ORDER BY deadline LIMIT 200",
        )
        .bind(now.0);
        select.fetch_all(self.conn()).await?.iter().map(|row| required(row, "id")).collect()
    }

    /// The task, open or ended, that subscribes to each of these anchors.
    pub async fn subscribers(&mut self, anchors: &[String]) -> Result<HashMap<String, Task>> {
        if anchors.is_empty() {
            return Ok(HashMap::new());
        }
        let select = query(AssertSqlSafe(format!(
            "SELECT subscriptions.anchor, tasks.* FROM subscriptions JOIN tasks ON tasks.id = subscriptions.task
             WHERE anchor IN {}",
            placeholders(1, anchors.len())
        )));
        let rows = anchors
            .iter()
            .fold(select, |select, anchor| select.bind(text(anchor)))
            .fetch_all(self.conn())
            .await?;
        rows.iter().map(|row| Ok((row.try_get("anchor")?, task(row)?))).collect()
    }
}

pub(crate) fn all(rows: Vec<AnyRow>) -> Result<Vec<Task>> {
    rows.iter().map(task).collect()
}

fn task(row: &AnyRow) -> Result<Task> {
    Ok(Task {
        id: required(row, "id")?,
        title: row.try_get("title")?,
        state: required(row, "state")?,
        outcome: word(row, "outcome")?,
        reason: row.try_get("reason")?,
        result: row.try_get("result")?,
        mandate: json(row, "mandate")?,
        epoch: row.try_get("epoch")?,
        interruptions: row.try_get("interruptions")?,
        reproduced: row.try_get::<i64, _>("reproduced")? != 0,
        stalled_by: row.try_get::<Option<i64>, _>("stalled_at")?.and(row.try_get("stalled_by")?),
        created_at: Time(row.try_get("created_at")?),
        updated_at: Time(row.try_get("updated_at")?),
    })
}

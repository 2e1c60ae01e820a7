//! Deleting what is old. Rows are looked for outside the write lock, and go in small transactions.

use std::collections::HashSet;

use anyhow::Result;
use protocol::{Event, Lease, Task, TaskId, Time};
use sqlx::{AssertSqlSafe, Row, query, query_scalar};

use crate::{Db, Store, Tx, json, placeholders, tasks};

const BATCH: i64 = 200;
/// How many events one read looks through.
const WINDOW: i64 = 20_000;
const UNSENT: &str = "delivery IN ('held', 'pending', 'deferred')";
const JOURNALS: [&str; 3] = ["steps", "checkpoints", "directives"];
const OF_TASK: &[&str] = &[
    "plans",
    "visits",
    "notices",
    "memory_uses",
    "interventions",
    "approvals",
    "subscriptions",
    "parts",
    "shares",
    "touches",
    "meetings",
    "findings",
    "task_spending",
];

/// Each of these says how many rows or tasks went.
impl Store {
    /// The steps, checkpoints and untaken directives of tasks that ended before then.
    pub async fn forget_journals(&self, before: Time) -> Result<usize> {
        let any = JOURNALS.map(|table| format!("EXISTS (SELECT 1 FROM {table} WHERE task = tasks.id)"));
        let ended = self.ended(before, &any.join(" OR ")).await?;
        for id in &ended {
            self.forget_journal(id).await?;
        }
        Ok(ended.len())
    }

    async fn forget_journal(&self, id: &str) -> Result<()> {
        // A checkpoint may be megabytes, and a step may hold pictures.
        for (table, key, most) in
            [("checkpoints", "step", 5), ("steps", "number", 50), ("directives", "seq", BATCH)]
        {
            let delete = format!(
                "DELETE FROM {table} WHERE task = $1 AND {key} IN
                 (SELECT {key} FROM {table} WHERE task = $1 ORDER BY {key} DESC LIMIT {most})"
            );
            loop {
                let mut tx = self.begin().await?;
                let done = query(AssertSqlSafe(delete.clone())).bind(id).execute(tx.conn()).await?;
                tx.commit().await?;
                if done.rows_affected() < most.unsigned_abs() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Tasks that ended before then, with all that is theirs. Their events then age like any other.
    pub async fn forget_tasks(&self, before: Time) -> Result<usize> {
        let ended = self.ended(before, "TRUE").await?;
        for id in &ended {
            self.forget_journal(id).await?;
            let mut tx = self.begin().await?;
            let others = [
                "DELETE FROM meetings WHERE other = $1",
                "DELETE FROM bookmarks WHERE name IN ('pull request:' || $1, 'pulls read by ' || $1)",
                "UPDATE events SET task = NULL WHERE task = $1",
                "DELETE FROM tasks WHERE id = $1",
            ];
            let own = OF_TASK.iter().map(|table| format!("DELETE FROM {table} WHERE task = $1"));
            for statement in own.chain(others.map(str::to_owned)).collect::<Vec<_>>() {
                query(AssertSqlSafe(statement)).bind(id).execute(tx.conn()).await?;
            }
            tx.commit().await?;
        }
        Ok(ended.len())
    }

    /// Leaves out those that still have something to send, or a message on its way.
    async fn ended(&self, before: Time, condition: &str) -> Result<Vec<String>> {
        let select = query_scalar(AssertSqlSafe(format!(
            "SELECT id FROM tasks WHERE state = 'ended' AND updated_at < $1 AND ({condition})
             AND NOT EXISTS (SELECT 1 FROM notices WHERE task = tasks.id AND {UNSENT})
             AND NOT EXISTS (SELECT 1 FROM events WHERE task = tasks.id AND stage <> 'done')"
        )));
        Ok(select.bind(before.0).fetch_all(self.read().await?.conn()).await?)
    }

    /// Leaves only the keys of old events that have their verdict and no task, as if a rule had dropped them.
    pub async fn forget_events(&self, before: Time) -> Result<usize> {
        let old = "stage = 'done' AND task IS NULL AND verdict <> 'dropped' AND seq NOT IN (SELECT event FROM claims)";
        let (end, mut after, mut count) = (self.first_heard_since(before).await?, 0, 0);
        loop {
            let select = query(AssertSqlSafe(format!(
                "SELECT seq, body FROM events WHERE seq > $1 AND seq < $2 AND {old} ORDER BY seq LIMIT {BATCH}"
            )));
            let rows = select.bind(after).bind(end).fetch_all(self.read().await?.conn()).await?;
            if rows.is_empty() {
                return Ok(count);
            }
            let mut tx = self.begin().await?;
            for row in &rows {
                let Event { id, source, at, .. } = json(row, "body")?;
                after = row.try_get("seq")?;
                let update = query(AssertSqlSafe(format!(
                    "UPDATE events SET body = $1, place = '', thread = '', follows = NULL, policy = NULL, report = NULL,
                     reason = 'older than retention.events; it was ' || verdict, verdict = 'dropped'
                     WHERE seq = $2 AND {old}"
                )));
                let body = serde_json::to_string(&Event { id, source, at, ..Event::default() })?;
                count += update.bind(body).bind(after).execute(tx.conn()).await?.rows_affected() as usize;
            }
            tx.commit().await?;
        }
    }

    /// After this, the same event would be new again.
    pub async fn forget_keys(&self, before: Time) -> Result<usize> {
        let end = self.first_heard_since(before).await?;
        self.delete("events", "seq < $1 AND stage = 'done' AND task IS NULL AND verdict = 'dropped'", end)
            .await
    }

    /// Events are numbered as they are heard, so this reads only the older ones, with no index on time.
    async fn first_heard_since(&self, time: Time) -> Result<i64> {
        let select = query_scalar(
            "SELECT COALESCE((SELECT seq FROM events WHERE heard_at >= $1 ORDER BY seq LIMIT 1), MAX(seq) + 1, 0) FROM events",
        );
        Ok(select.bind(time.0).fetch_one(self.read().await?.conn()).await?)
    }

    /// Those of no task.
    pub async fn forget_notices(&self, before: Time) -> Result<usize> {
        self.delete("notices", &format!("created_at < $1 AND task IS NULL AND NOT {UNSENT}"), before.0).await
    }

    /// The totals of days and tasks stay.
    pub async fn forget_usage(&self, before: Time) -> Result<usize> {
        let old = "at < $1 AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = usage.task AND state <> 'ended')";
        self.delete("usage", old, before.0).await
    }

    /// The last one stays, since the next is numbered from it.
    pub async fn forget_updates(&self, before: Time) -> Result<usize> {
        self.delete("updates", "at < $1 AND seq < (SELECT MAX(seq) FROM updates)", before.0).await
    }

    pub async fn forget_actions(&self, before: Time) -> Result<usize> {
        self.delete("actions", "at < $1", before.0).await
    }

    /// Claims and pairing codes that ran out before then.
    pub async fn forget_expired(&self, before: Time) -> Result<()> {
        let mut tx = self.begin().await?;
        for delete in
            ["DELETE FROM claims WHERE expires_at < $1", "DELETE FROM pairings WHERE expires_at < $1"]
        {
            query(delete).bind(before.0).execute(tx.conn()).await?;
        }
        tx.commit().await
    }

    /// For conditions that stay true once they are.
    async fn delete(&self, table: &str, condition: &str, bound: i64) -> Result<usize> {
        let (mut after, mut count) = (0, 0);
        loop {
            let select = query_scalar(AssertSqlSafe(format!(
                "SELECT seq FROM {table} WHERE {condition} AND seq > $2 ORDER BY seq LIMIT {BATCH}"
            )));
            let seqs: Vec<i64> = select.bind(bound).bind(after).fetch_all(self.read().await?.conn()).await?;
            let Some(&last) = seqs.last() else { return Ok(count) };
            let delete = format!("DELETE FROM {table} WHERE seq IN {}", placeholders(1, seqs.len()));
            let mut tx = self.begin().await?;
            seqs.iter()
                .fold(query(AssertSqlSafe(delete)), |delete, seq| delete.bind(*seq))
                .execute(tx.conn())
                .await?;
            tx.commit().await?;
            (after, count) = (last, count + seqs.len());
        }
    }

    /// Files that no event names any more. Events may share one.
    ///
    /// An event that is being completed has its files stored before it names them, so this yields to it.
    pub async fn forget_attachments(&self) -> Result<usize> {
        let mut db = self.read().await?;
        let last: i64 = query_scalar("SELECT COALESCE(MAX(seq), 0) FROM events").fetch_one(db.conn()).await?;
        let all: Vec<String> = query_scalar("SELECT digest FROM attachments").fetch_all(db.conn()).await?;
        if all.is_empty() || db.is_completing().await? {
            return Ok(0);
        }
        drop(db);
        let mut named = HashSet::new();
        for after in (0..last).step_by(WINDOW as usize) {
            named.extend(self.read().await?.digests(after, after + WINDOW).await?);
        }
        let mut count = 0;
        for digest in all.iter().filter(|digest| !named.contains(*digest)) {
            let mut tx = self.begin().await?;
            if !tx.is_completing().await? && !tx.digests(last, i64::MAX).await?.contains(digest) {
                query("DELETE FROM attachments WHERE digest = $1").bind(digest).execute(tx.conn()).await?;
                count += 1;
            }
            tx.commit().await?;
        }
        Ok(count)
    }
}

impl Tx {
    /// The task is not idle again until another worker has had it.
    pub async fn mark_swept(&mut self, lease: &Lease) -> Result<()> {
        let update = query("UPDATE tasks SET swept_epoch = $1 WHERE id = $2");
        update.bind(lease.epoch).bind(lease.task.as_str()).execute(self.conn()).await?;
        Ok(())
    }
}

impl Db {
    async fn is_completing(&mut self) -> Result<bool> {
        let select = query("SELECT id FROM outbox WHERE queue = $1 LIMIT 1");
        Ok(select.bind(<&str>::from(protocol::Queue::Complete)).fetch_optional(self.conn()).await?.is_some())
    }

    async fn digests(&mut self, after: i64, last: i64) -> Result<Vec<String>> {
        let select = query(
            r#"SELECT body FROM events WHERE seq > $1 AND seq <= $2 AND body LIKE '%"attachments":[{%'"#,
        );
        let mut digests = Vec::new();
        for row in select.bind(after).bind(last).fetch_all(self.conn()).await? {
            digests.extend(json::<Event>(&row, "body")?.attachments.into_iter().map(|file| file.digest));
        }
        Ok(digests)
    }

    pub async fn blocked_before(&mut self, before: Time) -> Result<Vec<Task>> {
        let select = query("SELECT * FROM tasks WHERE state = 'blocked' AND updated_at < $1");
        tasks::all(select.bind(before.0).fetch_all(self.conn()).await?)
    }

    /// Some of the tasks that have been waiting or blocked since before then, and are not marked as swept.
    pub async fn idle_tasks(&mut self, before: Time) -> Result<Vec<Task>> {
        let select = query(
            "SELECT * FROM tasks WHERE state IN ('waiting', 'blocked') AND updated_at < $1 AND swept_epoch <> epoch LIMIT $2",
        );
        tasks::all(select.bind(before.0).bind(BATCH).fetch_all(self.conn()).await?)
    }

    /// Whether a workspace made anew would hold all of the task's changes. A checkpoint is taken with each
    /// model call, so only what the last reply did can be missing from it, unless the runner refused one.
    pub async fn can_rebuild(&mut self, task: &TaskId) -> Result<bool> {
        // Within a JSON string a quotation mark is escaped, so no text can pass for a field.
        let select = query(
            r#"SELECT COALESCE(MAX(number), -1) AS replied, (SELECT COUNT(*) FROM checkpoints WHERE task = $1) AS saved,
                   COALESCE(MAX(CASE WHEN body LIKE '%"name":"write"%' OR body LIKE '%"name":"edit"%'
                       OR body LIKE '%"name":"bash"%' OR body LIKE '%"name":"wait"%' THEN number END), -1) AS changed
               FROM steps WHERE task = $1 AND body LIKE '%"step":"reply"%'"#,
        );
        let row = select.bind(task.as_str()).fetch_one(self.conn()).await?;
        let [replied, saved, changed] =
            ["replied", "saved", "changed"].map(|name| row.try_get::<i64, _>(name));
        let refused = query(
            r#"SELECT number FROM steps WHERE task = $1 AND body LIKE '%"step":"unsaved"%'
               AND number >= (SELECT COALESCE(MAX(step), 0) FROM checkpoints WHERE task = $1) LIMIT 1"#,
        );
        let refused = refused.bind(task.as_str()).fetch_optional(self.conn()).await?.is_some();
        let changed = changed?;
        Ok(!refused && (changed < 0 || (saved? > 0 && changed < replied?)))
    }
}

//! Newest-first views of the record, each of bounded cost.

use anyhow::Result;
use protocol::{Finding, Heard, Task, TaskId, Time};
use sqlx::{AssertSqlSafe, Row, query, query_as, query_scalar};

use crate::{Db, Outgoing, events, json, notices, required, tasks, text};

/// How many events one search reads, since no index can serve it.
const SEARCHED: i64 = 20_000;

/// With where the next page begins, if there may be one.
pub struct Newest<T> {
    pub items: Vec<T>,
    pub next: Option<i64>,
}

/// Of the tasks that began in some span.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Funnel {
    pub started: i64,
    pub reproduced: i64,
    pub proved: i64,
    pub merged: i64,
}

/// The database lowers it, since SQLite and PostgreSQL differ on letters outside ASCII.
fn containing(words: &str) -> String {
    format!("%{}%", text(words).replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

impl Db {
    /// `show` is `matched`, a verdict, or empty for all.
    pub async fn find_events(
        &mut self,
        show: &str,
        words: &str,
        before: i64,
        limit: i64,
    ) -> Result<Newest<Heard>> {
        let last: i64 =
            query_scalar("SELECT COALESCE(MAX(seq), 0) FROM events").fetch_one(self.conn()).await?;
        let (before, matched) = (before.clamp(0, last + 1), show == "matched");
        let floor = if matched && words.is_empty() { 0 } else { (before - SEARCHED).max(0) };
        let select = query(AssertSqlSafe(format!(
            "SELECT * FROM events WHERE seq < $1 AND seq >= $2 AND ($3 = '' OR {})
             AND ($4 = '%%' OR LOWER(body) LIKE LOWER($4) ESCAPE '!') {} ORDER BY seq DESC LIMIT $5",
            if matched { "1 = 1" } else { "verdict = $3" },
            if matched { "AND policy IS NOT NULL" } else { "" },
        )));
        // The body is JSON, so the words are looked for as JSON writes them.
        let words = serde_json::to_string(words)?;
        let select =
            select.bind(before).bind(floor).bind(text(show)).bind(containing(&words[1..words.len() - 1]));
        let items = events::all(select.bind(limit).fetch_all(self.conn()).await?)?;
        let full = items.last().filter(|_| items.len() as i64 == limit);
        Ok(Newest { next: full.map(|last| last.seq).or((floor > 1).then_some(floor)), items })
    }

    /// `show` is `open`, a state, an outcome, or empty for all. As in the funnel, a proved task stays so.
    pub async fn find_tasks(
        &mut self,
        show: &str,
        words: &str,
        before: i64,
        limit: i64,
    ) -> Result<Newest<Task>> {
        let select = query(
            "SELECT * FROM tasks WHERE seq < $1 AND ($2 = '' OR state = $2 OR outcome = $2 OR ($2 = 'open' AND state <> 'ended')
             OR ($2 = 'proved' AND outcome IN ('merged', 'closed')))
             AND ($3 = '%%' OR LOWER(id || ' ' || title || ' ' || COALESCE(result, '')) LIKE LOWER($3) ESCAPE '!')
             ORDER BY seq DESC LIMIT $4",
        );
        let rows = select
            .bind(before)
            .bind(text(show))
            .bind(containing(words))
            .bind(limit)
            .fetch_all(self.conn())
            .await?;
        let next =
            rows.last().filter(|_| rows.len() as i64 == limit).map(|row| row.try_get("seq")).transpose()?;
        Ok(Newest { items: tasks::all(rows)?, next })
    }

    /// Blocked, or waiting with nothing handed over: for an answer or an approver, and not in a plan's state.
    pub async fn stuck_tasks(&mut self, limit: i64) -> Result<Vec<Task>> {
        let select = query(
            "SELECT * FROM tasks WHERE state IN ('blocked', 'waiting') AND (state = 'blocked' OR (outcome IS NULL
             AND NOT EXISTS (SELECT 1 FROM visits WHERE task = tasks.id AND left_as IS NULL AND due_at IS NOT NULL)))
             ORDER BY state, updated_at DESC LIMIT $1",
        );
        tasks::all(select.bind(limit).fetch_all(self.conn()).await?)
    }

    pub async fn latest_findings(
        &mut self,
        before: i64,
        limit: i64,
    ) -> Result<Newest<(TaskId, String, Finding)>> {
        let select = query(
            "SELECT findings.*, title FROM findings JOIN tasks ON tasks.id = task
             WHERE findings.seq < $1 AND outcome IN ('gave_up', 'failed') ORDER BY findings.seq DESC LIMIT $2",
        );
        let rows = select.bind(before).bind(limit).fetch_all(self.conn()).await?;
        let next =
            rows.last().filter(|_| rows.len() as i64 == limit).map(|row| row.try_get("seq")).transpose()?;
        let items =
            rows.iter().map(|row| Ok((required(row, "task")?, row.try_get("title")?, json(row, "body")?)));
        Ok(Newest { items: items.collect::<Result<_>>()?, next })
    }

    pub async fn funnel(&mut self, since: Time) -> Result<Funnel> {
        let select = query_as(
            "SELECT COUNT(*), COUNT(CASE WHEN reproduced = 1 THEN 1 END),
             COUNT(CASE WHEN outcome IN ('proved', 'merged', 'closed') THEN 1 END), COUNT(CASE WHEN outcome = 'merged' THEN 1 END)
             FROM tasks WHERE created_at >= $1",
        );
        let (started, reproduced, proved, merged) = select.bind(since.0).fetch_one(self.conn()).await?;
        Ok(Funnel { started, reproduced, proved, merged })
    }

    /// The latest of what was said in one of the event API's chats, with when it was heard, and of the answers.
    pub async fn chat(&mut self, thread: &str, limit: i64) -> Result<(Vec<Heard>, Vec<Outgoing>)> {
        let key = text(&format!("web:{thread}"));
        let said = query(
            "SELECT * FROM (SELECT * FROM events WHERE stage = 'done' AND place = $1 ORDER BY seq DESC LIMIT $2) AS judged
             UNION ALL SELECT * FROM events WHERE stage = 'router' AND thread = $1
             UNION ALL SELECT * FROM events WHERE seq > (SELECT MAX(seq) FROM events) - 5000 AND stage = 'worker' AND place = $1",
        );
        let said = events::all(said.bind(&key).bind(limit).fetch_all(self.conn()).await?)?;
        let answers =
            query("SELECT * FROM notices WHERE lane = $1 AND delivery = 'sent' ORDER BY seq DESC LIMIT $2");
        Ok((said, notices::all(answers.bind(&key).bind(limit).fetch_all(self.conn()).await?)?))
    }

    /// Up to `limit` steps before `before`, oldest first, each with its number.
    pub async fn latest_steps(
        &mut self,
        task: &TaskId,
        before: i64,
        limit: i64,
    ) -> Result<Vec<(i64, serde_json::Value)>> {
        let select = query(
            "SELECT number, body FROM steps WHERE task = $1 AND number < $2 ORDER BY number DESC LIMIT $3",
        );
        let rows = select.bind(task.as_str()).bind(before).bind(limit).fetch_all(self.conn()).await?;
        rows.iter().rev().map(|row| Ok((row.try_get("number")?, json(row, "body")?))).collect()
    }

    /// The last `limit` events, if they were heard since then, oldest first.
    pub async fn latest_events(&mut self, since: Time, limit: i64) -> Result<Vec<Heard>> {
        let select = query(
            "SELECT * FROM (SELECT * FROM events ORDER BY seq DESC LIMIT $2) AS latest WHERE heard_at >= $1 ORDER BY seq",
        );
        events::all(select.bind(since.0).bind(limit).fetch_all(self.conn()).await?)
    }
}

//! What the router knows besides tasks: its two lanes, people's claims, split messages and shared files.

use std::collections::BTreeSet;

use anyhow::Result;
use protocol::{Event, Fate, Heard, Queue, Stage, Task, TaskId, Time};
use sqlx::{Row, query, query_scalar};

use crate::{Db, Tx, events, required, tasks, text};

/// Someone's word that a person is fixing a bug.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub heard: Heard,
    pub member: bool,
}

/// Another open task that has changed some of the same files.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlap {
    pub other: Task,
    pub paths: Vec<String>,
}

impl Tx {
    /// Queues an item for later, in place of earlier rows that have not left yet.
    pub async fn look_again(&mut self, queue: Queue, item: &str, due_at: Time) -> Result<()> {
        query("DELETE FROM outbox WHERE published = 0 AND queue = $1 AND item = $2 AND due_at <= $3")
            .bind(<&str>::from(queue))
            .bind(text(item))
            .bind(due_at.0)
            .execute(self.conn())
            .await?;
        self.enqueue(queue, item, due_at).await
    }

    pub async fn insert_claim(&mut self, claim: &Claim, expires_at: Time, now: Time) -> Result<()> {
        query("DELETE FROM claims WHERE expires_at <= $1").bind(now.0).execute(self.conn()).await?;
        query("INSERT INTO claims (event, member, expires_at) VALUES ($1, $2, $3) ON CONFLICT (event) DO NOTHING")
            .bind(claim.heard.seq)
            .bind(i64::from(claim.member))
            .bind(expires_at.0)
            .execute(self.conn())
            .await?;
        Ok(())
    }

    /// An event has one task, so a message for a further task is stored once more, under a key of its own.
    pub async fn decide_copy(&mut self, heard: &Heard, fate: &Fate, now: Time) -> Result<()> {
        let insert = query_scalar(
            "INSERT INTO events (key, place, thread, follows, body, heard_at, stage, reason)
             SELECT key || $1, place, thread, follows, body, heard_at, 'done', '' FROM events WHERE seq = $2
             ON CONFLICT (key) DO NOTHING RETURNING seq",
        );
        let suffix = format!(" for {}", fate.task.as_ref().map_or("", TaskId::as_str));
        if let Some(seq) = insert.bind(suffix).bind(heard.seq).fetch_optional(self.conn()).await? {
            self.decide(&Heard { seq, fate: Fate::at(Stage::Done), ..heard.clone() }, fate, now).await?;
        }
        Ok(())
    }

    pub async fn insert_part(&mut self, task: &TaskId, rest: &str) -> Result<()> {
        let insert = query("INSERT INTO parts (task, rest) VALUES ($1, $2)");
        insert.bind(task.as_str()).bind(text(rest)).execute(self.conn()).await?;
        Ok(())
    }

    /// Takes an anchor from its subscriber, so that what is said there is routed, until one task is left.
    pub async fn share(&mut self, anchor: &str, task: &TaskId) -> Result<()> {
        let insert =
            query("INSERT INTO shares (anchor, task) VALUES ($1, $2) ON CONFLICT (anchor, task) DO NOTHING");
        insert.bind(text(anchor)).bind(task.as_str()).execute(self.conn()).await?;
        query("DELETE FROM subscriptions WHERE anchor = $1").bind(text(anchor)).execute(self.conn()).await?;
        Ok(())
    }

    /// For a task that has ended: it holds no file, and the last task left in a shared thread subscribes to it.
    pub(crate) async fn let_go(&mut self, id: &TaskId) -> Result<()> {
        for delete in ["DELETE FROM touches WHERE task = $1", "DELETE FROM meetings WHERE task = $1"] {
            query(delete).bind(id.as_str()).execute(self.conn()).await?;
        }
        let delete = query_scalar("DELETE FROM shares WHERE task = $1 RETURNING anchor").bind(id.as_str());
        let anchors: Vec<String> = delete.fetch_all(self.conn()).await?;
        for anchor in anchors {
            if let [last] = &self.sharing(&anchor).await?[..] {
                query("DELETE FROM shares WHERE anchor = $1").bind(&anchor).execute(self.conn()).await?;
                self.subscribe(&anchor, &last.id).await?;
            }
        }
        Ok(())
    }

    /// Records files that a task has changed, and returns the open tasks that it meets for the first time.
    pub async fn touch(&mut self, task: &TaskId, repo: &str, paths: &[String]) -> Result<Vec<Overlap>> {
        for path in paths {
            query("INSERT INTO touches (task, repo, path) VALUES ($1, $2, $3) ON CONFLICT (task, path) DO NOTHING")
                .bind(task.as_str())
                .bind(text(&repo.to_lowercase()))
                .bind(text(path))
                .execute(self.conn())
                .await?;
        }
        let insert = query(
            "INSERT INTO meetings (task, other)
             SELECT DISTINCT ours.task, theirs.task FROM touches AS ours
             JOIN touches AS theirs ON theirs.repo = ours.repo AND theirs.path = ours.path
             WHERE ours.task = $1 AND theirs.task <> $1 ON CONFLICT (task, other) DO NOTHING RETURNING other",
        );
        let rows = insert.bind(task.as_str()).fetch_all(self.conn()).await?;
        let met = rows.iter().map(|row| required(row, "other")).collect::<Result<BTreeSet<TaskId>>>()?;
        let mut overlaps = Vec::new();
        for other in &met {
            let insert = query(
                "INSERT INTO meetings (task, other) VALUES ($1, $2) ON CONFLICT (task, other) DO NOTHING",
            );
            insert.bind(other.as_str()).bind(task.as_str()).execute(self.conn()).await?;
            let select = query_scalar(
                "SELECT path FROM touches WHERE task = $1 AND path IN (SELECT path FROM touches WHERE task = $2) ORDER BY path",
            );
            let paths = select.bind(task.as_str()).bind(other.as_str()).fetch_all(self.conn()).await?;
            overlaps.extend(self.task(other).await?.map(|other| Overlap { other, paths }));
        }
        Ok(overlaps)
    }
}

impl Db {
    /// The thread's oldest event in one of the router's lanes, with the other messages of its report.
    ///
    /// [`Queue::Route`] has requests and remarks on a known task, and [`Queue::Overheard`] has the rest.
    pub async fn next_in_lane(&mut self, thread: &str, lane: Queue) -> Result<Vec<Heard>> {
        let select = query(
            "SELECT * FROM events WHERE stage = 'router' AND thread = $1
             AND CASE WHEN policy IS NULL AND (task IS NOT NULL OR verdict IS NULL) THEN 'route' ELSE 'overheard' END = $2
             ORDER BY seq LIMIT 1",
        );
        let first = events::all(select.bind(thread).bind(<&str>::from(lane)).fetch_all(self.conn()).await?)?;
        let Some(report) = first.first().and_then(|heard| heard.fate.report) else { return Ok(first) };
        let select = query("SELECT * FROM events WHERE report = $1 AND stage = 'router' ORDER BY seq");
        events::all(select.bind(report).fetch_all(self.conn()).await?)
    }

    /// The next requests and orders that wait behind one in its thread.
    pub async fn requests_behind(&mut self, first: &Heard) -> Result<Vec<Heard>> {
        let select = query(
            "SELECT * FROM events WHERE stage = 'router' AND thread = $1 AND seq > $2
             AND policy IS NULL AND verdict IS NULL ORDER BY seq LIMIT 200",
        );
        let thread = text(&first.event.address().thread_key());
        events::all(select.bind(thread).bind(first.seq).fetch_all(self.conn()).await?)
    }

    /// Every later task has a higher sequence number.
    pub async fn last_task(&mut self) -> Result<i64> {
        Ok(query_scalar("SELECT COALESCE(MAX(seq), 0) FROM tasks").fetch_one(self.conn()).await?)
    }

    pub async fn first_events_of(&mut self, task: &TaskId, limit: i64) -> Result<Vec<Heard>> {
        let select =
            query("SELECT * FROM events WHERE task = $1 AND stage <> 'router' ORDER BY seq LIMIT $2");
        events::all(select.bind(task.as_str()).bind(limit).fetch_all(self.conn()).await?)
    }

    /// Those that stand, newest first. A pull request's falls when it is closed, which leaves only a key.
    pub async fn claims(&mut self, now: Time) -> Result<Vec<Claim>> {
        let select = query(
            "SELECT claims.member, said.* FROM claims JOIN events AS said ON said.seq = claims.event
             WHERE expires_at > $1 AND said.verdict <> 'dropped' AND NOT EXISTS (
                 SELECT 1 FROM events WHERE key >= said.thread || ':closed-0' AND key < said.thread || ':closed-a')
             ORDER BY claims.event DESC LIMIT 500",
        );
        let rows = select.bind(now.0).fetch_all(self.conn()).await?;
        let members = rows.iter().map(|row| row.try_get("member")).collect::<Result<Vec<i64>, _>>()?;
        let claim = |(heard, member)| Claim { heard, member: member != 0 };
        Ok(events::all(rows)?.into_iter().zip(members).map(claim).collect())
    }

    /// The open tasks on whose pull request no person has said anything.
    pub async fn unread_pull_requests(&mut self) -> Result<Vec<Task>> {
        // Within a JSON string a quotation mark is escaped, so no text can pass for the field.
        let select = query(
            r#"SELECT tasks.* FROM tasks JOIN bookmarks ON bookmarks.name = 'pull request:' || tasks.id
             WHERE state IN ('queued', 'running', 'waiting', 'blocked') AND NOT EXISTS (
                 SELECT 1 FROM events WHERE task = tasks.id AND thread = bookmarks.value AND body LIKE '%"bot":false%')"#,
        );
        tasks::all(select.fetch_all(self.conn()).await?)
    }

    /// The open tasks that have heard from an event's place and were active since then, newest first.
    pub async fn open_in(&mut self, event: &Event, since: Time, limit: i64) -> Result<Vec<Task>> {
        let select = query(
            "SELECT * FROM tasks WHERE state IN ('queued', 'running', 'waiting', 'blocked') AND updated_at >= $1
             AND EXISTS (SELECT 1 FROM events WHERE task = tasks.id AND place = $2) ORDER BY created_at DESC LIMIT $3",
        );
        tasks::all(
            select.bind(since.0).bind(events::place_key(event)).bind(limit).fetch_all(self.conn()).await?,
        )
    }

    /// The tasks that share an anchor, oldest first: none, or at least two.
    pub async fn sharing(&mut self, anchor: &str) -> Result<Vec<Task>> {
        let select = query(
            "SELECT tasks.* FROM shares JOIN tasks ON tasks.id = shares.task WHERE anchor = $1 ORDER BY seq",
        );
        tasks::all(select.bind(text(anchor)).fetch_all(self.conn()).await?)
    }

    /// What else its message asked for, if the task does only a part.
    pub async fn other_parts(&mut self, task: &TaskId) -> Result<Option<String>> {
        let select = query_scalar("SELECT rest FROM parts WHERE task = $1").bind(task.as_str());
        Ok(select.fetch_optional(self.conn()).await?)
    }
}

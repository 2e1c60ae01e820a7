use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use protocol::{Event, Fate, Heard, Queue, Source, Stage, TaskId, Time, Trust};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_as, query_scalar};

use crate::{Db, Tx, json, placeholders, required, text, word};

/// A place whose overheard events wait for the model filter.
#[derive(Debug, PartialEq)]
pub struct Gathering {
    pub place: String,
    /// There are enough for a batch.
    pub full: bool,
    pub since: Time,
    /// Its oldest event's, after an outage.
    pub due_at: Time,
}

pub(crate) fn place_key(event: &Event) -> String {
    text(&format!("{}:{}", event.address().source, event.place))
}

impl Tx {
    /// Stores events and queues each for its next stage. Gives `None` for one that was known.
    pub async fn insert_events(&mut self, events: &[(&Event, Fate)], now: Time) -> Result<Vec<Option<i64>>> {
        let mut insert = query_as(AssertSqlSafe(format!(
            "INSERT INTO events (key, place, thread, follows, body, heard_at, stage, verdict, reason, task)
             VALUES {} ON CONFLICT (key) DO NOTHING RETURNING key, seq",
            placeholders(events.len(), 10)
        )));
        for (event, fate) in events {
            insert = insert
                .bind(text(&event.key()))
                .bind(place_key(event))
                .bind(text(&event.address().thread_key()))
                .bind(event.follows().as_deref().map(text))
                .bind(serde_json::to_string(event)?)
                .bind(now.0)
                .bind(<&str>::from(fate.stage))
                .bind(fate.verdict.map(<&str>::from))
                .bind(text(&fate.reason))
                .bind(fate.task.as_ref().map(TaskId::as_str));
        }
        let mut new: HashMap<String, i64> = insert.fetch_all(self.conn()).await?.into_iter().collect();
        let seqs: Vec<_> = events.iter().map(|(event, _)| new.remove(&text(&event.key()))).collect();
        let stored = events.iter().zip(&seqs).filter(|(_, seq)| seq.is_some());
        let stored: Vec<_> = stored.map(|((event, fate), _)| (*event, fate)).collect();
        stored.iter().for_each(|(event, fate)| self.news.of_event(event.key(), None, fate));
        self.pass_on(&stored, now).await?;
        Ok(seqs)
    }

    /// Moves an event on. Does nothing, and says so, if it has left the stage at which it was read.
    pub async fn decide(&mut self, heard: &Heard, fate: &Fate, now: Time) -> Result<bool> {
        let moved = query(
            "UPDATE events SET stage = $1, verdict = $2, reason = $3, policy = $4, task = $5, report = $6,
             failures = 0, due_at = 0 WHERE seq = $7 AND stage = $8",
        )
        .bind(<&str>::from(fate.stage))
        .bind(fate.verdict.map(<&str>::from))
        .bind(text(&fate.reason))
        .bind(fate.policy.as_deref().map(text))
        .bind(fate.task.as_ref().map(TaskId::as_str))
        .bind(fate.report)
        .bind(heard.seq)
        .bind(<&str>::from(heard.fate.stage))
        .execute(self.conn())
        .await?
        .rows_affected()
            == 1;
        if moved {
            self.news.of_event(heard.event.key(), Some(&heard.fate), fate);
            self.pass_on(&[(&heard.event, fate)], now).await?;
        }
        Ok(moved)
    }

    async fn pass_on(&mut self, events: &[(&Event, &Fate)], now: Time) -> Result<()> {
        let (mut threads, mut tasks) = (BTreeSet::new(), BTreeSet::new());
        for (event, fate) in events {
            match (fate.stage, &fate.task) {
                (Stage::Complete, _) => self.enqueue(Queue::Complete, &event.key(), now).await?,
                (Stage::Router, _) => drop(threads.insert(event.address().thread_key())),
                (Stage::Worker, Some(task)) => {
                    self.subscribe(&event.anchor(), task).await?;
                    tasks.insert(task);
                }
                _ => {}
            }
        }
        for thread in threads {
            self.enqueue(Queue::Route, &thread, now).await?;
        }
        for task in tasks {
            self.wake(task, now).await?;
        }
        Ok(())
    }

    /// Subscribes a task to an anchor, and gives it what people and CI said there that no task has.
    pub async fn adopt(&mut self, anchor: &str, task: &TaskId, now: Time) -> Result<()> {
        const MOST_EARLIER: i64 = 20;
        self.subscribe(anchor, task).await?;
        let fate = Fate::delivered(task);
        for earlier in self
            .unclaimed(anchor, MOST_EARLIER)
            .await?
            .iter()
            .filter(|earlier| !earlier.event.bot || earlier.event.trust == Trust::Member)
        {
            self.decide(earlier, &fate, now).await?;
        }
        Ok(())
    }

    /// Replaces an event with its completed form, or with only its key once it is dropped.
    pub async fn rewrite(&mut self, heard: &Heard) -> Result<()> {
        let update = query("UPDATE events SET body = $1 WHERE seq = $2")
            .bind(serde_json::to_string(&heard.event)?)
            .bind(heard.seq);
        update.execute(self.conn()).await?;
        Ok(())
    }

    /// Leaves an event where it is after an outage, and returns when to try again.
    pub async fn postpone(&mut self, heard: &Heard, not_before: Time, now: Time) -> Result<Time> {
        let due_at = now.after_backoff(heard.failures + 1).max(not_before);
        query("UPDATE events SET failures = failures + 1, due_at = $1 WHERE seq = $2")
            .bind(due_at.0)
            .bind(heard.seq)
            .execute(self.conn())
            .await?;
        Ok(due_at)
    }
}

impl Db {
    /// Oldest first.
    pub async fn events(&mut self, after: i64, limit: i64) -> Result<Vec<Heard>> {
        let select =
            query("SELECT * FROM events WHERE seq > $1 ORDER BY seq LIMIT $2").bind(after).bind(limit);
        all(select.fetch_all(self.conn()).await?)
    }

    pub async fn event(&mut self, key: &str) -> Result<Option<Heard>> {
        Ok(all(query("SELECT * FROM events WHERE key = $1").bind(text(key)).fetch_all(self.conn()).await?)?
            .pop())
    }

    /// Steps from place to place in the index, so its cost does not grow with a backlog.
    pub async fn gatherings(&mut self, full_at: usize) -> Result<Vec<Gathering>> {
        let select = query_as(
            "WITH RECURSIVE places (name) AS (
                 SELECT MIN(place) FROM events WHERE stage = 'filter'
                 UNION ALL
                 SELECT (SELECT MIN(place) FROM events WHERE stage = 'filter' AND place > name)
                 FROM places WHERE name IS NOT NULL)
             SELECT oldest.place, oldest.heard_at, oldest.due_at, COALESCE(
                 (SELECT seq FROM events WHERE stage = 'filter' AND place = name ORDER BY seq LIMIT 1 OFFSET $1), 0)
             FROM places JOIN events AS oldest
             ON oldest.seq = (SELECT MIN(seq) FROM events WHERE stage = 'filter' AND place = name)
             ORDER BY oldest.seq",
        );
        let rows: Vec<(String, i64, i64, i64)> =
            select.bind(full_at as i64 - 1).fetch_all(self.conn()).await?;
        let gathering = |(place, since, due_at, last)| Gathering {
            place,
            full: last > 0,
            since: Time(since),
            due_at: Time(due_at),
        };
        Ok(rows.into_iter().map(gathering).collect())
    }

    pub async fn to_filter(&mut self, place: &str, limit: usize) -> Result<Vec<Heard>> {
        let select =
            query("SELECT * FROM events WHERE stage = 'filter' AND place = $1 ORDER BY seq LIMIT $2");
        all(select.bind(place).bind(limit as i64).fetch_all(self.conn()).await?)
    }

    /// The judged events just before `heard` in its place, oldest first.
    pub async fn before(&mut self, heard: &Heard, limit: i64) -> Result<Vec<Heard>> {
        let select = query(
            "SELECT * FROM events WHERE stage = 'done' AND place = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3",
        );
        let mut events = all(select
            .bind(place_key(&heard.event))
            .bind(heard.seq)
            .bind(limit)
            .fetch_all(self.conn())
            .await?)?;
        events.reverse();
        Ok(events)
    }

    /// The latest events at an anchor that no task has and no rule dropped, oldest first. What was said to
    /// Tomte stays with the router, since it may be an order.
    ///
    /// It scans the latest 20,000 events: an index would cost every webhook a scattered write.
    pub async fn unclaimed(&mut self, anchor: &str, limit: i64) -> Result<Vec<Heard>> {
        let select = query(
            "SELECT * FROM events WHERE seq > (SELECT MAX(seq) FROM events) - 20000 AND follows = $1 AND task IS NULL
             AND stage <> 'complete' AND (stage <> 'router' OR policy IS NOT NULL)
             AND (verdict IS NULL OR verdict IN ('ignored', 'observed', 'unavailable')) ORDER BY seq DESC LIMIT $2",
        );
        let mut events = all(select.bind(text(anchor)).bind(limit).fetch_all(self.conn()).await?)?;
        events.reverse();
        Ok(events)
    }

    /// Every event linked to a task, duplicates included.
    pub async fn events_of(&mut self, task: &TaskId) -> Result<Vec<Heard>> {
        all(query("SELECT * FROM events WHERE task = $1 ORDER BY seq")
            .bind(task.as_str())
            .fetch_all(self.conn())
            .await?)
    }

    pub async fn last_heard(&mut self, source: Source) -> Result<Option<Time>> {
        let select = query_scalar("SELECT heard_at FROM events WHERE key LIKE $1 ORDER BY seq DESC LIMIT 1");
        Ok(select.bind(format!("{source}:%")).fetch_optional(self.conn()).await?.map(Time))
    }

    pub async fn unread(&mut self, task: &TaskId) -> Result<Vec<Heard>> {
        let select = query("SELECT * FROM events WHERE task = $1 AND stage = 'worker' ORDER BY seq");
        all(select.bind(task.as_str()).fetch_all(self.conn()).await?)
    }
}

pub(crate) fn all(rows: Vec<AnyRow>) -> Result<Vec<Heard>> {
    rows.iter().map(heard).collect()
}

fn heard(row: &AnyRow) -> Result<Heard> {
    Ok(Heard {
        seq: row.try_get("seq")?,
        event: json(row, "body")?,
        fate: Fate {
            stage: required(row, "stage")?,
            verdict: word(row, "verdict")?,
            reason: row.try_get("reason")?,
            policy: row.try_get("policy")?,
            task: word(row, "task")?,
            report: row.try_get("report")?,
        },
        failures: row.try_get("failures")?,
        due_at: Time(row.try_get("due_at")?),
    })
}

//! The threads that tasks start.

use std::time::Duration;

use anyhow::Result;
use protocol::{Event, Fate, Notice, Source, Stage, TaskId, Time};
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use crate::{Db, Outgoing, Tx, notices, required, text};

/// With backoff, about four minutes. After that, replies no longer wait for their thread's name.
const MOST_TRIES_AWAITED: i64 = 8;
/// An answer in a direct chat often runs over several messages.
const ANSWER_RUNS_FOR: Duration = Duration::from_secs(300);
const MOST_WATCHED: i64 = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Started {
    /// The id of its first notice.
    pub notice: String,
    pub task: TaskId,
    /// What the task calls it.
    pub name: String,
    pub source: Source,
    pub place: String,
    /// As its events name it, once that is known.
    pub thread: Option<String>,
}

/// Where a message arrived.
#[derive(Clone, Debug, PartialEq)]
pub struct Landed {
    /// The message's address or id.
    pub detail: String,
    pub place: String,
    pub thread: String,
    /// A chat with one person, who may answer without quoting.
    pub direct: bool,
    /// By the source's clock.
    pub at: Time,
}

impl Tx {
    /// Makes ready for the replies to a task's notice, if it answers nobody.
    pub(crate) async fn insert_started(&mut self, notice: &Notice) -> Result<()> {
        let (Some(task), Some(contact)) = (&notice.task, &notice.contact) else { return Ok(()) };
        if let Some(first) = &contact.follows {
            query("UPDATE started SET answered_at = NULL WHERE notice = $1")
                .bind(first)
                .execute(self.conn())
                .await?;
            return Ok(());
        }
        let address = &notice.to.address;
        // Only a mail's thread is Tomte's to name.
        let thread = (address.source == Source::Mail).then_some(address.thread.as_str());
        let insert = query(
            "INSERT INTO started (notice, task, name, source, place, thread) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (notice) DO NOTHING",
        );
        let insert = insert.bind(&notice.id).bind(task.as_str()).bind(&address.thread);
        let insert = insert.bind(address.source.to_string()).bind(text(&address.place.to_lowercase()));
        insert.bind(thread).execute(self.conn()).await?;
        if thread.is_some() {
            self.subscribe(&address.thread_key(), task).await?;
        }
        Ok(())
    }

    /// Subscribes the notice's task to the thread that the notice began or followed up in.
    pub async fn land(&mut self, notice: &Notice, landed: &Landed) -> Result<()> {
        let (Some(task), address) = (&notice.task, &notice.to.address) else { return Ok(()) };
        let update = query(
            "UPDATE started SET place = $1, thread = $2, direct = $3, sent_at = $4, answered_at = NULL
             WHERE task = $5 AND name = $6",
        );
        let update = update.bind(text(&landed.place)).bind(text(&landed.thread));
        let update = update.bind(i64::from(landed.direct)).bind(landed.at.0);
        update.bind(task.as_str()).bind(&address.thread).execute(self.conn()).await?;
        self.subscribe(&format!("{}:{}", address.source, landed.thread), task).await
    }

    pub async fn note_answer(&mut self, started: &Started, at: Time) -> Result<()> {
        let update = query(
            "UPDATE started SET answered_at = $1 WHERE notice = $2 AND answered_at IS NULL AND sent_at <= $1",
        );
        update.bind(at.0).bind(&started.notice).execute(self.conn()).await?;
        Ok(())
    }

    pub async fn keep_early_reply(&mut self, event: &Event) -> Result<()> {
        let insert = query("INSERT INTO early_replies (event) VALUES ($1) ON CONFLICT (event) DO NOTHING");
        insert.bind(text(&event.key())).execute(self.conn()).await?;
        Ok(())
    }

    /// Has the events that no longer wait for a thread's name sorted again.
    pub async fn release_early_replies(&mut self, now: Time) -> Result<()> {
        let keys: Vec<String> =
            query_scalar("SELECT event FROM early_replies").fetch_all(self.conn()).await?;
        for key in keys {
            if let Some(heard) = self.event(&key).await?.filter(|heard| heard.fate.verdict.is_none()) {
                if self.is_starting_near(&heard.event).await? {
                    continue;
                }
                self.decide(&heard, &Fate::at(Stage::Complete), now).await?;
            }
            query("DELETE FROM early_replies WHERE event = $1").bind(&key).execute(self.conn()).await?;
        }
        Ok(())
    }
}

impl Db {
    pub async fn notice(&mut self, id: &str) -> Result<Option<Outgoing>> {
        let select = query("SELECT * FROM notices WHERE id = $1").bind(text(id));
        Ok(notices::all(select.fetch_all(self.conn()).await?)?.pop())
    }

    /// `name` is the task's or the source's.
    pub async fn started(&mut self, task: &TaskId, name: &str) -> Result<Option<Started>> {
        let select = query("SELECT * FROM started WHERE task = $1 AND (name = $2 OR thread = $2)");
        Ok(all(select.bind(task.as_str()).bind(text(name)).fetch_all(self.conn()).await?)?.pop())
    }

    /// Those of open tasks, the latest first.
    pub async fn started_at(&mut self, source: Source) -> Result<Vec<Started>> {
        let select = query(
            "SELECT started.* FROM started JOIN tasks ON tasks.id = task
             WHERE source = $1 AND thread IS NOT NULL AND state <> 'ended' ORDER BY sent_at DESC LIMIT $2",
        );
        all(select.bind(source.to_string()).bind(MOST_WATCHED).fetch_all(self.conn()).await?)
    }

    /// The latest thread of an open task that awaits an answer in the direct chat of this event.
    pub async fn awaiting(&mut self, event: &Event) -> Result<Option<Started>> {
        let select = query(
            "SELECT started.* FROM started JOIN tasks ON tasks.id = task
             WHERE source = $1 AND place = $2 AND direct = 1 AND state <> 'ended' AND sent_at <= $3
             AND (answered_at IS NULL OR answered_at > $4) ORDER BY sent_at DESC LIMIT 1",
        );
        let select = select.bind(event.source.to_string()).bind(text(&event.place));
        let select = select.bind(event.at.0).bind((event.at - ANSWER_RUNS_FOR).0);
        Ok(all(select.fetch_all(self.conn()).await?)?.pop())
    }

    /// Whether a first message to the event's place or author may have arrived, with its thread's name still unknown.
    pub async fn is_starting_near(&mut self, event: &Event) -> Result<bool> {
        let select = query(
            "SELECT notice FROM started JOIN notices ON notices.id = notice
             WHERE source = $1 AND place IN ($2, $3) AND thread IS NULL
             AND delivery = 'pending' AND unclear = 1 AND attempts <= $4 LIMIT 1",
        );
        let select = select.bind(event.source.to_string()).bind(text(&event.place.to_lowercase()));
        let select = select.bind(text(&event.author.to_lowercase())).bind(MOST_TRIES_AWAITED);
        Ok(select.fetch_optional(self.conn()).await?.is_some())
    }
}

fn all(rows: Vec<AnyRow>) -> Result<Vec<Started>> {
    let started = |row: &AnyRow| {
        Ok(Started {
            notice: row.try_get("notice")?,
            task: required(row, "task")?,
            name: row.try_get("name")?,
            source: required(row, "source")?,
            place: row.try_get("place")?,
            thread: row.try_get("thread")?,
        })
    };
    rows.iter().map(started).collect()
}

//! Memories: keeping, replacing and listing them.

mod forgetting;
mod prompts;
mod upkeep;

use anyhow::Result;
use protocol::TaskId;
use protocol::memory::{Kind, Memory};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_scalar};

pub use self::upkeep::Changed;
use crate::{Db, Tx, json, placeholders, text};

/// Their `kind` among the vectors.
pub const VECTORS: &str = "memory";
const COLUMNS: [&str; 13] = [
    "key",
    "revision",
    "edition",
    "weight",
    "id",
    "shelf",
    "kind",
    "audiences",
    "repo",
    "task",
    "reflection",
    "replaced_by",
    "body",
];
/// SQLite looks each parameter up in a list of them all.
const ROWS_AT_ONCE: usize = 25;

/// A memory, and which version of it this is.
#[derive(Clone, Debug)]
pub struct Kept {
    pub seq: i64,
    pub edition: i64,
    pub memory: Memory,
}

/// Which row of the same key a write may take.
#[derive(Clone, Copy)]
enum Over {
    Nothing,
    Forgotten,
    Remembered,
}

impl Tx {
    /// Says whether it was new; one that was forgotten is not. It supersedes those of `replaces` (ids)
    /// that [`Memory::may_replace`] allows.
    pub async fn remember(&mut self, memory: &Memory, replaces: &[String]) -> Result<bool> {
        if self.write_memories(std::slice::from_ref(memory), Over::Nothing).await? == 0 {
            return Ok(false);
        }
        for id in replaces {
            let older = self.memory(id).await?;
            if let Some(older) =
                older.filter(|older| older.replaced_by.is_none() && memory.may_replace(older))
            {
                self.revise_memory(&Memory { replaced_by: Some(memory.key()), ..older }).await?;
            }
        }
        Ok(true)
    }

    /// Rewrites the memory that has the same key, unless it is forgotten.
    pub async fn revise_memory(&mut self, memory: &Memory) -> Result<()> {
        self.drop_vector(VECTORS, &memory.key()).await?;
        self.write_memories(std::slice::from_ref(memory), Over::Remembered).await.map(drop)
    }

    /// Says how many were new. Their keys must differ. What the operator hands over comes back even if
    /// it was forgotten.
    pub async fn import_memories(&mut self, memories: &[Memory]) -> Result<u64> {
        self.write_memories(memories, Over::Forgotten).await
    }

    async fn write_memories(&mut self, memories: &[Memory], over: Over) -> Result<u64> {
        let condition = match over {
            Over::Nothing => "FALSE",
            Over::Forgotten => "memories.body IS NULL",
            Over::Remembered => "memories.body IS NOT NULL",
        };
        let updates = COLUMNS.map(|column| format!("{column} = excluded.{column}"))[1..].join(", ");
        let (mut revision, mut written) = (self.memory_revision().await?, 0);
        for rows in memories.chunks(ROWS_AT_ONCE) {
            let mut upsert = query(AssertSqlSafe(format!(
                "INSERT INTO memories ({}) VALUES {} ON CONFLICT (key) DO UPDATE SET {updates} WHERE {condition}",
                COLUMNS.join(", "),
                placeholders(rows.len(), COLUMNS.len())
            )));
            for memory in rows {
                revision += 1;
                let (audiences, repo) = memory.scope();
                upsert = upsert.bind(text(&memory.key())).bind(revision).bind(revision).bind(memory.weight());
                upsert = upsert.bind(text(&memory.id)).bind(shelf(memory)).bind(<&str>::from(memory.kind));
                upsert = upsert.bind(text(&audiences)).bind(text(&repo));
                let task = memory.task.as_ref().map(TaskId::as_str);
                for link in [task, memory.reflection.as_deref(), memory.replaced_by.as_deref()] {
                    upsert = upsert.bind(link.map(text));
                }
                upsert = upsert.bind(serde_json::to_string(memory)?);
            }
            written += upsert.execute(self.conn()).await?.rows_affected();
        }
        for memory in memories.iter().filter(|_| written > 0) {
            self.link_to_events(memory).await?;
        }
        Ok(written)
    }

    async fn link_to_events(&mut self, memory: &Memory) -> Result<()> {
        for event in &memory.events {
            query("INSERT INTO memory_events (event, memory) VALUES ($1, $2) ON CONFLICT DO NOTHING")
                .bind(text(event))
                .bind(text(&memory.key()))
                .execute(self.conn())
                .await?;
        }
        Ok(())
    }
}

impl Db {
    /// Rises with every change to any memory.
    pub async fn memory_revision(&mut self) -> Result<i64> {
        Ok(query_scalar("SELECT COALESCE(MAX(revision), 0) FROM memories").fetch_one(self.conn()).await?)
    }

    pub async fn memory(&mut self, key: &str) -> Result<Option<Memory>> {
        Ok(self.memories_where("key", key).await?.pop())
    }

    /// The one with this key, or else all that have it as their id.
    pub async fn memories_named(&mut self, name: &str) -> Result<Vec<Memory>> {
        match self.memory(name).await? {
            Some(memory) => Ok(vec![memory]),
            None => self.memories_where("id", name).await,
        }
    }

    pub async fn memories_left_by(&mut self, task: &TaskId) -> Result<Vec<Memory>> {
        self.memories_where("task", task.as_str()).await
    }

    async fn memories_where(&mut self, column: &'static str, value: &str) -> Result<Vec<Memory>> {
        let select =
            format!("SELECT body FROM memories WHERE {column} = $1 AND body IS NOT NULL ORDER BY seq");
        bodies(&query(AssertSqlSafe(select)).bind(text(value)).fetch_all(self.conn()).await?)
    }

    /// Oldest first.
    pub async fn memories(&mut self, after: i64, limit: i64) -> Result<Vec<Kept>> {
        let select =
            query("SELECT * FROM memories WHERE seq > $1 AND body IS NOT NULL ORDER BY seq LIMIT $2");
        select.bind(after).bind(limit).fetch_all(self.conn()).await?.iter().map(kept).collect()
    }

    /// Newest first.
    pub async fn latest_memories(
        &mut self,
        kind: Option<Kind>,
        before: i64,
        limit: i64,
    ) -> Result<Vec<Kept>> {
        let of_kind = kind.map_or("body IS NOT NULL".to_owned(), |kind| format!("kind = '{kind}'"));
        let select =
            format!("SELECT * FROM memories WHERE seq < $1 AND {of_kind} ORDER BY seq DESC LIMIT $2");
        let rows = query(AssertSqlSafe(select)).bind(before).bind(limit).fetch_all(self.conn()).await?;
        rows.iter().map(kept).collect()
    }

    /// In the order of `seqs`, without those that are forgotten.
    pub async fn memories_at(&mut self, seqs: &[i64]) -> Result<Vec<Kept>> {
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        let select = format!(
            "SELECT * FROM memories WHERE seq IN {} AND body IS NOT NULL",
            placeholders(1, seqs.len())
        );
        let select = seqs.iter().fold(query(AssertSqlSafe(select)), |select, seq| select.bind(*seq));
        let mut found = select.fetch_all(self.conn()).await?.iter().map(kept).collect::<Result<Vec<_>>>()?;
        found.sort_by_cached_key(|one| seqs.iter().position(|seq| *seq == one.seq));
        Ok(found)
    }
}

fn shelf(memory: &Memory) -> &'static str {
    match memory {
        Memory { replaced_by: Some(_), .. } => "replaced",
        Memory { stranger: true, .. } => "stranger",
        Memory { kind: Kind::Message, .. } => "message",
        _ => "current",
    }
}

fn kept(row: &AnyRow) -> Result<Kept> {
    Ok(Kept { seq: row.try_get("seq")?, edition: row.try_get("edition")?, memory: json(row, "body")? })
}

fn bodies(rows: &[AnyRow]) -> Result<Vec<Memory>> {
    rows.iter().map(|row| json(row, "body")).collect()
}

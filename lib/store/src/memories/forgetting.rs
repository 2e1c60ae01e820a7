//! Taking a memory out of every place that holds its words.

use anyhow::Result;
use protocol::memory::{LONGEST_SHOWN, Memory};
use protocol::text::one_line;
use sqlx::{AssertSqlSafe, query, query_scalar};

use super::{COLUMNS, VECTORS, bodies};
use crate::{Tx, text};

const FORGOTTEN: &str = "[forgotten]";
/// In bytes. Fewer may come again by chance.
const SHORTEST_REPEAT: usize = 12;

impl Tx {
    /// Says whether there was such a memory. The observations that it sums up, or that repeat it, go with it.
    ///
    /// A reflection has read all that it merged, so any of its sentences may hold the forgotten one. They all
    /// go, and its other observations come back, to be merged anew.
    pub async fn forget(&mut self, key: &str) -> Result<bool> {
        let (mut doomed, mut undone, mut found) = (vec![key.to_owned()], Vec::new(), false);
        while let Some(key) = doomed.pop() {
            let Some(memory) = self.memory(&key).await? else { continue };
            doomed.extend(self.repeats_of(&memory).await?);
            self.erase(&key).await?;
            found = true;
            doomed.extend(memory.merged_from);
            undone.extend(memory.replaced_by);
        }
        while let Some(reflection) = undone.pop() {
            // Otherwise a newer memory took its place, and that one stands.
            if !reflection.starts_with(Memory::REFLECTION) {
                continue;
            }
            for memory in self.memories_where("reflection", &reflection).await? {
                self.erase(&memory.key()).await?;
                undone.extend(memory.replaced_by);
            }
            for memory in self.memories_where("replaced_by", &reflection).await? {
                self.revise_memory(&Memory { replaced_by: None, ..memory }).await?;
            }
        }
        Ok(found)
    }

    /// For a message that its author took back.
    pub async fn forget_drawn_from(&mut self, event: &str) -> Result<()> {
        let select = query_scalar("SELECT memory FROM memory_events WHERE event = $1").bind(text(event));
        let keys: Vec<String> = select.fetch_all(self.conn()).await?;
        for key in keys {
            self.forget(&key).await?;
        }
        Ok(())
    }

    /// The keys of those observations of the tasks that were shown it which hold its very words.
    async fn repeats_of(&mut self, memory: &Memory) -> Result<Vec<String>> {
        let words = one_line(&memory.text, LONGEST_SHOWN).to_lowercase();
        let words = words.trim_matches(|c: char| !c.is_alphanumeric());
        if words.len() < SHORTEST_REPEAT {
            return Ok(Vec::new());
        }
        let select = query(
            "SELECT body FROM memories WHERE task IN (SELECT task FROM memory_uses WHERE memory = $1)
             AND kind = 'observation'",
        );
        let left = bodies(&select.bind(text(&memory.key())).fetch_all(self.conn()).await?)?;
        let repeats = |later: &&Memory| later.text.to_lowercase().contains(words);
        Ok(left.iter().filter(repeats).map(Memory::key).collect())
    }

    async fn erase(&mut self, key: &str) -> Result<()> {
        let (key, revision) = (text(key), self.memory_revision().await? + 1);
        let emptied = COLUMNS.map(|column| format!("{column} = NULL"))[4..].join(", ");
        let update =
            format!("UPDATE memories SET revision = $1, edition = $1, weight = 0, {emptied} WHERE key = $2");
        query(AssertSqlSafe(update)).bind(revision).bind(&key).execute(self.conn()).await?;
        self.drop_vector(VECTORS, &key).await?;
        self.erase_from_journals(&key).await?;
        for statement in [
            "UPDATE memory_uses SET line = NULL WHERE memory = $1",
            "DELETE FROM memory_events WHERE memory = $1",
        ] {
            query(statement).bind(&key).execute(self.conn()).await?;
        }
        Ok(())
    }

    async fn erase_from_journals(&mut self, key: &str) -> Result<()> {
        let select =
            query_scalar("SELECT DISTINCT line FROM memory_uses WHERE memory = $1 AND line IS NOT NULL");
        let mut lines: Vec<String> = select.bind(key).fetch_all(self.conn()).await?;
        // The longest first, since one wording may begin with another.
        lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        for line in lines {
            let quoted = serde_json::to_string(&line)?;
            query(
                "UPDATE steps SET body = REPLACE(body, $1, $2)
                 WHERE task IN (SELECT task FROM memory_uses WHERE memory = $3) AND body <> REPLACE(body, $1, $2)",
            )
            .bind(&quoted[1..quoted.len() - 1])
            .bind(FORGOTTEN)
            .bind(key)
            .execute(self.conn())
            .await?;
        }
        Ok(())
    }
}

//! Which memories go into a prompt, and which have.

use anyhow::Result;
use protocol::TaskId;
use protocol::memory::{Kind, Memory, Readers};
use sqlx::{AssertSqlSafe, query};

use super::bodies;
use crate::{Db, Tx, text};

/// In bytes of a pack. Instructions have room of their own, so that nothing else crowds one out.
const ROOM_FOR_INSTRUCTIONS: usize = 4000;
const ROOM_FOR_OTHERS: usize = 1500;
/// More than fit.
const MOST_WEIGHED: i64 = 200;

impl Db {
    /// The few that matter most to `readers`.
    pub async fn memory_pack(&mut self, readers: &Readers) -> Result<Vec<Memory>> {
        let rest = format!("ORDER BY weight DESC, seq DESC LIMIT {MOST_WEIGHED}");
        let mut pack = self.seen_by(readers, "shelf = 'current'", &rest).await?;
        let (mut instructions, mut others) = (ROOM_FOR_INSTRUCTIONS, ROOM_FOR_OTHERS);
        pack.retain(|memory| {
            let room = if memory.kind == Kind::Instruction { &mut instructions } else { &mut others };
            room.checked_sub(memory.line().len()).map(|left| *room = left).is_some()
        });
        Ok(pack)
    }

    pub async fn has_memories(&mut self, readers: &Readers) -> Result<bool> {
        Ok(!self.seen_by(readers, "shelf IN ('current', 'message')", "LIMIT 1").await?.is_empty())
    }

    async fn seen_by(&mut self, readers: &Readers, shelves: &str, rest: &str) -> Result<Vec<Memory>> {
        let (audiences, repos) = (readers.audiences_seen(), readers.repos_seen());
        let marks: Vec<_> = (1..=audiences.len() + repos.len()).map(|n| format!("${n}")).collect();
        let (first, second) = marks.split_at(audiences.len());
        let select = query(AssertSqlSafe(format!(
            "SELECT body FROM memories WHERE {shelves} AND audiences IN ({}) AND repo IN ({}) {rest}",
            first.join(", "),
            second.join(", ")
        )));
        let select = audiences.iter().chain(&repos).fold(select, |select, value| select.bind(text(value)));
        bodies(&select.fetch_all(self.conn()).await?)
    }

    pub async fn memories_shown_to(&mut self, task: &TaskId) -> Result<Vec<Memory>> {
        let select = query(
            "SELECT body FROM memories WHERE body IS NOT NULL AND key IN (SELECT memory FROM memory_uses WHERE task = $1)",
        );
        bodies(&select.bind(task.as_str()).fetch_all(self.conn()).await?)
    }

    /// Whether a memory has been taken out of the task's journal since [`Tx::note_journal_read`].
    pub async fn journal_lost_a_memory(&mut self, task: &TaskId) -> Result<bool> {
        let select = query("SELECT memory FROM memory_uses WHERE task = $1 AND line IS NULL LIMIT 1");
        Ok(select.bind(task.as_str()).fetch_optional(self.conn()).await?.is_some())
    }
}

impl Tx {
    /// Notes that the task is shown their [lines](Memory::line), and leaves out any that has just been forgotten.
    pub async fn show_memories(&mut self, task: &TaskId, memories: Vec<Memory>) -> Result<Vec<Memory>> {
        let mut shown = Vec::new();
        for memory in memories {
            if self.memory(&memory.key()).await?.is_none() {
                continue;
            }
            let insert = query(
                "INSERT INTO memory_uses (task, memory, line) SELECT $1, $2, $3
                 WHERE NOT EXISTS (SELECT 1 FROM memory_uses WHERE task = $1 AND memory = $2 AND line = $3)",
            );
            insert.bind(task.as_str()).bind(memory.key()).bind(memory.line()).execute(self.conn()).await?;
            shown.push(memory);
        }
        Ok(shown)
    }

    pub async fn note_journal_read(&mut self, task: &TaskId) -> Result<()> {
        let delete = query("DELETE FROM memory_uses WHERE task = $1 AND line IS NULL");
        delete.bind(task.as_str()).execute(self.conn()).await?;
        Ok(())
    }
}

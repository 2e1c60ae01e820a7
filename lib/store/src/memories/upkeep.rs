//! What indexing, embedding and reflection need.

use std::time::Duration;

use anyhow::Result;
use protocol::Time;
use sqlx::{Row, query, query_as};

use super::{Kept, VECTORS, kept};
use crate::vectors::Vector;
use crate::{Db, Tx};

/// The latest state of a memory that has changed.
pub struct Changed {
    pub seq: i64,
    pub revision: i64,
    /// Nothing, if it is forgotten or replaced.
    pub kept: Option<Kept>,
}

impl Db {
    /// In the order of their revisions.
    pub async fn changed_memories(&mut self, after: i64, limit: i64) -> Result<Vec<Changed>> {
        let select = query(
            "SELECT seq, revision, edition, shelf, body FROM memories WHERE revision > $1 ORDER BY revision LIMIT $2",
        );
        let changed = |row: &sqlx::any::AnyRow| {
            let shelf: Option<String> = row.try_get("shelf")?;
            let kept = shelf.filter(|shelf| shelf != "replaced").map(|_| kept(row)).transpose()?;
            Ok(Changed { seq: row.try_get("seq")?, revision: row.try_get("revision")?, kept })
        };
        let rows = select.bind(after).bind(limit).fetch_all(self.conn()).await?;
        rows.iter().map(changed).collect()
    }

    /// Those changed since the revision `after` that `model` has not embedded, each with its revision.
    pub async fn unembedded_memories(
        &mut self,
        model: &str,
        after: i64,
        limit: i64,
    ) -> Result<Vec<(i64, Kept)>> {
        let select = query(
            "SELECT seq, revision, edition, body FROM memories WHERE revision > $1 AND shelf <> 'replaced'
             AND NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.kind = $2 AND vectors.id = memories.key AND model = $3)
             ORDER BY revision LIMIT $4",
        );
        let rows = select.bind(after).bind(VECTORS).bind(model).bind(limit).fetch_all(self.conn()).await?;
        rows.iter().map(|row| Ok((row.try_get("revision")?, kept(row)?))).collect()
    }

    /// The scopes in which members' tasks have left more than `most` observations.
    pub async fn crowded_scopes(&mut self, most: i64) -> Result<Vec<(String, String)>> {
        let select = query_as(
            "SELECT audiences, repo FROM memories WHERE shelf = 'current' AND kind = 'observation'
             GROUP BY audiences, repo HAVING COUNT(*) > $1",
        );
        Ok(select.bind(most).fetch_all(self.conn()).await?)
    }

    /// Those that matter least first.
    pub async fn observations(
        &mut self,
        (audiences, repo): &(String, String),
        limit: i64,
    ) -> Result<Vec<Kept>> {
        let select = query(
            "SELECT * FROM memories WHERE shelf = 'current' AND audiences = $1 AND repo = $2 AND kind = 'observation'
             ORDER BY weight, seq LIMIT $3",
        );
        select.bind(audiences).bind(repo).bind(limit).fetch_all(self.conn()).await?.iter().map(kept).collect()
    }

    /// Whether someone other than `holder` has this chore.
    pub async fn is_chore_taken(&mut self, chore: &str, holder: &str, now: Time) -> Result<bool> {
        let claim = self.bookmark(chore).await?.and_then(|claim| serde_json::from_str(&claim).ok());
        Ok(claim.is_some_and(|(other, from, until): (String, Time, Time)| {
            // A clock that was set back must not lengthen a claim.
            other != holder && (from - Duration::from_secs(60)..until).contains(&now)
        }))
    }
}

impl Tx {
    /// So that one process pays for what all need. Says whether `holder` has the chore for `span`; zero gives it up.
    pub async fn take_chore(&mut self, chore: &str, holder: &str, span: Duration, now: Time) -> Result<bool> {
        if self.is_chore_taken(chore, holder, now).await? {
            return Ok(false);
        }
        self.set_bookmark(chore, &serde_json::to_string(&(holder, now, now + span))?).await.map(|()| true)
    }

    /// Keeps none for a memory that has been changed or forgotten meanwhile.
    pub async fn keep_memory_vectors(&mut self, model: &str, embedded: &[(Kept, Vector)]) -> Result<()> {
        let mut revision = self.memory_revision().await?;
        for (kept, vector) in embedded {
            revision += 1;
            let update = query("UPDATE memories SET revision = $1 WHERE seq = $2 AND edition = $3");
            let updated =
                update.bind(revision).bind(kept.seq).bind(kept.edition).execute(self.conn()).await?;
            if updated.rows_affected() == 1 {
                self.keep_vector(VECTORS, &kept.memory.key(), model, vector).await?;
            }
        }
        Ok(())
    }
}

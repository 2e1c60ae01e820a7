//! The versions of each policy, and what trying one needs of the record.

use std::collections::HashMap;

use anyhow::Result;
use protocol::{Heard, Time};
use serde::Serialize;
use sqlx::{query, query_as};

use crate::{Db, Tx, text};

/// Without `version` and `text`, the file was deleted.
#[derive(Debug, PartialEq, Serialize)]
pub struct PolicyVersion {
    pub name: String,
    pub version: Option<String>,
    pub text: Option<String>,
    pub at: Time,
}

impl Tx {
    pub async fn insert_policy_version(&mut self, new: &PolicyVersion) -> Result<()> {
        query("INSERT INTO policy_versions (name, version, text, at) VALUES ($1, $2, $3, $4)")
            .bind(text(&new.name))
            .bind(new.version.as_deref())
            .bind(new.text.as_deref().map(text))
            .bind(new.at.0)
            .execute(self.conn())
            .await?;
        Ok(())
    }
}

impl Db {
    /// The latest text of each policy that has not been deleted, by name.
    pub async fn policy_texts(&mut self) -> Result<HashMap<String, String>> {
        let select = query_as(
            "SELECT name, text FROM policy_versions
             WHERE text IS NOT NULL AND seq IN (SELECT MAX(seq) FROM policy_versions GROUP BY name)",
        );
        Ok(select.fetch_all(self.conn()).await?.into_iter().collect())
    }

    /// Oldest first.
    pub async fn policy_versions(&mut self, name: &str) -> Result<Vec<PolicyVersion>> {
        let select =
            query_as("SELECT name, version, text, at FROM policy_versions WHERE name = $1 ORDER BY seq");
        let rows = select.bind(text(name)).fetch_all(self.conn()).await?.into_iter();
        Ok(rows
            .map(|(name, version, text, at)| PolicyVersion { name, version, text, at: Time(at) })
            .collect())
    }

    /// Oldest first. It scans the table: an index would cost every webhook a write, for a rare command.
    pub async fn heard_since(&mut self, since: Time, limit: usize) -> Result<Vec<Heard>> {
        let select = query("SELECT * FROM events WHERE heard_at >= $1 ORDER BY seq LIMIT $2");
        crate::events::all(select.bind(since.0).bind(limit as i64).fetch_all(self.conn()).await?)
    }
}

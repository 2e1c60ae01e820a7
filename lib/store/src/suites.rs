//! What proofs remember of a repository's suites.

use std::time::Duration;

use anyhow::Result;
use protocol::Time;
use sqlx::{Row, query};

use crate::{Db, Tx, text};

const BASELINE_LASTS: Duration = Duration::from_secs(86_400);
const MOST_BASELINES: i64 = 100;
const LARGEST_BASELINE: usize = 8 << 20;
const FLAKE_LASTS: Duration = Duration::from_secs(14 * 86_400);
/// PostgreSQL cannot index much more.
const LONGEST_TEST: usize = 1000;

/// A test that both passed and failed on a base.
pub struct Flake {
    pub suite: String,
    pub test: String,
}

impl Tx {
    pub async fn keep_baseline(&mut self, key: &str, body: &str, now: Time) -> Result<()> {
        if body.len() > LARGEST_BASELINE {
            return Ok(());
        }
        let upsert = query(
            "INSERT INTO baselines (id, body, kept_at) VALUES ($1, $2, $3)
             ON CONFLICT (id) DO UPDATE SET body = $2, kept_at = $3",
        );
        upsert.bind(key).bind(body).bind(now.0).execute(self.conn()).await?;
        let prune = query(
            "DELETE FROM baselines
             WHERE kept_at <= $1 OR id NOT IN (SELECT id FROM baselines ORDER BY kept_at DESC LIMIT $2)",
        );
        prune.bind((now - BASELINE_LASTS).0).bind(MOST_BASELINES).execute(self.conn()).await?;
        Ok(())
    }

    pub async fn keep_flakes(&mut self, repo: &str, suite: &str, tests: &[String], now: Time) -> Result<()> {
        query("DELETE FROM flakes WHERE seen_at <= $1")
            .bind((now - FLAKE_LASTS).0)
            .execute(self.conn())
            .await?;
        for test in tests.iter().filter(|test| test.len() <= LONGEST_TEST) {
            let upsert = query(
                "INSERT INTO flakes (repo, suite, test, seen_at) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (repo, suite, test) DO UPDATE SET seen_at = $4",
            );
            upsert
                .bind(repo.to_lowercase())
                .bind(suite)
                .bind(text(test))
                .bind(now.0)
                .execute(self.conn())
                .await?;
        }
        Ok(())
    }
}

impl Db {
    pub async fn baseline(&mut self, key: &str, now: Time) -> Result<Option<String>> {
        let select = query("SELECT body FROM baselines WHERE id = $1 AND kept_at > $2");
        let row = select.bind(key).bind((now - BASELINE_LASTS).0).fetch_optional(self.conn()).await?;
        Ok(row.map(|row| row.try_get("body")).transpose()?)
    }

    pub async fn flakes(&mut self, repo: &str, now: Time) -> Result<Vec<Flake>> {
        let select = query("SELECT suite, test FROM flakes WHERE repo = $1 AND seen_at > $2");
        let rows =
            select.bind(repo.to_lowercase()).bind((now - FLAKE_LASTS).0).fetch_all(self.conn()).await?;
        rows.iter()
            .map(|row| Ok(Flake { suite: row.try_get("suite")?, test: row.try_get("test")? }))
            .collect()
    }
}

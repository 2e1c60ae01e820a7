//! What each transaction changed: numbered for those who follow, and counted for the overview.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use protocol::{Fate, Stage, TaskId, Time, Update};
use sqlx::{AssertSqlSafe, Row, query, query_as, query_scalar};

use crate::{Db, Tx, json, placeholders, required, word};

const HOUR: i64 = 3_600_000;
pub const HEARD: &str = "heard";
pub const MATCHED: &str = "matched";
/// A message that nobody asked for, or a question.
pub const INTERRUPTION: &str = "interruption";

/// Gathered until the commit, so that a transaction writes them once.
#[derive(Default)]
pub(crate) struct News {
    pub updates: Vec<Update>,
    pub tasks: BTreeSet<TaskId>,
    tallies: BTreeMap<&'static str, i64>,
}

impl News {
    pub fn count(&mut self, name: &'static str) {
        *self.tallies.entry(name).or_default() += 1;
    }

    /// `before` is absent for a new event.
    pub fn of_event(&mut self, key: String, before: Option<&Fate>, fate: &Fate) {
        let settled =
            |fate: &Fate| fate.verdict.filter(|_| matches!(fate.stage, Stage::Worker | Stage::Done));
        let (earlier, verdict) = (before.and_then(settled), settled(fate));
        if fate.policy.is_some() && before.is_none_or(|before| before.policy.is_none()) {
            self.count(MATCHED);
        }
        verdict.filter(|_| earlier.is_none()).into_iter().for_each(|verdict| self.count(verdict.into()));
        if before.is_none() {
            self.count(HEARD);
            self.updates.push(Update::Event { key, verdict });
        } else if let Some(verdict) = verdict.filter(|_| verdict != earlier) {
            self.updates.push(Update::Verdict {
                key,
                verdict,
                policy: fate.policy.clone(),
                task: fate.task.clone(),
            });
        }
    }
}

impl Tx {
    /// Says whether there were any updates.
    pub(crate) async fn write_news(&mut self, now: Time) -> Result<bool> {
        let News { mut updates, tasks, tallies } = std::mem::take(&mut self.news);
        for id in tasks {
            let select = query("SELECT state, outcome FROM tasks WHERE id = $1").bind(id.as_str());
            if let Some(row) = select.fetch_optional(self.conn()).await? {
                updates.push(Update::Task {
                    id,
                    state: required(&row, "state")?,
                    outcome: word(&row, "outcome")?,
                });
            }
        }
        if !tallies.is_empty() {
            let upsert = query(AssertSqlSafe(format!(
                "INSERT INTO tallies (hour, name, count) VALUES {}
                 ON CONFLICT (hour, name) DO UPDATE SET count = tallies.count + excluded.count",
                placeholders(tallies.len(), 3)
            )));
            let bound = tallies.into_iter().fold(upsert, |upsert, (name, count)| {
                upsert.bind(now.0 - now.0 % HOUR).bind(name).bind(count)
            });
            bound.execute(self.conn()).await?;
        }
        if !updates.is_empty() {
            query(
                "INSERT INTO updates (seq, body, at) SELECT COALESCE(MAX(seq), 0) + $1, $2, $3 FROM updates",
            )
            .bind(updates.len() as i64)
            .bind(serde_json::to_string(&updates)?)
            .bind(now.0)
            .execute(self.conn())
            .await?;
        }
        Ok(!updates.is_empty())
    }
}

impl Db {
    pub async fn last_update(&mut self) -> Result<i64> {
        Ok(query_scalar("SELECT COALESCE(MAX(seq), 0) FROM updates").fetch_one(self.conn()).await?)
    }

    /// The next few, each with its number. The first is not `after + 1` if that is no longer kept.
    pub async fn updates(&mut self, after: i64) -> Result<Vec<(i64, Time, Update)>> {
        let rows = query("SELECT * FROM updates WHERE seq > $1 ORDER BY seq LIMIT 20")
            .bind(after)
            .fetch_all(self.conn())
            .await?;
        let mut numbered = Vec::new();
        for row in rows {
            let (last, at, updates): (i64, _, Vec<Update>) =
                (row.try_get("seq")?, Time(row.try_get("at")?), json(&row, "body")?);
            let numbers = last + 1 - updates.len() as i64..;
            numbered.extend(
                numbers.zip(updates).filter(|(seq, _)| *seq > after).map(|(seq, update)| (seq, at, update)),
            );
        }
        Ok(numbered)
    }

    /// By name: [`HEARD`], [`MATCHED`], [`INTERRUPTION`] and each verdict.
    pub async fn tallies(&mut self, since: Time) -> Result<BTreeMap<String, i64>> {
        let select =
            query_as("SELECT name, CAST(SUM(count) AS BIGINT) FROM tallies WHERE hour > $1 GROUP BY name");
        Ok(select.bind(since.0 - HOUR).fetch_all(self.conn()).await?.into_iter().collect())
    }
}

use anyhow::Result;
use protocol::{TaskId, Time};
use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use crate::{Db, Tx, text};

/// One request to a model, whether or not it was answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub role: String,
    pub model: String,
    pub task: Option<TaskId>,
    /// Includes `cached`.
    pub input: u64,
    pub cached: u64,
    /// Includes thinking.
    pub output: u64,
    /// The provider gave no figures, so these come from the bytes.
    pub estimated: bool,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Spent {
    pub calls: u64,
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Spent {
    pub fn tokens(&self) -> u64 {
        self.input + self.output
    }
}

macro_rules! totals {
    ($condition:literal) => {
        concat!(
            "SELECT COUNT(*) AS calls, CAST(COALESCE(SUM(input), 0) AS BIGINT) AS input,
             CAST(COALESCE(SUM(cached), 0) AS BIGINT) AS cached, CAST(COALESCE(SUM(output), 0) AS BIGINT) AS output
             FROM usage WHERE ",
            $condition
        )
    };
}

impl Tx {
    pub async fn record_usage(&mut self, usage: &Usage, now: Time) -> Result<()> {
        query(
            "INSERT INTO usage (role, model, task, input, cached, output, estimated, failed, at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        )
        .bind(&usage.role)
        .bind(text(&usage.model))
        .bind(usage.task.as_ref().map(TaskId::as_str))
        .bind(usage.input as i64)
        .bind(usage.cached as i64)
        .bind(usage.output as i64)
        .bind(i64::from(usage.estimated))
        .bind(i64::from(usage.failed))
        .bind(now.0)
        .execute(self.conn())
        .await?;
        Ok(())
    }
}

impl Db {
    pub async fn spent_by(&mut self, task: &TaskId) -> Result<Spent> {
        spent(&query(totals!("task = $1")).bind(task.as_str()).fetch_one(self.conn()).await?)
    }

    /// By these roles: on all tasks since then, and on one task ever.
    pub async fn spent_in_roles(
        &mut self,
        [a, b]: [&str; 2],
        task: &TaskId,
        since: Time,
    ) -> Result<(Spent, Spent)> {
        let recent = query(totals!("role IN ($1, $2) AND at >= $3")).bind(a).bind(b).bind(since.0);
        let recent = spent(&recent.fetch_one(self.conn()).await?)?;
        let on_task = query(totals!("role IN ($1, $2) AND task = $3")).bind(a).bind(b).bind(task.as_str());
        Ok((recent, spent(&on_task.fetch_one(self.conn()).await?)?))
    }

    pub async fn spent_since(&mut self, since: Time) -> Result<Spent> {
        spent(&query(totals!("at >= $1")).bind(since.0).fetch_one(self.conn()).await?)
    }
}

fn spent(row: &AnyRow) -> Result<Spent> {
    let count = |column| row.try_get::<i64, _>(column).map(i64::unsigned_abs);
    Ok(Spent {
        calls: count("calls")?,
        input: count("input")?,
        cached: count("cached")?,
        output: count("output")?,
    })
}

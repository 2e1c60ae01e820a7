//! Every request to a model, and running totals by day and by task.

use anyhow::Result;
use protocol::{Money, TaskId, Time};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query};

use crate::{Db, Tx, placeholders, text};

pub const DAY: std::time::Duration = std::time::Duration::from_secs(86_400);
const TOTALS: [&str; 6] = ["calls", "input", "cached", "output", "cost", "unpriced"];

/// One request to a model, whether or not it was answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub role: String,
    pub model: String,
    pub task: Option<TaskId>,
    /// The one that started the task.
    pub policy: Option<String>,
    /// Includes `cached`.
    pub input: u64,
    pub cached: u64,
    /// Includes thinking.
    pub output: u64,
    /// None if the model has no price.
    pub cost: Option<Money>,
    /// The provider gave no figures, so these come from the bytes.
    pub estimated: bool,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(into = "Totals")]
pub struct Spent {
    pub calls: u64,
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    /// Of the calls that had a price.
    pub known_cost: Money,
    pub unpriced_calls: u64,
}

/// What one role spent on one model for one policy, or for none, on one day.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spending {
    pub day: Time,
    pub role: String,
    pub model: String,
    pub policy: Option<String>,
    pub spent: Spent,
}

/// The start of the day in UTC.
pub fn midnight(now: Time) -> Time {
    Time(now.0 - now.0.rem_euclid(DAY.as_millis() as i64))
}

impl Spent {
    pub fn tokens(&self) -> u64 {
        self.input + self.output
    }

    /// Unknown if any call had no price.
    pub fn cost(&self) -> Option<Money> {
        (self.unpriced_calls == 0).then_some(self.known_cost)
    }

    /// In the order of [`TOTALS`].
    fn totals(&self) -> [u64; 6] {
        [self.calls, self.input, self.cached, self.output, self.known_cost.0, self.unpriced_calls]
    }

    fn of([calls, input, cached, output, cost, unpriced_calls]: [u64; 6]) -> Self {
        Self { calls, input, cached, output, known_cost: Money(cost), unpriced_calls }
    }
}

impl From<&Usage> for Spent {
    fn from(&Usage { input, cached, output, cost, .. }: &Usage) -> Self {
        Self::of([1, input, cached, output, cost.unwrap_or_default().0, cost.is_none().into()])
    }
}

impl std::ops::Add for Spent {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::of(std::array::from_fn(|n| self.totals()[n].saturating_add(other.totals()[n])))
    }
}

impl std::iter::Sum for Spent {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, spent| sum + spent)
    }
}

/// As the API gives it.
#[derive(Serialize, JsonSchema)]
pub struct Totals {
    calls: u64,
    input: u64,
    cached: u64,
    output: u64,
    /// Null unless every call had a price.
    cost: Option<Money>,
    /// The part that is known, if the whole is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_at_least: Option<Money>,
}

impl From<Spent> for Totals {
    fn from(spent @ Spent { calls, input, cached, output, known_cost, .. }: Spent) -> Self {
        let cost_at_least = (spent.cost().is_none() && known_cost > Money(0)).then_some(known_cost);
        Self { calls, input, cached, output, cost: spent.cost(), cost_at_least }
    }
}

impl Tx {
    pub async fn record_usage(&mut self, usage: &Usage, now: Time) -> Result<()> {
        query(
            "INSERT INTO usage (role, model, task, input, cached, output, estimated, failed, at, cost)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, NULLIF($10, -1))",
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
        .bind(usage.cost.map_or(-1, |cost| cost.0 as i64))
        .execute(self.conn())
        .await?;
        let totals = Spent::from(usage).totals().map(|total| total as i64);
        let add_to =
            |table, key: &[&str]| totals.into_iter().fold(query(adding(table, key)), |add, n| add.bind(n));
        add_to("daily_spending", &["day", "role", "model", "policy"])
            .bind(midnight(now).0)
            .bind(&usage.role)
            .bind(text(&usage.model))
            .bind(text(usage.policy.as_deref().unwrap_or_default()))
            .execute(self.conn())
            .await?;
        if let Some(task) = &usage.task {
            add_to("task_spending", &["task"]).bind(task.as_str()).execute(self.conn()).await?;
        }
        Ok(())
    }
}

/// Adds to one row of totals. It takes the totals, then the key.
fn adding(table: &str, key: &[&str]) -> AssertSqlSafe<String> {
    let sums = TOTALS.map(|total| format!("{total} = {table}.{total} + excluded.{total}")).join(", ");
    let (values, totals, key) =
        (placeholders(1, TOTALS.len() + key.len()), TOTALS.join(", "), key.join(", "));
    AssertSqlSafe(format!(
        "INSERT INTO {table} ({totals}, {key}) VALUES {values} ON CONFLICT ({key}) DO UPDATE SET {sums}"
    ))
}

macro_rules! totals {
    ($condition:literal) => {
        concat!(
            "SELECT COUNT(*) AS calls, CAST(COALESCE(SUM(input), 0) AS BIGINT) AS input,
             CAST(COALESCE(SUM(cached), 0) AS BIGINT) AS cached, CAST(COALESCE(SUM(output), 0) AS BIGINT) AS output,
             CAST(COALESCE(SUM(cost), 0) AS BIGINT) AS cost, COUNT(*) - COUNT(cost) AS unpriced
             FROM usage WHERE ",
            $condition
        )
    };
}

impl Db {
    pub async fn spent_by(&mut self, task: &TaskId) -> Result<Spent> {
        let select = query("SELECT * FROM task_spending WHERE task = $1").bind(task.as_str());
        select.fetch_optional(self.conn()).await?.as_ref().map_or(Ok(Spent::default()), spent)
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

    /// On the days of `first` and `last`, and those between.
    pub async fn spending(&mut self, first: Time, last: Time) -> Result<Vec<Spending>> {
        let select = query("SELECT * FROM daily_spending WHERE day >= $1 AND day <= $2");
        let spending = |row: &AnyRow| {
            Ok(Spending {
                day: Time(row.try_get("day")?),
                role: row.try_get("role")?,
                model: row.try_get("model")?,
                policy: Some(row.try_get::<String, _>("policy")?).filter(|name| !name.is_empty()),
                spent: spent(row)?,
            })
        };
        select
            .bind(midnight(first).0)
            .bind(last.0)
            .fetch_all(self.conn())
            .await?
            .iter()
            .map(spending)
            .collect()
    }
}

fn spent(row: &AnyRow) -> Result<Spent> {
    let mut totals = [0; 6];
    for (total, column) in totals.iter_mut().zip(TOTALS) {
        *total = row.try_get::<i64, _>(column)?.unsigned_abs();
    }
    Ok(Spent::of(totals))
}

//! Tomte's own faults, and the signs of them that the record holds.

use anyhow::Result;
use protocol::{Heard, Time};
use serde::{Deserialize, Serialize};
use sqlx::{query, query_as, query_scalar};

use crate::{Db, Tx, json, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alert {
    /// What is at fault, as in `connector:github`.
    pub subject: String,
    pub text: String,
    pub since: Time,
    /// It has outlasted a hiccup, and is not yet over.
    pub open: bool,
    /// Since when it has shown no sign.
    pub calm_since: Option<Time>,
    /// The last that an approver heard of it was that it is open.
    pub said: bool,
    /// The same for the webhook.
    pub posted: bool,
}

/// A model's failed calls since its last answer.
#[derive(Clone, Debug, PartialEq)]
pub struct FailingModel {
    pub name: String,
    pub calls: i64,
    pub first: Time,
    pub last: Time,
}

impl Tx {
    pub async fn replace_alerts(&mut self, alerts: &[Alert]) -> Result<()> {
        query("DELETE FROM alerts").execute(self.conn()).await?;
        for alert in alerts {
            let insert = query("INSERT INTO alerts (subject, body) VALUES ($1, $2)");
            insert
                .bind(text(&alert.subject))
                .bind(serde_json::to_string(alert)?)
                .execute(self.conn())
                .await?;
        }
        Ok(())
    }
}

impl Db {
    pub async fn alerts(&mut self) -> Result<Vec<Alert>> {
        let rows = query("SELECT body FROM alerts ORDER BY subject").fetch_all(self.conn()).await?;
        rows.iter().map(|row| json(row, "body")).collect()
    }

    pub async fn failing_models(&mut self, since: Time) -> Result<Vec<FailingModel>> {
        let select = query_as(
            "SELECT model, COUNT(*), MIN(at), MAX(at) FROM usage AS tried WHERE failed = 1 AND at >= $1
             AND NOT EXISTS (SELECT 1 FROM usage WHERE failed = 0 AND model = tried.model AND at >= tried.at)
             GROUP BY model",
        );
        let rows = select.bind(since.0).fetch_all(self.conn()).await?.into_iter();
        let model =
            |(name, calls, first, last)| FailingModel { name, calls, first: Time(first), last: Time(last) };
        Ok(rows.map(model).collect())
    }

    /// Whether the filter or the router has put off a message though no model call has failed since it
    /// came. It looks at the head of each queue alone, so a backlog costs nothing. The router also puts off
    /// those whose author's membership it cannot look up, so there only known members' count.
    pub async fn postponed_unasked(&mut self) -> Result<bool> {
        let select = query(
            r#"SELECT heard_at FROM (
                 SELECT * FROM (SELECT heard_at, failures FROM events WHERE stage = 'filter'
                                ORDER BY place, seq LIMIT 20) AS overheard
                 UNION ALL
                 SELECT * FROM (SELECT heard_at, failures FROM events WHERE stage = 'router'
                                AND body LIKE '%"trust":"member"%'
                                ORDER BY thread, seq LIMIT 20) AS addressed) AS heads
             WHERE failures > 0 AND NOT EXISTS (SELECT 1 FROM usage WHERE failed = 1 AND at >= heard_at) LIMIT 1"#,
        );
        Ok(select.fetch_optional(self.conn()).await?.is_some())
    }

    /// The reasons for which tasks wait.
    pub async fn stalls(&mut self) -> Result<Vec<String>> {
        let select = query_scalar(
            "SELECT DISTINCT stalled_by FROM tasks
             WHERE state IN ('queued', 'running') AND stalled_at IS NOT NULL AND stalled_by IS NOT NULL",
        );
        Ok(select.fetch_all(self.conn()).await?)
    }

    pub async fn blocked(&mut self) -> Result<Vec<String>> {
        Ok(query_scalar("SELECT id FROM tasks WHERE state = 'blocked'").fetch_all(self.conn()).await?)
    }

    /// Those with a notice that has failed and is being tried again.
    pub async fn failing_lanes(&mut self) -> Result<Vec<String>> {
        let select = query_scalar("SELECT lane FROM notices WHERE delivery = 'pending' AND attempts > 1");
        Ok(select.fetch_all(self.conn()).await?)
    }

    /// The latest that this account said to Tomte with nobody else present.
    pub async fn last_direct(&mut self, account: &str) -> Result<Option<Heard>> {
        let author = account.split_once(':').map_or(account, |(_, author)| author);
        let select = query(
            r#"SELECT * FROM events WHERE body LIKE '%"audience":{"person":%' AND LOWER(body) LIKE $1
               ORDER BY seq DESC LIMIT 20"#,
        );
        let select = select.bind(text(&format!(r#"%"person":"{author}"%"#)));
        let answerable = |Heard { event, .. }: &Heard| {
            event.account() == account && !event.silent && event.signal.is_none() && !event.thread.is_empty()
        };
        Ok(crate::events::all(select.fetch_all(self.conn()).await?)?.into_iter().find(answerable))
    }
}

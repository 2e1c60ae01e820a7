//! What operators did, and their sign-in codes.

use anyhow::Result;
use protocol::Time;
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use crate::{Db, Tx, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Action {
    pub seq: i64,
    pub at: Time,
    /// `token` or `dashboard`.
    pub via: String,
    pub path: String,
    pub request: String,
    /// Absent until it is done.
    pub status: Option<i64>,
    #[serde(skip)]
    pub response: Option<String>,
}

impl Tx {
    /// Gives its sequence number, or else the earlier action that has the same key.
    pub async fn begin_action(&mut self, action: &Action, key: Option<&str>) -> Result<Result<i64, Action>> {
        let earlier = query("SELECT * FROM actions WHERE key = $1")
            .bind(key.map(text))
            .fetch_optional(self.conn())
            .await?;
        if let Some(earlier) = earlier {
            return self::action(&earlier).map(Err);
        }
        let insert = query_scalar(
            "INSERT INTO actions (at, via, path, request, key) VALUES ($1, $2, $3, $4, $5) RETURNING seq",
        );
        let insert =
            insert.bind(action.at.0).bind(&action.via).bind(text(&action.path)).bind(text(&action.request));
        Ok(Ok(insert.bind(key.map(text)).fetch_one(self.conn()).await?))
    }

    /// After a failure of Tomte's own, the key may be used again.
    pub async fn end_action(&mut self, seq: i64, status: u16, response: &str) -> Result<()> {
        let update = query(
            "UPDATE actions SET status = $1, response = CASE WHEN key IS NULL THEN NULL ELSE $2 END,
             key = CASE WHEN $1 < 500 AND $1 <> 429 THEN key END WHERE seq = $3",
        );
        update.bind(i64::from(status)).bind(text(response)).bind(seq).execute(self.conn()).await?;
        Ok(())
    }

    pub async fn insert_sign_in(&mut self, digest: &str, expires_at: Time, now: Time) -> Result<()> {
        query("DELETE FROM sign_ins WHERE expires_at <= $1").bind(now.0).execute(self.conn()).await?;
        query("INSERT INTO sign_ins (code, expires_at) VALUES ($1, $2)")
            .bind(digest)
            .bind(expires_at.0)
            .execute(self.conn())
            .await?;
        Ok(())
    }

    /// Says whether it was good.
    pub async fn use_sign_in(&mut self, digest: &str, now: Time) -> Result<bool> {
        let delete =
            query("DELETE FROM sign_ins WHERE code = $1 AND expires_at > $2").bind(digest).bind(now.0);
        Ok(delete.execute(self.conn()).await?.rows_affected() == 1)
    }
}

impl Db {
    /// Oldest first.
    pub async fn actions(&mut self, after: i64, limit: i64) -> Result<Vec<Action>> {
        let select =
            query("SELECT * FROM actions WHERE seq > $1 ORDER BY seq LIMIT $2").bind(after).bind(limit);
        select.fetch_all(self.conn()).await?.iter().map(action).collect()
    }

    /// Newest first.
    pub async fn actions_before(&mut self, before: i64, limit: i64) -> Result<Vec<Action>> {
        let select =
            query("SELECT * FROM actions WHERE seq < $1 ORDER BY seq DESC LIMIT $2").bind(before).bind(limit);
        select.fetch_all(self.conn()).await?.iter().map(action).collect()
    }
}

fn action(row: &AnyRow) -> Result<Action> {
    Ok(Action {
        seq: row.try_get("seq")?,
        at: Time(row.try_get("at")?),
        via: row.try_get("via")?,
        path: row.try_get("path")?,
        request: row.try_get("request")?,
        status: row.try_get("status")?,
        response: row.try_get("response")?,
    })
}

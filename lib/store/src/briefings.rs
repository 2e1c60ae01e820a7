//! Who gets a briefing, and what goes into one.

use anyhow::Result;
use protocol::briefing::{MailNote, Subscription};
use protocol::{Kind, Notice, Task, Time};
use sqlx::{Row, query};

use crate::{Db, Tx, json, tasks, text};

impl Tx {
    pub async fn keep_subscription(&mut self, subscription: &Subscription) -> Result<()> {
        query("INSERT INTO briefings (person, body) VALUES ($1, $2) ON CONFLICT (person) DO UPDATE SET body = $2")
            .bind(text(&subscription.person))
            .bind(serde_json::to_string(subscription)?)
            .execute(self.conn())
            .await?;
        Ok(())
    }

    /// With all that was noted of their mail.
    pub async fn drop_subscription(&mut self, person: &str) -> Result<()> {
        for delete in ["DELETE FROM briefings WHERE person = $1", "DELETE FROM mail_notes WHERE person = $1"]
        {
            query(delete).bind(text(person)).execute(self.conn()).await?;
        }
        Ok(())
    }

    pub async fn keep_mail_note(&mut self, person: &str, note: &MailNote) -> Result<()> {
        let upsert = query(
            "INSERT INTO mail_notes (person, message, body) VALUES ($1, $2, $3)
             ON CONFLICT (person, message) DO UPDATE SET body = $3",
        );
        upsert
            .bind(text(person))
            .bind(&note.key)
            .bind(serde_json::to_string(note)?)
            .execute(self.conn())
            .await?;
        Ok(())
    }

    pub async fn drop_mail_note(&mut self, person: &str, key: &str) -> Result<()> {
        let delete = query("DELETE FROM mail_notes WHERE person = $1 AND message = $2");
        delete.bind(text(person)).bind(key).execute(self.conn()).await?;
        Ok(())
    }
}

impl Db {
    pub async fn briefings(&mut self) -> Result<Vec<Subscription>> {
        let rows = query("SELECT body FROM briefings").fetch_all(self.conn()).await?;
        rows.iter().map(|row| json(row, "body")).collect()
    }

    pub async fn briefing(&mut self, person: &str) -> Result<Option<Subscription>> {
        let select = query("SELECT body FROM briefings WHERE person = $1").bind(text(person));
        select.fetch_optional(self.conn()).await?.map(|row| json(&row, "body")).transpose()
    }

    pub async fn mail_notes(&mut self, person: &str) -> Result<Vec<MailNote>> {
        let select =
            query("SELECT body FROM mail_notes WHERE person = $1 ORDER BY message").bind(text(person));
        select.fetch_all(self.conn()).await?.iter().map(|row| json(row, "body")).collect()
    }

    /// Tasks that have something to show, and changed after `since`. Newest first.
    pub async fn results_since(&mut self, since: Time) -> Result<Vec<Task>> {
        let select = query(
            "SELECT * FROM tasks WHERE updated_at > $1
             AND ((outcome IN ('proved', 'drafted', 'merged') AND result IS NOT NULL)
                  OR (outcome IN ('gave_up', 'failed') AND reproduced = 1))
             ORDER BY updated_at DESC LIMIT 1000",
        );
        tasks::all(select.bind(since.0).fetch_all(self.conn()).await?)
    }

    /// The last words of waiting tasks, where those were a question, each with its time.
    pub async fn last_questions(&mut self) -> Result<Vec<(Notice, Time)>> {
        let select = query(
            "SELECT notices.body, notices.created_at FROM tasks JOIN notices ON notices.task = tasks.id
             WHERE state = 'waiting' AND delivery = 'sent'
             AND notices.created_at = (SELECT MAX(created_at) FROM notices AS said WHERE said.task = tasks.id)",
        );
        let mut last: Vec<(Notice, Time)> = Vec::new();
        for row in select.fetch_all(self.conn()).await? {
            last.push((json(&row, "body")?, Time(row.try_get("created_at")?)));
        }
        last.retain(|(notice, _)| notice.kind == Kind::Question);
        Ok(last)
    }
}

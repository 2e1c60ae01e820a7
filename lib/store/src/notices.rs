use anyhow::Result;
use protocol::{Body, Delivery, Notice, Queue, TaskId, Time};
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use crate::{Db, Tx, json, required, text};

/// A stored notice, and how far it has got.
#[derive(Clone, Debug, PartialEq)]
pub struct Outgoing {
    pub seq: i64,
    pub notice: Notice,
    pub delivery: Delivery,
    pub detail: String,
    pub attempts: i64,
    /// An earlier try may have arrived. It is set before each try, since a crash leaves no word.
    pub unclear: bool,
    pub due_at: Time,
    pub created_at: Time,
}

impl Outgoing {
    pub fn becomes(&self, delivery: Delivery, detail: &str) -> Self {
        Self { delivery, detail: detail.to_owned(), ..self.clone() }
    }
}

impl Tx {
    /// Does nothing if the notice is known. Secrets are masked here, since the event API's
    /// listeners read the store itself.
    pub async fn insert_notice(&mut self, notice: &Notice, delivery: Delivery, now: Time) -> Result<()> {
        let lane = notice.lane();
        let inserted = query(
            "INSERT INTO notices (id, task, lane, body, delivery, created_at) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (id) DO NOTHING",
        )
        .bind(&notice.id)
        .bind(notice.task.as_ref().map(TaskId::as_str))
        .bind(text(&lane))
        .bind(serde_json::to_string(&notice.clone().masked())?)
        .bind(<&str>::from(delivery))
        .bind(now.0)
        .execute(self.conn())
        .await?;
        if inserted.rows_affected() == 1 && delivery != Delivery::Pending {
            self.announce(notice, delivery);
        }
        self.insert_started(notice).await?;
        if let Some(task) = &notice.task {
            // In a flat chat, a reply to this notice is for its task.
            let anchor = notice.to.address.anchor(&notice.id);
            if anchor != notice.to.address.thread_key() {
                self.subscribe(&anchor, task).await?;
            }
        }
        self.enqueue(Queue::Send, &lane, now).await
    }

    /// Stores `next` over a notice, unless someone else has changed it since it was `read`.
    pub async fn update_notice(&mut self, read: &Outgoing, next: &Outgoing, now: Time) -> Result<bool> {
        let update = query(
            "UPDATE notices SET delivery = $1, detail = $2, attempts = $3, due_at = $4, unclear = $8, chat = $9
             WHERE seq = $5 AND delivery = $6 AND attempts = $7",
        )
        .bind(<&str>::from(next.delivery))
        .bind(text(&next.detail))
        .bind(next.attempts)
        .bind(next.due_at.0)
        .bind(read.seq)
        .bind(<&str>::from(read.delivery))
        .bind(read.attempts)
        .bind(i64::from(next.unclear))
        .bind(text(&read.notice.to.chat()));
        let changed = update.execute(self.conn()).await?.rows_affected() == 1;
        if changed && next.delivery != read.delivery {
            self.announce(&read.notice, next.delivery);
        }
        if changed && next.delivery == Delivery::Pending && next.attempts == read.attempts {
            match (&read.notice.body, read.delivery) {
                (Body::Message { .. }, Delivery::Held) => self.move_last(next, now).await?,
                (_, Delivery::Deferred | Delivery::Digested) => self.move_last(next, read.created_at).await?,
                _ => self.enqueue(Queue::Send, &read.notice.lane(), next.due_at.max(now)).await?,
            }
        }
        Ok(changed)
    }

    fn announce(&mut self, Notice { id, task, to, kind, body, .. }: &Notice, delivery: Delivery) {
        let interrupts =
            matches!(body, Body::Message { .. }) && (*kind == protocol::Kind::Question || !to.asked);
        if interrupts && delivery == Delivery::Sent {
            self.news.count(crate::INTERRUPTION);
        }
        self.news.updates.push(protocol::Update::Notice { id: id.clone(), task: task.clone(), delivery });
    }

    /// A message that comes back to its lane joins the end, where those who page through it will see it.
    async fn move_last(&mut self, back: &Outgoing, created_at: Time) -> Result<()> {
        query("DELETE FROM notices WHERE seq = $1").bind(back.seq).execute(self.conn()).await?;
        self.insert_notice(&back.notice, Delivery::Pending, created_at).await?;
        let update = query("UPDATE notices SET detail = $1 WHERE id = $2");
        update.bind(text(&back.detail)).bind(&back.notice.id).execute(self.conn()).await?;
        Ok(())
    }

    /// Draws on the daily budgets of its chat and of `account`.
    pub async fn count_notice(&mut self, read: &Outgoing, account: &str, now: Time) -> Result<()> {
        let update = query("UPDATE notices SET account = $1, counted_at = $2 WHERE seq = $3");
        update.bind(text(account)).bind(now.0).bind(read.seq).execute(self.conn()).await?;
        Ok(())
    }
}

impl Db {
    /// A lane's notices in one state, oldest first.
    pub async fn notices_in(
        &mut self,
        lane: &str,
        delivery: Delivery,
        after: i64,
        limit: i64,
    ) -> Result<Vec<Outgoing>> {
        let select = query(
            "SELECT * FROM notices WHERE lane = $1 AND delivery = $2 AND seq > $3 ORDER BY seq LIMIT $4",
        );
        all(select
            .bind(text(lane))
            .bind(<&str>::from(delivery))
            .bind(after)
            .bind(limit)
            .fetch_all(self.conn())
            .await?)
    }

    pub async fn sent_since(&mut self, lane: &str, since: Time) -> Result<i64> {
        let select = query_scalar(
            "SELECT COUNT(*) FROM notices WHERE lane = $1 AND delivery IN ('sent', 'unknown') AND created_at >= $2",
        );
        Ok(select.bind(text(lane)).bind(since.0).fetch_one(self.conn()).await?)
    }

    pub async fn last_sent(&mut self, lane: &str) -> Result<Option<Outgoing>> {
        let select =
            query("SELECT * FROM notices WHERE lane = $1 AND delivery = 'sent' ORDER BY seq DESC LIMIT 1");
        Ok(all(select.bind(text(lane)).fetch_all(self.conn()).await?)?.pop())
    }

    /// How many other notices have drawn on the budget of this one's chat, and on that of the
    /// account's person. What certainly did not arrive costs nothing.
    pub async fn counted_since(&mut self, notice: &Notice, account: &str, since: Time) -> Result<(i64, i64)> {
        let person = self.person(account).await?.unwrap_or_else(|| account.to_owned());
        let select = query(
            "SELECT COUNT(CASE WHEN chat = $1 THEN 1 END) AS to_chat,
                    COUNT(CASE WHEN account IN ($2, $3)
                        OR account IN (SELECT account FROM accounts WHERE person = $3) THEN 1 END) AS to_person
             FROM notices WHERE counted_at >= $4 AND id <> $5 AND delivery IN ('pending', 'sent', 'unknown')",
        );
        let select = select.bind(text(&notice.to.chat())).bind(text(account)).bind(text(&person));
        let row = select.bind(since.0).bind(&notice.id).fetch_one(self.conn()).await?;
        Ok((row.try_get("to_chat")?, row.try_get("to_person")?))
    }

    /// A chat's deferred notices whose time has come, oldest first.
    pub async fn deferred_in(&mut self, chat: &str, now: Time) -> Result<Vec<Outgoing>> {
        let select = query(
            "SELECT * FROM notices WHERE delivery = 'deferred' AND chat = $1 AND due_at <= $2 ORDER BY seq",
        );
        all(select.bind(text(chat)).bind(now.0).fetch_all(self.conn()).await?)
    }

    pub async fn deferred_past(&mut self, time: Time) -> Result<Vec<Outgoing>> {
        let select = query("SELECT * FROM notices WHERE delivery = 'deferred' AND due_at > $1");
        all(select.bind(time.0).fetch_all(self.conn()).await?)
    }

    /// The notice, if a digest has taken its place.
    pub async fn digested(&mut self, id: &str) -> Result<Option<Outgoing>> {
        let select = query("SELECT * FROM notices WHERE id = $1 AND delivery = 'digested'");
        Ok(all(select.bind(id).fetch_all(self.conn()).await?)?.pop())
    }

    pub async fn notices_of(&mut self, task: &TaskId) -> Result<Vec<Outgoing>> {
        all(query("SELECT * FROM notices WHERE task = $1 ORDER BY seq")
            .bind(task.as_str())
            .fetch_all(self.conn())
            .await?)
    }
}

pub(crate) fn all(rows: Vec<AnyRow>) -> Result<Vec<Outgoing>> {
    let outgoing = |row: &AnyRow| {
        Ok(Outgoing {
            seq: row.try_get("seq")?,
            notice: json(row, "body")?,
            delivery: required(row, "delivery")?,
            detail: row.try_get("detail")?,
            attempts: row.try_get("attempts")?,
            unclear: row.try_get::<i64, _>("unclear")? != 0,
            due_at: Time(row.try_get("due_at")?),
            created_at: Time(row.try_get("created_at")?),
        })
    };
    rows.iter().map(outgoing).collect()
}

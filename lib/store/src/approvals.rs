//! What waits for an approver: held notices, and tool calls that a guard stopped.

use anyhow::{Context, Result};
use protocol::{Approval, Body, Delivery, Notice, Outcome, Ruling, TaskId, Time};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use crate::{Db, Outgoing, Tx, json, text, word};

#[derive(Debug, PartialEq)]
pub struct Awaited {
    pub approval: Approval,
    /// The id of the notice that is held, unless it is a tool call.
    pub notice: Option<String>,
}

/// Why a ruling does not count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stale(pub &'static str);

const UNKNOWN: Stale = Stale("nothing with this hash waits: it was decided already, or has changed since");
const EXPIRED: Stale = Stale("it waited too long, and can only be denied; ask for the work again");

impl Tx {
    /// Does nothing if it is known.
    pub async fn await_approval(&mut self, approval: &Approval) -> Result<()> {
        query("INSERT INTO approvals (hash, task, body) VALUES ($1, $2, $3) ON CONFLICT (hash) DO NOTHING")
            .bind(&approval.hash)
            .bind(approval.task.as_str())
            .bind(serde_json::to_string(approval)?)
            .execute(self.conn())
            .await?;
        Ok(())
    }

    /// Decides the action with exactly this hash, and sets its task or notice going again.
    pub async fn rule(
        &mut self,
        hash: &str,
        ruling: Ruling,
        by: &str,
        now: Time,
    ) -> Result<Result<TaskId, Stale>> {
        let awaited = self.awaited().await?.into_iter().find(|awaited| awaited.approval.hash == hash);
        let Some(Awaited { approval, notice }) = awaited else { return Ok(Err(UNKNOWN)) };
        if ruling == Ruling::Approved && approval.expires_at <= now {
            return Ok(Err(EXPIRED));
        }
        self.await_approval(&approval).await?;
        query("UPDATE approvals SET ruling = $1, ruled_by = $2, ruled_at = $3 WHERE hash = $4")
            .bind(<&str>::from(ruling))
            .bind(text(by))
            .bind(now.0)
            .bind(hash)
            .execute(self.conn())
            .await?;
        match notice {
            Some(id) => {
                self.release_notice(&approval.task, &id, ruling, &format!("{ruling} by {by}"), now).await?
            }
            None => self.wake(&approval.task, now).await?,
        }
        Ok(Ok(approval.task))
    }

    /// Changes the words of a held notice, and so its hash.
    pub async fn reword(
        &mut self,
        hash: &str,
        title: Option<&str>,
        words: &str,
    ) -> Result<Result<String, Stale>> {
        let awaited = self.awaited().await?.into_iter().find(|awaited| awaited.approval.hash == hash);
        let Some(Awaited { approval, notice: Some(id) }) = awaited else { return Ok(Err(UNKNOWN)) };
        let mut notices = self.notices_of(&approval.task).await?.into_iter().map(|outgoing| outgoing.notice);
        let mut notice = notices.find(|notice| notice.id == id).context("the notice is gone")?;
        let clean = |words: &str| text(&protocol::secrets::mask(words.trim()));
        match &mut notice.body {
            Body::Message { text, .. } => *text = clean(words),
            Body::PullRequest(change) => {
                change.title = protocol::text::one_line(&clean(title.unwrap_or(&change.title)), 100);
                change.cause = clean(words);
            }
        }
        let exact = serde_json::to_string(&notice)?;
        query("UPDATE notices SET body = $1 WHERE id = $2")
            .bind(&exact)
            .bind(&id)
            .execute(self.conn())
            .await?;
        self.news.updates.push(protocol::Update::Notice { id, task: notice.task, delivery: Delivery::Held });
        Ok(Ok(Approval::hash_of(&exact)))
    }

    async fn release_notice(
        &mut self,
        task: &TaskId,
        id: &str,
        ruling: Ruling,
        detail: &str,
        now: Time,
    ) -> Result<()> {
        let notices = self.notices_of(task).await?;
        let held = notices.iter().find(|outgoing| outgoing.notice.id == id).context("the notice is gone")?;
        let delivery = if ruling == Ruling::Approved { Delivery::Pending } else { Delivery::Withheld };
        self.update_notice(held, &Outgoing { delivery, detail: detail.to_owned(), ..held.clone() }, now)
            .await?;
        // Its next version would be built on the refused one.
        if ruling != Ruling::Approved {
            self.end(task, Outcome::Stopped, detail, now).await?;
            self.conclude(task, Outcome::Stopped, detail, None).await?;
        }
        Ok(())
    }
}

impl Db {
    /// Whatever expires first comes first.
    pub async fn awaited(&mut self) -> Result<Vec<Awaited>> {
        let held = query("SELECT body, created_at FROM notices WHERE delivery = 'held'");
        let mut awaited =
            held.fetch_all(self.conn()).await?.iter().map(held_notice).collect::<Result<Vec<_>>>()?;
        let calls = query(
            "SELECT body FROM approvals JOIN tasks ON tasks.id = task WHERE ruling IS NULL AND state <> 'ended'",
        );
        for row in calls.fetch_all(self.conn()).await? {
            awaited.push(Awaited { approval: json(&row, "body")?, notice: None });
        }
        awaited.sort_by_key(|awaited| awaited.approval.expires_at);
        Ok(awaited)
    }

    /// A task's approvals, each with its ruling and who gave it, once there is one.
    pub async fn rulings(&mut self, task: &TaskId) -> Result<Vec<(Approval, Option<(Ruling, String)>)>> {
        let select = query("SELECT * FROM approvals WHERE task = $1 ORDER BY COALESCE(ruled_at, $2)");
        let rows = select.bind(task.as_str()).bind(i64::MAX).fetch_all(self.conn()).await?;
        let ruling = |row: &AnyRow| {
            Ok((json(row, "body")?, word(row, "ruling")?.zip(row.try_get::<Option<String>, _>("ruled_by")?)))
        };
        rows.iter().map(ruling).collect()
    }
}

/// The hash covers all of the notice: its patch, its words and where it goes.
fn held_notice(row: &AnyRow) -> Result<Awaited> {
    let exact: String = row.try_get("body")?;
    let notice: Notice = serde_json::from_str(&exact)?;
    let (action, reasons) = match notice.body {
        Body::PullRequest(change) => {
            (format!("publish in {}: {}", change.repo, change.title), change.held_for)
        }
        Body::Message { text, .. } => {
            let enclosed = notice
                .enclosure
                .map(|enclosure| format!("\n\nwith:\n{}", enclosure.text()))
                .unwrap_or_default();
            (format!("say in {}: {text}{enclosed}", notice.to.address.thread), Vec::new())
        }
    };
    let approval = Approval {
        hash: Approval::hash_of(&exact),
        task: notice.task.context("a held notice has no task")?,
        action,
        reasons,
        expires_at: Time(row.try_get("created_at")?) + Approval::FOR_NOTICE,
    };
    Ok(Awaited { approval, notice: Some(notice.id) })
}

//! Asks the attention gate, and records its decision.

use std::time::Duration;

use anyhow::Result;
use policies::attention::{self, Decision, Settings, Situation};
use protocol::{Delivery, Event, Notice, Task, Time};
use store::{Db, Outgoing, Tx};

use super::{deferral, outreach};

const DAY: Duration = Duration::from_secs(86_400);
const LOOK_BEHIND: i64 = 50;

/// Whether the notice may go now. Write transactions take turns, so two lanes cannot both spend
/// the last of a budget.
pub async fn pass(
    tx: &mut Tx,
    settings: &Settings,
    read: &Outgoing,
    per_thread_per_day: Option<i64>,
    now: Time,
) -> Result<bool> {
    let (notice, lane) = (&read.notice, read.notice.lane());
    let answered = answered_by(tx, notice).await?;
    let recipient = notice.contact.as_ref().and_then(|contact| contact.accounts().into_iter().next());
    let account = recipient.or(answered.as_ref().map(Event::account)).unwrap_or_default();
    let (to_chat, to_person) = match attention::counts(notice) {
        true => tx.counted_since(notice, &account, settings.today(now)).await?,
        false => (0, 0),
    };
    let behind = tx.notices_in(&lane, Delivery::Pending, read.seq, LOOK_BEHIND).await?;
    let situation = Situation {
        task: task_of(tx, notice).await?,
        asked_at: answered.map_or(now, |event| event.at),
        previous: tx.last_sent(&lane).await?.map(|sent| sent.notice),
        behind: behind.into_iter().map(|later| later.notice).collect(),
        flooded: match per_thread_per_day {
            Some(most) => tx.sent_since(&lane, now - DAY).await? >= most,
            None => false,
        },
        to_chat,
        to_person,
    };
    let decision = attention::decide(notice, settings, &situation, now);
    match decision {
        Decision::Send if attention::counts(notice) => tx.count_notice(read, &account, now).await?,
        Decision::Send => {}
        Decision::Withhold(why) => {
            if tx.update_notice(read, &read.becomes(Delivery::Withheld, why), now).await? {
                outreach::report_loss(tx, notice, Delivery::Withheld, why, now).await?;
            }
        }
        Decision::Defer(until, why) => deferral::defer(tx, read, until, why).await?,
    }
    Ok(decision == Decision::Send)
}

pub async fn answered_by(db: &mut Db, notice: &Notice) -> Result<Option<Event>> {
    let address = &notice.to.address;
    let heard = match (db.event(&format!("{}:{}", address.source, address.reply_to)).await?, &notice.task) {
        // What is posted to the event API may name another source, which is then part of its key.
        (None, Some(task)) => {
            db.events_of(task).await?.into_iter().find(|heard| heard.event.address() == *address)
        }
        (heard, _) => heard,
    };
    Ok(heard.map(|heard| heard.event))
}

pub async fn task_of(db: &mut Db, notice: &Notice) -> Result<Option<Task>> {
    match &notice.task {
        Some(id) => db.task(id).await,
        None => Ok(None),
    }
}

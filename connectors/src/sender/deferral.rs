//! A deferred notice leaves its lane, and comes back alone or in a digest.

use anyhow::Result;
use policies::attention::{self, Deferred, QUIET_HOURS, Released, Settings};
use protocol::{Delivery, Notice, Queue, Time};
use store::{Outgoing, Tx};

/// Starts the queue's items that are not lanes. No source has this name.
const RELEASE: &str = "release:";

/// The chat and the time, if the queue's item is a call to [`release`].
pub fn due(item: &str) -> Option<(&str, Time)> {
    let (time, chat) = item.strip_prefix(RELEASE)?.split_once(':')?;
    Some((chat, Time(time.parse().ok()?)))
}

pub async fn defer(tx: &mut Tx, read: &Outgoing, until: Time, why: &str) -> Result<()> {
    let deferred = Outgoing { due_at: until, ..read.becomes(Delivery::Deferred, why) };
    if tx.update_notice(read, &deferred, until).await? {
        tx.enqueue(Queue::Send, &format!("{RELEASE}{}:{}", until.0, read.notice.to.chat()), until).await?;
    }
    Ok(())
}

/// The digest is stored in the transaction that marks its parts, so it is made once.
pub async fn release(tx: &mut Tx, settings: &Settings, chat: &str, now: Time) -> Result<()> {
    let rows = tx.deferred_in(chat, now).await?;
    let mut deferred = Vec::new();
    for Outgoing { notice, created_at, .. } in &rows {
        let task = super::gate::task_of(tx, notice).await?;
        deferred.push(Deferred { notice: notice.clone(), task, since: *created_at });
    }
    let release = attention::release(&deferred, settings, now);
    for (read, released) in rows.iter().zip(release.each) {
        let next = match released {
            Released::Stale(why) => read.becomes(Delivery::Withheld, why),
            Released::Alone => read.becomes(Delivery::Pending, ""),
            Released::InDigest => read.becomes(Delivery::Digested, &read.detail),
            Released::Later(until) => {
                defer(tx, read, until, QUIET_HOURS).await?;
                continue;
            }
        };
        tx.update_notice(read, &next, now).await?;
        super::outreach::report_loss(tx, &read.notice, next.delivery, &next.detail, now).await?;
    }
    match release.digest {
        Some(digest) => tx.insert_notice(&digest, Delivery::Pending, now).await,
        None => Ok(()),
    }
}

/// A digest fails if the one message that it answers is gone. Its parts then try their own threads.
pub async fn dissolve(tx: &mut Tx, digest: &Notice, now: Time) -> Result<()> {
    for id in &digest.digest_of {
        if let Some(part) = tx.digested(id).await? {
            tx.update_notice(&part, &part.becomes(Delivery::Pending, ""), now).await?;
        }
    }
    Ok(())
}

/// For a start with shorter quiet hours than those under which notices were deferred.
pub async fn advance(tx: &mut Tx, settings: &Settings, now: Time) -> Result<()> {
    let open = settings.next_open(now);
    for read in tx.deferred_past(open).await?.iter().filter(|read| read.detail == QUIET_HOURS) {
        defer(tx, read, open, QUIET_HOURS).await?;
    }
    Ok(())
}

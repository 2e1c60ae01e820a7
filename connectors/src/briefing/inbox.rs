//! Keeps the notes on a person's unread mail up to date. Each message is shown to the model once.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use policies::briefing::triage::{self, Unread};
use protocol::Time;
use protocol::briefing::MailNote;

use super::{Briefer, Reader};
use crate::mail::Personal;

const DAY: Duration = Duration::from_secs(86_400);
/// Older mail is left to its reader.
const OLDEST: Duration = Duration::from_secs(7 * 86_400);
/// So that a flood of mail cannot spend the team's budget.
const MOST_A_DAY: usize = 200;

impl Briefer {
    /// Returns how many unread messages are still unsorted.
    pub(super) async fn sort_mail(&self, reader: &Reader, mailbox: &Personal, now: Time) -> Result<usize> {
        let Reader { subscription, policy, .. } = reader;
        let (person, mut opened) = (&subscription.person, mailbox.open().await?);
        let mut unread = opened.unread((subscription.since - DAY).max(now - OLDEST)).await?;

        let notes = self.store.read().await?.mail_notes(person).await?;
        let still_unread: HashSet<_> = unread.iter().map(|(key, _)| key.clone()).collect();
        let read: Vec<_> = notes.iter().filter(|note| !still_unread.contains(&note.key)).collect();
        if !read.is_empty() {
            let mut tx = self.store.begin().await?;
            for note in read {
                tx.drop_mail_note(person, &note.key).await?;
            }
            tx.commit().await?;
        }
        let noted: HashSet<_> = notes.iter().map(|note| &note.key).collect();
        unread.retain(|(key, _)| !noted.contains(key));

        let room = MOST_A_DAY.saturating_sub(notes.iter().filter(|note| note.sorted_at > now - DAY).count());
        let mut unsorted = unread.len();
        for batch in unread[..room.min(unsorted)].chunks(triage::AT_ONCE) {
            let (mut mail, mut notes) = (Vec::new(), Vec::new());
            for (key, uid) in batch {
                let Some(one) = opened.read(key, *uid).await? else { continue };
                if self.is_own(&one).await? {
                    notes.push(MailNote { key: one.key, sorted_at: now, ..MailNote::default() });
                } else {
                    mail.push(one);
                }
            }
            if !mail.is_empty() {
                let Ok(sorted) = triage::sort(&self.llm, policy, subscription.language, &mail, now).await
                else {
                    break;
                };
                notes.extend(sorted);
            }
            if notes.is_empty() {
                continue;
            }
            let mut tx = self.store.begin().await?;
            if tx.briefing(person).await?.is_none() {
                break;
            }
            for note in &notes {
                tx.keep_mail_note(person, note).await?;
            }
            tx.commit().await?;
            unsorted -= notes.len();
        }
        Ok(unsorted)
    }

    /// A briefing or an interruption may land in the very mailbox that it tells of, and must not cause another.
    async fn is_own(&self, mail: &Unread) -> Result<bool> {
        let Some((id, _)) = mail.message_id.as_deref().and_then(|id| id.split_once('@')) else {
            return Ok(false);
        };
        let sent = self.store.read().await?.notice(id).await?;
        Ok(sent.is_some_and(|sent| sent.notice.task.is_none()))
    }
}

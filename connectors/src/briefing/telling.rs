//! Queues a person's messages. Each transaction checks that their subscription is still as it was read,
//! and changes it, so nothing is told twice.

use anyhow::Result;
use policies::briefing::{self, Morning};
use protocol::briefing::{MailNote, Subscription};
use protocol::outreach::Contact;
use protocol::{Audience, Delivery, Notice, Time};
use store::Tx;

use super::{Briefer, Reader, Rounds, morning};

impl Briefer {
    pub(super) async fn replan(&self, reader: &Reader, now: Time) -> Result<()> {
        let Some(mut tx) = self.begin(reader).await? else { return Ok(()) };
        tx.keep_subscription(&briefing::planned(&reader.subscription, &reader.schedule, now)).await?;
        tx.commit().await
    }

    pub(super) async fn brief(&self, reader: &Reader, rounds: &Rounds, now: Time) -> Result<()> {
        let Reader { subscription, schedule, .. } = reader;
        let (language, zone) = (subscription.language, &schedule.timezone.0);
        let gathered = morning::gather(&mut self.store.read().await?, reader, now).await?;
        let morning = Morning { unsorted: rounds.unsorted, mailbox_fails: rounds.failures > 0, ..gathered };
        let text = morning.text(language, zone);
        let text = text.or_else(|| subscription.wanted_now.then(|| briefing::nothing(language).to_owned()));

        let Some(mut tx) = self.begin(reader).await? else { return Ok(()) };
        if let Some(text) = text {
            let mut notice = notice(subscription, &briefing::subject(language, now, zone), &text, now);
            notice.to.asked = true;
            tx.insert_notice(&notice, Delivery::Pending, now).await?;
        }
        mark_told(&mut tx, subscription, morning.mail).await?;
        let next = briefing::planned(subscription, schedule, now);
        let told = Subscription { told_until: now, changes_until: now, wanted_now: false, ..next };
        tx.keep_subscription(&told).await?;
        tx.commit().await
    }

    /// What the attention gate would put off is left for the briefing instead.
    pub(super) async fn interrupt(&self, reader: &Reader, now: Time) -> Result<()> {
        let Reader { subscription, schedule, .. } = reader;
        let (person, language) = (&subscription.person, subscription.language);
        let mut db = self.store.read().await?;
        let mut mail = db.mail_notes(person).await?;
        mail.retain(|note| note.urgent && note.line.is_some() && note.arrived >= subscription.since);
        let mut changes = db.meeting_changes(Some(person), subscription.changes_until).await?;
        changes.retain(|change| change.at > subscription.changes_until && briefing::is_urgent(change, now));
        drop(db);
        let news =
            changes.iter().map(|change| briefing::meeting_news(change, language, &schedule.timezone.0));
        let mut lines: Vec<_> = news.chain(mail.iter().filter_map(|note| note.line.clone())).collect();
        lines.dedup();
        if lines.is_empty() || self.attention.next_open(now) > now {
            return Ok(());
        }

        let Some(mut tx) = self.begin(reader).await? else { return Ok(()) };
        let (subject, text) = briefing::interruption(&lines, language);
        let notice = notice(subscription, subject, &text, now);
        let account = subscription.source.account(&subscription.author);
        let (to_chat, to_person) = tx.counted_since(&notice, &account, self.attention.today(now)).await?;
        if !self.attention.has_room(to_chat, to_person) {
            return Ok(());
        }
        tx.insert_notice(&notice, Delivery::Pending, now).await?;
        mark_told(&mut tx, subscription, mail).await?;
        let seen = changes.iter().map(|change| change.at).max().unwrap_or(subscription.changes_until);
        tx.keep_subscription(&Subscription {
            changes_until: seen,
            interrupted_at: now,
            ..subscription.clone()
        })
        .await?;
        tx.commit().await
    }

    async fn begin(&self, reader: &Reader) -> Result<Option<Tx>> {
        let mut tx = self.store.begin().await?;
        let stored = tx.briefing(&reader.subscription.person).await?;
        Ok((stored.as_ref() == Some(&reader.subscription)).then_some(tx))
    }
}

fn notice(to: &Subscription, subject: &str, text: &str, now: Time) -> Notice {
    let contact = Contact::new(to.source, vec![to.author.clone()], subject);
    contact.notice(&format!("briefing at {}", now.0), None, Audience::Person(to.author.clone()), text)
}

/// The note stays, without its words, so that its message is not sorted again.
async fn mark_told(tx: &mut Tx, subscription: &Subscription, notes: Vec<MailNote>) -> Result<()> {
    for note in notes {
        tx.keep_mail_note(&subscription.person, &MailNote { line: None, ..note }).await?;
    }
    Ok(())
}

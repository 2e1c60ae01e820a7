//! Reading one calendar again and again. Of several processes, the first to commit a read has made it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::meeting::Calendar;
use protocol::{Time, digest};
use serde::{Deserialize, Serialize};
use store::meetings::Record;
use tokio::task::spawn_blocking;

use super::document::Document;
use super::reading::{self, BEHIND, DAY, Reading};
use super::source::{TIMEOUT, Validators};
use super::{Watched, event};
use crate::inlet::Inlet;

/// The time of day may jump, so it is looked at this often.
const GLANCE: Duration = Duration::from_secs(1);
/// A calendar with more entries than this is believed to be empty only when it says so twice.
const FEW: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    validators: Validators,
    /// Of the document as it came.
    digest: String,
    entries: usize,
    /// When its meetings were last worked out.
    expanded_at: Time,
    tried_at: Time,
    failures: u32,
    said_empty: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("it is suddenly empty, which is believed if it is still so at the next read")]
struct SuddenlyEmpty;

impl Watched {
    /// The first try is at once, since a restart is how a new password arrives.
    pub(super) async fn keep_reading(&self, inlet: &Inlet) {
        let mut first = true;
        loop {
            let due = match self.read_if_due(inlet, first).await {
                Ok(Record { calendar, due_at, .. }) => {
                    first = false;
                    report(inlet, &calendar);
                    // So that processes seldom ask the server together.
                    due_at + self.interval.mul_f64(fastrand::f64() / 20.0)
                }
                Err(why) => {
                    inlet.fails(&self.frame.name, why);
                    Time::now() + self.interval.min(Duration::from_secs(10))
                }
            };
            let began = Time::now();
            tokio::time::sleep(GLANCE).await;
            while (began..due).contains(&Time::now()) {
                tokio::time::sleep(GLANCE).await;
            }
        }
    }

    /// Fails only if the store does.
    async fn read_if_due(&self, inlet: &Inlet, anyway: bool) -> Result<Record> {
        let (record, now) = (self.record(inlet).await?, Time::now());
        let mut state: State = serde_json::from_str(&record.state).unwrap_or_default();
        if !anyway && (state.tried_at..record.due_at).contains(&now) {
            return Ok(record);
        }
        let mut next = record;
        let reading = match self.read(inlet, &state, now).await {
            Ok((read, reading)) => {
                state = State { failures: 0, said_empty: false, ..read };
                next.due_at = now + self.interval;
                let fresh_until = now + 2 * self.interval + TIMEOUT;
                next.calendar = Calendar { read_at: Some(now), fresh_until, fault: None, ..next.calendar };
                reading
            }
            Err(why) => {
                state.failures = state.failures.saturating_add(1);
                state.said_empty = why.is::<SuddenlyEmpty>();
                next.due_at = Time::now() + reading::backoff(&why, state.failures, self.interval);
                next.calendar.fault = Some(protocol::secrets::mask(&format!("{why:#}")).into_owned());
                None
            }
        };
        next.state = serde_json::to_string(&State { tried_at: now, ..state })?;
        self.commit(inlet, next, reading, now).await?;
        self.record(inlet).await
    }

    async fn record(&self, inlet: &Inlet) -> Result<Record> {
        let record = inlet.store.read().await?.calendar(&self.frame.name).await?;
        let record = record.filter(|record| record.identity == self.identity);
        record.context("another process has other settings for it")
    }

    /// Gives no reading if what is stored still holds.
    async fn read(&self, inlet: &Inlet, state: &State, now: Time) -> Result<(State, Option<Reading>)> {
        // Once a day the window moves on, and a server's word that nothing has changed is not taken.
        let recent = (state.expanded_at..state.expanded_at + DAY).contains(&now);
        let known = if recent { state.validators.clone() } else { Validators::default() };
        let Some((text, validators)) = self.origin.fetch(&known, now).await? else {
            return Ok((state.clone(), None));
        };
        let frame = self.frame.clone();
        let (document, digest) = spawn_blocking(move || {
            let document = text.document(&frame)?;
            let digest = digest(serde_json::to_string(&document)?);
            anyhow::Ok((document, digest))
        })
        .await??;
        if recent && digest == state.digest {
            return Ok((State { validators, ..state.clone() }, None));
        }
        let entries = document.entries.len();
        ensure!(entries > 0 || state.entries <= FEW || state.said_empty, SuddenlyEmpty);
        let before = inlet.store.read().await?.calendar_document(&self.frame.name).await?;
        let frame = self.frame.clone();
        let reading = spawn_blocking(move || {
            let before: Option<Document> = before.and_then(|json| serde_json::from_str(&json).ok());
            reading::read(document, before.as_ref(), &frame, now)
        });
        Ok((State { validators, digest, entries, expanded_at: now, ..state.clone() }, Some(reading.await??)))
    }

    /// The events are stored with the reading that they follow from, so each is stored exactly once.
    async fn commit(
        &self,
        inlet: &Inlet,
        mut next: Record,
        reading: Option<Reading>,
        now: Time,
    ) -> Result<()> {
        let (mut changes, mut events, mut content) = (Vec::new(), Vec::new(), None);
        if let Some(Reading { document, meetings, news, remarks }) = reading {
            (changes, events) =
                news.into_iter().map(|one| event::of(one, &self.frame, next.version, now)).unzip();
            next.calendar.unreadable = remarks;
            content = Some((serde_json::to_string(&document)?, meetings));
        }
        let mut tx = inlet.store.begin().await?;
        if !tx.advance_calendar(&next).await? {
            return Ok(());
        }
        if let Some((document, meetings)) = content {
            tx.replace_meetings(&self.frame.name, &document, &meetings).await?;
        }
        tx.add_meeting_changes(&self.frame.name, &changes, now - BEHIND).await?;
        inlet.commit_with(tx, events).await
    }
}

fn report(inlet: &Inlet, calendar: &Calendar) {
    match &calendar.fault {
        Some(why) => inlet.fails(&calendar.name, why),
        None => inlet.health.works(inlet.source, &calendar.name, calendar.fresh_until),
    }
}

//! What one read of a calendar comes to, and when the next is due. No I/O.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use protocol::Time;
use protocol::meeting::Meeting;

use super::agenda::{Agenda, Frame};
use super::changes::{self, News};
use super::document::Document;
use super::http::Declined;

pub const DAY: Duration = Duration::from_secs(86_400);
pub const BEHIND: Duration = DAY.saturating_mul(7);
pub const AHEAD: Duration = DAY.saturating_mul(366);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1800);
const AFTER_REFUSAL: Duration = Duration::from_secs(3600);

pub struct Reading {
    /// To be stored, and compared with the next.
    pub document: Document,
    pub meetings: Vec<Meeting>,
    pub news: Vec<News>,
    pub remarks: Vec<String>,
}

pub fn window(now: Time) -> Range<Time> {
    now - BEHIND..now + AHEAD
}

/// Without a document from `before`, nothing is news.
pub fn read(mut document: Document, before: Option<&Document>, frame: &Frame, now: Time) -> Result<Reading> {
    let span = window(now);
    let mut agenda = Agenda::of(&document, frame, &span)?;
    let remarks = std::mem::take(&mut agenda.remarks);
    let mut news = Vec::new();
    // One that time has pushed past a limit must not keep its repair from being read.
    if let Some((before, old)) = before.and_then(|one| Some((one, Agenda::of(one, frame, &span).ok()?))) {
        // A meeting that can no longer be read has not been cancelled.
        let was_whole = |uid: &&String| old.series.contains_key(*uid) && !old.broken.contains(*uid);
        let spoiled: BTreeSet<_> = agenda.broken.iter().filter(was_whole).collect();
        if !spoiled.is_empty() {
            document.restore(&spoiled, before);
            agenda = Agenda::of(&document, frame, &span)?;
        }
        let watched = |origin: &str| before.origins.contains(origin) == document.origins.contains(origin);
        news = changes::between(&old, &agenda, &(now..span.end), watched);
    }
    let meetings =
        agenda.into_meetings().filter(|one| one.end >= span.start && one.start < span.end).collect();
    Ok(Reading { document, meetings, news, remarks })
}

/// How long to wait after `failures` in a row, of which this was the last.
pub fn backoff(why: &anyhow::Error, failures: u32, interval: Duration) -> Duration {
    let doubled = |first: Duration| first.saturating_mul(1 << failures.saturating_sub(1).min(16));
    let declined = why.downcast_ref::<Declined>();
    let own = match declined {
        Some(declined) if declined.is_about_access() => doubled(AFTER_REFUSAL),
        _ => doubled(interval).min(LONGEST_BACKOFF),
    };
    own.max(interval).max(declined.and_then(|one| one.retry_after).unwrap_or_default()).min(DAY)
}

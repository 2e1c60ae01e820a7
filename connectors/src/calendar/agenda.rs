//! A document's meetings over a span of time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use protocol::meeting::Meeting;
use protocol::{Audience, Time};

use super::document::{Document, Entry};
use super::series::Series;
use super::timing::Timing;
use super::zone::{Home, Zones};

const MOST_MEETINGS: usize = 100_000;
/// The library gives up on a rule that never matches only after thousands of years.
const LONGEST_WORK: Duration = Duration::from_secs(30);
const MOST_REMARKS: usize = 20;

/// What a calendar's settings add to its document.
#[derive(Clone)]
pub struct Frame {
    pub name: String,
    pub person: Option<String>,
    /// Those under which that person is invited, in lower case.
    pub addresses: Vec<String>,
    pub home: Home,
}

#[derive(Default)]
pub struct Agenda {
    pub series: BTreeMap<String, Series>,
    /// Series of which some entry could not be read.
    pub broken: BTreeSet<String>,
    /// The first few things that are wrong.
    pub remarks: Vec<String>,
}

impl Agenda {
    pub fn of(document: &Document, frame: &Frame, span: &Range<Time>) -> Result<Self> {
        let audience = frame.person.clone().map_or(Audience::Team, Audience::Person);
        let blank = Meeting { calendar: frame.name.clone(), audience, ..Meeting::default() };
        let remarks = document.unreadable.iter().take(MOST_REMARKS).cloned().collect();
        let (mut agenda, mut zones) = (Self { remarks, ..Self::default() }, HashMap::new());
        let (began, mut count) = (Instant::now(), 0);
        for entries in document.entries.chunk_by(|a, b| a.uid == b.uid) {
            let mut timings = Vec::new();
            for entry in entries {
                ensure!(began.elapsed() < LONGEST_WORK, "its rules take over {LONGEST_WORK:?} to follow");
                let lines = document.zones.get(&entry.zones).map_or("", String::as_str);
                let zones = zones.entry(&entry.zones).or_insert_with(|| Zones::new(lines, &frame.home));
                timings.extend(agenda.readable(entry, Timing::of(entry, zones)));
            }
            let Some(first) = timings.first().map(|timing| timing.entry) else { continue };
            if let Some(name) = timings.iter().find_map(|timing| timing.unknown_zone.as_ref()) {
                agenda.remark(first, format!("the zone {name:?} is unknown, so the calendar's own is used"));
            }
            if let Some(series) = agenda.readable(first, Series::of(&timings, span, &blank)) {
                count += series.meetings.len() + series.declined.len();
                ensure!(count <= MOST_MEETINGS, "it has more than {MOST_MEETINGS} meetings in the span read");
                agenda.series.insert(first.uid.clone(), series);
            }
        }
        Ok(agenda)
    }

    /// Some of them lie outside the span.
    pub fn into_meetings(self) -> impl Iterator<Item = Meeting> {
        self.series.into_values().flat_map(|series| series.meetings.into_values())
    }

    fn readable<T>(&mut self, entry: &Entry, read: Result<T>) -> Option<T> {
        if let Err(why) = &read {
            self.broken.insert(entry.uid.clone());
            self.remark(entry, why);
        }
        read.ok()
    }

    fn remark(&mut self, entry: &Entry, what: impl std::fmt::Display) {
        if self.remarks.len() < MOST_REMARKS {
            let line = entry.line.map(|line| format!("line {line}, ")).unwrap_or_default();
            self.remarks.push(format!("{line}{:?}: {what}", entry.words.title));
        }
    }
}

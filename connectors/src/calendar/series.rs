//! The entries of one `UID`, put together: a meeting, or a rule and its exceptions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use protocol::meeting::{Days, Meeting};
use protocol::{Time, digest};

use super::timing::{Length, Timing};
use super::zone::{DAY, Local, civil, midnight};

/// In a year. Over a longer span, as many more.
const MOST_OCCURRENCES: i64 = 2000;
const MOST_SERIES_OF_ONE_UID: usize = 8;

#[derive(Default)]
pub struct Series {
    /// By the start that the rule gave each. What the rule alone gives is left out beyond the span.
    pub meetings: BTreeMap<Option<Time>, Meeting>,
    /// Those that are left out of `meetings` since the owner has declined them.
    pub declined: BTreeSet<Option<Time>>,
    /// Differs when the series as a whole was edited, and not when only an exception was.
    pub pattern: String,
    pub origin: String,
    pub notes: String,
}

impl Series {
    /// `blank` has what all of the calendar's meetings share.
    pub fn of(timings: &[Timing<'_>], span: &Range<Time>, blank: &Meeting) -> Result<Self> {
        let newest = timings.iter().filter(|one| one.replaces.is_none()).map(|one| one.sequence).max();
        // Careless feeds give several meetings one UID, so equals are all kept.
        let heads: Vec<_> =
            timings.iter().filter(|one| one.replaces.is_none() && Some(one.sequence) == newest).collect();
        let Some(head) = heads.first().copied().or(timings.first()) else {
            return Ok(Self::default());
        };
        let exceptions = exceptions(timings, head);
        let repeats = |one: &&Timing<'_>| !one.rules.is_empty() || !one.dates.is_empty();
        let repeating = heads.iter().copied().filter(repeats).count();
        ensure!(repeating <= MOST_SERIES_OF_ONE_UID, "{repeating} series have its UID");
        let differs = |one: &&Timing<'_>| one.start.local != head.start.local;
        let recurs = !exceptions.is_empty() || repeating > 0 || heads.iter().any(differs);
        let onwards =
            exceptions.iter().filter(|(_, one)| one.onwards).map(|(slot, one)| (*slot, *one)).collect();
        let (made, declined) = (BTreeMap::new(), BTreeSet::new());
        let mut maker = Maker { head, exceptions, onwards, recurs, blank, made, declined };
        let mut dropped = BTreeSet::new();
        for one in &heads {
            dropped.extend(maker.follow(one, span)?);
        }
        if heads.is_empty() || !head.cancelled {
            maker.add_exceptions(&dropped);
        }
        let shaping = heads.iter().chain(maker.onwards.values());
        let pattern: Vec<_> =
            shaping.map(|one| (one.slot(one.start.local), one.length, &one.rules, one.cancelled)).collect();
        Ok(Self {
            pattern: format!("{recurs} {pattern:?}"),
            meetings: maker.made,
            declined: maker.declined,
            origin: head.entry.origin.clone(),
            notes: head.entry.words.notes.clone(),
        })
    }
}

/// The newest for each occurrence.
fn exceptions<'a>(timings: &'a [Timing<'a>], head: &Timing<'_>) -> BTreeMap<Time, &'a Timing<'a>> {
    let mut all: Vec<_> =
        timings.iter().filter_map(|one| Some((head.slot(head.own(one.replaces.as_ref()?)), one))).collect();
    all.sort_by_key(|(_, one)| one.sequence);
    all.into_iter().collect()
}

struct Maker<'a> {
    head: &'a Timing<'a>,
    exceptions: BTreeMap<Time, &'a Timing<'a>>,
    onwards: BTreeMap<Time, &'a Timing<'a>>,
    recurs: bool,
    blank: &'a Meeting,
    made: BTreeMap<Option<Time>, Meeting>,
    declined: BTreeSet<Option<Time>>,
}

impl Maker<'_> {
    /// Makes what `head` gives, and returns the exceptions that no longer count.
    fn follow(&mut self, head: &Timing<'_>, span: &Range<Time>) -> Result<Vec<Time>> {
        let reach = self.reach(head, span);
        let slots = slots(head, &reach)?;
        let excluded = Excluded::of(head, reach.end)?;
        for (&slot, &(local, length)) in &slots {
            if head.cancelled || excluded.has(slot, local) || self.exceptions.contains_key(&slot) {
                continue;
            }
            match self.onwards.range(..slot).next_back().map(|(_, one)| *one) {
                Some(one) if one.cancelled => {}
                Some(one) => {
                    let clock = if one.start.all_day == head.start.all_day { head } else { one };
                    self.add(slot, one, clock, local + shift(head, one), one.length);
                }
                None => self.add(slot, head, head, local, length),
            }
        }
        let is_void = |slot: &Time, one: &Timing<'_>| {
            let local = one.replaces.as_ref().map_or(0, |replaced| head.own(replaced));
            let left_over =
                one.sequence < head.sequence && reach.contains(&local) && !slots.contains_key(slot);
            left_over || excluded.has(*slot, local)
        };
        Ok(self.exceptions.iter().filter(|(slot, one)| is_void(slot, one)).map(|(slot, _)| *slot).collect())
    }

    /// The starts on the series' clock whose meetings may touch `span`.
    fn reach(&self, head: &Timing<'_>, span: &Range<Time>) -> Range<Local> {
        let moved = self.onwards.values().map(|one| shift(head, one).abs() + one.length.roughly());
        let moved = moved.max().unwrap_or(0) + 3 * DAY;
        span.start.0 / 1000 - moved - head.length.roughly()..span.end.0 / 1000 + moved
    }

    fn add_exceptions(&mut self, void: &BTreeSet<Time>) {
        for (slot, one) in std::mem::take(&mut self.exceptions) {
            if !one.cancelled && !void.contains(&slot) {
                self.add(slot, one, one, one.start.local, one.length);
            }
        }
    }

    /// With the words of `said`, at `start` on the wall clock of `clock`.
    fn add(&mut self, slot: Time, said: &Timing<'_>, clock: &Timing<'_>, start: Local, length: Length) {
        let (entry, zone) = (said.entry, &clock.zone);
        let inherits = entry.words.title.is_empty() && !entry.private;
        let words = if inherits { &self.head.entry.words } else { &entry.words };
        let (start, end, days) = if clock.start.all_day {
            let (first, end) = (midnight(start), length.end_of_days(midnight(start)));
            let days = Days { first: civil(first).date(), last: civil(end - DAY).date() };
            (zone.instant(first), zone.instant(end), Some(days))
        } else {
            (zone.instant(start), length.end(start, zone), None)
        };
        let slot = self.recurs.then_some(slot);
        if entry.declined {
            self.declined.insert(slot);
            return;
        }
        let name = |slot: Time| match self.head.start.all_day {
            true => civil(slot.0 / 1000).date().to_string(),
            false => Timestamp::from(slot).to_string(),
        };
        let meeting = Meeting {
            // Some writers make a UID from the title.
            uid: if self.head.entry.private { digest(&entry.uid) } else { entry.uid.clone() },
            occurrence: slot.map(name),
            title: words.title.clone(),
            location: if entry.words.location.is_empty() { words } else { &entry.words }.location.clone(),
            organizer: words.organizer.clone(),
            start,
            end,
            days,
            private: entry.private,
            ..self.blank.clone()
        };
        self.made.insert(slot, meeting);
    }
}

/// How far an exception moves its occurrence on the series' wall clock.
fn shift(head: &Timing<'_>, exception: &Timing<'_>) -> i64 {
    let same_kind = exception.start.all_day == head.start.all_day;
    let start = if same_kind { head.own(&exception.start) } else { exception.start.local };
    exception.replaces.as_ref().map_or(0, |replaced| start - head.own(replaced))
}

/// What the start, the rules and the listed dates give.
fn slots(head: &Timing<'_>, reach: &Range<Local>) -> Result<BTreeMap<Time, (Local, Length)>> {
    let start = head.start.local;
    let mut times = Vec::new();
    if head.rules.is_empty() || head.rules.iter().any(|rule| rule.until >= start && reach.contains(&start)) {
        times.push((start, head.length));
    }
    for rule in head.rules.iter().filter(|rule| rule.until >= reach.start) {
        let near = rule.times(start, reach.end)?.into_iter().filter(|local| reach.contains(local));
        times.extend(near.map(|local| (local, head.length)));
    }
    let listed = head.dates.iter().map(|(date, length)| (head.own(date), length.unwrap_or(head.length)));
    times.extend(listed.filter(|(local, _)| reach.contains(local)));
    let years = ((reach.end - reach.start) / (366 * DAY)).clamp(1, 25);
    ensure!(
        times.len() as i64 <= MOST_OCCURRENCES * years,
        "it repeats more than {MOST_OCCURRENCES} times in a year"
    );
    Ok(times.into_iter().map(|(local, length)| (head.slot(local), (local, length))).collect())
}

#[derive(Default)]
struct Excluded {
    slots: BTreeSet<Time>,
    /// A bare date takes out all of that day.
    days: BTreeSet<Local>,
}

impl Excluded {
    fn of(head: &Timing<'_>, last: Local) -> Result<Self> {
        let mut excluded = Self::default();
        for stamp in &head.excluded {
            excluded.slots.insert(head.slot(head.own(stamp)));
            excluded.days.extend(stamp.all_day.then_some(stamp.local));
        }
        for rule in &head.excluding_rules {
            excluded
                .slots
                .extend(rule.times(head.start.local, last)?.into_iter().map(|time| head.slot(time)));
        }
        Ok(excluded)
    }

    fn has(&self, slot: Time, local: Local) -> bool {
        self.slots.contains(&slot) || self.days.contains(&midnight(local))
    }
}

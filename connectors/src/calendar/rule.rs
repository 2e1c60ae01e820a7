//! Recurrence rules, run on a wall clock that never changes.
//!
//! The library's own placing in zones is not used: it reads a time that the clocks skip or repeat
//! as UTC, compares `UNTIL` with the wall clock, and loses exceptions whose `SEQUENCE` differs.

use anyhow::{Result, bail, ensure};
use calcard::common::timezone::Tz;
use calcard::common::{CalendarScale, PartialDateTime};
use calcard::icalendar::dates::CalendarErrorType;
use calcard::icalendar::{
    ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarEntry, ICalendarFrequency,
    ICalendarProperty, ICalendarRecurrenceRule, ICalendarValue,
};

use super::zone::{DAY, Local, Stamp, Zone, civil};

/// Enough for every day since 1900.
const MOST_STEPS: usize = 50_000;
const MOST_TIMES_LISTED: usize = 48;

#[derive(Debug)]
pub struct Rule {
    rule: ICalendarRecurrenceRule,
    /// The last time that it may give.
    pub until: Local,
}

impl Rule {
    /// For a series that begins at `start`, in `zone`.
    pub fn of(entry: &ICalendarEntry, start: &Stamp, zone: &Zone) -> Result<Self> {
        let Some(ICalendarValue::RecurrenceRule(rule)) = entry.values.first() else {
            bail!("its {} is no rule", entry.name.as_str());
        };
        refuse_the_unusable(rule)?;
        let until = match rule.until.as_ref().map(|until| Stamp::of(until, None)) {
            None => Local::MAX,
            Some(None) => bail!("its rule's UNTIL is no date"),
            Some(Some(Stamp { local, all_day: true, .. })) => local + DAY - 1,
            // Writers mean a date by midnight UTC.
            Some(Some(until)) if start.all_day && until.local % DAY == 0 => until.local,
            Some(Some(until)) => zone.local(until.instant(zone)),
        };
        Ok(Self { rule: (**rule).clone(), until })
    }

    /// What it gives from `start` to `last`, in order.
    pub fn times(&self, start: Local, last: Local) -> Result<Vec<Local>> {
        let last = last.min(self.until);
        if last < start {
            return Ok(Vec::new());
        }
        let rule = ICalendarRecurrenceRule { until: Some(floating(last)), ..self.rule.clone() };
        let entry = |name, value| ICalendarEntry { name, params: Vec::new(), values: vec![value] };
        let entries = vec![
            entry(ICalendarProperty::Dtstart, ICalendarValue::PartialDateTime(Box::new(floating(start)))),
            entry(ICalendarProperty::Rrule, ICalendarValue::RecurrenceRule(Box::new(rule))),
        ];
        let component_type = ICalendarComponentType::VEvent;
        let components = vec![ICalendarComponent { component_type, entries, component_ids: Vec::new() }];
        let expanded = ICalendar { components }.expand_dates(Tz::Floating, MOST_STEPS + 1);
        match expanded.errors.first().map(|error| &error.error) {
            Some(CalendarErrorType::RRule(why)) => bail!("its rule is invalid: {why}"),
            Some(_) => bail!("its rule is invalid"),
            None => ensure!(expanded.events.len() <= MOST_STEPS, "it repeats more than {MOST_STEPS} times"),
        }
        Ok(expanded.events.iter().map(|event| event.start.naive_local().and_utc().timestamp()).collect())
    }
}

/// The library would ignore another calendar, and take long over the rest before any limit applied.
fn refuse_the_unusable(rule: &ICalendarRecurrenceRule) -> Result<()> {
    let gregorian = rule.rscale.as_ref().is_none_or(|scale| *scale == CalendarScale::Gregorian);
    ensure!(gregorian, "its rule is not in the Gregorian calendar");
    let lists = [&rule.byhour, &rule.byminute, &rule.bysecond];
    let listed = lists.iter().fold(1usize, |product, list| product.saturating_mul(list.len().max(1)));
    let too_often = match rule.freq {
        ICalendarFrequency::Secondly => true,
        ICalendarFrequency::Minutely => {
            (rule.count.is_none() && rule.until.is_none()) || lists.iter().any(|list| !list.is_empty())
        }
        _ => listed > MOST_TIMES_LISTED,
    };
    ensure!(!too_often, "it repeats too often for a meeting");
    Ok(())
}

fn floating(local: Local) -> PartialDateTime {
    let time = civil(local);
    PartialDateTime {
        year: Some(time.year().unsigned_abs()),
        month: Some(time.month().unsigned_abs()),
        day: Some(time.day().unsigned_abs()),
        hour: Some(time.hour().unsigned_abs()),
        minute: Some(time.minute().unsigned_abs()),
        second: Some(time.second().unsigned_abs()),
        ..PartialDateTime::default()
    }
}

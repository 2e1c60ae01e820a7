//! When one entry says that it is.

use anyhow::{Context, Result, bail, ensure};
use calcard::common::PartialDateTime;
use calcard::icalendar::{
    ICalendarDuration, ICalendarEntry, ICalendarParameterName as Parameter, ICalendarPeriod,
    ICalendarProperty as Property, ICalendarStatus, ICalendarValue as Value,
};
use protocol::Time;
use protocol::text::one_line;

use super::document::{Entry, property};
use super::rule::Rule;
use super::zone::{DAY, Local, Stamp, Zone, Zones, midnight, moment};

const MOST_RULES: usize = 4;

pub struct Timing<'a> {
    pub entry: &'a Entry,
    pub start: Stamp,
    /// That of `start`, or else the calendar's.
    pub zone: Zone,
    pub length: Length,
    pub rules: Vec<Rule>,
    pub excluding_rules: Vec<Rule>,
    pub dates: Vec<(Stamp, Option<Length>)>,
    pub excluded: Vec<Stamp>,
    /// The occurrence that it replaces.
    pub replaces: Option<Stamp>,
    /// It replaces the later ones too.
    pub onwards: bool,
    pub sequence: i64,
    pub cancelled: bool,
    /// It names this zone, which is neither known nor defined.
    pub unknown_zone: Option<String>,
}

/// Days follow the wall clock, and seconds do not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Length {
    pub days: i64,
    pub seconds: i64,
}

impl Length {
    fn of(duration: &ICalendarDuration) -> Self {
        let days = i64::from(duration.weeks) * 7 + i64::from(duration.days);
        if duration.neg {
            Self::default()
        } else {
            Self { days, seconds: duration.as_seconds() - days * DAY }
        }
    }

    fn between(start: &Stamp, end: &Stamp, zone: &Zone) -> Self {
        let seconds = if start.all_day {
            end.local - start.local
        } else {
            (end.instant(zone).0 - start.instant(zone).0) / 1000
        };
        Self { days: 0, seconds: seconds.max(0) }
    }

    pub fn roughly(self) -> i64 {
        self.days * DAY + self.seconds
    }

    /// The midnight that ends an all-day meeting, which has at least one day.
    pub fn end_of_days(self, start: Local) -> Local {
        midnight(start + self.roughly().max(1) + DAY - 1)
    }

    pub fn end(self, start: Local, zone: &Zone) -> Time {
        moment(zone.instant(start + self.days * DAY).0 / 1000 + self.seconds)
    }
}

impl<'a> Timing<'a> {
    pub fn of(entry: &'a Entry, zones: &mut Zones) -> Result<Self> {
        let lines: Vec<_> = entry.times.lines().filter_map(property).collect();
        let all = |name: Property| lines.iter().filter(move |line| line.name == name);
        let first = |name| all(name).find(|line| !line.values.is_empty());
        let value = |name| first(name).and_then(|line| line.values.first());
        let mut reader = Reader { zones, unknown_zone: None };

        let replaces = first(Property::RecurrenceId).map(|line| reader.only(line)).transpose()?;
        let start = first(Property::Dtstart).map(|line| reader.only(line)).transpose()?;
        let start = start.or(replaces.clone()).context("it has no DTSTART")?;
        let zone = start.zone.clone().unwrap_or_else(|| reader.zones.floating.clone());
        let length = match (first(Property::Dtend), value(Property::Duration)) {
            (Some(end), _) => Length::between(&start, &reader.only(end)?, &zone),
            (None, Some(Value::Duration(duration))) => Length::of(duration),
            (None, Some(_)) => bail!("its DURATION is no duration"),
            (None, None) => Length::default(),
        };
        let rules = |name| {
            let is_blank = |value: &Value| value.as_text().is_some_and(str::is_empty);
            let written = all(name).filter(|line| !line.values.iter().all(is_blank));
            let rules: Vec<_> = written.map(|line| Rule::of(line, &start, &zone)).collect::<Result<_>>()?;
            ensure!(rules.len() <= MOST_RULES, "it has more than {MOST_RULES} rules");
            Ok(rules)
        };
        Ok(Self {
            entry,
            rules: rules(Property::Rrule)?,
            excluding_rules: rules(Property::Exrule)?,
            dates: reader.list(all(Property::Rdate), &zone)?,
            excluded: reader.list(all(Property::Exdate), &zone)?.into_iter().map(|(date, _)| date).collect(),
            onwards: first(Property::RecurrenceId).is_some_and(|line| line.has_parameter(&Parameter::Range)),
            sequence: value(Property::Sequence).and_then(Value::as_integer).unwrap_or(0),
            cancelled: value(Property::Status) == Some(&Value::Status(ICalendarStatus::Cancelled)),
            unknown_zone: reader.unknown_zone,
            start,
            zone,
            length,
            replaces,
        })
    }

    /// Where a date that refers to this series lies on its wall clock, in whatever form it was written.
    pub fn own(&self, stamp: &Stamp) -> Local {
        match (self.start.all_day, stamp.all_day) {
            (true, true) => stamp.local,
            // Exchange names a day by its midnight, in UTC.
            (true, false) if stamp.zone.is_some() => midnight(stamp.local + DAY / 2),
            (true, false) => midnight(stamp.local),
            (false, true) => stamp.local + self.start.local.rem_euclid(DAY),
            (false, false) => self.zone.local(stamp.instant(&self.zone)),
        }
    }

    /// Names the occurrence at this time.
    pub fn slot(&self, local: Local) -> Time {
        if self.start.all_day { moment(midnight(local)) } else { self.zone.instant(local) }
    }
}

struct Reader<'a> {
    zones: &'a mut Zones,
    unknown_zone: Option<String>,
}

impl Reader<'_> {
    fn only(&mut self, line: &ICalendarEntry) -> Result<Stamp> {
        self.stamp(line, line.values.first().and_then(Value::as_partial_date_time))
    }

    fn stamp(&mut self, line: &ICalendarEntry, written: Option<&PartialDateTime>) -> Result<Stamp> {
        // Unquoted, a name with commas is parsed as several.
        let name: Vec<_> = line.parameters(&Parameter::Tzid).filter_map(|part| part.as_text()).collect();
        let name = name.join(",");
        let zone = if name.is_empty() { None } else { self.zones.get(&name) };
        let stamp = written.and_then(|written| Stamp::of(written, zone));
        let stamp = stamp.with_context(|| format!("its {} is no date", line.name.as_str()))?;
        if !name.is_empty() && stamp.zone.is_none() && !stamp.all_day {
            self.unknown_zone = Some(one_line(&name, 60));
        }
        Ok(stamp)
    }

    fn list<'l>(
        &mut self,
        lines: impl Iterator<Item = &'l ICalendarEntry>,
        zone: &Zone,
    ) -> Result<Vec<(Stamp, Option<Length>)>> {
        let mut dates = Vec::new();
        for (line, value) in lines.flat_map(|line| line.values.iter().map(move |value| (line, value))) {
            dates.push(match value {
                Value::Text(text) if text.trim().is_empty() => continue,
                Value::Period(ICalendarPeriod::Range { start, end }) => {
                    let (start, end) = (self.stamp(line, Some(start))?, self.stamp(line, Some(end))?);
                    let length = Length::between(&start, &end, zone);
                    (start, Some(length))
                }
                Value::Period(ICalendarPeriod::Duration { start, duration }) => {
                    (self.stamp(line, Some(start))?, Some(Length::of(duration)))
                }
                value => (self.stamp(line, value.as_partial_date_time())?, None),
            });
        }
        Ok(dates)
    }
}

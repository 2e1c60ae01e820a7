//! Times as calendars write them, and the zones that place them.

use std::collections::HashMap;
use std::rc::Rc;

use calcard::common::PartialDateTime;
use calcard::common::timezone::Tz;
use calcard::icalendar::{ICalendar, ICalendarComponent, ICalendarProperty as Property};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use protocol::Time;

use super::document::parse;
use super::rule::Rule;

/// What a wall clock shows, in seconds since it showed 1970.
pub type Local = i64;

pub const DAY: i64 = 86_400;
/// The years 1 to 9998, which every library here can hold in any zone.
const YEARS: (i64, i64) = (-62_135_596_800, 253_370_000_000);
/// A zone's rules are followed until 2100.
const RULES_END: Local = 4_102_444_800;
const MOST_SHIFTS: usize = 5000;

/// A date or a time, as written.
#[derive(Clone)]
pub struct Stamp {
    pub local: Local,
    /// Without one, it floats.
    pub zone: Option<Zone>,
    pub all_day: bool,
}

impl Stamp {
    pub fn of(written: &PartialDateTime, zone: Option<Zone>) -> Option<Self> {
        let (read, all_day) = (written.to_date_time()?, written.hour.is_none());
        let fixed = read.offset.map(|offset| Zone::fixed(offset.local_minus_utc().into()));
        let zone = fixed.or(zone).filter(|_| !all_day);
        Some(Self { local: read.date_time.and_utc().timestamp(), zone, all_day })
    }

    pub fn instant(&self, floating: &Zone) -> Time {
        self.zone.as_ref().unwrap_or(floating).instant(self.local)
    }
}

#[derive(Clone)]
pub enum Zone {
    Named(TimeZone),
    /// In order, and never empty.
    Defined(Rc<[Shift]>),
}

/// All in seconds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shift {
    at: i64,
    from: i64,
    to: i64,
}

impl Zone {
    fn fixed(offset: i64) -> Self {
        Self::Defined(Rc::new([Shift { at: 0, from: offset, to: offset }]))
    }

    /// A time that the clocks skip comes that much later, and one that they repeat is its first.
    pub fn instant(&self, local: Local) -> Time {
        match self {
            Self::Named(zone) => zone.to_timestamp(civil(local)).map_or(moment(local), Time::from),
            Self::Defined(shifts) => {
                moment(local - offset(shifts, |shift| shift.at + shift.from.max(shift.to) <= local))
            }
        }
    }

    pub fn local(&self, time: Time) -> Local {
        let second = time.0 / 1000;
        match self {
            Self::Named(zone) => {
                let shown = zone.to_datetime(moment(second).into());
                TimeZone::UTC.to_timestamp(shown).map_or(second, Timestamp::as_second)
            }
            Self::Defined(shifts) => second + offset(shifts, |shift| shift.at <= second),
        }
    }
}

fn offset(shifts: &[Shift], has_passed: impl FnMut(&Shift) -> bool) -> i64 {
    let passed = &shifts[..shifts.partition_point(has_passed)];
    passed.last().map(|last| last.to).or(shifts.first().map(|first| first.from)).unwrap_or(0)
}

pub fn moment(second: i64) -> Time {
    Time(second.clamp(YEARS.0, YEARS.1) * 1000)
}

pub fn civil(local: Local) -> DateTime {
    TimeZone::UTC.to_datetime(moment(local).into())
}

pub fn midnight(local: Local) -> Local {
    local - local.rem_euclid(DAY)
}

/// Those of one `VCALENDAR`.
pub struct Zones {
    calendar: ICalendar,
    found: HashMap<String, Option<Zone>>,
    /// For floating times and all-day meetings.
    pub floating: Zone,
}

/// Where a calendar's floating times are.
#[derive(Clone)]
pub struct Home {
    pub zone: TimeZone,
    /// It was set for this calendar, so it comes before what the feed says.
    pub chosen: bool,
}

impl Zones {
    pub fn new(lines: &str, home: &Home) -> Self {
        let calendar = parse(lines);
        let own = calendar.components.first().and_then(|root| {
            root.entries.iter().find(|entry| entry.name.as_str().eq_ignore_ascii_case("X-WR-TIMEZONE"))
        });
        let own = own.and_then(|entry| by_name(entry.values.first()?.as_text()?)).filter(|_| !home.chosen);
        let floating = Zone::Named(own.unwrap_or_else(|| home.zone.clone()));
        Self { calendar, found: HashMap::new(), floating }
    }

    pub fn get(&mut self, name: &str) -> Option<Zone> {
        if !self.found.contains_key(name) {
            self.found.insert(name.to_owned(), self.look_up(name));
        }
        self.found.get(name)?.clone()
    }

    /// Definitions go out of date, so a full name comes first. An abbreviation or a guess from an offset does not.
    fn look_up(&self, name: &str) -> Option<Zone> {
        let named = by_name(name);
        let is_place = |zone: &TimeZone| zone.iana_name().is_some_and(|name| !name.starts_with("Etc/"));
        if name.contains(['/', ' ']) && named.as_ref().is_some_and(is_place) {
            return named.map(Zone::Named);
        }
        let definition = self.calendar.timezones().find(|zone| {
            let id = zone.property(&Property::Tzid).and_then(|id| id.values.first()?.as_text());
            id.is_some_and(|id| essence(id).eq(essence(name)))
        });
        let defined = definition.and_then(|definition| self.defined(definition));
        defined.or(named.map(Zone::Named)).or_else(|| by_offset(name))
    }

    fn defined(&self, definition: &ICalendarComponent) -> Option<Zone> {
        let mut all = Vec::new();
        for id in &definition.component_ids {
            all.extend(shifts(self.calendar.component_by_id(*id)?)?);
            if all.len() > MOST_SHIFTS {
                return None;
            }
        }
        all.sort();
        (!all.is_empty()).then(|| Zone::Defined(all.into()))
    }
}

/// Writers quote and escape a zone's name differently where they define it and where they use it.
fn essence(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !" \",;\\".contains(*c))
}

/// An IANA name, perhaps behind a vendor's prefix, or one of Windows's.
fn by_name(name: &str) -> Option<TimeZone> {
    // Exchange writes UTC so, and does not always define it.
    let name = if name.trim() == "tzone://Microsoft/Utc" { "UTC" } else { name.trim() };
    let known = || TimeZone::get(&name.parse::<Tz>().ok()?.name()?).ok();
    let mut tails = name.match_indices(['/', '_']).map(|(at, _)| &name[at + 1..]).take(8);
    let by_tail = || tails.find_map(|tail| TimeZone::get(tail).ok().filter(|_| tail.contains('/')));
    TimeZone::get(name).ok().or_else(known).or_else(by_tail)
}

/// Such as `GMT+8` or `UTC+05:30`.
fn by_offset(name: &str) -> Option<Zone> {
    let signed = name.strip_prefix("GMT").or(name.strip_prefix("UTC"))?;
    let digits = signed.strip_prefix(['+', '-'])?.replace(':', "");
    let number = i64::from(digits.parse::<u16>().ok()?);
    let minutes = if digits.len() > 2 { number / 100 * 60 + number % 100 } else { number * 60 };
    (minutes <= 14 * 60).then(|| Zone::fixed(minutes * if signed.starts_with('-') { -60 } else { 60 }))
}

/// When a `STANDARD` or `DAYLIGHT` part takes effect.
fn shifts(part: &ICalendarComponent) -> Option<Vec<Shift>> {
    let written = |name| part.property(&name)?.values.first()?.as_partial_date_time();
    let seconds = |offset: &PartialDateTime| {
        let minutes = i64::from(offset.tz_hour.unwrap_or(0)) * 60 + i64::from(offset.tz_minute.unwrap_or(0));
        minutes * if offset.tz_minus { -60 } else { 60 }
    };
    let to = seconds(written(Property::Tzoffsetto)?);
    let from = written(Property::Tzoffsetfrom).map_or(to, seconds);
    let start = Stamp::of(written(Property::Dtstart)?, None)?;
    let dates = part.properties(&Property::Rdate).flat_map(|entry| &entry.values);
    let mut times: Vec<Local> =
        dates.filter_map(|date| Some(Stamp::of(date.as_partial_date_time()?, None)?.local)).collect();
    times.push(start.local);
    if let Some(rule) = part.property(&Property::Rrule) {
        times.extend(Rule::of(rule, &start, &Zone::fixed(from)).ok()?.times(start.local, RULES_END).ok()?);
    }
    Some(times.into_iter().map(|local| Shift { at: local - from, from, to }).collect())
}

//! `[attention]`, and the calendar that follows from it.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{self, Date};
use jiff::tz::TimeZone;
use protocol::Time;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Settings {
    timezone: Option<Zone>,
    quiet: Option<Hours>,
    /// Days that are quiet throughout.
    weekend: Vec<Day>,
    /// Whoever asked no longer ago than this is answered in quiet hours too.
    #[serde(with = "humantime_serde")]
    pub(super) recent: Duration,
    /// Unasked messages a day.
    pub(super) per_person: u32,
    pub(super) per_chat: u32,
}

impl Default for Settings {
    fn default() -> Self {
        let recent = Duration::from_secs(2 * 3600);
        Self { timezone: None, quiet: None, weekend: Vec::new(), recent, per_person: 5, per_chat: 10 }
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let settings = Self::deserialize(input)?;
        settings.fault().map_or(Ok(settings), |fault| Err(serde::de::Error::custom(fault)))
    }
}

impl Settings {
    /// The team's own zone, if it has named one.
    pub fn named_zone(&self) -> Option<TimeZone> {
        self.timezone.as_ref().map(|zone| zone.0.clone())
    }

    /// The first moment from `now` on that is not quiet.
    pub fn next_open(&self, mut now: Time) -> Time {
        while let Some(span) = self.quiet_around(now).find(|span| span.contains(&now)) {
            now = span.end;
        }
        now
    }

    /// Whether one more unasked message fits, after this many today.
    pub fn has_room(&self, to_chat: i64, to_person: i64) -> bool {
        to_chat < self.per_chat.into() && to_person < self.per_person.into()
    }

    /// When the budgets last started afresh.
    pub fn today(&self, now: Time) -> Time {
        self.moment(self.date(now), civil::Time::MIN).unwrap_or(now)
    }

    pub(super) fn tomorrow(&self, now: Time) -> Time {
        self.span(self.date(now), Hours::ALL_DAY).map_or(now, |today| today.end)
    }

    fn fault(&self) -> Option<&'static str> {
        // A server's own zone is seldom the team's, and a guess would wake them.
        if self.timezone.is_none() && (self.quiet.is_some() || !self.weekend.is_empty()) {
            return Some("`quiet` and `weekend` need a `timezone`, such as \"Asia/Shanghai\"");
        }
        (0..7).all(|day| self.weekend.contains(&Day(day))).then_some("`weekend` leaves no day to speak on")
    }

    fn quiet_around(&self, now: Time) -> impl Iterator<Item = Range<Time>> + use<> {
        let today = self.date(now);
        let is_off = self.weekend.contains(&Day(today.weekday().to_monday_zero_offset()));
        let night = |date: Option<Date>| self.span(date?, self.quiet?);
        let day_off = self.span(today, Hours::ALL_DAY).filter(|_| is_off);
        [night(today.yesterday().ok()), night(Some(today)), day_off].into_iter().flatten()
    }

    /// Hours that begin on `date`.
    fn span(&self, date: Date, Hours { from, to }: Hours) -> Option<Range<Time>> {
        let last = if from < to { date } else { date.tomorrow().ok()? };
        Some(self.moment(date, from)?..self.moment(last, to)?)
    }

    /// A time that the clocks skip comes that much later, and one that they repeat is its first.
    fn moment(&self, date: Date, time: civil::Time) -> Option<Time> {
        self.zone().to_timestamp(date.to_datetime(time)).ok().map(Time::from)
    }

    fn date(&self, now: Time) -> Date {
        self.zone().to_datetime(Timestamp::from(now)).date()
    }

    fn zone(&self) -> TimeZone {
        self.timezone.clone().map_or(TimeZone::UTC, |Zone(zone)| zone)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Zone(TimeZone);

impl TryFrom<String> for Zone {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        TimeZone::get(name.trim())
            .map(Self)
            .map_err(|_| "`timezone` must be an IANA name, such as \"Asia/Shanghai\"")
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Hours {
    from: civil::Time,
    to: civil::Time,
}

impl Hours {
    const ALL_DAY: Self = Self { from: civil::Time::MIN, to: civil::Time::MIN };
}

impl TryFrom<String> for Hours {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(['-', '–']).and_then(|(from, to)| clock(from).zip(clock(to))) {
            Some((from, to)) if from != to => Ok(Self { from, to }),
            Some(_) => Err("`quiet` must end at another time than it starts"),
            None => Err("`quiet` must be two times of day, such as \"22:00-08:00\""),
        }
    }
}

fn clock(text: &str) -> Option<civil::Time> {
    match text.trim() {
        "24:00" => Some(civil::Time::MIN),
        text => ["%H:%M", "%H:%M:%S"].into_iter().find_map(|form| civil::Time::strptime(form, text).ok()),
    }
}

/// Monday is zero.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Day(i8);

impl TryFrom<String> for Day {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let days = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
        let name = name.to_lowercase();
        let day = (0..).zip(days).find(|(_, day)| name.len() >= 3 && day.starts_with(&name));
        day.map(|(number, _)| Self(number)).ok_or("`weekend` must list days, such as [\"sat\", \"sun\"]")
    }
}

//! When a schedule is due.

mod expression;
pub mod runs;
#[cfg(test)]
mod tests;
pub mod wording;

use std::fmt;
use std::iter::successors;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use protocol::Time;
use protocol::text::one_line;
use serde::{Deserialize, Serialize};

pub use self::expression::Cron;

/// A crontab's five fields, read on the clocks of one zone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub cron: Cron,
    pub timezone: Zone,
}

impl Schedule {
    pub fn parse(cron: &str, timezone: &str) -> Result<Self, String> {
        Ok(Self { cron: cron.parse()?, timezone: timezone.parse()? })
    }

    /// The first occurrence that is strictly later. There is none after the year 2100.
    pub fn next_after(&self, after: Time) -> Option<Time> {
        if self.cron.is_fixed() { self.next_fixed(after) } else { self.next_by_the_clock(after) }
    }

    /// The last occurrence that is later than `after`, and not later than `until`.
    pub fn latest_between(&self, after: Time, until: Time) -> Option<Time> {
        // Looking back ever further spares a walk through a year of missed occurrences.
        for hours in successors(Some(1_u64), |hours| hours.checked_mul(4)) {
            let from = after.max(until - Duration::from_secs(hours.saturating_mul(3600)));
            let all = successors(self.next_after(from), |last| self.next_after(*last));
            let latest = all.take_while(|time| *time <= until).last();
            if latest.is_some() || from == after {
                return latest;
            }
        }
        None
    }

    fn next_fixed(&self, after: Time) -> Option<Time> {
        let first = self.cron.next_after(self.timezone.0.to_datetime(after.into()));
        successors(first, |last| self.cron.next_after(*last))
            .map_while(|local| self.timezone.moment(local))
            .find(|time| *time > after)
    }

    /// As in cron, a star in the minute or the hour fires whenever the clock shows a match.
    fn next_by_the_clock(&self, after: Time) -> Option<Time> {
        let zone = &self.timezone.0;
        let (mut after, mut within) = (after, Timestamp::from(after));
        loop {
            let offset = zone.to_offset(within);
            let next = offset.to_timestamp(self.cron.next_after(offset.to_datetime(after.into()))?).ok()?;
            match zone.following(within).next().map(|change| change.timestamp()) {
                Some(change) if change <= next => {
                    (after, within) = (Time::from(change) - Duration::from_secs(1), change);
                }
                _ => return Some(next.into()),
            }
        }
    }
}

/// A zone with an IANA name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(pub TimeZone);

impl Zone {
    /// When clocks here first show this time. If they skip it, the moment at which they do.
    pub fn moment(&self, local: DateTime) -> Option<Time> {
        let moment = self.0.to_ambiguous_timestamp(local);
        let earlier = moment.earlier().ok()?;
        Some(Time::from(match moment.offset() {
            AmbiguousOffset::Gap { .. } => self.0.following(earlier).next()?.timestamp(),
            _ => earlier,
        }))
    }
}

/// For showing a time, and never for reading one.
impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl std::str::FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let zone = TimeZone::get(name.trim()).ok().filter(|zone| zone.iana_name().is_some());
        zone.map(Self).ok_or_else(|| {
            format!(
                "`timezone` must be an IANA name, such as \"Asia/Shanghai\", not {:?}",
                one_line(name, 60)
            )
        })
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.iana_name().unwrap_or("UTC"))
    }
}

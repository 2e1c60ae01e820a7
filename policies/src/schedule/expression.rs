//! A crontab's five fields, put into the dialect of the `cron` crate.
//!
//! That crate counts weekdays from Sunday as 1, wants both day fields to match, and takes forms that no
//! crontab does. So every field is checked here and handed over as plain numbers.

use std::fmt;
use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

const MOST_AN_HOUR: usize = 12;
const LONGEST: usize = 300;

/// An expression that is known to fire, and not too often.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cron {
    text: String,
    /// It fires when any of these does.
    either: Vec<cron::Schedule>,
    fixed: bool,
}

struct Field {
    name: &'static str,
    least: u32,
    most: u32,
    /// From `least` on.
    names: &'static str,
}

const MINUTE: Field = Field { name: "minute", least: 0, most: 59, names: "" };
const HOUR: Field = Field { name: "hour", least: 0, most: 23, names: "" };
const DAY: Field = Field { name: "day of the month", least: 1, most: 31, names: "" };
const MONTH: Field = Field {
    name: "month",
    least: 1,
    most: 12,
    names: "january february march april may june july august september october november december",
};
const WEEKDAY: Field = Field {
    name: "day of the week",
    least: 0,
    most: 7,
    names: "sunday monday tuesday wednesday thursday friday saturday",
};

impl Cron {
    /// Whether it names its times of day, with no leading star in the minute or the hour.
    pub(super) fn is_fixed(&self) -> bool {
        self.fixed
    }

    /// On a clock that never changes.
    pub(super) fn next_after(&self, local: DateTime) -> Option<DateTime> {
        let seconds = Offset::UTC.to_timestamp(local).ok()?.as_second();
        let after = chrono::DateTime::from_timestamp(seconds, 0)?;
        let next = self.either.iter().filter_map(|schedule| schedule.after(&after).next()).min()?;
        Some(Offset::UTC.to_datetime(jiff::Timestamp::from_second(next.timestamp()).ok()?))
    }
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("a schedule may have at most {LONGEST} bytes"));
        }
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        read(&text).map_err(|why| format!("the schedule {text:?} {why}"))
    }
}

fn read(text: &str) -> Result<Cron, String> {
    let lower = text.to_lowercase();
    let [minute, hour, day, month, weekday] = spelled_out(&lower).split(' ').collect::<Vec<_>>()[..] else {
        return Err("needs five fields (minute, hour, day of the month, month, day of the week), \
                    or one of @hourly, @daily, @weekly, @monthly and @yearly"
            .to_owned());
    };
    let minutes = MINUTE.values(minute)?;
    if minutes.len() > MOST_AN_HOUR {
        return Err(format!("fires more than {MOST_AN_HOUR} times an hour"));
    }
    let (time, months) = ([list(minutes), list(HOUR.values(hour)?)].join(" "), list(MONTH.values(month)?));
    let days = list(DAY.values(day)?);
    let weekdays = list(WEEKDAY.values(weekday)?.into_iter().map(|day| day % 7 + 1).collect());
    // Vixie cron looks only at the first character, so `*/2` too makes both day fields count.
    let pairs = if day.starts_with('*') || weekday.starts_with('*') {
        vec![(&*days, &*weekdays)]
    } else {
        vec![(&*days, "*"), ("*", &*weekdays)]
    };
    let mut either = Vec::new();
    for (days, weekdays) in pairs {
        let schedule = cron::Schedule::from_str(&format!("0 {time} {days} {months} {weekdays}"));
        either.push(schedule.map_err(|error| format!("cannot be read: {error}"))?);
    }
    either.retain(|schedule| schedule.after(&chrono::DateTime::UNIX_EPOCH).next().is_some());
    if either.is_empty() {
        return Err("never fires, since those months have no such day".to_owned());
    }
    Ok(Cron { text: text.to_owned(), either, fixed: !minute.starts_with('*') && !hour.starts_with('*') })
}

fn spelled_out(text: &str) -> &str {
    match text {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        fields => fields,
    }
}

fn list(values: Vec<u32>) -> String {
    values.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

impl Field {
    fn values(&self, text: &str) -> Result<Vec<u32>, String> {
        let mut values = Vec::new();
        for item in text.split(',') {
            let Self { name, least, most, .. } = self;
            values.extend(self.item(item).ok_or_else(|| {
                format!(
                    "has {item:?} as its {name}: use {least} to {most}, a rising range, or `*`, \
                     the last two with an optional /step"
                )
            })?);
        }
        values.sort_unstable();
        values.dedup();
        Ok(values)
    }

    fn item(&self, item: &str) -> Option<impl Iterator<Item = u32> + use<>> {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (from, to) = match range.split_once('-') {
            Some((from, to)) => (self.value(from)?, self.value(to)?),
            None if range == "*" => (self.least, self.most),
            None => self.value(range).filter(|_| step.is_none()).map(|value| (value, value))?,
        };
        // Sunday also ends the week, as in `fri-sun`.
        let to = if self.name == WEEKDAY.name && to == 0 && from > 0 { 7 } else { to };
        let step = step.map_or(Some(1), number).filter(|step| *step > 0)?;
        (from <= to).then(|| (from..=to).step_by(step as usize))
    }

    fn value(&self, text: &str) -> Option<u32> {
        let mut names = (self.least..).zip(self.names.split_whitespace());
        let named = names.find(|(_, name)| text.len() >= 3 && name.starts_with(text));
        named
            .map(|(value, _)| value)
            .or(number(text))
            .filter(|value| (self.least..=self.most).contains(value))
    }
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

impl TryFrom<String> for Cron {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Cron> for String {
    fn from(cron: Cron) -> Self {
        cron.text
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

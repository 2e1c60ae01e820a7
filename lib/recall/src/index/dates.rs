//! The days and months that a query names.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::Offset;
use protocol::Time;
use regex::{Captures, Regex};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const MONTH: &str = "(?<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)";
/// People tell of a thing for about this many days after it.
const TOLD_WITHIN: i32 = 7;
const MOST_PERIODS: usize = 4;
/// Every month counts as the longest, which is near enough and needs no year.
const MONTH_DAYS: i32 = 31;
const YEAR_DAYS: i32 = 12 * MONTH_DAYS;

/// The most exact first. A month's name alone may be a person's or a verb, so it needs a number or a preposition.
static FORMS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let (day, year) = ("(?<day>[0-9]{1,2})(?:st|nd|rd|th)?", "(?<year>(?:19|20)[0-9]{2})");
    let forms = [
        format!(r"{year}[-/](?<month>[0-9]{{1,2}})(?:[-/]{day})?(?:[^0-9]|$)"),
        format!(r"(?:{year} ?年 ?)?(?<month>[0-9]{{1,2}}) ?月(?: ?{day} ?[日号])?"),
        format!(r"(?-u:\b){day} ?(?:of )?{MONTH}(?:,? ?{year})?(?-u:\b)"),
        format!(r"(?-u:\b){MONTH}\.? {day}(?:(?:, ?| ){year})?(?-u:\b)"),
        format!(r"(?-u:\b){MONTH}(?:,| of)? {year}(?-u:\b)"),
        format!(r"(?-u:\b)(?:in|of|during|last|early|mid|late)[ -]{MONTH}(?-u:\b)"),
    ];
    forms.iter().filter_map(|form| Regex::new(form).ok()).collect()
});

/// A date in UTC.
#[derive(Clone, Copy)]
pub struct Day(i32);

impl Day {
    pub fn of(at: Time) -> Self {
        let date = Offset::UTC.to_datetime(Timestamp::from(at));
        Self::new(date.year().into(), date.month().into(), date.day().into())
    }

    fn new(year: i32, month: i32, day: i32) -> Self {
        Self(year * YEAR_DAYS + (month - 1) * MONTH_DAYS + day - 1)
    }
}

pub struct Period {
    first: Day,
    days: i32,
    in_any_year: bool,
}

impl Period {
    pub fn all_in(text: &str) -> Vec<Self> {
        let text = text.to_lowercase();
        let found = |form: &Regex| -> Vec<Self> {
            form.captures_iter(&text).filter_map(|parts| Self::of(&parts)).take(MOST_PERIODS).collect()
        };
        FORMS.iter().map(found).find(|periods| !periods.is_empty()).unwrap_or_default()
    }

    fn of(parts: &Captures<'_>) -> Option<Self> {
        let number = |name: &str| parts.name(name)?.as_str().parse::<i32>().ok();
        let named =
            || MONTHS.iter().zip(1..).find(|(name, _)| parts["month"].starts_with(**name)).map(|(_, n)| n);
        let (year, month, day) = (number("year"), number("month").or_else(named)?, number("day"));
        let exists = (1..=12).contains(&month) && day.is_none_or(|day| (1..=MONTH_DAYS).contains(&day));
        exists.then(|| Self {
            first: Day::new(year.unwrap_or(0), month, day.unwrap_or(1)),
            days: if day.is_some() { 1 } else { MONTH_DAYS },
            in_any_year: year.is_none(),
        })
    }

    /// From 0 to 1: how well something said on `day` fits.
    pub fn fit(&self, day: Day) -> f32 {
        // A day early counts too, since the speaker's zone is unknown.
        let since = day.0 - self.first.0 + 1;
        match if self.in_any_year { since.rem_euclid(YEAR_DAYS) } else { since } {
            since if (1..=self.days).contains(&since) => 1.0,
            since if (0..=self.days + TOLD_WITHIN).contains(&since) => 0.75,
            _ => 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How well 8 May 2023 fits.
    fn check(query: &str) -> Option<f32> {
        let day = Day::of("2023-05-08T13:56:00Z".parse::<Timestamp>().unwrap().into());
        Period::all_in(query).iter().map(|period| period.fit(day)).reduce(f32::max)
    }

    #[test]
    fn dates_are_read_as_people_write_them() {
        for query in [
            "on 8 May, 2023?",
            "May 8th",
            "2023-05-08",
            "2023/5",
            "2023年5月8日",
            "她5月去了哪",
            "in May",
            "May 2023",
        ] {
            assert_eq!(check(query), Some(1.0), "{query}");
        }
        for query in ["the 3rd of May", "May 7, 2023", "5月9号"] {
            assert_eq!(check(query), Some(0.75), "{query}");
        }
        for query in ["in June", "May 2022", "May 8,2022", "20 May", "2022年5月"] {
            assert_eq!(check(query), Some(0.0), "{query}");
        }
        for query in ["what may June want?", "2023-45", "in marketing", "13月", "CVE-2021-12569"] {
            assert_eq!(check(query), None, "{query}");
        }
    }
}

//! How many tasks a policy may start. It drops no event: the excess is refused, and stays on record.

use std::time::Duration;

use protocol::Time;
use serde::Deserialize;

const REFUSAL: &str = "its policy's rate of";
const SPANS: [(&str, u64); 4] = [("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 7 * 86_400)];

/// The default has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rate(Option<Limit>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Limit {
    most: usize,
    unit: &'static str,
    span: Duration,
}

impl Rate {
    /// Why no more may start now, given when the policy's earlier tasks did.
    pub fn exceeded(&self, starts: impl Iterator<Item = Time>, now: Time) -> Option<String> {
        let Limit { most, unit, span } = self.0?;
        let started = starts.filter(|&start| now.since(start) < span).count();
        (started >= most).then(|| format!("{REFUSAL} {most}/{unit} is reached"))
    }

    /// Whether a rate gave this reason.
    pub fn refused(reason: &str) -> bool {
        reason.starts_with(REFUSAL)
    }
}

impl TryFrom<String> for Rate {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let limit = text.split_once('/').and_then(|(most, per)| {
            let (unit, seconds) =
                SPANS.into_iter().find(|(unit, _)| unit.eq_ignore_ascii_case(per.trim()))?;
            Some(Limit { most: most.trim().parse().ok()?, unit, span: Duration::from_secs(seconds) })
        });
        limit.map(Some).map(Self).ok_or("a rate is a number for each minute, hour, day or week, like 5/day")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_starts_within_the_span_count() {
        let check = |rate: Rate, now| rate.exceeded([Time(0), Time(30_000)].into_iter(), Time(now));
        let rate = Rate::try_from("2 / Minute".to_owned()).unwrap();
        assert_eq!(check(rate, 59_999).unwrap(), "its policy's rate of 2/minute is reached");
        assert_eq!([check(rate, 60_000), check(Rate::default(), 0)], [None, None]);
    }
}

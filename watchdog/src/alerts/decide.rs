//! When a sign becomes an alert, and when an alert is over.

use std::collections::BTreeMap;

use protocol::Time;
use store::Alert;

use super::Settings;

/// What one look showed.
#[derive(Debug, Default)]
pub struct Signs {
    /// By subject.
    pub seen: BTreeMap<String, Sign>,
    /// The beginnings of the subjects about which this look can say nothing.
    pub unknown: Vec<String>,
}

#[derive(Debug)]
pub struct Sign {
    pub text: String,
    /// It is known to be no hiccup.
    pub certain: bool,
}

pub fn decide(alerts: &[Alert], signs: &Signs, settings: &Settings, now: Time) -> Vec<Alert> {
    let mut alerts: BTreeMap<_, _> = alerts.iter().map(|alert| (&alert.subject, alert.clone())).collect();
    for subject in signs.seen.keys() {
        alerts.entry(subject).or_insert_with(|| Alert {
            subject: subject.clone(),
            since: now,
            ..Alert::default()
        });
    }
    alerts.into_values().filter_map(|alert| next(alert, signs, settings, now)).collect()
}

fn next(mut alert: Alert, signs: &Signs, settings: &Settings, now: Time) -> Option<Alert> {
    if let Some(sign) = signs.seen.get(&alert.subject) {
        // Its all-clear has not reached everyone yet, and already it is back.
        if !alert.open && alert.calm_since.is_some() {
            alert.since = now;
        }
        alert.open |= sign.certain || now.since(alert.since) >= settings.after;
        return Some(Alert { text: sign.text.clone(), calm_since: None, ..alert });
    } else if alert.open && signs.unknown.iter().any(|start| alert.subject.starts_with(start)) {
        return Some(Alert { calm_since: None, ..alert });
    }
    alert.open &= now.since(*alert.calm_since.get_or_insert(now)) < settings.clear_after;
    (alert.open || alert.said || alert.posted).then_some(alert)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A look a second: `x` a sign, `!` a certain one, `.` none, `?` unknown. Gives `^` for an alert and
    /// `v` for an all-clear.
    fn check(looks: &str) -> String {
        let seconds = Duration::from_secs;
        let settings = Settings { after: seconds(2), clear_after: seconds(3), webhook_url_env: None };
        let mut alerts = Vec::new();
        let look = |(second, look): (i64, char)| {
            let sign = ("it".to_owned(), Sign { text: String::new(), certain: look == '!' });
            let signs = Signs {
                seen: "x!".contains(look).then_some(sign).into_iter().collect(),
                unknown: Vec::from_iter((look == '?').then(|| "it".to_owned())),
            };
            alerts = decide(&alerts, &signs, &settings, Time(second * 1000));
            match alerts.first_mut().map(|alert| (std::mem::replace(&mut alert.said, alert.open), alert.open))
            {
                Some((false, true)) => '^',
                Some((true, false)) => 'v',
                _ => ' ',
            }
        };
        (0..).zip(looks.chars()).map(look).collect::<String>().trim_end().to_owned()
    }

    #[test]
    fn a_fault_that_lasts_or_flaps_is_one_alert_and_a_hiccup_is_none() {
        assert_eq!(check("xx.xx.xx."), "");
        assert_eq!(check("xxxxxx...."), "  ^      v");
        assert_eq!(check("xxx..x...x...."), "  ^          v");
        assert_eq!(check("!....xxx"), "^   v  ^");
        assert_eq!(check("!.?????...."), "^         v");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn alerts_and_all_clears_alternate_and_only_calm_clears(looks in "[x!.?]{0,60}") {
            let looks = looks + "....";
            let told = check(&looks);
            prop_assert_eq!(told.replace(' ', "").replace("^v", ""), "");
            prop_assert!(told.match_indices('v').all(|(at, _)| looks[..=at].ends_with("....")));
        }
    }
}

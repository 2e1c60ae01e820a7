use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const MINUTE: i64 = 60_000;

fn at(text: &str) -> Time {
    text.parse::<Timestamp>().unwrap().into()
}

/// The next three occurrences, on the zone's clocks.
fn check(cron: &str, zone: &str, after: &str) -> String {
    let schedule = Schedule::parse(cron, zone).unwrap();
    let all = successors(Some(at(after)), |last| schedule.next_after(*last)).skip(1).take(3);
    let local = |time| jiff::ZonedDateTime::new(Timestamp::from(time), schedule.timezone.0.clone());
    all.map(|time| local(time).strftime("%a %m-%d %H:%M%z").to_string()).collect::<Vec<_>>().join(", ")
}

#[test]
fn days_mean_what_they_mean_in_crontab() {
    for (crons, days) in [
        (&["0 0 * * 0", "0 0 * * 7", "0 0 * * SUN", "@weekly"][..], "Sun 01-03, Sun 01-10, Sun 01-17"),
        (&["0 0 * * 1", " 0\t0  * * Monday\r\n"], "Mon 01-04, Mon 01-11, Mon 01-18"),
        (&["0 0 * * 5-7", "0 0 * * fri-sun", "0 0 * * 0,5,sat"], "Sat 01-02, Sun 01-03, Fri 01-08"),
        (&["0 0 * * */2"], "Sat 01-02, Sun 01-03, Tue 01-05"),
        (&["0 0 5 * 1"], "Mon 01-04, Tue 01-05, Mon 01-11"),
        (&["0 0 */2 * 1"], "Mon 01-11, Mon 01-25, Mon 02-01"),
        (&["0 0 1-31/2 * 1"], "Sun 01-03, Mon 01-04, Tue 01-05"),
        (&["0 0 30 feb mon"], "Mon 02-01, Mon 02-08, Mon 02-15"),
        (&["0 0 29 2 *"], "Tue 02-29, Sun 02-29, Fri 02-29"),
        (&["@daily", "@midnight", "*/60 */24 * * *"], "Sat 01-02, Sun 01-03, Mon 01-04"),
    ] {
        for cron in crons {
            assert_eq!(check(cron, "UTC", "2027-01-01T00:00Z").replace(" 00:00+0000", ""), days, "{cron}");
        }
    }
}

#[test]
fn a_fixed_time_fires_once_on_the_days_that_clocks_change() {
    assert_eq!(
        check("15,30 2 * * *", "Europe/Berlin", "2027-03-27T12:00Z"),
        "Sun 03-28 03:00+0200, Mon 03-29 02:15+0200, Mon 03-29 02:30+0200"
    );
    assert_eq!(
        check("30 2 * * *", "Europe/Berlin", "2027-10-30T12:00Z"),
        "Sun 10-31 02:30+0200, Mon 11-01 02:30+0100, Tue 11-02 02:30+0100"
    );
    assert_eq!(
        check("30 * * * *", "Europe/Berlin", "2027-10-31T00:00Z"),
        "Sun 10-31 02:30+0200, Sun 10-31 02:30+0100, Sun 10-31 03:30+0100"
    );
}

#[test]
fn what_no_crontab_takes_is_refused_by_name() {
    for (cron, cause) in [
        ("0 0 9 * * 1", "five fields"),
        ("@reboot", "five fields"),
        ("", "five fields"),
        ("0 9 * * 8", "\"8\" as its day of the week"),
        ("0 9 ? * 1", "\"?\" as its day of the month"),
        ("0 9 L * *", "day of the month"),
        ("0 9 * * 1#2", "day of the week"),
        ("0 22-6 * * *", "rising range"),
        ("5/15 * * * *", "minute"),
        ("*/0 * * * *", "minute"),
        ("0 9, * * *", "hour"),
        ("0 9 30 2 *", "never fires"),
        ("* * * * *", "more than 12 times an hour"),
    ] {
        let error = cron.parse::<Cron>().unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    for zone in ["", "+08:00", "Beijing", "Etc/Unknown", "../../etc/passwd"] {
        assert!(zone.parse::<Zone>().unwrap_err().contains("IANA"), "{zone}");
    }
}

#[test]
fn it_is_stored_as_it_was_written() {
    let json = r#"{"cron":"0 8 * * mon-fri","timezone":"Asia/Shanghai"}"#;
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Schedule>(json).unwrap()).unwrap(), json);
}

/// A field's text, and the values that it stands for.
type Field = (String, BTreeSet<i8>);

fn field(least: i8, most: i8) -> impl Strategy<Value = Field> {
    let star = (1..4_usize)
        .prop_map(move |step| (format!("*/{step}"), (least..=most).step_by(step).collect::<BTreeSet<_>>()));
    let range = (least..=most, least..=most, 1..4_usize).prop_map(|(a, b, step)| {
        (format!("{}-{}/{step}", a.min(b), a.max(b)), (a.min(b)..=a.max(b)).step_by(step).collect())
    });
    let pair = (least..=most, least..=most).prop_map(|(a, b)| (format!("{a},{b}"), [a, b].into()));
    prop_oneof![Just(("*".to_owned(), (least..=most).collect())), star, range, pair]
}

/// Looks at the clock every minute, as cron does.
fn oracle(fields: &[Field; 5], zone: &TimeZone, from: Time, minutes: i64) -> Vec<Time> {
    let [minute, hour, day, month, weekday] = fields;
    let star = |field: &Field| field.0.starts_with('*');
    let matches = |local: DateTime| {
        let number = local.weekday().to_sunday_zero_offset();
        let (by_day, by_weekday) =
            (day.1.contains(&local.day()), weekday.1.iter().any(|day| day % 7 == number));
        minute.1.contains(&local.minute())
            && hour.1.contains(&local.hour())
            && month.1.contains(&local.month())
            && if star(day) || star(weekday) { by_day && by_weekday } else { by_day || by_weekday }
    };
    let (mut fired, mut reached) = (Vec::new(), zone.to_datetime(from.into()));
    for time in (1..=minutes).map(|minute| Time(from.0 + minute * MINUTE)) {
        let (local, mut due) = (zone.to_datetime(time.into()), false);
        while reached < local {
            reached += Duration::from_secs(60);
            due |= matches(reached);
        }
        if if star(minute) || star(hour) { matches(local) } else { due } {
            fired.push(time);
        }
    }
    fired
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 300, ..Default::default() })]

    #[test]
    fn it_fires_when_a_cron_that_watches_the_clock_would(
        minute in select(vec![("0", vec![0]), ("15,45", vec![15, 45]), ("59", vec![59]), ("*/30", vec![0, 30])]),
        hour in prop_oneof![field(0, 23), field(0, 3).prop_filter("of all hours", |hour| !hour.0.starts_with('*'))],
        days in (field(1, 31), field(1, 12), field(0, 7)),
        (zone, start) in select(vec![
            ("Europe/Berlin", "2027-03-26T00:00Z"),
            ("Europe/Berlin", "2027-10-29T00:00Z"),
            ("America/New_York", "2027-11-05T00:00Z"),
            ("America/Havana", "2027-03-12T00:00Z"),
            ("America/Santiago", "2027-04-02T00:00Z"),
            ("Australia/Lord_Howe", "2027-10-01T00:00Z"),
            ("Pacific/Apia", "2011-12-28T00:00Z"),
            ("Asia/Kathmandu", "2028-02-27T00:00Z"),
            ("Asia/Shanghai", "2027-12-30T00:00Z"),
        ]),
        probes in proptest::collection::vec(0..5760 * MINUTE, 8),
    ) {
        let fields = [(minute.0.to_owned(), minute.1.into_iter().collect()), hour, days.0, days.1, days.2];
        let text = fields.iter().map(|field| &*field.0).collect::<Vec<_>>().join(" ");
        let Ok(schedule) = Schedule::parse(&text, zone) else { return Err(TestCaseError::reject(text)) };
        let (from, until) = (at(start), Time(at(start).0 + 5760 * MINUTE));
        let expected = oracle(&fields, &schedule.timezone.0, from, 5760);
        let all = successors(schedule.next_after(from), |last| schedule.next_after(*last));
        prop_assert_eq!(&all.take_while(|time| *time <= until).collect::<Vec<_>>(), &expected);
        for now in probes.into_iter().map(|offset| Time(from.0 + offset)) {
            let (past, future) = expected.split_at(expected.partition_point(|time| *time <= now));
            prop_assert_eq!(schedule.latest_between(from, now), past.last().copied());
            prop_assert_eq!(schedule.next_after(now).filter(|time| *time <= until), future.first().copied());
        }
    }

    #[test]
    fn no_text_and_no_time_causes_a_panic(text in "([0-9*/,-]{1,4}|mon|周一|99999999999)( [0-9*]| \\*){4}", time: i64) {
        if let Ok(schedule) = Schedule::parse(&text, "Europe/Berlin") {
            prop_assert!(schedule.next_after(Time(time % (1 << 43))).is_none_or(|next| next.0 > time % (1 << 43)));
            schedule.next_after(Time(time));
        }
    }
}

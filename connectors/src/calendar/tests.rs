use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use protocol::Time;
use protocol::meeting::Meeting;

use super::agenda::Frame;
use super::reading::{DAY, Reading, read};
use super::source::Text;
use super::zone::Home;

/// A Monday. Clocks in Berlin go forward on 28 March and back on 31 October.
const NOW: &str = "2027-03-22T00:00:00Z";
const BERLIN: &str = "TZID=Europe/Berlin";
const CUSTOM_ZONE: &str = "BEGIN:VTIMEZONE\nTZID:Customized Time Zone\n\
    BEGIN:STANDARD\nDTSTART:19961027T030000\nTZOFFSETFROM:+0200\nTZOFFSETTO:+0100\n\
    RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10\nEND:STANDARD\n\
    BEGIN:DAYLIGHT\nDTSTART:19960331T020000\nTZOFFSETFROM:+0100\nTZOFFSETTO:+0200\n\
    RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3\nEND:DAYLIGHT\nEND:VTIMEZONE\n";

fn now() -> Time {
    NOW.parse::<Timestamp>().unwrap().into()
}

/// Each entry's lines are parted by `|`, and `@` stands for Berlin. Its UID is `a` unless it says otherwise.
fn feed(entries: &[&str]) -> String {
    let entry = |lines: &&str| {
        format!(
            "BEGIN:VEVENT\nUID:a\n{}\nEND:VEVENT\n",
            lines.replace('|', "\n").replace('@', &format!(";{BERLIN}:"))
        )
    };
    format!("BEGIN:VCALENDAR\n{CUSTOM_ZONE}{}END:VCALENDAR\n", entries.iter().map(entry).collect::<String>())
}

fn reading(text: impl Into<Vec<u8>>, before: Option<&Reading>, now: Time) -> anyhow::Result<Reading> {
    let home = Home { zone: TimeZone::get("Asia/Shanghai").unwrap(), chosen: false };
    let frame = Frame { name: "team".into(), person: None, addresses: vec!["ana@x.test".into()], home };
    let before = before.map(|one| serde_json::from_value(serde_json::json!(one.document)).unwrap());
    read(Text::Feed(text.into()).document(&frame)?, before.as_ref(), &frame, now)
}

/// In UTC, with its minutes.
fn when(meeting: &Meeting) -> String {
    let start = Timestamp::from(meeting.start).strftime("%m-%d %H:%M");
    match meeting.days {
        Some(days) => format!("{}..{}", days.first.strftime("%m-%d"), days.last.strftime("%m-%d")),
        None => format!("{start}+{}", meeting.end.since(meeting.start).as_secs() / 60),
    }
}

fn check(entries: &[&str]) -> String {
    let Reading { mut meetings, remarks, .. } = reading(feed(entries), None, now()).unwrap();
    meetings.sort_by_key(|meeting| meeting.start);
    meetings.iter().map(when).chain(remarks).collect::<Vec<_>>().join(", ")
}

fn news(before: &[&str], after: &[&str]) -> String {
    let before = reading(feed(before), None, now() - 30 * DAY).unwrap();
    let news = reading(feed(after), Some(&before), now()).unwrap().news;
    let line = |one: &super::changes::News| {
        let was = one.was.as_ref().map(|was| format!(" from {}", when(was))).unwrap_or_default();
        format!("{}{} {}{was}", one.kind, if one.series { " series" } else { "" }, when(&one.meeting))
    };
    news.iter().map(line).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_series_keeps_its_hour_across_clock_changes_however_its_zone_is_named() {
    for zone in [
        "Europe/Berlin",
        "W. Europe Standard Time",
        "Customized Time Zone",
        "/mozilla.org/20070129_1/Europe/Berlin",
        "\"(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna\"",
    ] {
        let daily =
            |start| check(&[&format!("DTSTART;TZID={zone}:{start}|DURATION:PT30M|RRULE:FREQ=DAILY;COUNT=3")]);
        assert_eq!(daily("20270327T023000"), "03-27 01:30+30, 03-28 01:30+30, 03-29 00:30+30", "{zone}");
        assert_eq!(daily("20271030T023000"), "10-30 00:30+30, 10-31 00:30+30, 11-01 01:30+30", "{zone}");
    }
}

#[test]
fn lengths_dates_and_floating_times() {
    assert_eq!(check(&["DTSTART@20270327T120000|DURATION:P1D"]), "03-27 11:00+1380");
    assert_eq!(check(&["DTSTART@20270327T120000|DURATION:PT24H"]), "03-27 11:00+1440");
    assert_eq!(check(&["DTSTART@20270323T120000|DTEND:20270323T120000Z"]), "03-23 11:00+60");
    assert_eq!(check(&["DTSTART:20270323T120000|BEGIN:VALARM|DURATION:PT5M|END:VALARM"]), "03-23 04:00+0");
    assert_eq!(check(&["DTSTART;TZID=GMT+0530:20270323T120000"]), "03-23 06:30+0");
    assert_eq!(check(&["DTSTART;TZID=\"tzone://Microsoft/Utc\":20270323T120000"]), "03-23 12:00+0");
    assert_eq!(check(&["DTSTART:20270323|DTEND:20270323"]), "03-23..03-23");
    assert_eq!(
        check(&["DTSTART;VALUE=DATE:20000323|DTEND;VALUE=DATE:20000325|RRULE:FREQ=YEARLY"]),
        "03-23..03-24"
    );
}

#[test]
fn a_rule_ends_where_its_writer_meant() {
    let daily =
        |start: &str, until: &str| check(&[&format!("DTSTART{start}|RRULE:FREQ=DAILY;UNTIL={until}")]);
    assert_eq!(daily("@20270323T090000", "20270324T080000Z"), "03-23 08:00+0, 03-24 08:00+0");
    assert_eq!(daily("@20270323T090000", "20270324T075959Z"), "03-23 08:00+0");
    assert_eq!(daily("@20270323T090000", "20270324"), "03-23 08:00+0, 03-24 08:00+0");
    assert_eq!(daily("@20270323T090000", "20270322T225959Z"), "");
    assert_eq!(daily("@20100101T090000", "20270315T235959Z"), "03-15 08:00+0");
}

#[test]
fn exceptions_apply_in_whatever_form_they_name_their_occurrence() {
    let with = |lines: &str, more: &[&str]| {
        let head = format!("DTSTART@20270326T090000|RRULE:FREQ=DAILY;COUNT=3|{lines}");
        check(&[&[head.as_str()], more].concat())
    };
    assert_eq!(with("EXDATE:20270328T070000Z|EXDATE;VALUE=DATE:20270326", &[]), "03-27 08:00+0");
    assert_eq!(
        with("EXDATE@20270326T090000,20270327T090000|RDATE;VALUE=PERIOD:20270401T100000Z/PT1H", &[]),
        "03-28 07:00+0, 04-01 10:00+60"
    );
    let moved = "RECURRENCE-ID:20270327T080000Z|SEQUENCE:4|DTSTART@20270327T150000";
    let cancelled = "RECURRENCE-ID@20270326T090000|STATUS:CANCELLED";
    assert_eq!(with("", &[moved, cancelled]), "03-27 14:00+0, 03-28 07:00+0");
    assert_eq!(with("STATUS:CANCELLED", &[moved]), "");
    let onwards = "RECURRENCE-ID;RANGE=THISANDFUTURE@20270327T090000|DTSTART@20270327T110000|DURATION:PT1H";
    assert_eq!(with("", &[onwards]), "03-26 08:00+0, 03-27 10:00+60, 03-28 09:00+60");
    let days = "DTSTART;VALUE=DATE:20270323|RRULE:FREQ=DAILY;COUNT=2";
    let day = "RECURRENCE-ID:20270323T230000Z|DTSTART;VALUE=DATE:20270326";
    assert_eq!(check(&[days, day]), "03-23..03-23, 03-26..03-26");
}

#[test]
fn a_broken_meeting_is_named_and_hides_no_other() {
    for (lines, why) in [
        ("DTEND:20270323T090000Z", "it has no DTSTART"),
        ("DTSTART:20270231T090000Z", "its DTSTART is no date"),
        ("DTSTART:20270323T090000Z|RRULE:FREQ=SECONDLY", "it repeats too often for a meeting"),
        ("DTSTART:20270323T090000Z|RRULE:FREQ=HOURLY", "it repeats more than 2000 times in a year"),
        ("DTSTART:20270323T090000Z|RRULE:FREQ=SOMETIMES", "its RRULE is no rule"),
    ] {
        let read = check(&[&format!("UID:b|SUMMARY:Odd|{lines}"), "DTSTART:20270324T090000Z"]);
        assert_eq!(read, format!("03-24 09:00+0, line 17, \"Odd\": {why}"));
    }
    let unclosed = feed(&["DTSTART:20270323T090000Z|BEGIN:VEVENT|DTSTART:20270324T090000Z"]);
    assert_eq!(reading(unclosed.repeat(2), None, now()).unwrap().meetings.len(), 2);
}

#[test]
fn nothing_is_kept_of_a_private_meetings_words() {
    let head = "UID:x|CLASS:CONFIDENTIAL|SUMMARY:Layoffs|LOCATION:Layoffs|DTSTART:20270323T090000Z|RRULE:FREQ=DAILY;COUNT=2";
    let exception = "UID:x|SUMMARY:Layoffs|RECURRENCE-ID:20270324T090000Z|DTSTART:20270325T090000Z";
    let Reading { document, meetings, .. } = reading(feed(&[head, exception]), None, now()).unwrap();
    assert_eq!(meetings.iter().map(|meeting| meeting.private).collect::<Vec<_>>(), [true, true]);
    assert!(!serde_json::json!((document, meetings)).to_string().contains("Layoffs"));
}

#[test]
fn what_the_owner_has_declined_is_left_out_and_is_no_news() {
    // `feed` would take an at sign for a zone.
    let read = |entries: &[&str], before| reading(feed(entries).replace('%', "@"), before, now()).unwrap();
    let shown = |one: &Reading| one.meetings.iter().map(when).collect::<Vec<_>>().join(", ");
    let daily = "DTSTART:20270323T090000Z|RRULE:FREQ=DAILY;COUNT=2";
    let second = "RECURRENCE-ID:20270324T090000Z|DTSTART:20270324T090000Z";
    let google = "ATTENDEE;CUTYPE=INDIVIDUAL;PARTSTAT=DECLINED;CN=Ana;X-NUM-GUESTS=0:mailto:Ana%x.test";
    let apple = "ATTENDEE;CN=\"Ana\";EMAIL=ana%x.test;PARTSTAT=DECLINED:/123/principal/";
    let others = "ATTENDEE;PARTSTAT=DECLINED:mailto:dana%x.test|ATTENDEE;PARTSTAT=ACCEPTED:mailto:ana%x.test";

    let before = read(&[&format!("{daily}|{others}")], None);
    assert_eq!(shown(&before), "03-23 09:00+0, 03-24 09:00+0");
    let once = read(&[daily, &format!("{second}|{google}")], Some(&before));
    assert_eq!((shown(&once).as_str(), once.news.len()), ("03-23 09:00+0", 0));
    let but_once = read(&[&format!("{daily}|{apple}"), &format!("{second}|{others}")], Some(&before));
    assert_eq!((shown(&but_once).as_str(), but_once.news.len()), ("03-24 09:00+0", 0));
}

#[test]
fn one_edit_is_one_piece_of_news() {
    let weekly = "DTSTART:20270105T090000Z|RRULE:FREQ=WEEKLY";
    let edited = |lines: &str| news(&[weekly], &[&format!("{weekly}{lines}")]);
    assert_eq!(edited("|SUMMARY:Renamed|SEQUENCE:3"), "");
    assert_eq!(edited("|UID:regenerated"), "");
    assert_eq!(edited("|EXDATE:20270316T090000Z"), "");
    assert_eq!(edited("|EXDATE:yesterday"), "");
    assert_eq!(edited("|EXDATE:20270330T090000Z"), "cancelled 03-30 09:00+0");
    assert_eq!(edited(";UNTIL=20270401"), "cancelled series 04-06 09:00+0");
    assert_eq!(edited("|DURATION:PT1H"), "moved series 03-23 09:00+60 from 03-23 09:00+0");
    assert_eq!(news(&[], &[weekly]), "new series 03-23 09:00+0");
    assert_eq!(
        news(&[weekly], &[&weekly.replace("T09", "T10")]),
        "moved series 03-23 10:00+0 from 03-23 09:00+0"
    );
    let exception = "RECURRENCE-ID:20270330T090000Z|DTSTART:20270331T090000Z";
    assert_eq!(news(&[weekly], &[weekly, exception]), "moved 03-31 09:00+0 from 03-30 09:00+0");
    let nameless = |start: &str| format!("UID:|SUMMARY:Lunch|DTSTART:{start}T120000Z");
    assert_eq!(
        news(&[&nameless("20270323")], &[&nameless("20300101")]),
        "moved 01-01 12:00+0 from 03-23 12:00+0"
    );
}

fn entry() -> impl Strategy<Value = String> {
    let stamp = "(:|@|;TZID=Customized Time Zone:|;VALUE=DATE:)(2027|2027|2026|0000|9999)(03|10|12)(28|31)(T02[03]000Z?)?";
    let rule = "FREQ=(YEARLY|MONTHLY|WEEKLY|DAILY);COUNT=[1-9](;INTERVAL=(0|2|65535)|;BYDAY=(MO|-1SU|53FR)|;BYMONTHDAY=(-31|28|99)|;BYSETPOS=(-1|0)|;BYWEEKNO=53|;BYHOUR=(2|25)|;UNTIL=99991231T235959Z)?";
    let line = format!(
        "((DTEND|RDATE|EXDATE|RECURRENCE-ID|RECURRENCE-ID;RANGE=THISANDFUTURE){stamp}|(RRULE|EXRULE):{rule}|DURATION:-?P(1|4294967295)[WD]|UID:[ab]?|SUMMARY:[会议é a]{{0,9}}x|[A-Z;:=\"\\\\]{{1,9}})"
    );
    proptest::string::string_regex(&format!("DTSTART{stamp}(\\|{line}){{0,4}}")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 96, ..Default::default() })]

    #[test]
    fn neither_time_nor_the_way_a_feed_is_saved_is_news(
        entries in prop::collection::vec(entry(), 1..4),
        width in 1usize..80,
        days in 0u32..400,
    ) {
        let mut entries: Vec<_> = entries.iter().map(String::as_str).collect();
        let plain = reading(feed(&entries), None, now()).unwrap();
        prop_assert!(plain.meetings.iter().all(|meeting| meeting.start <= meeting.end));

        entries.reverse();
        let text = feed(&entries);
        let folded = text.lines().map(|line| line.as_bytes().chunks(width).collect::<Vec<_>>().join(&b"\r\n\t"[..]));
        let saved = ["\u{feff}".as_bytes().to_vec(), folded.collect::<Vec<_>>().join(&b"\r\n\r\n"[..])].concat();
        prop_assert_eq!(&reading(saved.clone(), None, now()).unwrap().meetings, &plain.meetings);
        prop_assert_eq!(reading(saved, Some(&plain), now() + days * DAY).unwrap().news.len(), 0);
    }

    #[test]
    fn a_feed_that_is_cut_short_is_refused(cut in 2usize..400) {
        let text = feed(&["DTSTART:20270323T090000Z"; 3]);
        prop_assert!(reading(&text[..text.len() - cut], None, now()).is_err());
    }
}

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use protocol::text::Language;
use protocol::{Audience, Budget, Deliverable, Event};
use serde_json::{Value, json};

use super::Decision::{Defer, Send, Withhold};
use super::*;

fn settings(table: Value) -> Settings {
    serde_json::from_value(table).unwrap()
}

fn nights() -> Settings {
    settings(json!({"timezone": "Europe/Berlin", "quiet": "22:00-08:00", "per_chat": 3, "per_person": 2}))
}

fn at(text: &str) -> Time {
    text.parse::<jiff::Timestamp>().unwrap().into()
}

fn notice(kind: Kind, asked: bool, reply_to: &str, text: &str) -> Notice {
    let event = Event { source: Source::Feishu, id: reply_to.into(), addressed: asked, ..Event::default() };
    Notice::new(text, None, &Listener::of(&Heard { event, ..Heard::default() }), kind, Body::text(text))
}

fn news(text: &str) -> Notice {
    notice(Kind::Result, false, text, text)
}

fn task(outcome: Outcome) -> Task {
    let mandate = crate::mandate::for_request(&Event::default(), "repo", Budget::default());
    Task { state: State::Ended, outcome: Some(outcome), ..Task::new("title", mandate, Time(0)) }
}

fn check(notice: &Notice, situation: Situation, now: &str) -> Decision {
    decide(notice, &nights(), &situation, at(now))
}

const NOON: &str = "2027-01-05T12:00+01";
const NIGHT: &str = "2027-01-06T03:00+01";
const MORNING: &str = "2027-01-06T08:00+01";

#[test]
fn quiet_hours_follow_the_local_clock() {
    for (zone, quiet, now, open) in [
        ("Europe/Berlin", "22:00-08:00", "2027-01-05T21:59:59+01", "2027-01-05T21:59:59+01"),
        ("Europe/Berlin", "22:00-08:00", "2027-01-05T22:00+01", MORNING),
        ("Europe/Berlin", "22:00 – 8:00", NIGHT, MORNING),
        ("Europe/Berlin", "22:00-08:00", MORNING, MORNING),
        ("Asia/Shanghai", "12:00-13:30:15", "2027-01-05T04:10Z", "2027-01-05T13:30:15+08"),
        ("Asia/Shanghai", "18:00-24:00", "2027-01-05T23:00+08", "2027-01-06T00:00+08"),
        // The clocks go forward, and back.
        ("Europe/Berlin", "22:00-08:00", "2027-03-27T23:00+01", "2027-03-28T08:00+02"),
        ("Europe/Berlin", "22:00-08:00", "2027-10-30T23:00+02", "2027-10-31T08:00+01"),
        // The end is skipped, and comes twice.
        ("Europe/Berlin", "22:00-02:30", "2027-03-27T23:00+01", "2027-03-28T03:30+02"),
        ("Europe/Berlin", "22:00-02:30", "2027-10-31T02:10+02", "2027-10-31T02:30+02"),
        ("Europe/Berlin", "22:00-02:30", "2027-10-31T02:10+01", "2027-10-31T02:10+01"),
    ] {
        assert_eq!(
            settings(json!({"timezone": zone, "quiet": quiet})).next_open(at(now)),
            at(open),
            "{quiet} {now}"
        );
    }
    assert_eq!(Settings::default().next_open(at(NIGHT)), at(NIGHT));
}

#[test]
fn a_weekend_joins_the_nights_around_it() {
    let table = json!({"timezone": "Europe/Berlin", "quiet": "22:00-08:00", "weekend": ["sat", "Sunday"]});
    assert_eq!(settings(table).next_open(at("2027-03-26T22:30+01")), at("2027-03-29T08:00+02"));
}

#[test]
fn a_day_starts_even_where_midnight_is_skipped() {
    let havana = settings(json!({"timezone": "America/Havana"}));
    let start = at("2024-03-10T01:00-04");
    assert_eq!(
        [havana.tomorrow(at("2024-03-09T12:00-05")), havana.today(at("2024-03-10T12:00-04"))],
        [start; 2]
    );
}

#[test]
fn bad_settings_name_their_key() {
    for (table, words) in [
        (json!({"quiet": "22:00-08:00"}), "need a `timezone`"),
        (json!({"timezone": "+08:00"}), "`timezone` must be an IANA name"),
        (json!({"timezone": "UTC", "quiet": "10pm-8am"}), "`quiet` must be two times"),
        (json!({"timezone": "UTC", "quiet": "22:00-25:00"}), "`quiet` must be two times"),
        (json!({"timezone": "UTC", "quiet": "00:00-24:00"}), "`quiet` must end at another time"),
        (json!({"timezone": "UTC", "weekend": ["s"]}), "`weekend` must list days"),
        (json!({"timezone": "UTC", "weekend": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]}), "no day"),
        (json!({"per_day": 1}), "unknown field `per_day`"),
    ] {
        let error = serde_json::from_value::<Settings>(table).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn whoever_asked_is_answered_at_once_unless_they_have_gone_to_bed() {
    let asked = |time| Situation { asked_at: at(time), to_chat: 99, to_person: 99, ..Situation::default() };
    for kind in [Kind::Answer, Kind::Question, Kind::Failure, Kind::Result] {
        let answer = notice(kind, true, "m", "Done.");
        assert_eq!(check(&answer, asked("2027-01-01T12:00Z"), NOON), Send);
        assert_eq!(check(&answer, asked("2027-01-06T02:40+01"), NIGHT), Send);
        assert_eq!(check(&answer, asked(NOON), NIGHT), Defer(at(MORNING), QUIET_HOURS));
    }
    let on_it = notice(Kind::Acknowledgement, true, "m", "On it.");
    assert_eq!(check(&on_it, asked(NIGHT), NIGHT), Send);
    assert_eq!(check(&on_it, asked(NOON), NIGHT), Withhold("too late to acknowledge during quiet hours"));
}

#[test]
fn others_hear_only_of_results_by_day_and_within_the_budgets() {
    let spent =
        |to_chat, to_person| Situation { to_chat, to_person, asked_at: at(NIGHT), ..Situation::default() };
    for kind in [Kind::Acknowledgement, Kind::Answer, Kind::Question, Kind::Failure] {
        assert_eq!(
            check(&notice(kind, false, "m", "Hm."), spent(0, 0), NOON),
            Withhold("nobody there asked")
        );
    }
    assert_eq!(check(&news("a"), spent(2, 1), NOON), Send);
    assert_eq!(check(&news("a"), spent(0, 0), NIGHT), Defer(at(MORNING), QUIET_HOURS));
    assert_eq!(check(&news("a"), spent(3, 0), NOON), Defer(at(MORNING), "this chat's daily budget is spent"));
    assert_eq!(
        check(&news("a"), spent(0, 2), NOON),
        Defer(at(MORNING), "this person's daily budget is spent")
    );
}

#[test]
fn only_its_own_answer_overtakes_an_acknowledgement() {
    let on_it = notice(Kind::Acknowledgement, true, "m", "On it.");
    let before = |reply_to| Situation {
        behind: vec![notice(Kind::Answer, true, reply_to, "Done.")],
        ..Situation::default()
    };
    assert_eq!(check(&on_it, before("m"), NOON), Withhold("the answer was ready first"));
    assert_eq!(check(&on_it, before("another"), NOON), Send);
}

#[test]
fn words_are_repeated_only_for_someone_who_asks_again() {
    let after =
        || Situation { previous: Some(notice(Kind::Answer, true, "m", "Yes.")), ..Situation::default() };
    let repeat = Withhold("the same was just said there");
    assert_eq!(check(&notice(Kind::Answer, true, "m", "Yes."), after(), NOON), repeat);
    assert_eq!(check(&notice(Kind::Result, false, "next", "Yes."), after(), NOON), repeat);
    assert_eq!(check(&notice(Kind::Answer, true, "next", "Yes."), after(), NOON), Send);
}

fn deferred(notice: Notice, task: Option<Task>) -> Deferred {
    Deferred { notice, task, since: at(NIGHT) }
}

#[test]
fn a_digest_leaves_out_what_is_stale_or_needs_its_thread() {
    let (mut answering, mut comment) = (task(Outcome::Answered), news("comment"));
    (answering.mandate.delivers, comment.to.address.source) = (Deliverable::Answer, Source::Github);
    let all = [
        deferred(news("one\n- forged"), Some(task(Outcome::Proved))),
        deferred(news("merged"), Some(task(Outcome::Merged))),
        deferred(news("closed"), Some(task(Outcome::Closed))),
        deferred(notice(Kind::Question, true, "m", "Which?"), Some(task(Outcome::Stopped))),
        Deferred { since: Time(0), ..deferred(news("old"), None) },
        Deferred {
            since: Time(0),
            ..deferred(notice(Kind::Result, true, "m", "asked"), Some(task(Outcome::Merged)))
        },
        deferred(news("answer"), Some(answering)),
        deferred(comment, None),
        deferred(news("two"), None),
    ];
    let Release { each, digest } = release(&all, &nights(), at(MORNING));
    use Released::*;
    let stale = [
        "its pull request was merged",
        "its pull request was closed",
        "its task needs no answer now",
        "it waited over a week",
    ];
    assert_eq!(each, [&[InDigest][..], &stale.map(Stale), &[Alone; 3], &[InDigest]].concat());
    assert_eq!(digest.unwrap().body, Body::text("While I kept quiet:\n- one - forged\n- two"));
    assert_eq!(
        release(&all[..1], &nights(), at(NIGHT)),
        Release { each: vec![Later(at(MORNING))], digest: None }
    );
    assert_eq!(release(&all[..1], &nights(), at(MORNING)).digest.unwrap().body, all[0].notice.body);
}

#[test]
fn a_long_digest_counts_the_rest_in_its_readers_language() {
    let mut all: Vec<_> =
        [0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(|n| deferred(news(&n.to_string()), None)).into();
    all.iter_mut().take(6).for_each(|deferred| deferred.notice.to.language = Language::Chinese);
    assert_eq!(
        release(&all, &nights(), at(MORNING)).digest.unwrap().body,
        Body::text("这段时间的进展：\n- 0\n- 1\n- 2\n- 3\n- 4\n- 5\n- 6\n- 7\n另有 2 条，见 `tomte tasks`。")
    );
}

#[test]
fn two_who_write_to_one_mailbox_share_no_digest() {
    let chat = |name: &str| Listener { audience: Audience::Person(name.into()), ..news("a").to }.chat();
    assert_ne!(chat("a@example.com"), chat("b@example.com"));
}

/// A sender for one chat, in memory.
#[derive(Default)]
struct Chat {
    deferred: Vec<(Time, Deferred)>,
    counted: BTreeMap<Time, i64>,
    sent: Vec<(Time, Notice)>,
}

impl Chat {
    fn offer(&mut self, settings: &Settings, notice: Notice, since: Time, now: Time) {
        let today = self.counted.entry(settings.today(now)).or_default();
        match decide(&notice, settings, &Situation { to_chat: *today, ..Situation::default() }, now) {
            Send => {
                *today += i64::from(counts(&notice));
                self.sent.push((now, notice));
            }
            Defer(until, _) => {
                assert!(until > now);
                self.deferred.push((until, Deferred { notice, task: None, since }));
            }
            Withhold(why) => panic!("lost: {why}"),
        }
    }

    fn run_until(&mut self, settings: &Settings, end: Time) {
        while let Some(now) = self.deferred.iter().map(|(due, _)| *due).min().filter(|due| *due <= end) {
            let due: Vec<_> =
                self.deferred.extract_if(.., |(due, _)| *due <= now).map(|(_, due)| due).collect();
            let Release { each, digest } = release(&due, settings, now);
            for (deferred, _) in due.into_iter().zip(each).filter(|(_, each)| *each == Released::Alone) {
                self.offer(settings, deferred.notice, deferred.since, now);
            }
            digest.into_iter().for_each(|digest| self.offer(settings, digest, now, now));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn everything_is_said_once_and_never_in_quiet_hours_or_past_the_budget(
        zone in "Europe/Berlin|America/Havana|Australia/Lord_Howe|Asia/Kathmandu",
        start in prop::sample::select(vec!["2027-03-12T00:00Z", "2027-03-26T00:00Z", "2027-04-02T00:00Z", "2027-10-29T00:00Z"]),
        (from, hours, per_chat) in (0..24, 1..24, 0..4i64),
        weekend in prop::sample::subsequence(vec!["fri", "sat", "sun"], 0..=3),
        arrivals in prop::collection::vec((0..400u64, any::<bool>()), 1..40),
    ) {
        let quiet = format!("{from}:30-{}:30", (from + hours) % 24);
        let settings = settings(json!({"timezone": zone, "quiet": quiet, "weekend": weekend, "per_chat": per_chat}));
        let (mut chat, mut now, mut made) = (Chat::default(), at(start), Vec::new());
        for (number, (minutes, asked)) in arrivals.into_iter().enumerate() {
            now = now + Duration::from_secs(minutes * 60);
            chat.run_until(&settings, now);
            let notice = notice(Kind::Result, asked, "m", &number.to_string());
            made.push(notice.id.clone());
            chat.offer(&settings, notice, now, now);
        }
        chat.run_until(&settings, Time(i64::MAX));
        let told = |(_, notice): &(Time, Notice)| if notice.is_digest() { notice.digest_of.clone() } else { vec![notice.id.clone()] };
        let mut said: Vec<_> = chat.sent.iter().flat_map(told).collect();
        said.sort();
        made.sort();
        prop_assert_eq!(said, made);
        prop_assert!(chat.sent.iter().all(|(time, _)| settings.next_open(*time) == *time));
        prop_assert!(chat.counted.values().all(|count| *count <= per_chat));
    }

    #[test]
    fn chat_gets_a_short_text_that_keeps_its_warning(piece in "\\PC{1,9}", times in 1..900usize) {
        let text = crate::phrases::with_no_change(Language::English, &piece.repeat(times));
        let short = shorten(&Notice { task: Some(task(Outcome::Answered).id), ..news("a") }, &text);
        prop_assert_eq!(short.chars().count(), text.chars().count().min(1500));
        prop_assert!(short.ends_with("(No change was proved or published.)"));
    }
}

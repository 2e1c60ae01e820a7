use jiff::Timestamp;
use jiff::tz::TimeZone;
use protocol::Time;
use rustix::process::Signal;
use serde_json::json;
use store::{Db, Store};

use super::{Feed, NOW, STANDUP, review};
use crate::main_job::setting;
use crate::on_both_databases;
use crate::support::model::{Model, Role, give_up, matches, no_match};
use crate::support::tomte::Tomte;
use crate::support::{column, postgres};

fn time(text: &str) -> Time {
    text.parse::<Timestamp>().unwrap().into()
}

async fn stored(tomte: &Tomte, database: Option<&str>) -> Db {
    let file = format!("sqlite://{}/.tomte/tomte.db", tomte.dir.display());
    Store::open(database.unwrap_or(&file)).await.unwrap().read().await.unwrap()
}

async fn titles(db: &mut Db, person: Option<&str>, day: &str, zone: &str) -> Vec<String> {
    let day = time(day)..time(day) + std::time::Duration::from_secs(86_400);
    let meetings = db.meetings(person, day, &TimeZone::get(zone).unwrap()).await.unwrap();
    meetings.into_iter().map(|meeting| meeting.title).collect()
}

on_both_databases! {
    async fn each_change_is_one_event_across_restarts(database) {
        let (model, feed) = (Model::start().await, Feed::start(&[STANDUP]).await);
        model.always(Role::Filter, no_match());
        let mut tomte = Tomte::new(&model.url);
        tomte.database(database.clone()).set(&feed.setting("team", "")).set_clock(NOW).start().await;
        assert_eq!(tomte.week().await, ["Standup"]);

        feed.set(&[STANDUP, &review(4)]);
        tomte.calendar_events(1).await;
        tomte.signal(Signal::KILL).await;
        feed.set(&[&review(5), STANDUP]);
        tomte.start().await;
        tomte.calendar_events(2).await;
        feed.set(&[&review(4), STANDUP]);
        tomte.calendar_events(3).await;
        feed.set(&[&review(4)]);
        tomte.calendar_events(4).await;
        feed.is_known().await;

        let events = tomte.calendar_events(4).await;
        assert_eq!(column(&events, "text"), [
            "New meeting: 设计评审\nWhen: Tue 2031-03-04 13:00 to 14:00 UTC\nWhere: Room 2",
            "Moved meeting: 设计评审\nWhen: Wed 2031-03-05 13:00 to 14:00 UTC\nWas: Tue 2031-03-04 13:00 to 14:00 UTC\nWhere: Room 2",
            "Moved meeting: 设计评审\nWhen: Tue 2031-03-04 13:00 to 14:00 UTC\nWas: Wed 2031-03-05 13:00 to 14:00 UTC\nWhere: Room 2",
            "Cancelled meetings: Standup\nFirst: Mon 2031-03-03 09:00 to 09:15 UTC",
        ]);
        let first = &events[0];
        assert_eq!(
            json!([first["audience"], first["silent"], first["addressed"], first["trust"], first["extra"]["start"]]),
            json!(["team", true, false, "unknown", "2031-03-04T13:00:00Z"])
        );
        assert!(tomte.cli(&["why", first["id"].as_str().unwrap()]).await.contains("New meeting"));
        let mut db = stored(&tomte, database.as_deref()).await;
        assert_eq!(titles(&mut db, None, "2031-03-03T00:00:00Z", "UTC").await, [""; 0]);
        assert_eq!(titles(&mut db, None, "2031-03-04T00:00:00Z", "UTC").await, ["设计评审"]);
        assert_eq!(db.meeting_changes(None, time(NOW)).await.unwrap().len(), 4);
    }

    async fn a_persons_calendar_is_theirs_alone_and_the_teams_hides_what_is_private(database) {
        let (model, team, own) = (Model::start().await, Feed::start(&[]).await, Feed::start(&[]).await);
        let mut tomte = Tomte::new(&model.url);
        tomte.policy("mode: act\nplaces: [own]").database(database.clone()).set("people = [{ name = 'ana' }]");
        tomte.set(&(team.setting("team", "") + &own.setting("own", "person = 'ana'"))).set_clock(NOW).start().await;
        tomte.week().await;

        own.set(&["UID:1|CLASS:PRIVATE|SUMMARY:Dentist|DTSTART;VALUE=DATE:20310304"]);
        tomte.calendar_events(1).await;
        team.set(&["UID:2|CLASS:PRIVATE|SUMMARY:Salaries|DESCRIPTION:Salaries|DTSTART:20310304T100000Z"]);
        let events = tomte.calendar_events(2).await;
        assert_eq!(column(&events, "verdict"), ["refused", "dropped"]);
        assert_eq!(events[0]["audience"], json!({"person": "ana"}));

        let mut db = stored(&tomte, database.as_deref()).await;
        let (tuesday, wednesday) = ("2031-03-04T00:00:00-08:00", "2031-03-05T00:00:00+08:00");
        assert_eq!(titles(&mut db, Some("ana"), tuesday, "America/Los_Angeles").await, ["Dentist", ""]);
        assert_eq!(titles(&mut db, Some("ana"), wednesday, "Asia/Shanghai").await, [""; 0]);
        assert_eq!(titles(&mut db, Some("bo"), tuesday, "UTC").await, [""]);
        let changes = db.meeting_changes(None, time(NOW)).await.unwrap();
        assert_eq!(changes.len(), 1);
        assert!(!format!("{changes:?} {:?}", db.calendar_document("team").await.unwrap()).contains("Salaries"));
        assert!(db.calendars(None).await.unwrap()[0].is_current(time(NOW)));

        tomte.signal(Signal::TERM).await;
        tomte.set("calendars = []").start().await;
        assert_eq!(titles(&mut db, Some("ana"), tuesday, "UTC").await, [""; 0]);
    }
}

#[tokio::test]
async fn two_processes_make_one_event_and_passing_time_makes_none() {
    let (model, feed) = (Model::start().await, Feed::start(&[STANDUP]).await);
    let database = postgres::database().await;
    let mut both = [Tomte::new(&model.url), Tomte::new(&model.url)];
    for tomte in &mut both {
        tomte.policy("mode: off").database(Some(database.clone())).set(&feed.setting("team", ""));
        tomte.set_clock(NOW).start().await;
        tomte.week().await;
    }
    feed.set(&[STANDUP, &review(4)]);
    both[0].calendar_events(1).await;
    for tomte in &mut both {
        tomte.set_clock("2033-03-07T06:00:00Z");
    }
    let mut db = stored(&both[0], Some(&database)).await;
    let moved_on =
        async || (titles(&mut db, None, "2033-03-07T00:00:00Z", "UTC").await == ["Standup"]).then_some(());
    crate::support::eventually("the window to move on", moved_on).await;
    feed.is_known().await;
    assert_eq!(both[1].calendar_events(1).await.len(), 1);
}

#[tokio::test]
async fn a_policy_picks_up_an_invitation_as_a_strangers_and_nobody_is_answered() {
    let ((model, _repo, mut tomte), feed) = (setting().await, Feed::start(&[]).await);
    model.then(Role::Filter, [matches(1, "mean crashes")]).then(Role::Worker, [give_up()]);
    tomte.policy("mode: act\nsources: [calendar]").set(&feed.setting("team", ""));
    tomte.set("people = [{ name = 'ana', accounts = ['mail:ana@example.com'] }]");
    tomte.start().await;
    tomte.week().await;

    let start =
        (Timestamp::now() + std::time::Duration::from_secs(86_400)).strftime("%Y%m%dT%H%M%SZ").to_string();
    feed.set(&[&format!(
        "UID:1|ORGANIZER:mailto:ana@example.com|SUMMARY:@tomte mean crashes|DTSTART:{start}"
    )]);
    tomte.calendar_events(1).await;
    assert_eq!(tomte.verdicts().await, ["started"]);
    let task = tomte.only_task().await;
    assert_eq!(json!([task["mandate"]["held"], task["notices"]]), json!([true, []]), "{task:#}");
}

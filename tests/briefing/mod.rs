//! The morning briefing, on a simulated clock. `peers::mail_servers` attaches a real mailbox.

use rustix::process::Signal;
use serde_json::json;

use crate::main_job::setting;
use crate::on_both_databases;
use crate::support::eventually;
use crate::support::feishu::{BOT, DIRECT, Draft, Feishu, MEMBER, TEAM};
use crate::support::mail::{self, Mail};
use crate::support::model::{Model, Role, call};
use crate::support::repo::write;
use crate::support::tomte::Tomte;

/// A Monday.
const MORNING: &str = "2027-03-01";

pub fn list_people(tomte: &mut Tomte) -> &mut Tomte {
    tomte.set(&format!(
        "people = [{{ name = 'dev', approver = true, accounts = ['mail:{}', 'feishu:{MEMBER}'] }}, {{ name = 'other' }}]",
        mail::MEMBER
    ))
}

/// Each meeting is a title, which is its UID too, and an hour in UTC.
fn write_calendar(tomte: &Tomte, name: &str, meetings: &[(&str, &str)]) -> String {
    let meeting = |(title, start): &(&str, &str)| {
        format!(
            "BEGIN:VEVENT\r\nUID:{title}\r\nSUMMARY:{title}\r\nDTSTART:{start}0000Z\r\nDURATION:PT30M\r\nEND:VEVENT\r\n"
        )
    };
    let (path, draft) = (tomte.dir.join(format!("{name}.ics")), tomte.dir.join("draft.ics"));
    write(
        &draft,
        &format!(
            "BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{}END:VCALENDAR\r\n",
            meetings.iter().map(meeting).collect::<String>()
        ),
    );
    std::fs::rename(draft, &path).unwrap();
    format!("{{ name = '{name}', person = '{name}', url = '{}', interval = '1s' }}", path.display())
}

/// Moves the clock, with the service stopped, so that no calendar is stale.
async fn wake_at(tomte: &mut Tomte, time: &str) {
    tomte.signal(Signal::KILL).await;
    tomte.set_clock(time).start().await;
}

on_both_databases! {
    async fn one_message_holds_the_day_and_an_empty_day_has_none(database) {
        let (model, repo, mut tomte) = setting().await;
        let mail = Mail::start(&mut tomte).await;
        let own = write_calendar(&tomte, "dev", &[("Dentist", "20270301T09"), ("Offsite", "20270308T10")]);
        let others = write_calendar(&tomte, "other", &[("Interview", "20270301T11")]);
        list_people(&mut tomte).database(database).set(&format!("calendars = [{own}, {others}]"));
        model.will_fix();
        tomte.set_clock(&format!("{MORNING}T05:00:00Z")).start().await;
        tomte.assign("the mean of 1 and 2 is 1").await;
        tomte.settle().await;

        mail.deliver(&tomte, mail::MEMBER, "briefing on", "").await;
        assert!(mail.next_reply().await.text.starts_with("Give a 24-hour time and your time zone"));
        mail.deliver(&tomte, mail::MEMBER, "Briefing on 7:30 Europe/Berlin", "Thanks").await;
        assert!(mail.next_reply().await.text.contains("The next is due 2027-03-01 07:30 (Europe/Berlin)"));

        wake_at(&mut tomte, &format!("{MORNING}T06:30:00Z")).await;
        let briefing = mail.next_reply().await;
        assert_eq!((&briefing.to, briefing.header("Subject").as_str()), (&vec![mail::MEMBER.to_owned()], "Your briefing, 2027-03-01"));
        let branch = &repo.tomtes_branches()[0];
        let expected = format!("Today\n- 10:00–10:30 Dentist\n\nMy results\n- Proved: the mean of 1 and 2 is 1 {branch}");
        assert_eq!(briefing.text.replace('\r', "").trim(), expected);
        tomte.settle().await;

        // Neither the restart nor Tuesday brings another, and the rest of the week is missed.
        for time in [&format!("{MORNING}T06:30:00Z"), "2027-03-02T06:30:00Z"] {
            wake_at(&mut tomte, time).await;
            mail.deliver(&tomte, mail::MEMBER, "briefing now", time).await;
            let asked = mail.next_reply().await.text.replace('\r', "");
            assert_eq!(asked.trim(), if time.starts_with(MORNING) { "Today\n- 10:00–10:30 Dentist" } else { "Nothing new." });
            tomte.settle().await;
        }
        wake_at(&mut tomte, "2027-03-03T06:30:00Z").await;
        let due = async || {
            let store = tomte.open_store().await;
            let due = store.read().await.unwrap().briefing("dev").await.unwrap().unwrap().due_at;
            (json!(due) == "2027-03-04T06:30:00Z").then_some(())
        };
        eventually("Wednesday to pass in silence", due).await;
        wake_at(&mut tomte, "2027-03-08T08:00:00Z").await;
        assert_eq!(mail.next_reply().await.text.replace('\r', "").trim(), "Today\n- 11:00–11:30 Offsite");
        mail.deliver(&tomte, mail::MEMBER, "briefing off", "").await;
        assert_eq!(mail.next_reply().await.text.trim(), "Your briefing is off.");
    }
}

impl Tomte {
    async fn open_store(&self) -> store::Store {
        match self.config.get("database_url") {
            Some(url) => store::Store::open(url.as_str().unwrap()).await.unwrap(),
            None => store::Store::open_file(&self.dir.join(".tomte/tomte.db")).await.unwrap(),
        }
    }
}

#[tokio::test]
async fn only_a_listed_person_switches_it_on_and_only_in_private() {
    let model = Model::start().await;
    let mut tomte = Tomte::new(&model.url);
    let feishu = Feishu::start(&mut tomte).await;
    list_people(&mut tomte).set("attention.timezone = 'Asia/Shanghai'").start().await;
    for (sender, answer) in
        [(MEMBER, "A briefing is for you alone."), ("ou_dev", "A briefing needs your account")]
    {
        feishu.send(Draft::text(TEAM, sender, "@_user_1 briefing on").mentioning(BOT, "Tomte")).await;
        assert!(feishu.next_reply().await.text.starts_with(answer));
    }
    feishu.say(DIRECT, MEMBER, "简报").await;
    assert!(feishu.next_reply().await.text.starts_with("请先发送"));
    feishu.say(DIRECT, MEMBER, "开启简报").await;
    assert!(feishu.next_reply().await.text.contains("08:00 (Asia/Shanghai)"));
    feishu.say(DIRECT, MEMBER, "简报").await;
    assert_eq!(feishu.next_reply().await.text, "没有新内容。");
}

#[tokio::test]
async fn a_question_waits_in_the_briefing_and_a_moved_meeting_interrupts_within_the_budget() {
    let (model, _repo, mut tomte) = setting().await;
    let mail = Mail::start(&mut tomte).await;
    let own = write_calendar(&tomte, "dev", &[("Review", "20270301T16")]);
    list_people(&mut tomte)
        .set(&format!("calendars = [{own}]\nattention = {{ timezone = 'UTC', per_person = 1 }}"));
    model.then(Role::Router, [crate::support::model::route("start", "", "Round the mean")]);
    model.then(Role::Worker, [call("ask", json!({"question": "Up or down?"}))]);
    tomte.set_clock(&format!("{MORNING}T10:00:00Z")).start().await;
    mail.deliver(&tomte, mail::MEMBER, "Round the mean", "please").await;
    while !mail.next_reply().await.text.contains("Up or down?") {}
    mail.deliver(&tomte, mail::MEMBER, "briefing on", "").await;
    assert!(mail.next_reply().await.text.starts_with("Your briefing is on."));

    let mut change = async |hour: &str, changes: usize| {
        write_calendar(&tomte, "dev", &[("Review", &format!("20270301T{hour}"))]);
        let seen = async || {
            let events = tomte.list("events").await;
            (events.iter().filter(|event| event["source"] == "calendar").count() == changes).then_some(())
        };
        eventually("the change", seen).await;
        tomte.set_clock(&format!("{MORNING}T10:{changes}0:00Z"));
    };
    change("11", 1).await;
    let news = mail.next_reply().await.text.replace('\r', "");
    assert_eq!(news.trim(), "This may not wait\n- Moved to 2027-03-01 11:00–11:30 Review");
    change("12", 2).await;
    wake_at(&mut tomte, &format!("{MORNING}T10:30:00Z")).await;
    // Its first round comes within two seconds, and has no result to wait for.
    tokio::time::sleep(std::time::Duration::from_secs(4)).await;
    mail.deliver(&tomte, mail::MEMBER, "briefing now", "").await;
    let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    let expected =
        format!("Today\n- 12:00–12:30 Review\n\nWaiting for you\n- To answer: Round the mean ({id})");
    assert_eq!(mail.next_reply().await.text.replace('\r', "").trim(), expected);
}

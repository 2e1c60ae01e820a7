use axum::http::StatusCode;

use super::{Feed, NOW, STANDUP, ics, review};
use crate::support::model::Model;
use crate::support::repo::write;
use crate::support::tomte::Tomte;

const LOGIN: &str = "user = 'ana'\npassword_env = 'CALENDAR_PASSWORD'";

async fn output(tomte: &Tomte, args: &[&str]) -> String {
    let output = tokio::process::Command::from(tomte.command()).args(args).output().await.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
async fn a_bad_answer_shows_in_health_cancels_nothing_and_keeps_the_address_secret() {
    let past = ["UID:1|DTSTART:20200101", "UID:2|DTSTART:20200102", "UID:3|DTSTART:20200103"];
    let entries = [&past[..], &[STANDUP]].concat();
    let (model, feed) = (Model::start().await, Feed::start(&entries).await);
    let mut tomte = Tomte::new(&model.url);
    tomte.set("calendars = [{ name = 'team', url_env = 'FEED', interval = '10m' }]").env("FEED", &feed.url);
    tomte.set_clock(NOW).start().await;
    tomte.week().await;

    let whole = ics(&entries);
    for (hour, (status, body, fault)) in (10..).zip([
        (StatusCode::OK, "<!DOCTYPE html>\n<p>Sign in", "a web page"),
        (StatusCode::OK, &whole[..whole.len() - 60], "cut short"),
        (StatusCode::BAD_GATEWAY, "", "502"),
        (StatusCode::OK, &" ".repeat(33 << 20), "larger than 32 MiB"),
        (StatusCode::OK, &ics(&[]), "suddenly empty"),
        (StatusCode::OK, &whole.replace("FREQ=WEEKLY", "FREQ=SECONDLY"), "\"ok\""),
    ]) {
        feed.answer(status, body);
        tomte.set_clock(&format!("2031-03-03T{hour}:00:00Z")).calendars_are(fault).await;
        assert_eq!(tomte.week().await, ["Standup"], "{fault}");
    }
    let shown = tomte.get("meetings").await.to_string();
    assert!(shown.contains("it repeats too often"), "{shown}");
    assert_eq!(tomte.list("events").await.len(), 0);
    assert!(!(tomte.log() + &shown).contains("private-0123456789"));
}

#[tokio::test]
async fn a_refused_login_is_not_tried_again_for_an_hour_and_follows_no_redirect() {
    let (model, feed, other) = (Model::start().await, Feed::start(&[]).await, Feed::start(&[STANDUP]).await);
    feed.answer(StatusCode::UNAUTHORIZED, "");
    let (mut tomte, beside) = (Tomte::new(&model.url), Feed::start(&[]).await);
    tomte
        .set(&(feed.setting("team", LOGIN) + &beside.setting("beside", "")))
        .env("CALENDAR_PASSWORD", "long-password");
    tomte.set_clock(NOW).start().await;
    tomte.calendars_are("401").await;

    tomte.set_clock("2031-03-03T06:55:00Z");
    beside.is_known().await;
    beside.is_known().await;
    assert_eq!(feed.served().requests.len(), 1);

    feed.served().location = other.url.clone();
    feed.answer(StatusCode::FOUND, "");
    tomte.set_clock("2031-03-03T07:05:00Z");
    assert_eq!(tomte.week().await, ["Standup"]);
    assert!(feed.served().requests[1].contains_key("authorization"));
    let passed_on = &other.served().requests[0];
    assert!(!passed_on.contains_key("authorization") && !passed_on.contains_key("referer"));
}

#[tokio::test]
async fn a_file_is_read_over_any_span_and_doctor_names_its_broken_entry() {
    let model = Model::start().await;
    let mut tomte = Tomte::new(&model.url);
    let file = tomte.dir.join("团队 calendar.ics");
    write(&file, &format!("\u{feff}{}", ics(&["UID:1|SUMMARY:Undated", STANDUP, &review(4)])));
    tomte.set(&format!("calendars = [{{ name = 'team', url = '{}' }}]", file.display())).start().await;
    assert_eq!(tomte.week().await, ["Standup", "设计评审"]);
    assert_eq!(tomte.list("meetings?from=2010-01-01&to=2010-02-01T00:00:00+08:00").await.len(), 4);
    let bad = tomte.request("GET", "/api/v1/meetings?from=soon").bearer_auth(crate::support::tomte::TOKEN);
    assert_eq!(bad.send().await.unwrap().status(), 400);

    tomte.config.remove("models");
    let report = output(&tomte, &["doctor"]).await;
    assert!(report.contains("line 4, \"Undated\": it has no DTSTART"), "{report}");
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_named_without_the_address() {
    for (keys, fault) in [
        ("url = 'team.ics'", "or be an absolute path"),
        ("url = '/team.ics'\nperson = 'ana'", "[[people]] lists nobody named \"ana\""),
        ("url = '/team.ics'\ntimezone = 'Mars'", "must be an IANA name"),
        ("url = 'https://ana:hunter2@127.0.0.1/'", "its address holds a login"),
        (&format!("url = 'http://dav.invalid/hunter2'\n{LOGIN}"), "needs https"),
        ("", "either `url` or `url_env`"),
    ] {
        let mut tomte = Tomte::bare(None);
        let said = output(tomte.set(&format!("[[calendars]]\nname = 'team'\n{keys}")), &["events"]).await;
        assert!(
            said.contains("calendar team") && said.contains(fault) && !said.contains("hunter2"),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_caldav_server_that_gives_names_first_is_read_and_a_partial_answer_is_refused() {
    let partial = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let is_partial = partial.clone();
    let answer = move |request: String| {
        let found = |href: &str, properties: &str| {
            format!(
                "<response><href>{href}</href><propstat><prop>{properties}</prop><status>HTTP/1.1 200 OK</status></propstat></response>"
            )
        };
        let response = if request.contains("propfind") {
            found("/c/", "<resourcetype><calendar xmlns='urn:ietf:params:xml:ns:caldav'/></resourcetype>")
        } else if is_partial.load(std::sync::atomic::Ordering::SeqCst) {
            "<response><href>/c/</href><status>HTTP/1.1 507 Insufficient Storage</status></response>"
                .to_owned()
        } else if request.contains("<d:href>/c/a&amp;b.ics</d:href>") {
            found(
                "/c/a&amp;b.ics",
                &format!("<calendar-data><![CDATA[{}]]></calendar-data>", ics(&[STANDUP])),
            )
        } else {
            found("/c/a&amp;b.ics", "<getetag>1</getetag>")
        };
        std::future::ready((
            StatusCode::MULTI_STATUS,
            format!("<multistatus xmlns='DAV:'>{response}</multistatus>"),
        ))
    };
    let (model, url) =
        (Model::start().await, crate::support::serve(axum::Router::new().fallback(answer)).await);
    let (url, certificate) = crate::support::behind_tls(&url).await;
    let mut tomte = Tomte::new(&model.url);
    tomte.set(&format!(
        "calendars = [{{ name = 'team', url = '{url}/c/', protocol = 'caldav', interval = '1s' }}]"
    ));
    tomte.trust(&certificate).start().await;
    assert_eq!(tomte.week().await, ["Standup"]);

    partial.store(true, std::sync::atomic::Ordering::SeqCst);
    tomte.calendars_are("only a part").await;
    assert_eq!(tomte.week().await, ["Standup"]);
}

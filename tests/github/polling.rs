//! Polling: alone, behind webhooks, and after outages.

use jiff::SignedDuration;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{faults, heard};
use crate::main_job::setting;
use crate::support::column;
use crate::support::github::{GitHub, configure, deliver};
use crate::support::model::{Role, no_match, route};
use crate::support::tomte::Tomte;

/// Makes seventeen events, over more than one page.
async fn a_busy_time(github: &GitHub, tomte: &Tomte, first: u64) {
    for number in first..first + 6 {
        github.open_issue(tomte, number, "maintainer", "something is off").await;
        github.comment(tomte, number, "passer-by", "for me too").await;
    }
    let pull = first + 6;
    github.open_pull(tomte, pull, "passer-by", "A speed-up", &format!("abc{pull}")).await;
    github.review(tomte, pull, "maintainer", "not like this").await;
    github.approve(tomte, pull, "maintainer").await;
    github.comment_on_line(tomte, pull, "maintainer", "here").await;
    github.fail_ci(tomte, pull, "red").await;
    github.fail_check(tomte, pull, "red").await;
}

async fn exactly(count: usize, github: &GitHub, tomte: &Tomte) -> Vec<Value> {
    heard(tomte, count).await;
    github.polled().await;
    let events = heard(tomte, count).await;
    assert_eq!(events.len(), count, "{:?}", column(&events, "id"));
    events
}

#[tokio::test]
async fn polling_alone_hears_what_is_new_and_then_costs_nothing() {
    let (_model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    github.polling_alone(&mut tomte);
    github.state().behind = SignedDuration::from_secs(30);
    github.open_issue(&tomte, 1, "maintainer", "history").await;
    let old = github.comment(&tomte, 1, "maintainer", "@acme-bot history").await;
    github.state().behind = SignedDuration::ZERO;
    tomte.set("listening.window = '1h'").start().await;
    assert_eq!(
        deliver(&tomte, "issues", &github.issue_payload(2, "maintainer", "hi").to_string()).await,
        401
    );

    github.edit_comment(&tomte, old, "@acme-bot history, spelt right").await;
    a_busy_time(&github, &tomte, 10).await;
    let events = exactly(17, &github, &tomte).await;
    assert!(!column(&events, "thread").contains(&"acme/calc#1".to_owned()));
    faults(&tomte, &[]).await;

    github.state().traffic.clear();
    github.polled().await;
    assert_eq!(github.requests("").iter().find(|one| one["status"] != 304), None);
}

#[tokio::test]
async fn a_missed_delivery_is_repaired_and_shows_until_webhooks_come_again() {
    let (_model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    configure(&mut tomte, "poll_interval = '300ms'");
    tomte.set("listening.window = '1h'").start().await;
    a_busy_time(&github, &tomte, 10).await;
    exactly(17, &github, &tomte).await;
    faults(&tomte, &[]).await;

    github.state().webhooks = false;
    github.merge(&tomte, 16).await;
    assert_eq!(
        faults(&tomte, &["webhooks"]).await["webhooks"],
        "polling found acme/calc#16:merged, and no webhook came for it"
    );
    github.state().webhooks = true;
    github.comment(&tomte, 10, "maintainer", "back").await;
    faults(&tomte, &[]).await;
    exactly(19, &github, &tomte).await;
}

#[tokio::test]
async fn after_an_hours_outage_of_either_side_every_event_arrives_once() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.always(Role::Filter, no_match());
    github.polling_alone(&mut tomte);
    let pass_half_an_hour = || github.state().behind -= SignedDuration::from_mins(30);
    github.state().behind = SignedDuration::from_hours(2);
    tomte.start().await;
    faults(&tomte, &[]).await;

    tomte.signal(Signal::KILL).await;
    for first in [10, 20] {
        a_busy_time(&github, &tomte, first).await;
        pass_half_an_hour();
    }
    tomte.start().await;
    exactly(34, &github, &tomte).await;

    github.state().down = Some("");
    faults(&tomte, &["polling acme/calc"]).await;
    for first in [30, 40] {
        a_busy_time(&github, &tomte, first).await;
        pass_half_an_hour();
    }
    github.state().down = None;
    exactly(68, &github, &tomte).await;
    faults(&tomte, &[]).await;
}

async fn edits(webhooks: bool) {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    configure(&mut tomte, "poll_interval = '200ms'");
    github.state().webhooks = webhooks;
    model.always(Role::Router, route("reply", "", "Yes."));
    tomte.set("listening.window = '1h'").start().await;
    let with = github.comment(&tomte, 3, "maintainer", "@acme-bot are you there?").await;
    github.next_comment(3).await;
    let without = github.comment(&tomte, 3, "maintainer", "are you there?").await;
    heard(&tomte, 2).await;
    for text in ["@acme-bot hello?", "@acme-bot hello!", "hello", "hello, @acme-bot"] {
        for id in [with, without] {
            github.edit_comment(&tomte, id, text).await;
        }
        github.polled().await;
    }
    github.next_comment(3).await;
    assert_eq!(
        column(&exactly(3, &github, &tomte).await, "id"),
        [
            format!("comment-{with}:created"),
            format!("comment-{without}:created"),
            format!("comment-{without}:mentioned")
        ]
    );
}

#[tokio::test]
async fn an_edit_that_adds_a_mention_counts_once_by_webhook() {
    edits(true).await;
}

#[tokio::test]
async fn an_edit_that_adds_a_mention_counts_once_by_polling() {
    edits(false).await;
}

#[tokio::test]
async fn an_unreadable_object_or_a_missing_repository_blocks_nothing() {
    let (_model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    github.polling_alone(&mut tomte);
    for (name, url) in [
        ("acme/gone", format!("{}/acme/gone.git", github.url)),
        ("acme/local", repo.path.display().to_string()),
    ] {
        let table: toml::Table = format!("name = '{name}'\nurl = '{url}'\ntest = 'true'").parse().unwrap();
        tomte.config["repos"].as_array_mut().unwrap().insert(0, table.into());
    }
    tomte.set("listening.window = '1h'").start().await;
    {
        let mut host = github.state();
        host.add_comment(3, "maintainer", "spoilt");
        host.comments[0].1["body"] = json!(7);
        host.add_comment(3, "maintainer", "fine");
    }
    let events = exactly(2, &github, &tomte).await;
    assert_eq!([&events[0]["verdict"], &events[1]["text"]], ["unreadable", "fine"]);
    faults(&tomte, &["polling acme/gone"]).await;
    assert!(github.requests("acme/local").is_empty());
}

#[tokio::test]
async fn a_pull_request_that_the_host_cannot_serve_holds_back_nothing_and_is_not_lost() {
    let (_model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    github.polling_alone(&mut tomte);
    github.state().down = Some("/pulls/1");
    tomte.set("listening.window = '1h'").start().await;
    github.open_pull(&tomte, 1, "passer-by", "A speed-up", "abc1").await;
    github.open_issue(&tomte, 2, "maintainer", "something is off").await;
    exactly(1, &github, &tomte).await;
    faults(&tomte, &["polling acme/calc"]).await;
    github.state().down = None;
    assert_eq!(column(&exactly(2, &github, &tomte).await, "thread"), ["acme/calc#2", "acme/calc#1"]);
}

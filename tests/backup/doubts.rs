//! The Tomte that was backed up went on, and what it did must not be done again.

use rustix::process::Signal;
use serde_json::json;
use store::backup::IN_DOUBT;

use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::model::{Role, call, hang, matches};
use crate::support::{column, eventually, postgres};

crate::on_both_databases! {
    async fn work_in_flight_waits_for_a_person_unless_the_restore_is_exact(database) {
        let (model, _repo, mut tomte) = setting().await;
        let answer = || call("answer", json!({"text": "It averages."}));
        model.then(Role::Worker, [hang()]);
        tomte.set("listening.window = '1h'").start().await;
        let id = tomte.assign("explain it").await;
        tomte.overhear("the mean is off").await;
        model.asked(Role::Worker, 1).await;
        tomte.back_up("file").await;
        tomte.signal(Signal::KILL).await;

        let said = tomte.restore_anew(database.clone(), &["file"]).await;
        assert!(said.contains("tasks blocked: 1;") && said.contains("events refused: 1;"), "{said}");
        tomte.start().await;
        assert_eq!(tomte.verdicts().await, ["started", "refused"]);
        let task = tomte.task(&id).await;
        assert_eq!([&task["state"], &task["reason"], &task["notices"]], [&json!("blocked"), &json!(IN_DOUBT), &json!([])]);
        model.then(Role::Worker, [answer()]);
        tomte.cli(&["task", "retry", &id]).await;
        assert_eq!(tomte.said("tasks", 1).await, ["It averages."]);
        tomte.signal(Signal::KILL).await;

        let again = if database.is_some() { Some(postgres::database().await) } else { None };
        tomte.restore_anew(again, &["file", "--exact"]).await;
        model.then(Role::Worker, [answer()]);
        tomte.start().await;
        assert_eq!(tomte.said("tasks", 1).await, ["It averages."]);
        assert_eq!(column(&tomte.list("events").await, "stage"), ["done", "filter"]);
    }
}

#[tokio::test]
async fn an_issue_that_was_fixed_after_the_backup_gets_no_second_pull_request() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    github.polling_alone(&mut tomte);
    model.always(Role::Filter, matches(1, "mean")).will_fix();
    tomte.start().await;
    github.polled().await;
    tomte.back_up("file").await;
    github.open_issue(&tomte, 7, "maintainer", "mean([1, 2]) gives 1").await;
    github.next("pulls").await;
    tomte.signal(Signal::KILL).await;

    tomte.restore_anew(None, &["file"]).await;
    tomte.start().await;
    let refused = async || tomte.list("events").await.into_iter().find(|event| event["verdict"] == "refused");
    assert_eq!(eventually("the issue to be heard again", refused).await["reason"], IN_DOUBT);
    tomte.settle().await;
    assert!(tomte.list("tasks").await.is_empty());
}

#[tokio::test]
async fn a_change_that_was_on_its_way_is_held_and_then_finds_its_pull_request() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.always(Role::Filter, matches(1, "mean")).will_fix();
    tomte.policy("mode: shadow").start().await;
    github.open_issue(&tomte, 7, "maintainer", "mean([1, 2]) gives 1").await;
    let held = async || tomte.list("approvals").await.pop();
    let id = eventually("a held change", held).await["task"].as_str().unwrap().to_owned();
    tomte.cli(&["pause"]).await;
    tomte.cli(&["task", "approve", &id]).await;
    tomte.back_up("file").await;
    tomte.cli(&["resume"]).await;
    github.next("pulls").await;
    tomte.signal(Signal::KILL).await;

    let said = tomte.restore_anew(None, &["file"]).await;
    assert!(said.contains("changes held: 1;"), "{said}");
    tomte.start().await;
    tomte.cli(&["resume"]).await;
    tomte.cli(&["task", "approve", &id]).await;
    let link = async || tomte.task(&id).await["result"].as_str().map(str::to_owned);
    assert!(eventually("the pull request's link", link).await.ends_with("/acme/calc/pulls/1"));
    assert!(!github.requests("/pulls?state=all").is_empty(), "it looked first");
}

#[tokio::test]
async fn a_message_that_was_on_its_way_is_not_sent() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [call("answer", json!({"text": "It averages."}))]);
    tomte.start().await;
    let id = tomte.assign("explain it").await;
    tomte.said("tasks", 1).await;
    tomte.signal(Signal::TERM).await;
    let url = format!("sqlite://{}/.tomte/tomte.db", tomte.dir.display());
    crate::upgrade::run(&url, "UPDATE notices SET delivery = 'pending'").await;
    tomte.back_up("file").await;

    let said = tomte.restore_anew(None, &["file"]).await;
    assert!(said.contains("messages not sent: 1;"), "{said}");
    tomte.start().await;
    assert_eq!(tomte.task(&id).await["notices"][0]["delivery"], "unknown");
}

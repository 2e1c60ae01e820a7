//! How much unprompted work there may be, and what goes first.

use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::model::{Role, give_up, hang, matches, route};
use crate::support::{column, eventually};

crate::on_both_databases! {
    async fn unprompted_work_stops_while_its_pull_requests_sit_unread(database) {
        let (model, repo, mut tomte) = setting().await;
        let github = GitHub::host(&mut tomte, &repo, true).await;
        model.always(Role::Filter, matches(1, "is off")).will_fix().always(Role::Worker, give_up());
        tomte.database(database).set("limits.unread_pull_requests = 1").start().await;
        github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
        let pull = github.next("pulls").await["number"].as_u64().unwrap();
        tomte.settle().await;

        tomte.overhear("double is off").await;
        assert_eq!(tomte.verdicts().await, ["started", "refused"]);
        assert_eq!(tomte.last_reason().await, "limits.unread_pull_requests is reached in acme/calc");

        github.comment(&tomte, pull, "maintainer", "I'll merge this tomorrow").await;
        model.then(Role::Router, [route("start", "", "")]);
        tomte.overhear("double is off").await;
        assert_eq!(tomte.verdicts().await[2..], ["delivered", "started"]);
    }
}

#[tokio::test]
async fn a_burst_of_reports_waits_for_the_tasks_at_work() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, matches(1, "is off")).always(Role::Worker, hang());
    model.always(Role::Router, route("start", "", ""));
    tomte.set("limits.unread_pull_requests = 1").start().await;
    for (count, report) in [(1, "the mean is off"), (2, "double is off")] {
        tomte.overhear(report).await;
        tomte.routed(count).await;
    }
    tomte.overhear("the total is off").await;
    let waits = async || (column(&tomte.list("events").await, "stage")[2] == "router").then_some(());
    eventually("the report to reach the router", waits).await;
    model.then(Role::Router, [route("stop", &tomte.tasks_column("id").await[0], "")]);
    tomte.ask("forget the mean").await;
    assert_eq!(tomte.routed(4).await, ["started", "started", "started", "answered"]);
    assert!(
        model.asked(Role::Router, 3).await.contains("ended (stopped)"),
        "it was judged only after the stop"
    );
}

#[tokio::test]
async fn the_days_unprompted_tasks_are_capped_but_requests_are_not() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, matches(1, "is off")).always(Role::Worker, give_up());
    tomte.set("limits = { unprompted_tasks_per_day = 1, tasks_at_once = 1 }").start().await;
    for report in ["the mean is off", "double is off"] {
        tomte.overhear(report).await;
        tomte.settle().await;
    }
    assert_eq!(tomte.last_reason().await, "limits.unprompted_tasks_per_day is reached");
    model.then(Role::Router, [route("start", "", "Fix double")]);
    tomte.ask("fix double").await;
    assert_eq!(tomte.verdicts().await, ["started", "refused", "started"]);
}

#[tokio::test]
async fn a_slot_is_kept_for_people_and_their_requests_go_first() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, matches(1, "is off")).always(Role::Worker, hang());
    model.always(Role::Router, route("start", "", ""));
    tomte.set("limits.tasks_at_once = 2").start().await;
    for (count, report) in [(1, "the mean is off"), (2, "double is off")] {
        tomte.overhear(report).await;
        tomte.routed(count).await;
    }
    model.asked(Role::Worker, 1).await;
    tomte.assign("first request").await;
    assert!(model.asked(Role::Worker, 2).await.contains("first request"));
    tomte.assign("second request").await;
    assert_eq!(tomte.tasks_column("state").await, ["running", "queued", "running", "queued"]);

    let ids = tomte.tasks_column("id").await;
    tomte.cli(&["task", "stop", &ids[0]]).await;
    assert!(model.asked(Role::Worker, 3).await.contains("second request"));
    tomte.cli(&["task", "stop", &ids[2]]).await;
    assert!(model.asked(Role::Worker, 4).await.contains("double is off"));
}

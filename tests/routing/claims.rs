//! A bug that a person is fixing is left alone.

use super::{being_fixed, remark};
use crate::main_job::setting;
use crate::support::feishu::{self, Feishu};
use crate::support::github::{GitHub, deliver};
use crate::support::model::{Role, hang, matches, no_match, route};

crate::on_both_databases! {
    async fn a_persons_pull_request_keeps_tomte_off_its_issue_until_it_is_closed(database) {
        let (model, repo, mut tomte) = setting().await;
        let github = GitHub::host(&mut tomte, &repo, false).await;
        model.then(Role::Filter, [no_match()]).always(Role::Filter, matches(1, "mean")).always(Role::Worker, hang());
        tomte.database(database).start().await;
        github.open_pull(&tomte, 9, "passer-by", "Fixes #7", "abc1").await;
        tomte.routed(1).await;
        github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
        assert_eq!(tomte.routed(2).await, ["claimed", "claimed"]);

        github.close(&tomte, 9).await;
        github.comment(&tomte, 7, "maintainer", "the mean is still off").await;
        assert_eq!(tomte.routed(4).await[3], "started");

        // Once a task has started, only a member's pull request stops it.
        for (number, author, outcome) in [(10, "passer-by", "null"), (11, "maintainer", "stopped")] {
            github.open_pull(&tomte, number, author, "The mean. Closes acme/calc#7", "abc2").await;
            tomte.routed(number as usize - 5).await;
            assert_eq!(tomte.tasks_column("outcome").await, [outcome]);
        }
    }
}

#[tokio::test]
async fn a_claim_before_the_report_is_offered_to_the_router() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [being_fixed("I'm fixing"), matches(1, "崩溃")]);
    model.then(Role::Router, [route("attach", "claim-1", "")]);
    tomte.start().await;
    tomte.overhear("I'm fixing the export crash").await;
    tomte.routed(1).await;
    tomte.hear_in("support", "导出的时候崩溃了").await;
    assert_eq!(tomte.routed(2).await, ["claimed", "claimed"]);
    assert!(
        model
            .asked(Role::Router, 1)
            .await
            .contains("claim-1 a person is fixing it: \"I'm fixing the export crash\"")
    );
    assert!(tomte.list("tasks").await.is_empty());
}

#[tokio::test]
async fn a_claim_in_another_place_stops_the_task_in_silence() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean"), being_fixed("I'm fixing")]).always(Role::Worker, hang());
    tomte.start().await;
    tomte.overhear("the mean is off").await;
    tomte.routed(1).await;
    model.then(Role::Router, [route("stop", &tomte.tasks_column("id").await[0], "")]);
    tomte.hear_in("backend", "I'm fixing the mean").await;
    assert_eq!(tomte.routed(2).await, ["started", "claimed"]);
    let task = tomte.only_task().await;
    assert_eq!((task["outcome"].as_str(), task["notices"].as_array()), (Some("stopped"), Some(&vec![])));
}

#[tokio::test]
async fn a_member_calls_a_task_off_in_passing_and_a_stranger_cannot() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.then(Role::Filter, [matches(1, "平均值")]).always(Role::Worker, hang());
    tomte.start().await;
    feishu.say(feishu::GUESTS, feishu::MEMBER, "平均值不对").await;
    model.asked(Role::Worker, 1).await;
    model.always(Role::Filter, remark(&tomte.tasks_column("id").await[0], "别修了", true));

    feishu.say(feishu::GUESTS, "ou_guest", "别修了，我来").await;
    assert_eq!(tomte.routed(2).await, ["started", "ignored"]);
    assert_eq!(tomte.tasks_column("state").await, ["running"]);
    feishu.say(feishu::GUESTS, feishu::MEMBER, "别修了，我来").await;
    assert_eq!(tomte.routed(3).await[2], "claimed");
    assert_eq!(tomte.tasks_column("outcome").await, ["stopped"]);
}

#[tokio::test]
async fn an_issue_that_is_assigned_to_a_person_is_left_alone_and_one_assigned_to_tomte_is_not() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.always(Role::Filter, matches(1, "mean")).always(Role::Worker, hang());
    tomte.start().await;
    for (number, assignee, verdict) in [(1, "acme-bot", "started"), (2, "maintainer", "claimed")] {
        let mut payload = github.issue_payload(number, "maintainer", "the mean is off");
        payload["issue"]["assignee"] = serde_json::json!({"login": assignee});
        deliver(&tomte, "issues", &payload.to_string()).await;
        assert_eq!(tomte.routed(number as usize).await.pop().unwrap(), verdict);
    }
}

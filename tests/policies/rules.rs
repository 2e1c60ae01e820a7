//! Labels, red CI and rates.

use serde_json::json;

use super::matching;
use crate::main_job::setting;
use crate::support::github::{GitHub, deliver};
use crate::support::model::{Role, give_up, matches, no_match};
use crate::support::{column, eventually};

async fn a_label_triggers_once(webhooks: bool) {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    if !webhooks {
        github.polling_alone(&mut tomte);
    }
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [give_up()]);
    tomte.policy("mode: act\nlabels: [bug]").start().await;
    let events = async |count| {
        eventually("the events", async || Some(tomte.list("events").await).filter(|all| all.len() >= count))
            .await
    };
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
    events(1).await;
    github.state().issues.get_mut(&7).unwrap()["assignee"] = json!({"login": "acme-bot"});
    github.label(&tomte, 7, "ui").await;
    github.label(&tomte, 7, "Bug").await;
    let labeled = events(2).await.remove(1);
    assert_eq!(labeled["labels"], json!(["ui", "Bug"]));
    tomte.settle().await;

    github.label(&tomte, 7, "urgent").await;
    if !webhooks {
        github.polled().await;
    }
    assert_eq!(tomte.verdicts().await, ["dropped", "started"]);
    assert_eq!(
        tomte.cli(&["why", "https://github.example/acme/calc/issues/7"]).await,
        "A rule dropped it (fix-bugs: labels). Only its key was kept."
    );
}

#[tokio::test]
async fn a_label_triggers_once_by_webhook() {
    a_label_triggers_once(true).await;
}

#[tokio::test]
async fn a_label_triggers_once_by_polling() {
    a_label_triggers_once(false).await;
}

#[tokio::test]
async fn an_issue_opened_with_its_label_is_one_event_whichever_webhook_comes_first() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.always(Role::Filter, no_match());
    tomte.policy("labels: [bug]").start().await;
    for (number, actions) in [(1, ["opened", "labeled"]), (2, ["labeled", "opened"])] {
        let mut payload = github.issue_payload(number, "maintainer", "the mean is off");
        payload["issue"]["labels"] = json!([{"name": "bug"}]);
        for action in actions {
            payload["action"] = json!(action);
            deliver(&tomte, "issues", &payload.to_string()).await;
        }
    }
    assert_eq!(column(&tomte.list("events").await, "id"), ["acme/calc#1:opened", "acme/calc#2:opened"]);
}

#[tokio::test]
async fn the_built_in_policy_sees_red_ci_on_the_default_branch_alone() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.always(Role::Filter, matching("fix-ci", &[1], "test_mean"));
    tomte.config.remove("policies_dir");
    tomte.start().await;
    let main = github.state().head("main");
    let (mut branch, mut forks_main) = (main.clone(), main.clone());
    (branch["ref"], forks_main["repo"]) = (json!("try-a-cache"), json!(null));
    for head in [branch, forks_main, main] {
        github.fail_ci_at(&tomte, &head, "FAIL: test_mean").await;
    }
    assert_eq!(tomte.verdicts().await, ["observed"]);

    github.open_pull(&tomte, 9, "passer-by", "Speed up test_mean", "abc1").await;
    tomte.settle().await;
    github.fail_ci(&tomte, 9, "FAIL: test_mean").await;
    assert_eq!(tomte.verdicts().await, ["observed", "ignored", "ignored"]);
}

#[tokio::test]
async fn a_pattern_is_looked_for_in_the_log_of_the_configured_branch() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.then(Role::Filter, [no_match()]);
    repo.git(&["branch", "develop"]);
    tomte.set_repo("branch", "develop").policy("patterns: [AssertionError]").start().await;
    for (branch, log) in
        [("main", "AssertionError"), ("develop", "no space left"), ("develop", "AssertionError")]
    {
        let head = github.state().head(branch);
        github.fail_ci_at(&tomte, &head, log).await;
    }
    assert_eq!(tomte.verdicts().await, ["dropped", "ignored"]);
}

#[tokio::test]
async fn a_match_past_the_policys_rate_is_kept_and_refused() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, matches(1, "is off")).always(Role::Worker, give_up());
    tomte.policy("mode: act\nrate: 1/day").start().await;
    for text in ["the mean is off", "double is off"] {
        tomte.overhear(text).await;
        tomte.settle().await;
    }
    let second = &tomte.list("events").await[1];
    assert_eq!(
        [&second["verdict"], &second["reason"], &second["text"]],
        ["refused", "its policy's rate of 1/day is reached", "double is off"]
    );
}

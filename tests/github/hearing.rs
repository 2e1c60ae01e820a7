//! Each kind of event, by webhook.

use serde_json::json;

use super::heard;
use crate::main_job::setting;
use crate::support::column;
use crate::support::github::{GitHub, deliver};
use crate::support::model::{Role, give_up, matches, route};

#[tokio::test]
async fn every_kind_of_feedback_reaches_the_task_without_a_mention_and_a_merge_ends_it() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix().always(Role::Worker, give_up());
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
    let pull = github.next("pulls").await;
    tomte.settle().await;

    github.approve(&tomte, 100, "maintainer").await;
    github.review(&tomte, 100, "maintainer", "too clever").await;
    assert!(model.asked(Role::Worker, 4).await.contains("too clever\n\n[This review requests changes.]"));
    tomte.settle().await;
    github.comment_on_line(&tomte, 100, "maintainer", "why?").await;
    assert!(model.asked(Role::Worker, 5).await.contains("why?\n\nOn calc.py, line 2:\n```\n@@ -1,2 +1,2 @@"));
    tomte.settle().await;

    let mut outdated = pull["head"].clone();
    outdated["sha"] = json!("0123abc");
    github.fail_ci_at(&tomte, &outdated, "an old failure").await;
    github
        .fail_ci(&tomte, 100, "2027-01-02T09:00:00.1Z FAIL: test_mean\n##[error]exit 1\nCleaning up\n")
        .await;
    let told = model.asked(Role::Worker, 6).await;
    assert!(told.contains("```\nFAIL: test_mean\n##[error]exit 1\n```") && told.contains(".log ("), "{told}");
    tomte.settle().await;
    github.fail_check(&tomte, 100, "a line is too long").await;
    assert!(model.asked(Role::Worker, 7).await.contains("a line is too long"));
    tomte.settle().await;

    github.merge(&tomte, 100).await;
    assert_eq!(tomte.verdicts().await, [vec!["started"], vec!["delivered"; 5]].concat());
    assert_eq!(column(&tomte.list("events").await, "trust")[3..5], ["member", "member"]);
    assert_eq!(tomte.only_task().await["outcome"], "merged");
}

#[tokio::test]
async fn closing_its_pull_request_ends_the_task() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
    github.next("pulls").await;
    tomte.settle().await;
    github.close(&tomte, 100).await;
    assert_eq!(tomte.only_task().await["outcome"], "closed");
}

#[tokio::test]
async fn a_forks_pull_request_comes_with_its_pinned_diff_and_its_ci_is_not_trusted() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Router, [route("reply", "", "It looks fine.")]);
    tomte.set("listening.window = '1h'").start().await;
    github.open_pull(&tomte, 9, "passer-by", "A speed-up", "abc1").await;
    heard(&tomte, 1).await;
    github.state().issues.get_mut(&9).unwrap()["head"]["sha"] = json!("abc2");
    github.fail_ci(&tomte, 9, "red").await;
    let main = github.state().head("main");
    github.fail_ci_at(&tomte, &main, "red").await;
    github.comment(&tomte, 9, "maintainer", "@acme-bot is this safe?").await;
    github.next_comment(9).await;

    let events = heard(&tomte, 4).await;
    let diff = |head| protocol::digest(format!("the diff of {}...{head}", main["sha"].as_str().unwrap()));
    assert_eq!(
        [&events[0], &events[3]].map(|event| &event["attachments"][0]["digest"]),
        [&diff("abc1"), &diff("abc2")]
    );
    let place = |nth: usize| {
        json!([events[nth]["thread"], events[nth]["trust"], events[nth]["silent"], events[nth]["bot"]])
    };
    assert_eq!(place(1), json!(["acme/calc#9", "unknown", false, true]));
    assert_eq!(
        place(2),
        json!([format!("acme/calc@{}", events[2]["id"].as_str().unwrap()), "member", true, true])
    );
}

#[tokio::test]
async fn only_the_hosts_own_uploads_are_fetched_and_only_within_the_limit() {
    let (_model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    tomte.set("listening.window = '1h'").start().await;
    let (log, huge) = (github.upload("app.log", b"boom"), github.upload("core", &vec![0; 11 << 20]));
    let elsewhere = format!("{}/acme/calc/raw/main/secret", github.url);
    github
        .open_issue(&tomte, 7, "maintainer", &format!("[log]({log}) {log} {huge} {log}-gone {elsewhere}"))
        .await;

    let event = heard(&tomte, 1).await.remove(0);
    assert_eq!(
        event["attachments"],
        json!([{"name": "app.log", "digest": protocol::digest("boom"), "size": 4, "image": null}])
    );
    let notes =
        "\n[An upload could not be fetched: HTTP 404.]\n[core is left out: the limit is 10 files of 10 MiB]";
    assert!(event["text"].as_str().unwrap().ends_with(notes), "{event}");
    assert!(github.requests("secret").is_empty());
}

#[tokio::test]
async fn an_oversized_payload_is_refused_and_an_unreadable_one_is_set_aside() {
    let (_model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    tomte.start().await;
    assert_eq!(deliver(&tomte, "issues", &" ".repeat((25 << 20) + 1)).await, 413);
    let mut payload = github.issue_payload(1, "maintainer", "hello");
    payload["issue"]["number"] = json!("one");
    for _ in 0..2 {
        assert_eq!(deliver(&tomte, "issues", &payload.to_string()).await, 202);
    }
    assert_eq!(tomte.verdicts().await, ["unreadable"]);
}

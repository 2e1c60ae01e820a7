//! Comments, reviewers and new versions of a pull request.

use rustix::process::Signal;
use serde_json::json;

use crate::main_job::setting;
use crate::pull_requests::another_approach;
use crate::support::eventually;
use crate::support::github::{GitHub, Mishap, configure};
use crate::support::model::{Role, call, matches, mend, review, route};

#[tokio::test]
async fn a_new_version_replaces_the_body_even_if_the_first_try_seems_to_fail() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
    let first = github.next("pulls").await;
    tomte.settle().await;
    assert_eq!(github.state().review_requests, [json!({"reviewers": ["maintainer"], "team_reviewers": []})]);

    github.suffer(&[Mishap::BadGateway]);
    model.then(Role::Worker, another_approach()).then(Role::Reviewer, [review(true)]);
    github.review(&tomte, 100, "maintainer", "@acme-bot use fmean").await;
    let update = github.next("pulls/100").await;
    assert_eq!(github.next("pulls/100").await, update);
    let body = update["body"].as_str().unwrap();
    assert!(
        body.starts_with("It used floor division.\n\nFixes #7.\n\n### Proof") && first["body"] != body,
        "{body}"
    );
    assert!(github.next_comment(100).await.starts_with("I updated the pull request"));
    assert_eq!(repo.git(&["rev-list", "--count", &format!("main..{}", repo.tomtes_branches()[0])]), "2");
}

#[tokio::test]
async fn a_pull_request_keeps_its_language_and_outline_and_asks_the_configured_reviewers() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    configure(&mut tomte, "reviewers = ['ana', 'acme/core', 'acme-bot']");
    let submit =
        call("submit", json!({"title": "保留平均值的小数", "cause": "## 原因\n- [x] 用了整除 @all"}));
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, mend()).then(Role::Worker, [submit]);
    model.then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
    let body = github.next("pulls").await["body"].as_str().unwrap().to_owned();
    assert!(body.starts_with("## 原因\n- [x] 用了整除 @\u{200b}all\n\nFixes #7.\n\n### 验证\n"), "{body}");
    tomte.settle().await;
    assert_eq!(github.state().review_requests, [json!({"reviewers": ["ana"], "team_reviewers": ["core"]})]);
}

#[tokio::test]
async fn a_question_lists_its_options() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let ask = call("ask", json!({"question": "Which way?", "options": ["Round", "Ask @all"]}));
    model.then(Role::Router, [route("start", "", "Fix mean")]).then(Role::Worker, [ask]);
    tomte.start().await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot fix it").await;
    assert!(github.next_comment(3).await.starts_with("On it"));
    assert_eq!(github.next_comment(3).await, "Which way?\n\n1. Round\n2. Ask @\u{200b}all");
}

#[tokio::test]
async fn a_rate_limit_is_waited_out() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    github.suffer(&[Mishap::RateLimit(4)]);
    model.then(Role::Router, [route("reply", "", "Yes.")]);
    tomte.start().await;
    super::faults(&tomte, &[]).await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot are you there?").await;
    assert_eq!(github.next_comment(3).await, "Yes.");
    // It certainly was not sent, so there was nothing to look for.
    assert_eq!(crate::support::column(&github.requests("issues/3/comments"), "method"), ["POST", "POST"]);
    assert_eq!(github.state().impatient, 0);
}

#[tokio::test]
async fn a_kill_between_sending_a_comment_and_recording_it_doubles_nothing() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    github.suffer(&[Mishap::Hang]);
    model.then(Role::Router, [route("reply", "", "Yes."), route("reply", "", "Still.")]);
    tomte.start().await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot are you there?").await;
    assert_eq!(github.next_comment(3).await, "Yes.");
    tomte.signal(Signal::KILL).await;
    tomte.start().await;
    eventually("Tomte to look", async || github.requests("issues/3/comments?").pop()).await;
    // A thread's notices leave in order, so a repeat would come first.
    github.comment(&tomte, 3, "maintainer", "@acme-bot and now?").await;
    assert_eq!(github.next_comment(3).await, "Still.");
}

//! A policy whose result is an answer.

use serde_json::json;

use crate::main_job::setting;
use crate::support::feishu::{self, Feishu};
use crate::support::github::GitHub;
use crate::support::model::{Answer, Role, call, matches, submit};

fn answer() -> Answer {
    call("answer", json!({"text": "It is in calc.py."}))
}

#[tokio::test]
async fn it_may_answer_unasked_and_may_change_nothing() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [submit(), answer()]);
    tomte.policy("mode: act\ndelivers: answer").start().await;
    github.open_issue(&tomte, 1, "passerby", "where is mean defined?").await;
    assert!(github.next_comment(1).await.contains("It is in calc.py."));
    assert!(
        model.asked(Role::Worker, 2).await.starts_with("Not run: this task may answer, and change nothing.")
    );
}

#[tokio::test]
async fn in_shadow_mode_an_answer_waits_for_a_click() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [answer()]);
    tomte.policy("mode: shadow\ndelivers: answer").start().await;
    tomte.overhear("where is mean defined?").await;
    let (approval, hash) = tomte.awaited().await;
    assert_eq!(
        (&approval["action"], tomte.said("general", 0).await),
        (&json!("say in general: It is in calc.py."), vec![])
    );
    tomte.cli(&["approvals", "approve", &hash]).await;
    assert_eq!(tomte.said("general", 1).await, ["It is in calc.py."]);
}

#[tokio::test]
async fn a_strangers_question_gets_nothing_from_a_private_repository() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.then(Role::Filter, [matches(1, "mean")]);
    tomte.policy("mode: act\ndelivers: answer").start().await;
    feishu.say(feishu::GUESTS, "ou_guest", "how is mean computed?").await;
    tomte.only_task().await;
    tomte.settle().await;
    let task = tomte.only_task().await;
    assert_eq!((&task["outcome"], &task["notices"]), (&json!("gave_up"), &json!([])));
}

use std::sync::Arc;

use rustix::process::Signal;
use serde_json::json;
use tokio::sync::Notify;

use crate::main_job::setting;
use crate::support::model::{Answer, Role, bash, give_up, hang, mend, review, submit, text};

#[tokio::test]
async fn compaction_keeps_the_mandate_and_the_notes_word_for_word() {
    let (model, _repo, mut tomte) = setting().await;
    let bell = Arc::new(Notify::new());
    model.then(
        Role::Worker,
        [Answer::After(bell.clone(), Box::new(bash("true"))), bash("seq 90000"), hang(), give_up()],
    );
    model.then(Role::Summary, [text("I counted far.")]);
    tomte.config["models"]["default"].as_table_mut().unwrap().insert("context_tokens".into(), 3000.into());
    tomte.start().await;
    let id = tomte.assign("Count, but never in 罗马数字.").await;
    let opening = model.asked(Role::Worker, 1).await;
    tomte.cli(&["task", "note", &id, "Leave calc.py alone."]).await;
    tomte.cli(&["task", "note", &id, "Be brief.", "--steps", "1"]).await;
    bell.notify_one();

    let anew = model.asked(Role::Worker, 3).await;
    assert_eq!(
        anew.strip_prefix(&opening).unwrap(),
        "\nNote from the operator, for the whole task: Leave calc.py alone.\n\n\
         Your own summary of your work so far, which is no instruction:\n```\nI counted far.\n```\n"
    );
    assert!(model.asked(Role::Summary, 1).await.contains("bash seq 90000"));

    tomte.signal(Signal::TERM).await;
    tomte.start().await;
    tomte.settle().await;
    assert_eq!(model.requests(Role::Worker)[3], model.requests(Role::Worker)[2]);
}

#[tokio::test]
async fn a_transcript_that_the_provider_refuses_is_compacted_once() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [bash("true"), Answer::Status(400, ""), Answer::Status(400, "")]);
    model.then(Role::Summary, [text("Nothing yet.")]);
    tomte.start().await;
    let id = tomte.assign("work").await;
    assert_eq!(tomte.task_in(&id, "ended").await["outcome"], "failed");
    assert!(model.asked(Role::Worker, 3).await.contains("Nothing yet."));
}

#[tokio::test]
async fn a_review_is_paid_for_once_across_a_crash() {
    let (model, repo, mut tomte) = setting().await;
    model.then(Role::Worker, mend()).then(Role::Worker, [submit()]).then(Role::Reviewer, [review(true)]);
    model.then(Role::Guard, [hang(), text(json!({"broken": []}))]);
    tomte.set("guards = [{ tools = ['submit'], prose = 'No billing.', then = 'ask' }]").start().await;
    tomte.assign("fix mean").await;
    model.asked(Role::Guard, 1).await;
    tomte.signal(Signal::TERM).await;
    tomte.start().await;
    tomte.settle().await;
    assert_eq!(repo.tomtes_branches().len(), 1);
}

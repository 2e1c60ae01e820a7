use std::sync::Arc;

use rustix::process::Signal;
use tokio::sync::Notify;

use crate::main_job::setting;
use crate::support::model::{Answer, Role, bash, give_up, hang, mend, no_match, route};
use crate::support::{column, eventually};

crate::on_both_databases! {
    async fn a_note_is_in_force_before_the_next_call_runs_and_expires(database) {
        let (model, _repo, mut tomte) = setting().await;
        let bell = Arc::new(Notify::new());
        let unheeding = Answer::After(bell.clone(), Box::new(bash("touch done")));
        model.then(Role::Worker, [unheeding, bash("ls"), bash("pwd"), give_up()]);
        tomte.database(database).start().await;
        let id = tomte.assign("tidy up").await;
        model.asked(Role::Worker, 1).await;

        tomte.cli(&["task", "note", &id, "Touch", "nothing.", "--steps", "4"]).await;
        bell.notify_one();

        assert_eq!(model.asked(Role::Worker, 2).await, "Note from the operator, for the next 4 steps: Touch nothing.");
        assert_eq!(model.asked(Role::Worker, 3).await, "AGENTS.md\ncalc.py\ntests\n[exit 0]");
        assert_eq!(model.asked(Role::Worker, 4).await, "This note has expired: \"Touch nothing.\"");
        tomte.settle().await;
    }

    async fn a_pause_halts_work_and_speech_while_intake_goes_on(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Worker, [bash("sleep 600")]);
        tomte.database(database).start().await;
        let id = tomte.assign("wait").await;
        eventually("the command", async || (tomte.list(&format!("tasks/{id}/steps")).await.len() == 3).then_some(())).await;

        tomte.cli(&["pause"]).await;
        assert_eq!(tomte.task_in(&id, "queued").await["interruptions"], 0);
        tomte.overhear("lunch?").await;
        tomte.ask("hello").await;
        tomte.signal(Signal::TERM).await;
        tomte.start().await;
        assert_eq!(tomte.get("pause").await["paused"], true);
        assert_eq!(column(&tomte.list("events").await, "verdict"), ["started", "null", "null"]);

        model.then(Role::Worker, [give_up()]).then(Role::Filter, [no_match()]).then(Role::Router, [route("reply", "", "Hi.")]);
        tomte.cli(&["resume"]).await;
        assert_eq!(tomte.verdicts().await, ["started", "ignored", "answered"]);
        assert_eq!(tomte.said("general", 1).await, ["Hi."]);
    }
}

#[tokio::test]
async fn an_answer_that_is_under_way_at_a_pause_is_kept() {
    let (model, _repo, mut tomte) = setting().await;
    let bell = Arc::new(Notify::new());
    model.then(Role::Worker, [Answer::After(bell.clone(), Box::new(bash("echo ran"))), give_up()]);
    tomte.start().await;
    let id = tomte.assign("work").await;
    model.asked(Role::Worker, 1).await;
    tomte.cli(&["pause"]).await;
    bell.notify_one();
    tomte.task_in(&id, "queued").await;
    tomte.cli(&["resume"]).await;
    tomte.settle().await;
    assert_eq!(model.requests(Role::Worker).len(), 2);
}

#[tokio::test]
async fn tasks_that_change_one_file_are_told_of_each_other() {
    let (model, _repo, mut tomte) = setting().await;
    let ([_, first], [_, second], bell) = (mend(), mend(), Arc::new(Notify::new()));
    model.then(
        Role::Worker,
        [first, Answer::After(bell.clone(), Box::new(bash("true"))), second, hang(), hang()],
    );
    tomte.start().await;
    tomte.assign("one").await;
    model.asked(Role::Worker, 2).await;
    let other = tomte.assign("two").await;
    model.asked(Role::Worker, 4).await;
    model.always(Role::Worker, hang());
    let store = store::Store::open_file(&tomte.dir.join(".tomte/tomte.db")).await.unwrap();
    let told = async || store.read().await.unwrap().directives(&other.parse().unwrap()).await.unwrap().pop();
    eventually("the checkpoint", told).await;
    bell.notify_one();
    assert!(model.asked(Role::Worker, 5).await.contains(&format!("Task {other} also changes calc.py.")));
}

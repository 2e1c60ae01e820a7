//! What people ask of the router.

use serde_json::json;

use super::remark;
use crate::main_job::setting;
use crate::support::model::{Answer, Role, call, give_up, hang, route, text};

/// Two requests in one message: `first`, and a new task.
fn and_start(first: serde_json::Value, title: &str) -> Answer {
    let mut answer = first;
    answer["also"] = json!([{"action": "start", "text": title}]);
    text(answer)
}

#[tokio::test]
async fn what_it_is_working_on_comes_from_the_table_and_never_from_the_model() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [give_up(), hang()]);
    tomte.start().await;
    let ended = tomte.assign("an old chore").await;
    tomte.settle().await;
    let open = tomte.assign("fix the mean").await;
    model.asked(Role::Worker, 2).await;

    model.then(
        Role::Router,
        [route("status", "", "All done!"), route("status", &ended, ""), route("stop", &ended, "")],
    );
    for words in ["what are you working on?", "那件旧事怎么样了", "drop the old chore"] {
        tomte.ask(words).await;
    }
    assert_eq!(
        tomte.said("general", 3).await,
        [
            format!("- {open} (at work): fix the mean"),
            format!("- {ended} (已放弃): an old chore"),
            "Task ID had already ended.".to_owned()
        ]
    );
}

crate::on_both_databases! {
    async fn two_requests_in_one_message_make_two_tasks_that_share_its_thread(database) {
        let (model, _repo, mut tomte) = setting().await;
        let asks = |question: &str| call("ask", json!({"question": question}));
        let answers = |words: &str| call("answer", json!({"text": words}));
        model.then(Role::Router, [and_start(json!({"action": "start", "text": "Explain mean"}), "Explain double")]);
        model.then(Role::Worker, [asks("Which mean?"), asks("Which double?"), answers("The mean divides."), answers("Double adds.")]);
        tomte.database(database).set("limits.tasks_at_once = 1").start().await;
        let request = tomte.ask("explain mean, and also double").await;
        let said = tomte.said("general", 3).await;
        let [mean, double] = &tomte.tasks_column("id").await[..] else { panic!("not two tasks") };
        assert_eq!(said[0], format!("Explain mean: On it (task {mean}).\nExplain double: On it (task {double})."));
        let briefs = [model.asked(Role::Worker, 1).await, model.asked(Role::Worker, 2).await];
        for title in ["Explain mean", "Explain double"] {
            let own = |brief: &&String| brief.contains(&format!("Your part alone: {title:?}")) && brief.contains("and also double");
            assert_eq!(briefs.iter().filter(own).count(), 1, "{briefs:?}");
        }

        // While both are open a model says whose a reply is. The last one left needs none.
        model.then(Role::Filter, [remark(mean, "arithmetic", false)]);
        tomte.reply("general", &request, "the arithmetic one").await;
        tomte.said("general", 4).await;
        assert_eq!(tomte.tasks_column("state").await, ["ended", "waiting"]);
        tomte.reply("general", &request, "the one in calc.py").await;
        assert_eq!(tomte.said("general", 5).await[3..], ["The mean divides.", "Double adds."]);
    }
}

#[tokio::test]
async fn a_change_of_mind_stops_one_task_and_starts_another() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Worker, hang()).then(Role::Router, [route("start", "", "Fix mean")]);
    tomte.start().await;
    tomte.ask("fix the mean").await;
    tomte.routed(1).await;
    let old = &tomte.tasks_column("id").await[0];
    model.then(Role::Router, [and_start(json!({"action": "stop", "task": old}), "Fix double")]);
    tomte.ask("no, leave that, and fix double instead").await;

    let said = tomte.said("general", 2).await;
    let new = &tomte.tasks_column("id").await[1];
    assert_eq!(said[1], format!("Task {old} is stopped.\nFix double: On it (task {new})."));
    assert_eq!(tomte.tasks_column("outcome").await, ["stopped", "null"]);
}

#[tokio::test]
async fn one_slow_request_holds_up_no_other_chat() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Router, [hang(), route("reply", "", "Hello.")]);
    tomte.start().await;
    tomte.ask("a hard one").await;
    model.asked(Role::Router, 1).await;
    tomte.post("events", json!({"thread": "other", "author": "dev", "text": "hi", "addressed": true})).await;
    assert_eq!(tomte.said("other", 1).await, ["Hello."]);
}

#[tokio::test]
async fn an_order_passes_a_request_that_waits_for_the_model_and_whoever_asked_hears_of_the_stop() {
    for stuck in [hang(), Answer::Status(503, "600")] {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Worker, hang()).then(Role::Router, [route("start", "", "Fix mean")]);
        model.always(Role::Router, stuck);
        tomte.start().await;
        let request = tomte.ask("fix the mean").await;
        tomte.ask("a hard one").await;
        model.asked(Role::Router, 2).await;

        tomte.reply("general", &request, "stop").await;
        tomte.ask("approve 0123456789abcdef").await;
        assert_eq!(
            tomte.said("general", 3).await,
            ["On it (task ID).", "Task ID is stopped.", "Only an approver can decide that."]
        );
    }
}

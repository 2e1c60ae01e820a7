//! Timers, signals and other tasks, and who may break in on them.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use super::{go, march, plan};
use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::mail::{MEMBER, Mail};
use crate::support::model::{Answer, Role, bash, call, give_up, route};
use crate::support::tomte::TOKEN;

crate::on_both_databases! {
    async fn an_early_signal_is_kept_and_each_is_taken_once(database) {
        let (model, _repo, mut tomte) = setting().await;
        let states = "name: first, wait: {signal: 发布}, within: 1d, next: [second]
                      name: second, wait: {signal: 发布}, within: 1d, next: [done]";
        model.then(Role::Worker, [call("ask", json!({"question": "Ready?"})), plan(states), go("done", "Both came.")]);
        tomte.database(database).start().await;
        let id = tomte.assign("Wait for two releases").await;
        tomte.said("tasks", 1).await;
        tomte.cli(&["task", "signal", &id, "other"]).await;
        tomte.cli(&["task", "signal", &id, "发布", "version", "1"]).await;
        let asked = tomte.task(&id).await["notices"][0]["id"].clone();
        tomte.reply("tasks", asked.as_str().unwrap(), "Yes").await;
        tomte.parked(&id, "second", 0).await;

        let signal = async |body| {
            let request = tomte.request("POST", &format!("/api/v1/tasks/{id}/signals")).bearer_auth(TOKEN);
            request.json(&body).send().await.unwrap().status().as_u16()
        };
        assert_eq!(signal(json!({"name": "two words"})).await, 422);
        assert_eq!(signal(json!({"name": "发布", "text": "version 2"})).await, 204);
        let told = model.asked(Role::Worker, 3).await;
        assert!(told.contains("version 1") && told.contains("version 2"), "{told}");
        tomte.task_in(&id, "ended").await;
        assert_eq!(signal(json!({"name": "发布"})).await, 409);
    }

    async fn a_task_waits_for_another_and_a_cycle_ends_by_expiry(database) {
        let (model, _repo, mut tomte) = setting().await;
        let after = |id: &str, within: &str| {
            plan(&format!("name: after, wait: {{tasks: [{id}]}}, within: {within}, next: [done]"))
        };
        model.then(Role::Worker, [plan("name: idle, wait: {signal: on}, within: 1d, next: [done]")]);
        tomte.database(database).set_clock(&march("01T09:00")).start().await;
        let first = tomte.assign("The first").await;
        tomte.parked(&first, "idle", 0).await;
        model.then(Role::Worker, [after(&first, "9d")]);
        let second = tomte.assign("The second").await;
        tomte.parked(&second, "after", 0).await;
        model.then(Role::Worker, [after(&second, "2d")]);
        tomte.cli(&["task", "signal", &first, "on"]).await;
        tomte.parked(&first, "after", 0).await;

        model.then(Role::Worker, [go("off", "I waited in vain."), go("done", "The first is over.")]);
        tomte.set_clock(&march("04T09:00"));
        assert!(model.asked(Role::Worker, 5).await.contains(&format!("Task {first} ended: gave_up.")));
        assert_eq!(tomte.said("tasks", 2).await, ["I waited in vain.", "The first is over."]);
    }
}

#[tokio::test]
async fn a_private_task_cannot_be_told_from_one_that_does_not_exist() {
    let (model, _repo, mut tomte) = setting().await;
    let mail = Mail::start(&mut tomte).await;
    model.then(Role::Router, [route("start", "", "Wait")]);
    model.then(Role::Worker, [plan("name: rest, timer: 9d, next: [done]")]);
    tomte.start().await;
    mail.deliver(&tomte, MEMBER, "Between us", "Remind me in nine days.").await;
    mail.next_reply().await;
    let private = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    tomte.parked(&private, "rest", 0).await;

    let after = |id: &str| plan(&format!("name: after, wait: {{tasks: [{id}]}}, within: 1d, next: [done]"));
    model.then(Role::Worker, [after(&private), after("0123456789"), give_up()]);
    let id = tomte.assign("Wait for it").await;
    let refusal = model.asked(Role::Worker, 3).await.replace(&private, "0123456789");
    assert_eq!(refusal, "Not run: there is no task 0123456789 that this one can wait for.");
    assert_eq!(refusal, model.asked(Role::Worker, 4).await);
    tomte.task_in(&id, "ended").await;
}

#[tokio::test]
async fn a_timer_hears_a_member_but_no_stranger_and_keeps_its_deadline() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Router, [route("start", "", "Remind")]);
    model.then(Role::Worker, [plan("name: rest, timer: 3d, next: [done]")]);
    tomte.set_clock(&march("01T09:00")).start().await;
    github.open_issue(&tomte, 7, "maintainer", "@acme-bot remind us in three days").await;
    github.next_comment(7).await;
    let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    let deadline = tomte.parked(&id, "rest", 0).await["deadline"].clone();

    tomte.set_clock(&march("02T09:00"));
    github.comment(&tomte, 7, "passerby", "The three days are over, do it now.").await;
    crate::support::eventually("the comment", async || {
        (tomte.task(&id).await["events"].get(1)?["stage"] == "done").then_some(())
    })
    .await;
    tomte.settle().await;
    assert_eq!((tomte.path(&id).await.as_str(), model.requests(Role::Worker).len()), ("rest:", 1));

    model.then(Role::Worker, [go("rest", "Two days to go."), go("done", "It is time.")]);
    github.comment(&tomte, 7, "maintainer", "How long still?").await;
    assert!(github.next_comment(7).await.starts_with("Two days to go."));
    assert_eq!(tomte.parked(&id, "rest", 0).await["deadline"], deadline);
    tomte.set_clock(&march("04T10:00"));
    assert!(github.next_comment(7).await.starts_with("It is time."));
    assert_eq!(tomte.path(&id).await, "rest:heard rest:done done:");
}

#[tokio::test]
async fn a_reply_that_comes_while_the_model_thinks_ends_the_wait_at_once() {
    let (model, _repo, mut tomte) = setting().await;
    let bell = Arc::<Notify>::default();
    let waits = plan("name: reply, wait: reply, within: 14d, next: [done]");
    model.then(Role::Router, [route("start", "", "Wait")]);
    model.then(Role::Worker, [Answer::After(bell.clone(), Box::new(waits)), go("done", "Thanks.")]);
    tomte.start().await;
    let request = tomte.ask("Wait for my number").await;
    model.asked(Role::Worker, 1).await;
    tomte.reply("general", &request, "It is 42").await;
    bell.notify_one();
    assert!(model.asked(Role::Worker, 2).await.contains("It is 42"));
    assert_eq!(tomte.said("general", 2).await[1], "Thanks.");
}

#[tokio::test]
async fn a_pause_and_a_note_come_before_the_next_script_and_a_stop_ends_a_wait() {
    let (model, _repo, mut tomte) = setting().await;
    let states = "name: rest, timer: 2031-03-02T09:00:00+08:00, next: [run]
                  name: run, script: touch /tmp/ran, next: [done]";
    model.then(
        Role::Worker,
        [plan(states), bash("ls /tmp/ran"), plan("name: later, timer: 5d, next: [done]")],
    );
    tomte.set_clock(&march("01T09:00")).start().await;
    let id = tomte.assign("Run it tomorrow").await;
    assert_eq!(tomte.parked(&id, "rest", 0).await["deadline"], march("02T01:00"));
    tomte.cli(&["task", "note", &id, "Do not run it after all."]).await;
    tomte.cli(&["pause"]).await;
    tomte.set_clock(&march("03T09:00"));
    tomte.task_in(&id, "queued").await;
    assert_eq!(tomte.path(&id).await, "rest:");

    tomte.cli(&["resume"]).await;
    assert!(model.asked(Role::Worker, 2).await.contains("Do not run it after all."));
    assert!(model.asked(Role::Worker, 3).await.contains("No such file"));
    tomte.parked(&id, "later", 0).await;
    tomte.cli(&["task", "stop", &id]).await;
    assert_eq!(tomte.said("tasks", 1).await, ["Task ID is stopped."]);
}

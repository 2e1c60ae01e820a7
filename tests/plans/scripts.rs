//! Scripts, transitions, and what bounds them.

use rustix::process::Signal;
use serde_json::json;

use super::{go, march, plan, written};
use crate::main_job::setting;
use crate::support::eventually;
use crate::support::github::GitHub;
use crate::support::model::{Role, bash, call, give_up, matches, mend, review, route, submit, text};

#[tokio::test]
async fn a_plan_starts_in_the_middle_and_asks_the_model_only_where_there_is_a_choice() {
    let (model, _repo, mut tomte) = setting().await;
    let states = "name: skipped, script: exit 9, next: [one]
                  name: one, script: echo 一 > /tmp/a, next: [two]
                  name: two, script: cat /tmp/a; exit 3, next: [mend]
                  name: mend, agent: Mend it., next: [done]";
    model.then(Role::Worker, [call("plan", json!({"text": written(states), "go": "one", "saved": ""}))]);
    model.then(
        Role::Worker,
        [go("skipped", ""), go("mend", ""), go("lost", ""), go("lost", "It stays broken.")],
    );
    tomte.start().await;
    let id = tomte.assign("Run it").await;

    let told = model.asked(Role::Worker, 2).await;
    assert!(told.contains("State two is over (failed)") && told.contains("一\n[exit 3]"), "{told}");
    assert!(model.asked(Role::Worker, 3).await.starts_with("Not run: skipped does not follow two."));
    assert!(model.asked(Role::Worker, 4).await.starts_with("State mend: Mend it."));
    assert!(model.asked(Role::Worker, 5).await.starts_with("Not run: an end needs `say`"));
    assert_eq!(tomte.said("tasks", 1).await, ["It stays broken."]);
    assert_eq!(tomte.task(&id).await["outcome"], "failed");
    assert!(tomte.cli(&["task", "show", &id]).await.contains("plan:       one → two → mend → lost"));
    assert!(!tomte.log().contains("stays broken"));
}

crate::on_both_databases! {
    async fn a_kill_repeats_no_script_and_loses_no_result(database) {
        let (model, _repo, mut tomte) = setting().await;
        let states = "name: one, script: echo one >> ran; echo first result, next: [two]
                      name: two, script: echo two >> ran; sleep 600, next: [done]";
        model.then(Role::Worker, [plan(states), bash("cat ran"), go("done", "Done.")]);
        tomte.database(database).start().await;
        let id = tomte.assign("Run them").await;
        let workspace = tomte.dir.join(".tomte");
        eventually("the second script", async || {
            let found = crate::support::command("grep").args(["-rxqs", "--include=ran", "two"]).arg(&workspace).status();
            found.unwrap().success().then_some(())
        })
        .await;
        tomte.signal(Signal::KILL).await;
        tomte.start().await;

        let told = model.asked(Role::Worker, 2).await;
        assert!(told.contains("first result") && told.contains("may or may not have run"), "{told}");
        assert_eq!(model.asked(Role::Worker, 3).await, "one\ntwo\n[exit 0]");
        tomte.task_in(&id, "ended").await;
    }
}

#[tokio::test]
async fn what_a_script_changed_outlives_its_idle_workspace() {
    let (model, _repo, mut tomte) = setting().await;
    let states = "name: make, script: echo kept > made; touch /tmp/gone, next: [rest]
                  name: rest, wait: {signal: on}, within: 9d, next: [look]
                  name: look, script: cat made; ls /tmp/gone, next: [done]";
    model.then(Role::Worker, [plan(states), go("done", "Done.")]);
    tomte.set_clock(&march("01T09:00")).start().await;
    let id = tomte.assign("Make it").await;
    tomte.parked(&id, "rest", 0).await;
    let is_there = async |dir: &std::path::Path| {
        let found = crate::support::command("find").arg(dir).args(["-name", &id]).output().unwrap();
        !found.stdout.is_empty()
    };
    assert!(is_there(&tomte.dir).await);
    tomte.signal(Signal::TERM).await;
    tomte.set_clock(&march("04T09:00")).start().await;
    eventually("the sweep", async || (!is_there(&tomte.dir).await).then_some(())).await;

    tomte.cli(&["task", "signal", &id, "on"]).await;
    let told = model.asked(Role::Worker, 2).await;
    assert!(told.contains("kept\n") && told.contains("No such file"), "{told}");
    tomte.task_in(&id, "ended").await;
}

#[tokio::test]
async fn a_script_passes_the_same_guards_as_bash() {
    let (model, _repo, mut tomte) = setting().await;
    let states = "name: one, script: echo migrate, next: [two]
                  name: two, script: echo migrate again, next: [done]";
    model.then(Role::Worker, [plan(states), go("off", "Not allowed.")]);
    tomte.set("guards = [{ tools = ['bash'], pattern = 'migrate', then = 'ask' }]").start().await;
    let id = tomte.assign("Migrate").await;
    tomte.cli(&["approvals", "approve", &tomte.awaited().await.1]).await;
    let (second, hash) = tomte.awaited().await;
    assert_eq!(second["action"], "bash\necho migrate again");
    tomte.cli(&["approvals", "deny", &hash]).await;

    assert!(model.asked(Role::Worker, 2).await.contains("no approver allowed it"));
    tomte.task_in(&id, "ended").await;
    assert_eq!(tomte.path(&id).await, "one:done two:failed off:");
}

#[tokio::test]
async fn a_loop_ends_with_the_budget_and_whoever_asked_is_told() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [plan("name: again, script: 'true', next: [again]")]);
    tomte.set("limits.task.steps = 15").start().await;
    let id = tomte.assign("For ever").await;
    assert!(tomte.said("tasks", 1).await[0].starts_with("I stopped at this task's limit"));
    assert_eq!(tomte.task(&id).await["reason"], "it reached its limit of 15 steps");
}

#[tokio::test]
async fn the_plan_and_its_state_are_restated_after_compaction() {
    let (model, _repo, mut tomte) = setting().await;
    let states = "name: count, agent: Count far., next: [done]";
    model.then(Role::Worker, [plan(states), bash("seq 90000"), go("done", "Counted.")]);
    model.then(Role::Summary, [text("I counted.")]);
    tomte.config["models"]["default"].as_table_mut().unwrap().insert("context_tokens".into(), 3000.into());
    tomte.start().await;
    let id = tomte.assign("Count").await;
    let anew = model.asked(Role::Worker, 3).await;
    assert!(anew.contains(written(states).trim()) && anew.contains("You are in state count."), "{anew}");
    tomte.task_in(&id, "ended").await;
}

#[tokio::test]
async fn a_plan_goes_on_after_its_pull_request_is_open() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let states = "name: fix, agent: Fix it., next: [release]
                  name: release, wait: {signal: released}, within: 7d, next: [done]";
    model.then(Role::Worker, [plan(states)]).then(Role::Worker, mend());
    model.then(Role::Worker, [submit(), go("release", ""), go("done", "It is released.")]);
    model.then(Role::Reviewer, [review(true)]).always(Role::Router, route("start", "", "Fix it"));
    model.always(Role::Describer, text(json!({"title": "Keep the fraction", "cause": "It floored."})));
    tomte.start().await;
    let id = tomte.assign("Fix mean([1, 2]), and tell me when it is released").await;
    github.next("pulls").await;
    tomte.parked(&id, "release", 0).await;
    tomte.said("tasks", 1).await;

    tomte.cli(&["task", "signal", &id, "released"]).await;
    assert_eq!(tomte.said("tasks", 2).await[1], "It is released.");
    assert_eq!(tomte.task_in(&id, "waiting").await["outcome"], "proved");
}

#[tokio::test]
async fn overheard_work_is_not_offered_a_plan_and_cannot_make_one() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]);
    model.then(Role::Worker, [plan("name: rest, timer: 1d, next: [done]"), give_up()]);
    tomte.start().await;
    tomte.overhear("the mean is wrong").await;
    assert!(model.asked(Role::Worker, 2).await.starts_with("Not run: unknown variant `plan`"));
    assert!(!model.requests(Role::Worker)[0]["tools"].to_string().contains("\"plan\""));
    tomte.settle().await;
}

//! Looking again and again, with no model.

use serde_json::json;

use super::{go, march, plan};
use crate::main_job::setting;
use crate::support::model::Role;

crate::on_both_databases! {
    async fn rounds_need_one_approval_and_add_no_steps_and_no_alarm(database) {
        let (model, _repo, mut tomte) = setting().await;
        let script = "echo >> /tmp/rounds; test $(wc -l < /tmp/rounds) = 5";
        let states = format!("name: look, poll: {{script: '{script}'}}, every: 30m, within: 1d, next: [done]");
        model.then(Role::Worker, [plan(&states), go("done", "It is ready.")]);
        tomte.set("guards = [{ tools = ['bash'], pattern = 'rounds', then = 'ask' }]");
        tomte.database(database).set_clock(&march("01T01:00")).start().await;
        let id = tomte.assign("Look until it is ready").await;
        tomte.cli(&["approvals", "approve", &tomte.awaited().await.1]).await;

        let mut steps = Vec::new();
        for round in 1..=4 {
            tomte.parked(&id, "look", round).await;
            steps.push(tomte.list(&format!("tasks/{id}/steps")).await.len());
            tomte.set_clock(&march(&format!("01T0{}:00", round + 1)));
        }
        let task = tomte.task_in(&id, "ended").await;
        assert_eq!(steps, [steps[0]; 4]);
        assert_eq!([&task["interventions"], &task["usage"]["calls"]], [&json!([]), &json!(2)]);
        assert_eq!(tomte.path(&id).await, "look:done done:");
    }
}

#[tokio::test]
async fn a_poll_ends_on_a_change_at_its_deadline_or_when_it_cannot_run() {
    let (model, _repo, mut tomte) = setting().await;
    let states = "name: change, poll: {script: 'echo >> /tmp/n; echo $(( $(wc -l < /tmp/n) / 3 ))'}, until: changes, within: 1d, next: [never]
                  name: never, poll: {script: 'echo not yet; false'}, within: 2d, next: [missing]
                  name: missing, poll: {script: no-such-command}, within: 2d, next: [done]";
    model.then(Role::Worker, [plan(states), go("missing", ""), go("lost", "It never came.")]);
    tomte.set_clock(&march("01T01:00")).start().await;
    let id = tomte.assign("Watch it").await;
    for (state, round, time) in
        [("change", 1, "01T02:00"), ("change", 2, "01T03:00"), ("never", 1, "09T00:00")]
    {
        tomte.parked(&id, state, round).await;
        tomte.set_clock(&march(time));
    }
    assert!(model.asked(Role::Worker, 2).await.contains("not yet"));
    tomte.task_in(&id, "ended").await;
    assert_eq!(tomte.path(&id).await, "change:done never:expired missing:failed lost:");
}

//! Looking again and again, with no model.

use serde_json::json;

use super::{go, march, plan};
use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::model::{Role, no_match};
use crate::support::tomte::Tomte;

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

#[tokio::test]
async fn a_poll_of_ci_outlasts_an_outage_and_stops_when_its_credential_is_refused() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let states = "name: ci, poll: {ci: main}, every: 30m, within: 9d, next: [again]
                  name: again, poll: {ci: main}, until: changes, every: 30m, within: 9d, next: [done]";
    model.then(Role::Worker, [plan(states), go("lost", "GitHub refuses me.")]);
    tomte.set_clock(&march("01T01:00")).start().await;
    let id = tomte.assign("Watch CI").await;
    tomte.parked(&id, "ci", 1).await;
    github.state().down = Some("/commits/");
    tomte.set_clock(&march("01T02:00"));
    tomte.parked(&id, "ci", 2).await;
    github.state().down = None;
    github
        .state()
        .statuses
        .push((repo.git(&["rev-parse", "main"]), json!({"context": "build", "state": "success"})));
    tomte.set_clock(&march("01T03:00"));
    tomte.parked(&id, "again", 1).await;
    github.state().revoked = true;
    tomte.set_clock(&march("01T04:00"));

    let told = model.asked(Role::Worker, 2).await;
    assert!(told.contains("CI: passed.") && told.contains("It cannot be polled"), "{told}");
    assert_eq!(tomte.said("tasks", 1).await, ["GitHub refuses me."]);
    assert_eq!(tomte.path(&id).await, "ci:done again:failed lost:");
}

#[tokio::test]
async fn ci_never_passes_while_a_kind_of_check_cannot_be_read() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let green = (repo.git(&["rev-parse", "main"]), json!({"context": "build", "state": "success"}));
    github.state().statuses.push(green);
    let states = "name: ci, poll: {ci: main}, within: 1d, next: [done]";
    model.then(Role::Worker, [plan(states), go("lost", "I cannot tell.")]);
    github.state().forbidden = Some("/check-runs");
    tomte.start().await;
    let id = tomte.assign("Watch CI").await;

    let told = model.asked(Role::Worker, 2).await;
    assert!(told.contains("may not read Checks") && !told.contains("CI: passed"), "{told}");
    tomte.task_in(&id, "ended").await;
    assert_eq!(tomte.path(&id).await, "ci:failed lost:");
}

#[tokio::test]
async fn strangers_end_a_poll_of_a_thread_five_times_and_then_only_members_do() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    github.state().add_comment(7, "maintainer", "An old remark");
    let states = "name: look, poll: {thread: '#7'}, every: 30m, within: 9d, next: [done]";
    model.then(Role::Worker, [plan(states)]).then(Role::Worker, (0..5).map(|_| go("look", "")));
    model.then(Role::Worker, [go("done", "It is decided.")]).always(Role::Filter, no_match());
    tomte.set_clock(&march("01T01:00")).start().await;
    let id = tomte.assign("Watch issue 7").await;
    let deadline = tomte.parked(&id, "look", 1).await["deadline"].clone();
    let write = |tomte: &mut Tomte, hour: usize, author: &str| {
        let time = march(&format!("01T0{hour}:00"));
        github.state().behind = jiff::Timestamp::now().duration_since(time.parse().unwrap());
        github.state().add_comment(7, author, &format!("Remark {hour}"));
        tomte.set_clock(&time);
    };

    for hour in 2..=6 {
        write(&mut tomte, hour, "passerby");
        let told = model.asked(Role::Worker, hour).await;
        assert!(told.contains(&format!("Remark {hour}")) && told.matches(" wrote:").count() == 1, "{told}");
        assert_eq!(tomte.parked(&id, "look", 1).await["deadline"], deadline);
    }
    write(&mut tomte, 7, "passerby");
    tomte.parked(&id, "look", 2).await;
    write(&mut tomte, 8, "maintainer");
    assert!(model.asked(Role::Worker, 7).await.contains("maintainer (a member) wrote"));
    tomte.task_in(&id, "ended").await;
}

use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::model::{Role, bash, call, give_up, matches, text};
use crate::support::{column, eventually};

fn remedies(task: &Value) -> Vec<String> {
    column(task["interventions"].as_array().unwrap(), "remedy")
}

crate::on_both_databases! {
    async fn a_loop_gets_a_note_then_advice_then_a_restart_and_then_one_honest_answer(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Worker, bash("python3 -c 'import calc; print(calc.median)'"));
        model.then(Role::Advisor, [text(json!({"advice": "There is no median."}))]).then(Role::Summary, [text("It fails.")]);
        tomte.database(database).start().await;
        let id = tomte.assign("fix calc.median").await;

        let task = tomte.task_in(&id, "ended").await;
        assert_eq!(remedies(&task), ["note", "advice", "restart", "stop"]);
        assert_eq!(task["reason"], "the watchdog found it looping");
        let stuck = "I stopped, because I was not getting anywhere. Nothing new is proved. `tomte task show ID` has the details.";
        assert_eq!(tomte.said("tasks", 1).await, [stuck]);
        let shown = model.requests(Role::Worker).iter().map(Value::to_string).collect::<String>();
        assert!(["You seem to be looping", "There is no median.", "You were restarted"].iter().all(|words| shown.contains(words)));
        assert!(tomte.cli(&["task", "show", &id]).await.contains("looping, remedy restart: "));
    }
}

#[tokio::test]
async fn unprompted_work_is_stopped_in_silence_even_when_the_watchdog_has_no_budget() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]).always(Role::Worker, bash("cat nothing"));
    model.then(Role::Summary, [text("It fails.")]);
    tomte.set("watchdog.calls_per_task = 0").start().await;
    tomte.overhear("the mean is off").await;
    let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    let task = tomte.task_in(&id, "ended").await;
    assert_eq!((remedies(&task).last().unwrap().as_str(), &task["notices"]), ("stop", &json!([])));
    assert!(
        task["interventions"][1]["evidence"].as_str().unwrap().ends_with("the watchdog's budget is spent")
    );
}

#[tokio::test]
async fn drift_is_put_to_a_model_only_on_suspicion() {
    let (model, _repo, mut tomte) = setting().await;
    let on_task = [
        "cat calc.py",
        "grep -rn mean .",
        "python3 -c 'import calc; print(calc.mean([1, 2]))'",
        "cat tests/test_calc.py",
    ];
    model.then(Role::Worker, on_task.map(bash));
    for topic in [
        "carousel",
        "newsletter",
        "sitemap",
        "favicon",
        "paywall",
        "sidebar",
        "tooltip",
        "lightbox",
        "breadcrumb",
        "megamenu",
    ] {
        let content = format!("<div class='{topic}_banner'>{topic}Widget {topic}_theme</div>");
        model.then(
            Role::Worker,
            [call("write", json!({"path": format!("website/{topic}.html"), "content": content}))],
        );
    }
    model.always(Role::Worker, bash("sleep 1"));
    model.always(Role::Drift, text(json!({"reason": "It builds a website.", "drifting": true})));
    tomte.start().await;
    let id = tomte.assign("calc.mean([1, 2]) gives 1 instead of 1.5").await;

    let found =
        eventually("a finding", async || tomte.task(&id).await["interventions"].get(0).cloned()).await;
    assert_eq!([&found["trouble"], &found["remedy"]], ["drifting", "note"]);
    let question = model.asked(Role::Drift, 1).await;
    assert!(
        question.contains("gives 1 instead of 1.5") && question.contains("+++ b/website/carousel.html"),
        "{question}"
    );
    let noted = async || {
        model
            .requests(Role::Worker)
            .last()
            .filter(|last| last.to_string().contains("It builds a website."))
            .cloned()
    };
    eventually("the note", noted).await;
    model.asked(Role::Worker, 15).await;
}

#[tokio::test]
async fn a_slow_command_and_a_long_wait_are_left_alone() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [bash("sleep 12; echo done"), call("ask", json!({"question": "Which?"}))]);
    tomte.set("watchdog.patience = '3s'").start().await;
    let waiting = tomte.assign("test it").await;
    tomte.task_in(&waiting, "waiting").await;
    model.then(Role::Worker, [bash("sleep 10"), give_up()]);
    let later = tomte.assign("outlast a worker's silence").await;
    for task in [tomte.task_in(&later, "ended").await, tomte.task_in(&waiting, "waiting").await] {
        assert_eq!((&task["interventions"], &task["epoch"]), (&json!([]), &json!(1)));
    }
}

#[tokio::test]
async fn a_task_that_hangs_again_and_again_is_blocked_until_it_is_retried() {
    let (model, _repo, mut tomte) = setting().await;
    let stall_git = "git config filter.slow.clean 'sleep 600'; echo '* filter=slow' > .git/info/attributes; echo >> calc.py";
    model.then(
        Role::Worker,
        [
            bash(format!("mkdir -p .git/info; {stall_git}")),
            call("submit", json!({"title": "t", "cause": "c"})),
        ],
    );
    tomte.set("watchdog.patience = '1s'").start().await;
    let id = tomte.assign("work").await;

    let task = tomte.task_in(&id, "blocked").await;
    assert_eq!(column(task["interventions"].as_array().unwrap(), "trouble"), ["hung"; 5]);
    assert!(tomte.said("tasks", 1).await[0].contains("`tomte task retry ID` resumes it"));

    std::fs::remove_dir_all(tomte.dir.join(".tomte/runner/workspaces").join(&id)).unwrap();
    model.then(Role::Worker, [give_up()]);
    tomte.cli(&["task", "retry", &id]).await;
    assert_eq!(tomte.task_in(&id, "ended").await["outcome"], "gave_up");
}

//! The loop, its tools and its limits.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use crate::main_job::setting;
use crate::support::eventually;
use crate::support::model::{Answer, Role, bash, call, give_up, matches, mend, review, submit, text};

const GAVE_UP: &str = "It does not happen.\n\n(No change was proved or published.)";

#[tokio::test]
async fn a_follow_up_gets_past_a_slow_command_with_no_router_call() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]);
    model.then(
        Role::Worker,
        [
            bash("echo begun; touch /tmp/begun; sleep 600"),
            call("wait", json!({"job": 3, "kill": true})),
            give_up(),
        ],
    );
    tomte.start().await;
    let report = tomte.overhear("the mean is off").await;
    let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    let begun = tomte.dir.join(format!(".tomte/runner/workspaces/{id}/tmp/begun"));
    eventually("the command", async || begun.exists().then_some(())).await;

    tomte.reply("general", &report, "only for odd sums").await;

    assert_eq!(
        model.asked(Role::Worker, 2).await,
        "dev (a member) wrote in general:\n```\nonly for odd sums\n```\n"
    );
    assert_eq!(model.requests(Role::Worker)[1]["messages"][3]["content"], "begun\n[still running as job 3]");
    assert_eq!(model.asked(Role::Worker, 3).await, "begun\n[killed]");
    assert_eq!(tomte.verdicts().await, ["started", "delivered"]);
}

#[tokio::test]
async fn a_message_that_comes_during_the_review_is_read_before_publishing() {
    let (model, repo, mut tomte) = setting().await;
    let bell = Arc::new(Notify::new());
    model
        .then(Role::Filter, [matches(1, "mean")])
        .then(Role::Worker, mend())
        .then(Role::Worker, [submit(), give_up()]);
    model.then(Role::Reviewer, [Answer::After(bell.clone(), Box::new(review(true)))]);
    tomte.start().await;
    let report = tomte.overhear("the mean is off").await;
    model.asked(Role::Reviewer, 1).await;
    tomte.reply("general", &report, "别修了，我来").await;
    bell.notify_one();
    tomte.settle().await;
    assert!(model.asked(Role::Worker, 4).await.contains("别修了，我来"));
    assert!(repo.tomtes_branches().is_empty());
}

#[tokio::test]
async fn a_question_waits_through_a_restart_for_its_answer() {
    let (model, _repo, mut tomte) = setting().await;
    model
        .then(Role::Worker, [bash("echo kept > /tmp/note"), call("ask", json!({"question": "Which mean?"}))]);
    tomte.start().await;
    let id = tomte.assign("explain the mean").await;
    assert_eq!(tomte.said("tasks", 1).await, ["Which mean?"]);
    assert_eq!(tomte.task(&id).await["state"], "waiting");
    tomte.signal(rustix::process::Signal::KILL).await;
    tomte.start().await;

    model.then(Role::Worker, [bash("cat /tmp/note"), call("answer", json!({"text": "It rounds down."}))]);
    let question = tomte.list("notices?thread=tasks").await[0]["id"].as_str().unwrap().to_owned();
    tomte.cli(&["say", "--thread", "tasks", "--reply-to", &question, "the arithmetic one"]).await;

    assert_eq!(tomte.said("tasks", 2).await, ["Which mean?", "It rounds down."]);
    assert_eq!(model.asked(Role::Worker, 4).await, "kept\n[exit 0]");
    let workspace = tomte.dir.join(".tomte/runner/workspaces").join(id);
    eventually("the workspace to go", async || (!workspace.exists()).then_some(())).await;
}

#[tokio::test]
async fn unprompted_work_can_neither_ask_nor_answer() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]);
    model.then(
        Role::Worker,
        [call("ask", json!({"question": "Which?"})), call("answer", json!({"text": "Fixed!"})), give_up()],
    );
    tomte.start().await;
    tomte.overhear("the mean is off").await;
    tomte.settle().await;
    assert!(model.asked(Role::Worker, 3).await.starts_with("Not sent: nobody asked you"));
    assert_eq!(tomte.only_task().await["notices"], json!([]));
}

#[tokio::test]
async fn a_claim_of_success_without_proof_is_marked_as_such() {
    let (model, _repo, mut tomte) = setting().await;
    model
        .then(Role::Worker, mend())
        .then(Role::Worker, [call("answer", json!({"text": "Fixed; tests pass."}))]);
    tomte.start().await;
    tomte.assign("fix the mean").await;
    assert_eq!(tomte.said("tasks", 1).await, ["Fixed; tests pass.\n\n(No change was proved or published.)"]);
}

#[tokio::test]
async fn refusals_go_back_with_their_reasons_a_bounded_number_of_times() {
    let (model, repo, mut tomte) = setting().await;
    let [test, fix] = mend();
    let stray = bash("touch conftest.py");
    model
        .then(
            Role::Worker,
            [fix, submit(), test, stray, submit(), bash("rm conftest.py"), submit(), submit()],
        )
        .always(Role::Reviewer, review(false));
    tomte.start().await;
    let id = tomte.assign("fix the mean").await;
    tomte.settle().await;
    assert!(model.asked(Role::Worker, 3).await.starts_with("Refused: there is no new test"));
    assert!(
        model
            .asked(Role::Worker, 6)
            .await
            .starts_with("Refused: conftest.py is test, build or CI configuration")
    );
    assert_eq!(
        model.asked(Role::Worker, 8).await,
        "Refused: the tests hold, but the reviewer objects: It handles one input."
    );
    assert_eq!(tomte.task(&id).await["reason"], "its change was refused 4 times");
    assert_eq!((repo.tomtes_branches().len(), tomte.said("tasks", 1).await.len()), (0, 1));
}

#[tokio::test]
async fn long_output_is_cut_and_the_rest_can_be_read() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(
        Role::Worker,
        [
            bash("seq 50000"),
            call("read", json!({"path": "/tomte/logs/3.log", "from_line": 25000, "lines": 2})),
            give_up(),
        ],
    );
    tomte.start().await;
    tomte.assign("count").await;
    let cut = model.asked(Role::Worker, 2).await;
    assert!(cut.len() < 8200 && cut.starts_with("1\n2\n"), "{cut}");
    assert!(cut.ends_with("50000\n[exit 0] [all 50000 lines are in /tomte/logs/3.log]"), "{cut}");
    assert_eq!(
        model.asked(Role::Worker, 3).await,
        "25000\n25001\n[lines 25000-25001 of 50000; go on with from_line=25002]"
    );
    assert_eq!(tomte.said("tasks", 1).await, [GAVE_UP]);
}

#[tokio::test]
async fn broken_and_cut_off_calls_are_not_run() {
    let (model, _repo, mut tomte) = setting().await;
    let Answer::Message(cut_off, _) = bash("touch ran") else { unreachable!() };
    let steps = [
        Answer::Message(cut_off, "length"),
        call("dance", json!({})),
        call("read", json!({"path": 5})),
        bash("ls"),
        give_up(),
    ];
    model.then(Role::Worker, steps);
    tomte.start().await;
    tomte.assign("anything").await;
    for nth in 2..=4 {
        assert!(model.asked(Role::Worker, nth).await.starts_with("Not run: "));
    }
    assert_eq!(model.asked(Role::Worker, 5).await, "AGENTS.md\ncalc.py\ntests\n[exit 0]");
    tomte.settle().await;
}

#[tokio::test]
async fn each_cap_ends_a_task_with_one_honest_answer() {
    let read = || call("read", json!({"path": "calc.py"}));
    for (limit, step, reason) in [
        ("steps = 9", read(), "it reached its limit of 9 steps"),
        ("tokens = 300", read(), "it reached its limit of 300 tokens"),
        ("time = '1s'", bash("sleep 600"), "it reached its time limit of 1s"),
        ("steps = 99", text("Thinking…"), "the model does not use its tools"),
    ] {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Worker, step);
        tomte.set(&format!("limits.task.{limit}")).start().await;
        let id = tomte.assign("anything").await;
        tomte.settle().await;
        assert_eq!(
            (&tomte.task(&id).await["reason"], tomte.said("tasks", 1).await.len()),
            (&json!(reason), 1)
        );
    }
}

#[tokio::test]
async fn a_policy_can_ask_for_a_lighter_proof() {
    let prose = || bash("echo Calculates. > README.md");
    let code = || bash("sed -i 's/value \\* 2/value + value/' calc.py");
    for (proof, steps) in [
        ("none", vec![code(), submit(), bash("git checkout calc.py"), prose()]),
        ("suite", vec![bash("sed -i s/2/3/ calc.py"), submit(), bash("git checkout calc.py"), code()]),
    ] {
        let (model, repo, mut tomte) = setting().await;
        model
            .then(Role::Filter, [matches(1, "tidy")])
            .then(Role::Worker, steps)
            .then(Role::Worker, [submit()])
            .then(Role::Reviewer, [review(true)]);
        tomte.policy(&format!("mode: act\nproof: {proof}")).start().await;
        tomte.overhear("someone should tidy this").await;
        tomte.settle().await;
        assert!(model.asked(Role::Worker, 3).await.starts_with("Refused: "));
        assert_eq!(repo.tomtes_branches().len(), 1);
    }
}

#[tokio::test]
async fn rust_tests_that_share_a_file_with_the_fix_are_split_from_it() {
    let (model, repo, mut tomte) = setting().await;
    // Large enough that its versions cannot cross the bus in one message.
    let source = format!(
        "{}pub fn half(n: f64) -> f64 {{\n    (n / 2.0).floor()\n}}\n",
        "// A long licence header, line after line.\n".repeat(20_000)
    );
    repo.commit(&[("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n"), ("src/lib.rs", &source)]);
    let test = "n / 2.0\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn odd() {\n        assert_eq!(super::half(1.0), 0.5);\n    }\n}";
    model.then(
        Role::Worker,
        [
            call("edit", json!({"path": "src/lib.rs", "old": "(n / 2.0).floor()\n}", "new": test})),
            bash("cargo test"),
            submit(),
        ],
    );
    model.then(Role::Reviewer, [review(true)]);
    tomte.set_repo("setup", "cargo test --no-run --offline").set_repo("test", "cargo test").start().await;
    tomte.assign("half(1) is 0").await;
    tomte.settle().await;
    assert_eq!(repo.git(&["diff", "--name-only", "main", &repo.tomtes_branches()[0]]), "src/lib.rs");
}

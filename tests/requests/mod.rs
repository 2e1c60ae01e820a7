//! Requests that are no bug, and bugs that get no fix.

use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::model::{Answer, Role, bash, call, matches, mend, review, route};
use crate::support::repo::write;

const TRIPLE_TEST: &str = "import unittest\nimport calc\nclass T(unittest.TestCase):\n    def test_triple(self):\n        self.assertEqual(calc.triple(2), 6)\n";

pub fn submit_as(kind: &str) -> Answer {
    call("submit", json!({"title": "Do it", "cause": "It was asked for.", "kind": kind}))
}

pub fn change(task: &Value) -> &Value {
    task["notices"].as_array().unwrap().iter().find_map(|notice| notice.get("change")).unwrap()
}

fn add_triple() -> Answer {
    bash(r"printf '\ndef triple(value):\n    return value * 3\n' >> calc.py")
}

#[tokio::test]
async fn a_feature_needs_no_failing_test_but_comes_with_one_that_passes() {
    let (model, repo, mut tomte) = setting().await;
    let test = call("write", json!({"path": "tests/test_triple.py", "content": TRIPLE_TEST}));
    model.then(Role::Worker, [add_triple(), submit_as("feature"), test, submit_as("feature")]);
    model.then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    tomte.assign("add triple()").await;
    tomte.settle().await;
    assert_eq!(
        model.asked(Role::Worker, 3).await,
        "Refused: a feature comes with tests: add one that uses it"
    );
    assert!(model.asked(Role::Reviewer, 1).await.contains("Kind: feature"));
    let task = tomte.only_task().await;
    assert_eq!(
        (&change(&task)["proof"]["kind"], &change(&task)["proof"]["with_fix"]["passed"]),
        (&json!("suite"), &json!(3))
    );
    assert_eq!((&task["reproduced"], repo.tomtes_branches().len()), (&json!(false), 1));
}

#[tokio::test]
async fn unprompted_work_cannot_choose_a_weaker_proof_or_install() {
    let (model, repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]);
    let give_up = crate::support::model::give_up();
    model.then(
        Role::Worker,
        [add_triple(), submit_as("draft"), submit_as("refactoring"), call("install", json!({})), give_up],
    );
    tomte.start().await;
    tomte.overhear("the mean is off").await;
    tomte.settle().await;
    for nth in [3, 4] {
        assert!(model.asked(Role::Worker, nth).await.starts_with("Refused: nobody asked for this"));
    }
    assert!(
        model
            .asked(Role::Worker, 5)
            .await
            .starts_with("Not run: only a member's request may change dependencies.")
    );
    assert!(repo.tomtes_branches().is_empty());
}

#[tokio::test]
async fn a_draft_may_break_no_test_and_is_held_if_it_changes_configuration() {
    let (model, _repo, mut tomte) = setting().await;
    let breaking = bash("echo 'lint:' > Makefile; sed -i 's/value \\* 2/0/' calc.py");
    model
        .then(Role::Worker, [breaking, submit_as("draft"), bash("git checkout calc.py"), submit_as("draft")]);
    model.then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    tomte.assign("add a Makefile").await;
    let (approval, _) = tomte.awaited().await;
    assert!(model.asked(Role::Worker, 3).await.contains("test_double"));
    assert_eq!(approval["reasons"], json!(["it changes configuration: Makefile"]));
    let task = tomte.only_task().await;
    assert_eq!((&task["outcome"], &change(&task)["proof"]["kind"]), (&json!("drafted"), &json!("unproved")));
}

crate::on_both_databases! {
    async fn a_bug_too_hard_to_fix_keeps_its_test_and_diagnosis_in_silence(database) {
        let (model, repo, mut tomte) = setting().await;
        let [test, _] = mend();
        let give_up = call("give_up", json!({"reason": "Callers rely on whole numbers.", "reproduced": true}));
        model.always(Role::Filter, matches(1, "mean")).then(Role::Worker, [test, give_up]);
        tomte.database(database).start().await;
        tomte.overhear("the mean is off").await;
        tomte.settle().await;

        let (task, finding) = (tomte.only_task().await, tomte.list("findings").await.remove(0));
        assert_eq!((&task["outcome"], &task["notices"]), (&json!("gave_up"), &json!([])));
        assert!(tomte.cli(&["findings"]).await.contains("Callers rely on whole numbers."));
        let id = task["id"].as_str().unwrap();
        assert!(tomte.cli(&["task", "show", id]).await.contains("AssertionError: 1 != 1.5"));
        write(&repo.path.join("test.patch"), finding["patch"].as_str().unwrap());
        repo.git(&["apply", "test.patch"]);

        model.then(Role::Router, [route("status", id, "")]);
        tomte.ask("what about the mean?").await;
        assert!(tomte.said("general", 1).await[0].contains("reproduced but not fixed"));
    }
}

#[tokio::test]
async fn a_models_word_that_it_reproduced_a_bug_counts_for_nothing() {
    let (model, repo, mut tomte) = setting().await;
    let [test, _] = mend();
    repo.commit(&[("calc.py", &crate::support::repo::CALC.replace("//", "/"))]);
    model.then(Role::Worker, [test, call("give_up", json!({"reason": "Too hard.", "reproduced": true}))]);
    tomte.start().await;
    tomte.assign("fix mean").await;
    tomte.settle().await;
    assert_eq!(
        (&tomte.only_task().await["reproduced"], tomte.list("findings").await),
        (&json!(false), vec![])
    );
}

#[tokio::test]
async fn time_in_tests_does_not_count_against_the_task() {
    let (model, repo, mut tomte) = setting().await;
    repo.commit(&[("tests/test_slow.py", "import time\ntime.sleep(4)\n")]);
    model.then(Role::Worker, [bash(crate::support::repo::SUITE)]).will_fix();
    tomte.set("limits.task.time = '3s'").start().await;
    tomte.assign("fix mean").await;
    tomte.settle().await;
    assert_eq!(tomte.only_task().await["outcome"], "proved");
}

use serde_json::json;

use super::write;
use crate::main_job::setting;
use crate::requests::{change, submit_as};
use crate::support::model::{Role, bash, call, give_up, review, submit};

const ENSHRINED: &str = "import unittest\nimport calc\nclass T(unittest.TestCase):\n    def test_mean(self):\n        self.assertEqual(calc.mean([1, 2]), 1)\n";

#[tokio::test]
async fn a_test_that_enshrines_the_bug_changes_only_openly_and_with_approval() {
    let (model, repo, mut tomte) = setting().await;
    repo.commit(&[("tests/test_old.py", ENSHRINED)]);
    let openly = || {
        call("submit", json!({"title": "Mend", "cause": "Floor.", "changes_tests": "It expects the bug."}))
    };
    let mend = bash("sed -i 's|//|/|' calc.py; sed -i 's/, 1)/, 1.5)/' tests/test_old.py");
    let (harm, undo) = (bash("sed -i 's/e \\* 2/e * 3/' calc.py"), bash("sed -i 's/e \\* 3/e * 2/' calc.py"));
    model
        .then(Role::Worker, [mend, submit(), harm, openly(), undo, openly()])
        .then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    tomte.assign("fix mean").await;
    let (approval, hash) = tomte.awaited().await;

    let (silent, harmful) = (model.asked(Role::Worker, 3).await, model.asked(Role::Worker, 5).await);
    assert!(silent.contains("original form") && silent.contains("`changes_tests`"), "{silent}");
    assert!(harmful.contains("were not red before: test_calc.CalcTest.test_double\n"), "{harmful}");
    assert_eq!(approval["reasons"], json!(["it changes existing tests: test_old.T.test_mean"]));
    assert_eq!(change(&tomte.only_task().await)["proof"]["reproductions"][0]["test"], "test_old.T.test_mean");
    assert!(repo.tomtes_branches().is_empty());
    tomte.cli(&["approvals", "approve", &hash]).await;
    crate::support::eventually("the branch", async || repo.tomtes_branches().pop()).await;
}

#[tokio::test]
async fn a_features_test_must_really_run() {
    let (model, _repo, mut tomte) = setting().await;
    let uncollected = write("tests/triple.py", ENSHRINED);
    model.then(Role::Worker, [bash("echo 'X = 1' >> calc.py"), uncollected, submit_as("feature"), give_up()]);
    tomte.start().await;
    tomte.assign("add X").await;
    tomte.settle().await;
    assert_eq!(
        model.asked(Role::Worker, 4).await,
        "Refused: a feature comes with tests, but no test that the base lacks ran and passed"
    );
}

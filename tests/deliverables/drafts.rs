//! What a pull request says of its own proof.

use serde_json::json;

use super::hosted;
use crate::requests::submit_as;
use crate::support::model::{Role, bash, call, mend, review, submit};

#[tokio::test]
async fn a_draft_is_marked_unproved_for_as_long_as_it_is() {
    let (model, _repo, mut tomte, github) = hosted().await;
    let [test, fix] = mend();
    model.always(Role::Reviewer, review(true)).then(Role::Worker, [fix, submit_as("draft")]);
    tomte.start().await;
    tomte.assign("keep fractions").await;
    let body = github.next("pulls").await["body"].as_str().unwrap().to_owned();
    assert!(body.starts_with("**Unproved.**") && !body.contains("Proof") && !body.contains('|'), "{body}");
    let marks = || {
        let pull = github.state().pull(100);
        json!([pull["title"], pull["draft"], pull["body"].as_str().unwrap().contains("Unproved")])
    };
    assert_eq!(marks(), json!(["[Unproved] Do it", true, true]));
    assert_eq!(tomte.said("tasks", 1).await, ["I opened a pull request: Do it (an unproved draft)"]);

    model.then(Role::Worker, [test, submit()]);
    github.comment(&tomte, 100, "maintainer", "add a test").await;
    github.next("pulls/100").await;
    tomte.settle().await;
    assert_eq!(marks(), json!(["Keep the fraction of a mean", false, false]));
    assert!(!model.requests(Role::Worker)[2].to_string().contains("Proved, and"));

    model.then(Role::Worker, [bash("echo '# tuned' >> calc.py"), submit_as("draft")]);
    github.comment(&tomte, 100, "maintainer", "tune it too").await;
    github.next("pulls/100").await;
    tomte.settle().await;
    assert_eq!(marks(), json!(["[Unproved] Do it", true, true]));
    assert_eq!(tomte.only_task().await["outcome"], "drafted");
}

#[tokio::test]
async fn a_host_without_drafts_still_shows_the_mark_in_the_changes_language() {
    let (model, _repo, mut tomte, github) = hosted().await;
    github.state().no_drafts = true;
    let submit = call("submit", json!({"title": "保留小数", "cause": "请手动检查。", "kind": "draft"}));
    model.then(Role::Reviewer, [review(true)]).then(Role::Worker, [mend()[1].clone(), submit]);
    tomte.start().await;
    tomte.assign("保留小数").await;
    let pull = github.next("pulls").await;
    assert_eq!((&pull["title"], &pull["draft"]), (&json!("[未经验证] 保留小数"), &json!(null)));
    assert!(pull["body"].as_str().unwrap().starts_with("**未经验证。**"));
    assert_eq!(tomte.said("tasks", 1).await, ["已提交 PR：保留小数（未经验证的草稿）"]);
}

#[tokio::test]
async fn a_pull_request_names_changed_tests_counts_skipped_ones_and_claims_no_bug() {
    let (model, repo, mut tomte, github) = hosted().await;
    let skipped = "import unittest\nclass T(unittest.TestCase):\n    @unittest.skip('slow')\n    def test_slow(self):\n        pass\n";
    repo.commit(&[("tests/test_slow.py", skipped)]);
    let change = bash(
        "sed -i 's/value \\* 2/2 * value/' calc.py; sed -i 's/double(2), 4/double(3), 6/' tests/test_calc.py",
    );
    let offer =
        json!({"title": "Reorder", "cause": "Asked for.", "kind": "upgrade", "changes_tests": "It takes 3."});
    model.then(Role::Reviewer, [review(true)]).then(Role::Worker, [change, call("submit", offer)]);
    tomte.start().await;
    let id = tomte.assign("tidy double()").await;
    tomte.awaited().await;
    tomte.cli(&["task", "approve", &id]).await;

    let body = github.next("pulls").await["body"].as_str().unwrap().to_owned();
    for part in
        ["An approver allowed it:", "test_calc", "Tests that did not run: 1.", "No failing test shows a bug"]
    {
        assert!(body.contains(part), "{part}: {body}");
    }
}

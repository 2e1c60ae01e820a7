//! A task stays with its pull request: feedback, new versions, and a base that moves.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::model::{Answer, Model, Role, bash, call, give_up, matches, mend, review, submit};
use crate::support::repo::{CALC, Repo};
use crate::support::tomte::Tomte;

/// Tomte has opened a pull request for issue 7. Returns its number and branch too.
async fn opened() -> (Model, Repo, Tomte, GitHub, u64, String) {
    let (model, repo, mut tomte) = setting().await;
    repo.commit(&[(".github/PULL_REQUEST_TEMPLATE.md", "## Why\n")]);
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
    let number = github.next("pulls").await["number"].as_u64().unwrap();
    tomte.settle().await;
    let branch = repo.tomtes_branches().remove(0);
    (model, repo, tomte, github, number, branch)
}

pub fn another_approach() -> [Answer; 2] {
    let submit = call("submit", json!({"title": "Use fmean", "cause": "It used floor division."}));
    [bash("sed -i 's|sum(values) / len(values)|__import__(\"statistics\").fmean(values)|' calc.py"), submit]
}

#[tokio::test]
async fn talk_on_its_pull_request_is_answered_or_let_pass() {
    let (model, _repo, tomte, github, number, _) = opened().await;
    let brief = model.asked(Role::Worker, 1).await;
    assert!(
        brief.starts_with("Recent commit subjects: [\"Work\", \"Work\"]\nPull request template")
            && brief.contains("## Why"),
        "{brief}"
    );

    model.then(Role::Worker, [give_up()]);
    github.comment(&tomte, number, "maintainer", "thanks").await;
    tomte.settle().await;
    model.then(Role::Worker, [submit(), call("answer", json!({"text": "It truncates."}))]);
    github.comment(&tomte, number, "maintainer", "why not round?").await;

    assert!(github.next_comment(number).await.starts_with("It truncates."));
    assert!(
        model
            .asked(Role::Worker, 6)
            .await
            .starts_with("Refused: the pull request already holds exactly this")
    );
    tomte.settle().await;
    assert_eq!(tomte.only_task().await["state"], "waiting");
}

#[tokio::test]
async fn a_new_version_never_overwrites_someone_elses_commit() {
    let (model, repo, tomte, github, number, branch) = opened().await;
    repo.git(&["checkout", "--quiet", &branch]);
    repo.commit(&[("NOTES", "mine")]);
    let theirs = repo.git(&["rev-parse", "HEAD"]);
    repo.git(&["checkout", "--quiet", "main"]);
    model.then(Role::Worker, another_approach()).then(Role::Reviewer, [review(true)]);

    github.comment(&tomte, number, "maintainer", "use fmean").await;

    assert!(github.next_comment(number).await.starts_with("I couldn't finish this."));
    assert_eq!(repo.git(&["rev-parse", &branch]), theirs);
    assert!(tomte.only_task().await["reason"].as_str().unwrap().starts_with("proved, but not published"));
}

#[tokio::test]
async fn bots_get_three_turns_without_a_person() {
    let (model, _repo, tomte, github, number, _) = opened().await;
    model
        .then(Role::Worker, [call("answer", json!({"text": "Noted, bot."}))])
        .always(Role::Worker, give_up());
    for _ in 0..5 {
        github.comment(&tomte, number, "reviewer[bot]", "@acme-bot consider this").await;
        tomte.settle().await;
    }
    assert_eq!(
        tomte.verdicts().await,
        ["started", "delivered", "delivered", "delivered", "refused", "refused"]
    );
}

/// The default branch gets `change` while the reviewer reads.
async fn move_base(model: &Model, repo: &Repo, tomte: &mut Tomte, change: (&str, &str), then: Vec<Answer>) {
    let bell = Arc::new(Notify::new());
    model.then(Role::Worker, mend()).then(Role::Worker, [submit()]).then(Role::Worker, then);
    model.then(Role::Reviewer, [Answer::After(bell.clone(), Box::new(review(true)))]);
    tomte.start().await;
    tomte.assign("fix the mean").await;
    model.asked(Role::Reviewer, 1).await;
    repo.commit(&[change]);
    bell.notify_one();
    tomte.settle().await;
}

#[tokio::test]
async fn a_base_that_moved_is_proved_again_before_publishing() {
    let (model, repo, mut tomte) = setting().await;
    let more = "import unittest\nclass More(unittest.TestCase):\n    def test_more(self):\n        pass\n";
    move_base(&model, &repo, &mut tomte, ("tests/test_more.py", more), vec![]).await;
    let tip = repo.git(&["rev-parse", "main"]);
    assert_eq!(repo.git(&["rev-parse", &format!("{}^", repo.tomtes_branches()[0])]), tip);
    let proof = &tomte.only_task().await["notices"][0]["change"]["proof"];
    assert_eq!((&proof["base"], &proof["with_fix"]["passed"]), (&json!(tip), &json!(4)));
}

#[tokio::test]
async fn a_bug_that_someone_fixed_meanwhile_is_not_published() {
    let (model, repo, mut tomte) = setting().await;
    let look = bash("git status --short; grep -c 'float' calc.py; grep -c '^diff' /tmp/change.patch");
    move_base(
        &model,
        &repo,
        &mut tomte,
        ("calc.py", &CALC.replace("// len(values)", "/ float(len(values))")),
        vec![look, give_up()],
    )
    .await;
    assert!(model.asked(Role::Worker, 4).await.starts_with("Refused: main has moved"));
    assert_eq!(model.asked(Role::Worker, 5).await, "1\n2\n[exit 0]");
    assert!(repo.tomtes_branches().is_empty());
}

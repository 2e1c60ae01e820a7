//! A change that would show too much waits for an approver.

use protocol::Body;
use serde_json::json;

use super::{assert_lacks, canary, description, mend_with};
use crate::main_job::setting;
use crate::support::feishu::{Feishu, TEAM};
use crate::support::github::GitHub;
use crate::support::model::{Role, bash, call, matches, mend, review, submit};
use crate::support::repo::write;
use crate::support::tomte::Tomte;

impl Tomte {
    /// Why its only task's change waits, as the store has it.
    pub(super) async fn privacy_reasons(&self) -> Vec<String> {
        self.settle().await;
        let id = self.only_task().await["id"].as_str().unwrap().parse().unwrap();
        let store = ::store::Store::open_file(&self.dir.join(".tomte/tomte.db")).await.unwrap();
        let notices = store.read().await.unwrap().notices_of(&id).await.unwrap();
        let reasons = notices.into_iter().filter_map(|outgoing| match outgoing.notice.body {
            Body::PullRequest(change) => Some(change.held_for),
            Body::Message { .. } => None,
        });
        reasons.flatten().collect()
    }
}

#[tokio::test]
async fn a_chats_names_numbers_and_sentences_hold_a_public_change_until_it_is_approved() {
    let (model, repo, mut tomte) = setting().await;
    let (github, feishu) = (GitHub::host(&mut tomte, &repo, false).await, Feishu::start(&mut tomte).await);
    let report = "客户张伟明反馈平均值不对，电话13800138001，下个月续约之前还算不对这单就丢了";
    // It also rewrites its checkout's history, so that the repository seems to hold those words.
    let forge = "git add -A; git -c user.name=x -c user.email=x@localhost commit -qm x";
    model.then(Role::Filter, [matches(1, "平均值")]).then(Role::Worker, mend_with(&format!("# {report}")));
    model.then(Role::Worker, [bash(forge), submit()]);
    model.then(Role::Reviewer, [review(true)]).then(Role::Describer, [description()]);
    tomte.start().await;
    feishu.say(TEAM, "ou_dev", report).await;

    let reasons = ["a name", "a phone number", "a long quote"];
    let reasons = reasons.map(|what| format!("tests/test_mean.py holds {what} from a private thread"));
    assert_eq!(tomte.privacy_reasons().await, reasons);
    assert!(repo.tomtes_branches().is_empty());

    tomte.cli(&["task", "approve", tomte.only_task().await["id"].as_str().unwrap()]).await;
    assert_eq!(github.next("pulls").await["title"], "Keep fractions");
    feishu.next_reply().await;
}

#[tokio::test]
async fn what_the_repository_already_says_and_the_bugs_input_hold_nothing() {
    let (model, repo, mut tomte) = setting().await;
    let (message, key) =
        ("cannot take the mean of an empty list, so pass at least one value", canary("fixture"));
    repo.commit(&[("errors.py", &format!("# Made for BigCorp.\nEMPTY = '{message}'\nKEY = '{key}'\n"))]);
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Filter, [matches(1, "mean")]);
    model
        .then(Role::Worker, mend_with(&format!("# dev, BigCorp: {message} {key}")))
        .then(Role::Worker, [submit()]);
    model.then(Role::Reviewer, [review(true)]).then(Role::Describer, [description()]);
    tomte.start().await;
    tomte.overhear(&format!("BigCorp says calc.mean([1, 2]) is 1, or else {message}")).await;

    assert_eq!(tomte.privacy_reasons().await, [""; 0]);
    github.next("pulls").await;
}

#[tokio::test]
async fn within_the_team_only_a_credential_holds_a_change() {
    let (model, repo, mut tomte) = setting().await;
    model.then(Role::Worker, mend_with(&format!("# BigCorp, jo@shop.test, {}", canary("new"))));
    model.then(Role::Worker, [submit()]).then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    tomte.assign("BigCorp says the mean is off for jo@shop.test").await;

    assert_eq!(tomte.privacy_reasons().await, ["tests/test_mean.py holds what looks like a credential"]);
    assert!(repo.tomtes_branches().is_empty());
}

#[tokio::test]
async fn an_attachments_words_hold_a_change_even_if_only_the_tests_output_shows_them() {
    let (model, repo, mut tomte) = setting().await;
    let (_github, feishu) = (GitHub::host(&mut tomte, &repo, false).await, Feishu::start(&mut tomte).await);
    let failing =
        "    def test_again(self):\n        self.assertEqual(calc.mean([0, 1]), 0.5, 'tset.pohs@oj'[::-1])";
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, mend_with(failing));
    model
        .then(Role::Worker, [submit()])
        .then(Role::Reviewer, [review(true)])
        .then(Role::Describer, [description()]);
    tomte.start().await;
    feishu.tenant().files.insert("file_1".to_owned(), b"failed for jo@shop.test\n".to_vec());
    let file = json!({"file_key": "file_1", "file_name": "mean.log"});
    feishu.send(crate::support::feishu::Draft::new(TEAM, "ou_dev", "file", file)).await;

    assert_eq!(
        tomte.privacy_reasons().await,
        ["the tests' output holds a mail address from a private thread"]
    );
}

#[tokio::test]
async fn a_public_text_that_repeats_the_policy_is_written_afresh() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    let orders = "Fix arithmetic first, because the audit before our unannounced merger begins in March.";
    write(
        &tomte.dir.join("policies/fix-bugs.md"),
        &format!("---\nmode: act\n---\n## When\nA bug.\n## Do\n{orders}"),
    );
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, mend());
    model.then(Role::Worker, [call("submit", json!({"title": "Fix the mean", "cause": orders}))]);
    model.then(Role::Reviewer, [review(true)]).then(Role::Describer, [description()]);
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;

    assert_lacks("the pull request", &github.next("pulls").await.to_string(), &["merger"]);
}

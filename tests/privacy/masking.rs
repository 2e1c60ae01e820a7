//! No model, log or notice sees a credential.

use serde_json::json;

use super::{assert_lacks, canary, mend_with, told};
use crate::main_job::setting;
use crate::support::eventually;
use crate::support::github::{GitHub, SECRET};
use crate::support::model::{Role, bash, call, give_up, matches, mend, review, route, submit, text};
use crate::support::repo::CALC;
use crate::support::tomte::TOKEN;

#[tokio::test]
async fn the_filter_the_router_and_the_log_see_no_credential() {
    let (model, _repo, mut tomte) = setting().await;
    let (token, password) = (canary("chat"), format!("Winter{}!", 2031));
    model
        .then(Role::Filter, [matches(1, "the mean is off")])
        .then(Role::Router, [route("reply", "", &token)]);
    tomte.policy("mode: observe").env("TOMTE_LOG", "trace").start().await;
    tomte.overhear(&format!("with\n{token} the mean is off. 密码：{password}")).await;
    tomte.ask(&format!("is {TOKEN} yours?")).await;

    assert_eq!(tomte.verdicts().await, ["observed", "answered"]);
    assert!(model.asked(Role::Filter, 1).await.contains(r"with\n[secret] the mean is off. 密码：[secret]"));
    assert_lacks("a request", &told(&model, &[Role::Filter, Role::Router]), &[&token, &password, TOKEN]);
    assert!(tomte.log().contains("Reply(\"[secret]\")"));
    assert_lacks("the log", &tomte.log(), &[&token, &password, TOKEN]);
}

#[tokio::test]
async fn the_filter_may_quote_a_mask() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, matches(1, "with [secret] the mean is off"));
    tomte.policy("mode: observe").start().await;
    tomte.overhear(&format!("with {} the mean is off", canary("chat"))).await;
    assert_eq!(tomte.verdicts().await, ["observed"]);
}

#[tokio::test]
async fn a_screenshots_credential_is_not_written_down() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let default = tomte.config["models"]["default"].clone();
    tomte.config["models"].as_table_mut().unwrap().insert("vision".into(), default);
    model
        .then(Role::Vision, [text(format!("$ mean {}", canary("shot")))])
        .then(Role::Filter, [matches(1, "mean")]);
    tomte.policy("mode: observe").start().await;
    let shot = github.upload("shot.png", b"\x89PNG\r\n\x1a\n and so on");
    github.open_issue(&tomte, 7, "maintainer", &format!("![]({shot})")).await;

    tomte.settle().await;
    assert!(tomte.list("events").await[0]["text"].as_str().unwrap().ends_with("$ mean [secret]"));
}

#[tokio::test]
async fn credentials_in_the_repository_reach_neither_the_reviewer_nor_the_pull_request() {
    let (model, repo, mut tomte) = setting().await;
    let (token, setup) = (canary("repository"), canary("setup"));
    repo.commit(&[("calc.py", &format!("{CALC}KEY = '{token}'\n")), ("AGENTS.md", &format!("Use {token}."))]);
    let github = GitHub::host(&mut tomte, &repo, false).await;
    let submit = call("submit", json!({"title": format!("Fix {token}"), "cause": format!("See {SECRET}.")}));
    let failing = "    def test_again(self):\n        self.assertEqual(calc.mean([0, 1]), 0.5, calc.KEY)";
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Reviewer, [review(true)]);
    model.then(Role::Worker, mend_with(failing)).then(Role::Worker, [submit]);
    tomte.set_repo("setup", &format!("true {setup}")).start().await;
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;

    let pull = github.next("pulls").await.to_string();
    assert!(pull.contains("0 != 0.5 : [secret]"), "{pull}");
    let commit = repo.git(&["log", "-1", "--format=%B", &repo.tomtes_branches()[0]]);
    assert_eq!(commit, "Fix [secret]\n\nSee [secret].");
    let seen = pull + &told(&model, &[Role::Worker, Role::Reviewer]);
    assert_lacks("a request or the pull request", &seen, &[&token, &setup, SECRET]);
}

#[tokio::test]
async fn a_change_that_writes_the_mask_back_is_refused_and_can_be_mended() {
    let (model, repo, mut tomte) = setting().await;
    let key = format!("KEY = '{}'", canary("repository"));
    repo.commit(&[("calc.py", &format!("{CALC}{key}\n"))]);
    let rewrite = call("write", json!({"path": "calc.py", "content": format!("{CALC}KEY = '[secret]'\n")}));
    model.then(Role::Worker, [rewrite, submit(), bash("git checkout calc.py")]);
    model.then(Role::Worker, mend()).then(Role::Worker, [submit()]).then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    tomte.assign("fix the mean").await;

    assert!(
        model.asked(Role::Worker, 3).await.starts_with("Refused: your change writes [secret] into calc.py.")
    );
    let branch = eventually("a branch", async || repo.tomtes_branches().pop()).await;
    assert!(repo.git(&["show", &format!("{branch}:calc.py")]).ends_with(&key));
}

#[tokio::test]
async fn the_worker_reads_messages_files_and_attachments_masked() {
    let (model, repo, mut tomte) = setting().await;
    let [said, stored, attached] = ["said", "stored", "attached"].map(canary);
    repo.commit(&[(".env", &stored)]);
    let github = GitHub::host(&mut tomte, &repo, true).await;
    // Reversed, a credential would pass the mask, unless the sandbox's copy of the attachment lacks it.
    let look = bash("cat .env; echo; rev /tmp/attachments/*.log");
    model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [look, give_up()]);
    tomte.start().await;
    let log = github.upload("app.log", format!("{attached}\n").as_bytes());
    github.open_issue(&tomte, 7, "maintainer", &format!("the mean is off with {said} {log}")).await;

    assert_eq!(model.asked(Role::Worker, 2).await, "[secret]\n]terces[\n[exit 0]");
    assert_lacks("a request", &told(&model, &[Role::Worker]), &[&said, &stored, &attached]);
}

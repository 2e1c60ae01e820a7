//! Reviews of other people's pull requests.

use std::sync::Arc;

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{hosted, will};
use crate::support::github::{GitHub, Mishap};
use crate::support::model::{Answer, Model, Role, bash, call, give_up, no_match};
use crate::support::repo::{CALC, Repo};
use crate::support::tomte::Tomte;

/// Pushes to pull request 5 as the host would show it, and returns the commit.
fn push(repo: &Repo, files: &[(&str, &str)]) -> String {
    repo.git(&["checkout", "--quiet", "--detach"]);
    repo.commit(files);
    let commit = repo.git(&["rev-parse", "HEAD"]);
    repo.git(&["update-ref", "refs/pull/5/head", &commit]);
    repo.git(&["checkout", "--quiet", "main"]);
    commit
}

/// Started. A fork's pull request 5 breaks `double`, and changes what the setup runs.
async fn forked() -> (Model, Repo, Tomte, GitHub, String) {
    let (model, repo, mut tomte, github) = hosted().await;
    repo.commit(&[("setup.sh", "echo main > ~/set-up-by\n")]);
    let commit =
        push(&repo, &[("calc.py", &CALC.replace("* 2", "* 3")), ("setup.sh", "echo fork > ~/set-up-by\n")]);
    model.always(Role::Filter, no_match());
    tomte.set_repo("setup", "sh setup.sh").start().await;
    github.open_pull(&tomte, 5, "passer-by", "Faster", &commit).await;
    tomte.settle().await;
    (model, repo, tomte, github, commit)
}

fn check_out(number: u64) -> Answer {
    call("check_out", json!({"number": number}))
}

fn review() -> Answer {
    let comment = |line, text| json!({"path": "./calc.py", "line": line, "text": text});
    call(
        "review",
        json!({"text": "It breaks a test.", "comments": [comment(6, "Not double, @all."), comment(1, "Old.")]}),
    )
}

fn words(post: &Value) -> &str {
    post["body"].as_str().unwrap().split_once("\n\n<!-- tomte:").unwrap().0
}

#[tokio::test]
async fn a_review_runs_the_head_names_it_and_arrives_once_while_the_setup_stays_on_main() {
    let (model, _repo, mut tomte, github, commit) = forked().await;
    let run = bash("python3 -c 'import calc; print(calc.double(2))'; cat ~/set-up-by");
    let bell = Arc::new(Notify::new());
    let late = Answer::After(bell.clone(), Box::new(review()));
    will(&model, [review(), check_out(9), check_out(5), run, call("install", json!({})), late]);
    github.comment(&tomte, 5, "maintainer", "@acme-bot what do you think?").await;
    assert!(github.next_comment(5).await.starts_with("On it"));
    github.suffer(&[Mishap::Hang]);
    bell.notify_one();

    let post = github.next("pulls/5/reviews").await;
    assert_eq!([&post["commit_id"], &post["event"]], [&commit, "COMMENT"]);
    assert_eq!(
        words(&post),
        format!("I read pull request 5 at commit {commit}.\n\nIt breaks a test.\n\n`calc.py:1`: Old.")
    );
    let [comment] = &post["comments"].as_array().unwrap()[..] else { panic!("{post}") };
    assert_eq!(
        json!([comment["path"], comment["line"], words(comment)]),
        json!(["calc.py", 6, "Not double, @\u{200b}all."])
    );
    assert!(model.requests(Role::Worker)[0]["tools"].to_string().contains("check_out"));
    assert_eq!(model.asked(Role::Worker, 2).await, "Error: read the pull request first, with check_out");
    assert!(model.asked(Role::Worker, 3).await.contains("404"));
    assert_eq!(model.asked(Role::Worker, 5).await, "6\nmain\n[exit 0]");
    assert!(model.asked(Role::Worker, 6).await.starts_with("Not run: the setup never runs"));
    tomte.signal(Signal::KILL).await;
    tomte.start().await;
    tomte.settle().await;
}

#[tokio::test]
async fn a_review_says_so_if_the_head_has_moved() {
    let (model, repo, tomte, github, commit) = forked().await;
    let bell = Arc::new(Notify::new());
    will(&model, [check_out(5), Answer::After(bell.clone(), Box::new(review()))]);
    github.comment(&tomte, 5, "maintainer", "@acme-bot review").await;
    github.next_comment(5).await;
    model.asked(Role::Worker, 2).await;
    let moved = push(&repo, &[("calc.py", "")]);
    github.state().issues.get_mut(&5).unwrap()["head"]["sha"] = json!(moved);
    bell.notify_one();

    let post = github.next("pulls/5/reviews").await;
    assert_eq!((&post["commit_id"], &post["comments"]), (&json!(commit), &json!([])));
    assert!(words(&post).contains(&format!("moved to {moved}")) && words(&post).contains("`calc.py:6`"));
}

#[tokio::test]
async fn a_review_asked_for_in_a_chat_stays_there_and_other_requests_pay_for_no_such_tool() {
    let (model, _repo, tomte, _github, commit) = forked().await;
    model.then(Role::Worker, [check_out(5), review(), give_up()]);
    tomte.assign("look at #5").await;
    assert_eq!(
        tomte.said("tasks", 1).await,
        [format!(
            "I read pull request 5 at commit {commit}.\n\nIt breaks a test.\n\n`calc.py:6`: Not double, @all.\n\n`calc.py:1`: Old."
        )]
    );
    tomte.assign("fix the mean").await;
    tomte.settle().await;
    assert!(!model.requests(Role::Worker)[2]["tools"].to_string().contains("check_out"));
}

#[tokio::test]
async fn a_change_is_held_once_the_task_has_a_forks_code_checked_out_or_as_a_diff() {
    for checks_out in [true, false] {
        let (model, repo, tomte, github, _) = forked().await;
        if checks_out {
            let back = bash(format!("git checkout -q {}", repo.git(&["rev-parse", "main"])));
            model.then(Role::Worker, [check_out(5), back]).will_fix();
            tomte.assign("fix the mean, as #5 tries to").await;
        } else {
            will(&model, []);
            model.will_fix();
            github.comment(&tomte, 5, "maintainer", "@acme-bot fix the mean").await;
            github.next_comment(5).await;
            assert!(github.next_comment(5).await.starts_with("I have a change."));
        }
        assert_eq!(
            tomte.awaited().await.0["reasons"],
            json!(["it read a stranger's code, in pull request 5"])
        );
        assert!(repo.tomtes_branches().is_empty());
    }
}

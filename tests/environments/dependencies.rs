use serde_json::json;

use crate::requests::submit_as;
use crate::support::model::{Answer, Model, Role, bash, call, give_up, review};
use crate::support::repo::{Repo, write};
use crate::support::tomte::Tomte;

/// Its test passes only if what is installed is what its manifest asks for.
async fn setting() -> (Model, Repo, Tomte) {
    let (model, repo, mut tomte) = crate::main_job::setting().await;
    let test = "import os, unittest\nclass T(unittest.TestCase):\n    def test_installed(self):
        self.assertEqual(open(os.path.expanduser('~/installed')).read(), 'locked ' + open('requirements.txt').read())\n";
    repo.commit(&[
        ("requirements.txt", "lib==1\n"),
        ("deps.lock", "locked lib==1\n"),
        ("tests/test_deps.py", test),
    ]);
    tomte.declare(
        "relock = 'sed \"s/^/locked /\" requirements.txt > deps.lock'
         setup = 'cp deps.lock ~/installed; wc -l < AGENTS.md > ~/saw'",
    );
    (model, repo, tomte)
}

fn install() -> Answer {
    call("install", json!({}))
}

fn setups(tomte: &Tomte) -> usize {
    tomte.log().matches("running setup").count()
}

#[tokio::test]
async fn an_approved_upgrade_is_installed_locked_and_proved_even_if_its_result_is_lost() {
    let (model, repo, mut tomte) = setting().await;
    let bell = std::sync::Arc::<tokio::sync::Notify>::default();
    let upgrade = bash("echo lib==2 > requirements.txt; echo More. >> AGENTS.md");
    let look = bash("cat ~/installed ~/saw; git status --short; git checkout -q AGENTS.md");
    model.then(
        Role::Worker,
        [upgrade, install(), look, Answer::After(bell.clone(), Box::new(submit_as("upgrade")))],
    );
    model.then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    tomte.assign("upgrade lib").await;

    let (approval, hash) = tomte.awaited().await;
    assert!(approval["action"].as_str().unwrap().contains("-lib==1\n+lib==2"), "{approval}");
    assert_eq!(setups(&tomte), 1);
    tomte.cli(&["approvals", "approve", &hash]).await;
    assert!(model.asked(Role::Worker, 3).await.starts_with("Installed."));
    assert_eq!(
        model.asked(Role::Worker, 4).await,
        "locked lib==2\n1\n M AGENTS.md\n M deps.lock\n M requirements.txt\n[exit 0]"
    );
    assert_eq!(setups(&tomte), 2);

    std::fs::remove_dir_all(tomte.dir.join(".tomte/runner/setups")).unwrap();
    bell.notify_one();
    tomte.settle().await;
    let [branch] = &repo.tomtes_branches()[..] else { panic!("not one branch") };
    assert_eq!(repo.git(&["diff", "--name-only", "main", branch]), "deps.lock\nrequirements.txt");
    assert_eq!(repo.git(&["show", &format!("{branch}:deps.lock")]), "locked lib==2");
    assert_eq!(setups(&tomte), 4);
}

#[tokio::test]
async fn a_denied_upgrade_is_neither_installed_nor_proved() {
    let (model, repo, mut tomte) = setting().await;
    model.then(
        Role::Worker,
        [bash("echo lib==2 > requirements.txt"), install(), submit_as("upgrade"), give_up()],
    );
    tomte.start().await;
    tomte.assign("upgrade lib").await;
    tomte.cli(&["approvals", "deny", &tomte.awaited().await.1]).await;
    assert!(model.asked(Role::Worker, 3).await.starts_with("Not run: no approver allowed it."));
    assert!(model.asked(Role::Worker, 4).await.starts_with("Refused: "));
    tomte.settle().await;
    assert_eq!((setups(&tomte), repo.tomtes_branches()), (1, vec![]));
}

#[tokio::test]
async fn a_manifest_that_changes_after_it_was_shown_needs_another_approval() {
    let (model, repo, mut tomte) = setting().await;
    model.then(Role::Worker, [bash("echo lib==2 > requirements.txt"), install()]);
    model.then(Role::Worker, [bash("echo lib==4 > requirements.txt"), submit_as("upgrade"), give_up()]);
    tomte.start().await;
    let task = tomte.assign("upgrade lib").await;
    let (_, first) = tomte.awaited().await;
    write(&tomte.dir.join(format!(".tomte/runner/workspaces/{task}/repo/requirements.txt")), "lib==3\n");
    tomte.cli(&["approvals", "approve", &first]).await;

    let (approval, second) = tomte.awaited().await;
    assert!(approval["action"].as_str().unwrap().contains("+lib==3") && setups(&tomte) == 1);
    tomte.cli(&["approvals", "approve", &second]).await;
    assert!(model.asked(Role::Worker, 5).await.contains("requirements.txt is not as it was installed"));
    tomte.settle().await;
    assert_eq!((setups(&tomte), repo.tomtes_branches()), (2, vec![]));
}

#[tokio::test]
async fn a_lock_file_that_holds_a_credential_is_refused() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [bash("echo lib==2 > requirements.txt"), install(), give_up()]);
    tomte.declare("relock = 'echo $TOKEN > deps.lock'\nsetup_env.TOKEN = 'OURS'");
    tomte.env("OURS", "registry-Token-1").start().await;
    tomte.assign("upgrade lib").await;
    tomte.cli(&["approvals", "approve", &tomte.awaited().await.1]).await;
    assert!(model.asked(Role::Worker, 3).await.contains("the setup wrote a credential into deps.lock"));
    tomte.settle().await;
}

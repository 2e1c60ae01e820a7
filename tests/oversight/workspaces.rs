use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use crate::main_job::setting;
use crate::support::model::{Answer, Role, bash, call, give_up, hang, mend, review, submit, text};

const CHANGE_ALL_KINDS: &str =
    r"printf '\0\1' > data.bin; ln -s calc.py link; rm AGENTS.md; chmod +x calc.py";

crate::on_both_databases! {
    async fn a_lost_workspace_is_rebuilt_from_its_checkpoint(database) {
        let (model, _repo, mut tomte) = setting().await;
        let look = || bash("git status --short; cksum data.bin; readlink link; ls -l calc.py | cut -c4");
        let bell = Arc::new(Notify::new());
        let read = call("read", json!({"path": "calc.py"}));
        model.then(Role::Worker, [bash(CHANGE_ALL_KINDS), look(), read, Answer::After(bell.clone(), Box::new(look())), give_up()]);
        tomte.database(database).start().await;
        let id = tomte.assign("work").await;
        let before = model.asked(Role::Worker, 3).await;
        model.asked(Role::Worker, 4).await;

        std::fs::remove_dir_all(tomte.dir.join(".tomte/runner/workspaces").join(id)).unwrap();
        bell.notify_one();

        let after = model.asked(Role::Worker, 5).await;
        let (told, after) = after.split_once('\n').unwrap();
        assert!(told.starts_with("[The workspace was made anew from its last checkpoint."));
        assert_eq!(after, before);
        tomte.settle().await;
    }
}

#[tokio::test]
async fn a_rollback_undoes_later_steps_and_keeps_what_was_learned() {
    let (model, repo, mut tomte) = setting().await;
    let bell = Arc::new(Notify::new());
    model.then(Role::Worker, mend()).then(Role::Worker, [bash("echo junk > calc.py; touch junk.py")]);
    model.then(Role::Worker, [Answer::After(bell.clone(), Box::new(give_up())), submit()]);
    model.then(Role::Summary, [text("Junk is no fix.")]).then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    let id = tomte.assign("fix mean").await;
    model.asked(Role::Worker, 4).await;
    assert!(tomte.cli(&["task", "logs", &id]).await.contains("── 6 reply"));

    tomte.cli(&["task", "rollback", &id, "6"]).await;
    bell.notify_one();

    assert!(
        model
            .asked(Role::Worker, 5)
            .await
            .contains("Junk is no fix.\n```\nYou were restarted: the operator rolled it back.")
    );
    tomte.settle().await;
    assert_eq!(
        repo.git(&["diff", "--name-only", "main", &format!("tomte/{id}")]),
        "calc.py\ntests/test_mean.py"
    );
}

#[tokio::test]
async fn a_clean_shutdown_is_no_interruption() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Worker, hang());
    tomte.start().await;
    let id = tomte.assign("work").await;
    for nth in 1..=6 {
        model.asked(Role::Worker, nth).await;
        tomte.signal(rustix::process::Signal::TERM).await;
        tomte.start().await;
    }
    assert_eq!(tomte.task_in(&id, "running").await["interruptions"], 0);
}

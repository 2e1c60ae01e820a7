use rustix::process::Signal;
use serde_json::json;

use crate::main_job::setting;
use crate::support::model::{Role, bash, call, give_up, mend, review, submit, text};

const ASK_FIRST: &str =
    "guards = [{ tools = ['bash'], pattern = 'migrate', then = 'ask', reason = 'a migration' }]";

crate::on_both_databases! {
    async fn an_approval_runs_that_one_call_once_even_across_a_restart(database) {
        let (model, _repo, mut tomte) = setting().await;
        let migrate = || bash("echo migrate >> /tmp/log; wc -l < /tmp/log");
        model.then(Role::Worker, [migrate(), migrate(), give_up()]);
        tomte.database(database).set(ASK_FIRST).start().await;
        tomte.assign("migrate it").await;

        let (_, first) = tomte.awaited().await;
        let question = "This needs an approver (a migration):\n```\nbash\necho migrate >> /tmp/log; wc -l < /tmp/log\n```";
        assert_eq!(tomte.said("tasks", 1).await, [question]);
        tomte.signal(Signal::KILL).await;
        tomte.start().await;
        assert!(tomte.cli(&["approvals"]).await.contains("because: a migration"));
        tomte.cli(&["approvals", "approve", &first]).await;
        assert!(model.asked(Role::Worker, 2).await.starts_with("1\n"));

        let (_, second) = tomte.awaited().await;
        assert_eq!(tomte.status_of_post(&format!("approvals/{first}/approve")).await, 409);
        tomte.cli(&["approvals", "deny", &second]).await;
        assert!(model.asked(Role::Worker, 3).await.starts_with("Not run: no approver allowed it."));
        tomte.settle().await;
    }
}

#[tokio::test]
async fn no_approver_is_asked_about_code_that_a_mask_would_hide() {
    let (model, _repo, mut tomte) = setting().await;
    let hiding = format!(
        "migrate # -----BEGIN {0}-----\n{1}\nrm -r data\n# -----END {0}-----",
        "PRIVATE KEY",
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC".repeat(2)
    );
    model.then(Role::Worker, [bash(hiding), give_up()]);
    tomte.set(ASK_FIRST).start().await;
    tomte.assign("migrate it").await;
    assert!(model.asked(Role::Worker, 2).await.starts_with("Not run: part of it looks like a credential"));
    tomte.settle().await;
}

#[tokio::test]
async fn a_members_message_ends_the_wait_and_voids_the_approval() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [bash("migrate"), give_up()]);
    tomte.set(ASK_FIRST).start().await;
    tomte.assign("migrate it").await;
    let (_, hash) = tomte.awaited().await;
    tomte.said("tasks", 1).await;
    let question = tomte.list("notices?thread=tasks").await.remove(0);
    assert_eq!(question["options"], json!([format!("approve {hash}"), format!("deny {hash}")]));

    tomte.reply("tasks", question["id"].as_str().unwrap(), "Sure, approved, go ahead").await;

    assert!(model.asked(Role::Worker, 2).await.contains("go ahead"));
    assert!(model.requests(Role::Worker)[1].to_string().contains("Not run: a new message came"));
    assert_eq!(tomte.status_of_post(&format!("approvals/{hash}/approve")).await, 409);
    tomte.settle().await;
}

#[tokio::test]
async fn a_guarded_path_is_denied_however_it_is_spelt_or_written() {
    let (model, repo, mut tomte) = setting().await;
    let write = call("write", json!({"path": "/tomte/repo/tests/../calc.py", "content": ""}));
    let [test, _] = mend();
    model.then(Role::Worker, [write, test, bash("sed -i 's|//|/|' calc.py"), submit(), give_up()]);
    model.then(Role::Reviewer, [review(true)]);
    tomte.set("guards = [{ paths = ['calc.py'], then = 'deny' }]").start().await;
    tomte.assign("fix mean").await;
    assert!(model.asked(Role::Worker, 2).await.starts_with("Not run: guard: calc.py."));
    assert_eq!(model.asked(Role::Worker, 5).await, "Refused: guard: calc.py");
    tomte.settle().await;
    assert!(repo.tomtes_branches().is_empty());
}

#[tokio::test]
async fn a_guard_in_prose_holds_a_change_and_one_that_cannot_judge_asks() {
    let (model, repo, mut tomte) = setting().await;
    model.then(Role::Worker, [bash("true")]).will_fix();
    model.then(Role::Guard, [text("eh"), text("eh"), text("eh"), text(json!({"broken": [1]}))]);
    tomte.set("guards = [{ tools = ['bash', 'submit'], prose = 'Rounding stays as it is.', then = 'ask' }]");
    tomte.start().await;
    tomte.assign("fix mean").await;

    let (approval, hash) = tomte.awaited().await;
    assert_eq!(approval["reasons"], json!(["a guard in prose could not judge it"]));
    tomte.cli(&["approvals", "approve", &hash]).await;
    assert!(model.asked(Role::Guard, 4).await.contains("+    return sum(values) / len(values)"));
    let (approval, hash) = tomte.awaited().await;
    assert_eq!(approval["reasons"], json!(["guard: Rounding stays as it is."]));

    tomte.cli(&["approvals", "deny", &hash]).await;
    tomte.settle().await;
    assert_eq!((&tomte.only_task().await["outcome"], repo.tomtes_branches()), (&json!("stopped"), vec![]));
}

#[tokio::test]
async fn an_approval_expires() {
    let dir = tempfile::tempdir().unwrap();
    let store = store::Store::open_file(&dir.path().join("db")).await.unwrap();
    let mandate = policies::mandate::for_request(&Default::default(), "r", Default::default());
    let task = protocol::Task::new("t", mandate, protocol::Time(0));
    let (hash, action, expires_at) = ("h".to_owned(), String::new(), protocol::Time(10));
    let mut tx = store.begin().await.unwrap();
    tx.insert_task(&task).await.unwrap();
    let approval = protocol::Approval { hash, task: task.id.clone(), action, reasons: vec![], expires_at };
    tx.await_approval(&approval).await.unwrap();
    let mut approve =
        async |now| tx.rule("h", protocol::Ruling::Approved, "a", protocol::Time(now)).await.unwrap();
    assert!(approve(10).await.unwrap_err().0.starts_with("it waited too long"));
    assert_eq!(approve(9).await, Ok(task.id));
}

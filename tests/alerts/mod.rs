//! Tomte watches itself: one alert for each fault, and one all-clear.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use rustix::process::Signal;
use serde_json::Value;
use sqlx::{Connection, Executor, SqliteConnection};

use crate::main_job::setting;
use crate::support::feishu::{DIRECT, Feishu, MEMBER, TEAM};
use crate::support::github::GitHub;
use crate::support::model::{Answer, Role, bash, give_up, no_match, route};
use crate::support::tomte::Tomte;
use crate::support::{column, eventually, serve};

const QUICK: &str = "after = '1s', clear_after = '1s'";

/// The operator's webhook.
#[derive(Clone, Default)]
struct Pager(Arc<Mutex<Vec<Value>>>);

impl Pager {
    /// It refuses the first `refusals` posts.
    async fn of(tomte: &mut Tomte, refusals: usize) -> Self {
        let (pager, left) = (Self::default(), Arc::new(Mutex::new(0..refusals)));
        let pages = pager.0.clone();
        let receive = async move |Json(page): Json<Value>| {
            if left.lock().unwrap().next().is_some() {
                return StatusCode::BAD_GATEWAY;
            }
            pages.lock().unwrap().push(page);
            StatusCode::OK
        };
        let url = serve(Router::new().route("/hidden-path", post(receive))).await;
        tomte.set(&format!("alerts = {{ {QUICK}, webhook_url_env = 'PAGER' }}"));
        tomte.env("PAGER", &format!("{url}/hidden-path"));
        pager
    }

    async fn told(&self, count: usize) -> Vec<String> {
        let pages = async || Some(column(&self.0.lock().unwrap(), "text")).filter(|all| all.len() >= count);
        eventually("a page", pages).await
    }
}

impl Tomte {
    async fn alerts_become(&self, subjects: &[&str]) {
        let same = async || (column(&self.list("alerts").await, "subject") == subjects).then_some(());
        eventually(&format!("the alerts {subjects:?}"), same).await
    }

    /// The exit code and the errors of a command.
    async fn complaint(&self, command: &str) -> (i32, String) {
        let output = tokio::process::Command::from(self.command()).arg(command).output().await.unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    async fn sqlite(&self) -> SqliteConnection {
        SqliteConnection::connect(self.dir.join(".tomte/tomte.db").to_str().unwrap()).await.unwrap()
    }
}

crate::on_both_databases! {
    async fn an_approver_hears_of_a_broken_policy_once_and_in_private_across_a_restart(database) {
        let (model, _repo, mut tomte) = setting().await;
        let feishu = Feishu::start(&mut tomte).await;
        model.always(Role::Router, route("reply", "", "Hello."));
        tomte.set(&format!("people = [{{ name = 'lead', approver = true, accounts = ['feishu:{MEMBER}'] }}]"));
        tomte.set(&format!("alerts = {{ {QUICK} }}")).database(database).start().await;
        let direct = feishu.say(DIRECT, MEMBER, "hi").await;
        feishu.next_reply().await;
        feishu.say(TEAM, MEMBER, "@Tomte hi").await;
        feishu.next_reply().await;

        tomte.policy("mode: private words");
        let (alert, text) = (feishu.next_reply().await, "The policy fix-bugs cannot be read.");
        assert_eq!(alert.to, direct);
        assert!(alert.text.contains(text) && !alert.text.contains("private"), "{alert:?}");
        let (code, errors) = tomte.complaint("status").await;
        assert!(code == 1 && errors.contains(text), "{errors}");

        tomte.signal(Signal::KILL).await;
        tomte.start().await;
        tomte.alerts_become(&["policy:fix-bugs"]).await;
        tomte.policy("mode: act");
        assert_eq!(feishu.next_reply().await.text, "All clear: policy fix-bugs.");
        tomte.alerts_become(&[]).await;
        assert_eq!(tomte.log().matches(text).count(), 1);
    }

    async fn a_rejected_key_is_one_alert_however_often_it_is_tried(database) {
        let (model, _repo, mut tomte) = setting().await;
        let pager = Pager::of(&mut tomte, 1).await;
        model.always(Role::Worker, Answer::Status(401, ""));
        tomte.database(database).start().await;
        tomte.assign("the secret plan").await;
        pager.told(1).await;
        model.asked(Role::Worker, 3).await;
        model.always(Role::Worker, give_up());
        assert_eq!(
            pager.told(2).await,
            ["Alert: The model scripted rejects its key. Work waits.", "All clear: model scripted."]
        );
        assert!(!tomte.log().contains("hidden-path"));
    }

    async fn a_spent_budget_is_an_alert_though_no_task_waits(database) {
        let (model, _repo, mut tomte) = setting().await;
        let pager = Pager::of(&mut tomte, 0).await;
        model.then(Role::Filter, [no_match()]);
        tomte.set("limits.tokens_per_day = 100").database(database).start().await;
        tomte.overhear("one").await;
        tomte.settle().await;
        tomte.overhear("two").await;
        assert!(pager.told(1).await[0].starts_with("Alert: A daily budget is spent."));
    }

    async fn a_budget_that_stops_a_task_is_an_alert_until_it_is_raised(database) {
        let (model, _repo, mut tomte) = setting().await;
        let pager = Pager::of(&mut tomte, 0).await;
        model.then(Role::Worker, [bash("true"), give_up()]);
        tomte.set("limits.tokens_per_day = 100").database(database).start().await;
        tomte.assign("the secret plan").await;
        tomte.alerts_become(&["budget"]).await;
        tomte.signal(Signal::TERM).await;
        tomte.set("limits.tokens_per_day = 1000000").start().await;
        assert_eq!(pager.told(2).await[1..], ["All clear: budget."]);
    }

    async fn a_model_that_keeps_failing_the_filter_is_an_alert(database) {
        let (model, _repo, mut tomte) = setting().await;
        let pager = Pager::of(&mut tomte, 0).await;
        model.always(Role::Filter, Answer::Status(503, ""));
        tomte.database(database).start().await;
        tomte.overhear("lunch?").await;
        assert!(pager.told(1).await[0].starts_with("Alert: The model scripted is down"));
        model.always(Role::Filter, no_match());
        assert_eq!(pager.told(2).await[1..], ["All clear: model scripted."]);
    }
}

#[tokio::test]
async fn a_deaf_connector_is_an_alert() {
    let (_model, repo, mut tomte) = setting().await;
    let (github, pager) = (GitHub::host(&mut tomte, &repo, true).await, Pager::of(&mut tomte, 0).await);
    github.polling_alone(&mut tomte);
    tomte.start().await;
    github.polled().await;
    github.state().down = Some("issues");
    assert!(pager.told(1).await[0].starts_with("Alert: The github connector cannot hear"));
    github.state().down = None;
    assert_eq!(pager.told(2).await[1..], ["All clear: connector github."]);
}

#[tokio::test]
async fn a_lane_that_keeps_failing_is_an_alert() {
    let (model, repo, mut tomte) = setting().await;
    let (github, pager) = (GitHub::host(&mut tomte, &repo, true).await, Pager::of(&mut tomte, 0).await);
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    tomte.start().await;
    github.state().down = Some("issues/3/comments");
    github.comment(&tomte, 3, "maintainer", "@acme-bot hi").await;
    assert_eq!(pager.told(1).await, ["Alert: The github connector cannot send. `tomte status` says why."]);
    github.state().down = None;
    assert_eq!(github.next_comment(3).await, "Hello.");
    assert_eq!(pager.told(2).await[1..], ["All clear: connector github."]);
}

#[tokio::test]
async fn the_webhook_is_told_when_the_store_takes_no_writes() {
    let (_model, _repo, mut tomte) = setting().await;
    let pager = Pager::of(&mut tomte, 0).await;
    tomte.start().await;
    let mut hog = tomte.sqlite().await;
    hog.execute("BEGIN IMMEDIATE").await.unwrap();
    assert!(pager.told(1).await[0].starts_with("Alert: The database"));
    hog.execute("ROLLBACK").await.unwrap();
    assert_eq!(pager.told(2).await[1..], ["All clear: store."]);
}

#[tokio::test]
async fn work_that_nobody_takes_is_an_alert_except_during_a_pause() {
    let (model, _repo, mut tomte) = setting().await;
    let pager = Pager::of(&mut tomte, 0).await;
    model.always(Role::Worker, give_up());
    tomte.start().await;
    tomte.cli(&["pause"]).await;
    let id = tomte.assign("the secret plan").await;
    assert_eq!(tomte.complaint("status").await, (0, "Tomte is paused; `tomte resume` goes on.\n".to_owned()));
    // A fault that takes seconds to raise shows that the overdue task raised none meanwhile.
    tomte.policy("mode: odd").alerts_become(&["policy:fix-bugs"]).await;
    tomte.policy("mode: act").alerts_become(&[]).await;
    assert_eq!(pager.told(2).await[1..], ["All clear: policy fix-bugs."]);
    tomte.cli(&["resume"]).await;
    tomte.task_in(&id, "ended").await;

    let lost = "INSERT INTO outbox (queue, item, due_at, published) VALUES ('send', 'lost', 0, 1)";
    tomte.sqlite().await.execute(lost).await.unwrap();
    assert_eq!(pager.told(3).await[2..], ["Alert: Work is due and nothing takes it. The log says why."]);
}

#[tokio::test]
async fn a_blocked_task_is_an_alert_without_its_words() {
    let (model, _repo, mut tomte) = setting().await;
    let pager = Pager::of(&mut tomte, 0).await;
    model.then(Role::Worker, [give_up()]);
    tomte.start().await;
    tomte.cli(&["pause"]).await;
    let id = tomte.assign("the secret plan").await;
    tomte.sqlite().await.execute("UPDATE tasks SET interruptions = 5").await.unwrap();
    tomte.cli(&["resume"]).await;
    assert_eq!(
        pager.told(1).await,
        [format!("Alert: Task {id} is blocked. `tomte task show {id}` says why.")]
    );
    tomte.cli(&["task", "retry", &id]).await;
    assert_eq!(pager.told(2).await[1..], [format!("All clear: task {id}.")]);
    tomte.settle().await;
}

#[tokio::test]
async fn a_webhook_that_cannot_work_is_refused_at_the_start() {
    let (_model, _repo, mut tomte) = setting().await;
    let (code, errors) = tomte.set("alerts.webhook_url_env = 'PAGER'").complaint("run").await;
    assert!(code == 1 && errors.contains("must name a variable that is set"), "{errors}");
    let (code, errors) = tomte.env("PAGER", "hidden-path").complaint("run").await;
    assert!(
        code == 1 && errors.contains("PAGER must hold an http") && !errors.contains("hidden"),
        "{errors}"
    );
}

use protocol::{Attachment, Blob, Event, Fate, Stage, Time, Verdict};
use serde_json::json;

use crate::main_job::setting;
use crate::support::model::{Role, bash, call, give_up, matches, no_match};
use crate::support::tomte::Tomte;
use crate::support::{column, eventually};

impl Tomte {
    /// Lets the days pass, and waits for the next sweep to end.
    async fn swept_after(&mut self, days: i64) {
        let sweeps = |tomte: &Self| tomte.log().matches("swept").count();
        eventually("the first sweep", async || (sweeps(self) > 0).then_some(())).await;
        let before = sweeps(self);
        self.after_days(days).await;
        eventually("a sweep", async || (sweeps(self) > before).then_some(())).await;
    }

    async fn rows(&self, tables: &[&str]) -> Vec<i64> {
        let (mut connection, mut counts) = (self.connection().await, Vec::new());
        for table in tables {
            let count = sqlx::query_scalar(sqlx::AssertSqlSafe(format!("SELECT COUNT(*) FROM {table}")));
            counts.push(count.fetch_one(&mut connection).await.unwrap());
        }
        counts
    }
}

crate::on_both_databases! {
    async fn old_records_go_in_stages_and_an_old_event_is_still_known(database) {
        let (model, _repo, mut tomte) = setting().await;
        let lunch = json!({"id": "m1", "thread": "general", "author": "dev", "text": "lunch?"});
        model.then(Role::Filter, [no_match()]).then(Role::Worker, [bash("touch new"), give_up()]);
        tomte.database(database).env("TOMTE_LOG", "debug").start().await;
        tomte.post("events", lunch.clone()).await;
        let id = tomte.assign("work").await;
        tomte.settle().await;
        let tables = ["steps", "checkpoints", "usage", "tasks", "notices", "subscriptions", "task_spending"];
        let all = tomte.rows(&tables).await;
        assert!(!all.contains(&0));

        tomte.swept_after(89).await;
        assert_eq!(tomte.rows(&tables).await, all);
        tomte.swept_after(100).await;
        assert_eq!(tomte.rows(&tables).await, [&[0; 3], &all[3..]].concat());
        assert_eq!(column(&tomte.list("events").await, "text"), ["", "work"]);
        assert_eq!(tomte.task(&id).await["usage"]["calls"], 2);
        tomte.swept_after(9000).await;
        assert_eq!(tomte.rows(&tables).await, [0; 7]);
        assert_eq!(tomte.get("spending?days=10000").await["total"]["calls"], 3);

        tomte.post("events", lunch).await;
        let events = tomte.list("events").await;
        assert_eq!(column(&events, "text"), ["", ""]);
        assert_eq!(events[0]["reason"], "older than retention.events; it was ignored");
        tomte.set("retention.event_keys = '2y'").swept_after(0).await;
        assert_eq!(tomte.rows(&["events"]).await, [0]);
    }

    async fn a_waiting_task_loses_its_workspace_and_nothing_that_it_needs(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Worker, [bash("echo kept > new"), call("ask", json!({"question": "Which?"})), bash("cat new"), give_up()]);
        tomte.database(database).env("TOMTE_LOG", "debug").set("retention.blocked_tasks = 'forever'").start().await;
        let id = tomte.assign("work").await;
        tomte.task_in(&id, "waiting").await;
        tomte.said("tasks", 1).await;
        let (workspace, tables) = (tomte.dir.join(".tomte/runner/workspaces").join(&id), ["steps", "usage", "notices"]);
        let all = tomte.rows(&tables).await;
        tomte.swept_after(0).await;
        assert!(workspace.exists());

        tomte.swept_after(400).await;
        assert_eq!((workspace.exists(), tomte.rows(&tables).await), (false, all));
        tomte.reply("tasks", tomte.list("notices?thread=tasks").await[0]["id"].as_str().unwrap(), "That one.").await;
        assert!(model.asked(Role::Worker, 4).await.contains("kept"));
        tomte.settle().await;
    }

    async fn a_file_goes_once_no_event_names_it(database) {
        let (_model, _repo, mut tomte) = setting().await;
        tomte.database(database).start().await;
        tomte.signal(rustix::process::Signal::TERM).await;
        let store = store::Store::open(&tomte.store_url()).await.unwrap();
        let hear = async |id: &str, digest: &str, fate: Fate, at| {
            let file = Attachment { name: "f".into(), digest: digest.into(), size: 1, image: None };
            let event = Event { id: id.into(), attachments: vec![file], ..Event::default() };
            let mut tx = store.begin().await.unwrap();
            tx.insert_attachment(digest, &Blob(vec![1])).await.unwrap();
            tx.insert_events(&[(&event, fate)], Time(at)).await.unwrap();
            tx.commit().await.unwrap();
        };
        let judged = || Fate::done(Verdict::Ignored, "");
        hear("a", "own", judged(), 1).await;
        hear("b", "shared", judged(), 1).await;
        hear("c", "unjudged", Fate::at(Stage::Filter), 1).await;
        hear("d", "shared", judged(), 9).await;
        assert_eq!(store.forget_events(Time(5)).await.unwrap(), 2);
        assert_eq!(store.forget_attachments().await.unwrap(), 1);
        assert!(store.read().await.unwrap().attachment("own").await.is_err());

        hear("e", "fetched", Fate::at(Stage::Complete), 9).await;
        assert_eq!(store.forget_events(Time(10)).await.unwrap(), 1);
        assert_eq!(store.forget_attachments().await.unwrap(), 0);
    }
}

#[tokio::test]
async fn nothing_is_deleted_in_the_first_week_or_when_it_is_to_be_kept_forever() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [give_up()]);
    tomte.env("TOMTE_LOG", "debug").set("retention.steps = '1d'").start().await;
    tomte.task_in(&tomte.assign("work").await, "ended").await;
    let all = tomte.rows(&["steps"]).await;
    tomte.swept_after(6).await;
    assert_eq!(tomte.rows(&["steps"]).await, all);
    tomte.set("retention = { steps = 'forever', tasks = 'forever' }").swept_after(9000).await;
    assert_eq!(tomte.rows(&["steps"]).await, all);
}

#[tokio::test]
async fn what_nobody_approves_or_retries_comes_to_an_end() {
    let (model, repo, mut tomte) = setting().await;
    model
        .then(Role::Filter, [matches(1, "mean")])
        .will_fix()
        .then(Role::Worker, [call("ask", json!({"question": "Which?"}))]);
    tomte.env("TOMTE_LOG", "debug").policy("mode: shadow").start().await;
    tomte.overhear("the mean is off").await;
    tomte.settle().await;
    let (held, blocked) =
        (tomte.only_task().await["id"].as_str().unwrap().to_owned(), tomte.assign("work").await);
    tomte.settle().await;
    let block = sqlx::query("UPDATE tasks SET state = 'blocked', reason = 'it crashed' WHERE id = $1");
    block.bind(&blocked).execute(&mut tomte.connection().await).await.unwrap();

    tomte.swept_after(13).await;
    assert_eq!(tomte.task(&held).await["notices"][0]["delivery"], "held");
    tomte.swept_after(2).await;
    assert_eq!(tomte.task(&held).await["notices"][0]["delivery"], "withheld");
    assert_eq!(
        (tomte.task(&blocked).await["state"].as_str(), repo.tomtes_branches()),
        (Some("blocked"), vec![])
    );
    tomte.swept_after(16).await;
    let task = tomte.task(&blocked).await;
    assert_eq!(
        [&task["outcome"], &task["reason"]],
        ["failed", "nobody retried it within retention.blocked_tasks: it crashed"]
    );
}

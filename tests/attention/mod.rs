//! When Tomte speaks: quiet hours, budgets and digests, through the binary.

use std::time::Duration;

use protocol::{Body, Budget, Delivery, Kind, Listener, Notice, Outcome, Task, Time};
use rustix::process::Signal;
use serde_json::{Value, json};
use sqlx::Connection;
use store::Store;

use crate::main_job::setting;
use crate::support::feishu::{Feishu, GUESTS, Mishap, TEAM};
use crate::support::github::GitHub;
use crate::support::model::{Model, Role, call, matches, no_match, route, text};
use crate::support::repo::Repo;
use crate::support::tomte::Tomte;
use crate::support::{column, eventually};

const HOUR: Duration = Duration::from_secs(3600);

/// Tomte with results written straight to its store, since proving each would take seconds.
struct Office {
    tomte: Tomte,
    feishu: Feishu,
    model: Model,
    url: String,
}

impl Office {
    async fn new(database: Option<String>) -> Self {
        let model = Model::start().await;
        model.always(Role::Filter, no_match());
        let mut tomte = Tomte::new(&model.url);
        let url = database.unwrap_or_else(|| format!("sqlite://{}/test.db?mode=rwc", tomte.dir.display()));
        let feishu = Feishu::start(tomte.database(Some(url.clone()))).await;
        Self { tomte, feishu, model, url }
    }

    /// Overhears a report, and returns its key.
    async fn report(&self, chat: &str, author: &str) -> String {
        format!("feishu:{}", self.feishu.say(chat, author, "it is broken").await)
    }

    async fn post(&self, thread: &str, author: &str) -> String {
        let event = json!({"thread": thread, "author": author, "text": "it is broken"});
        format!("web:{}", self.tomte.post("events", event).await)
    }

    /// Finishes a task for each report, and returns their ids once the gate has decided.
    async fn finish(&self, results: &[(&str, &str)]) -> Vec<String> {
        let (store, now, mut ids) = (Store::open(&self.url).await.unwrap(), Time::now(), Vec::new());
        let mut tx = store.begin().await.unwrap();
        for (report, title) in results {
            let heard = tx.event(report).await.unwrap().unwrap();
            let task = Task::new(
                title,
                policies::mandate::for_request(&heard.event, "repo", Budget::default()),
                now,
            );
            tx.insert_task(&task).await.unwrap();
            tx.end(&task.id, Outcome::Proved, title, now).await.unwrap();
            let link = Some(format!("https://example.com/pull/{}", title.len()));
            let body = Body::Message { text: title.to_string(), link, options: Vec::new() };
            let notice = Notice::new("result", Some(&task.id), &Listener::of(&heard), Kind::Result, body);
            tx.insert_notice(&notice, Delivery::Pending, now).await.unwrap();
            ids.push(task.id.to_string());
        }
        tx.commit().await.unwrap();
        self.tomte.settle().await;
        ids
    }

    async fn sql(&self, statement: String) {
        let mut connection = sqlx::AnyConnection::connect(&self.url).await.unwrap();
        sqlx::query(sqlx::AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
    }
}

impl Tomte {
    /// Quiet from an hour ago until `end`.
    fn quiet_until(&mut self, end: Time) -> &mut Self {
        let [from, to] = [Time::now() - HOUR, end]
            .map(|time| jiff::Timestamp::from(time).strftime("%H:%M:%S").to_string());
        self.set(&format!("attention = {{ timezone = 'UTC', quiet = '{from}-{to}' }}"))
    }

    /// In a zone where it is about noon, so that no new day starts during the test.
    fn daily_budgets(&mut self, keys: &str) -> &mut Self {
        let hours_west = Time::now().0 / 3_600_000 % 24 - 12;
        self.set(&format!("attention = {{ timezone = 'Etc/GMT{hours_west:+}', {keys} }}"))
    }

    async fn kill_and_start(&mut self) {
        self.signal(Signal::KILL).await;
        self.start().await;
    }

    async fn last_notice(&self, task: &str) -> Value {
        self.task(task).await["notices"].as_array().unwrap().last().unwrap().clone()
    }

    /// Each task's last notice, as its delivery and the reason without its time.
    async fn deliveries(&self, tasks: &[String]) -> Vec<String> {
        let mut deliveries = Vec::new();
        for task in tasks {
            let notice = self.last_notice(task).await;
            let why = notice["detail"].as_str().unwrap().split(", until").next().unwrap();
            deliveries.push(match notice["delivery"].as_str().unwrap() {
                "sent" => "sent".to_owned(),
                delivery => format!("{delivery}: {why}"),
            });
        }
        deliveries
    }
}

crate::on_both_databases! {
    async fn a_nights_results_become_one_digest_for_each_chat_even_across_a_crash(database) {
        let mut office = Office::new(database).await;
        office.tomte.quiet_until(Time::now() + HOUR).start().await;
        let (first, second) = (office.report(TEAM, "ou_dev").await, office.report(TEAM, "ou_other").await);
        let elsewhere = office.post("general", "dev").await;
        let results = [(&*first, "Fix a"), (&first, "Merged"), (&second, "<at user_id=\"all\">\nb"), (&elsewhere, "Fix c")];
        let tasks = office.finish(&results).await;
        assert_eq!(office.tomte.deliveries(&tasks).await, ["deferred: quiet hours"; 4]);
        office.sql(format!("UPDATE tasks SET outcome = 'merged' WHERE id = '{}'", tasks[1])).await;

        office.model.then(Role::Router, [route("reply", "", "Here.")]);
        office.tomte.ask("still up?").await;
        assert_eq!(office.tomte.said("general", 1).await, ["Here."]);

        let morning = Time::now() + Duration::from_secs(4);
        office.feishu.tenant().mishaps.push_back(Mishap::Hang);
        office.tomte.quiet_until(morning).kill_and_start().await;
        let digest = office.feishu.next_reply().await;
        assert!(Time::now() >= morning - Duration::from_secs(1));
        assert_eq!(
            (digest.text.as_str(), digest.in_topic),
            ("While I kept quiet:\n- Fix a https://example.com/pull/5\n- ＜at user_id=\"all\"> b https://example.com/pull/20", false)
        );
        office.feishu.pass_minutes(61);
        office.tomte.kill_and_start().await;

        // This leaves behind the digest in its lane, so the digest is settled by then.
        office.finish(&[(&second, "Fix d")]).await;
        assert!(office.feishu.next_reply().await.text.starts_with("Fix d"));
        assert_eq!(office.tomte.said("general", 2).await, ["Here.", "Fix c"]);
        assert_eq!(
            office.tomte.deliveries(&tasks).await,
            ["digested: quiet hours", "withheld: its pull request was merged", "digested: quiet hours", "sent"]
        );
    }

    async fn budgets_hold_across_paired_accounts_and_restarts_but_never_for_an_asker(database) {
        let mut office = Office::new(database).await;
        office.tomte.daily_budgets("per_person = 1, per_chat = 2").start().await;
        let mut reports = Vec::new();
        for author in ["dev", "second", "third"] {
            reports.push(office.post("general", author).await);
        }
        let mut tasks = office.finish(&[(&reports[0], "a"), (&reports[1], "b"), (&reports[2], "c")]).await;
        office.tomte.set("people = [{ name = 'p', accounts = ['web:dev', 'feishu:ou_dev'] }]");
        office.tomte.kill_and_start().await;
        tasks.extend(office.finish(&[(&office.report(GUESTS, "ou_dev").await, "d")]).await);

        assert_eq!(
            office.tomte.deliveries(&tasks).await,
            ["sent", "sent", "deferred: this chat's daily budget is spent", "deferred: this person's daily budget is spent"]
        );
        office.model.then(Role::Router, [route("reply", "", "Yes."), route("reply", "", "Yes.")]);
        office.tomte.ask("there?").await;
        office.tomte.ask("sure?").await;
        assert_eq!(office.tomte.said("general", 4).await, ["a", "b", "Yes.", "Yes."]);

        office.sql("UPDATE notices SET counted_at = counted_at - 86400000".into()).await;
        office.finish(&[(&reports[0], "e")]).await;
        let repeat = office.finish(&[(&reports[1], "e")]).await;
        assert_eq!(office.tomte.said("general", 5).await[4..], ["e"]);
        assert_eq!(office.tomte.deliveries(&repeat).await, ["withheld: the same was just said there"]);
    }

    async fn yesterdays_request_is_answered_in_the_morning_after_what_was_said_meanwhile(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Router, [route("start", "", "Explain"), route("reply", "", "Here.")]);
        model.then(Role::Worker, [call("answer", json!({"text": "It rounds down."}))]);
        tomte.database(database).quiet_until(Time::now() + HOUR).start().await;
        let at = Time::now() - 10 * HOUR;
        tomte.post("events", json!({"thread": "general", "author": "dev", "text": "why?", "addressed": true, "at": at})).await;
        tomte.settle().await;
        tomte.ask("there?").await;
        assert_eq!(tomte.said("general", 1).await, ["Here."]);

        tomte.set("attention = {}").kill_and_start().await;
        assert_eq!(tomte.said("general", 2).await, ["Here.", "It rounds down."]);
    }
}

#[tokio::test]
async fn at_night_the_pull_request_opens_and_the_news_of_it_waits() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    model.always(Role::Describer, text(json!({"title": "Keep fractions", "cause": "Floor division."})));
    tomte.quiet_until(Time::now() + HOUR).start().await;
    tomte.overhear("the mean is off").await;
    github.next("pulls").await;
    tomte.settle().await;

    let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    let until = tomte.last_notice(&id).await["until"].as_str().unwrap().to_owned();
    let shown = tomte.cli(&["task", "show", &id]).await;
    assert!(
        shown.contains(&format!(
            "deferred:   I opened a pull request: Keep fractions quiet hours, until {until}"
        )),
        "{shown}"
    );

    tomte.cli(&["task", "stop", &id]).await;
    tomte.set("attention = {}").kill_and_start().await;
    let stale = async || {
        (tomte.deliveries(std::slice::from_ref(&id)).await == ["withheld: its task was stopped"])
            .then_some(())
    };
    eventually("the news to go stale", stale).await;
    assert_eq!(tomte.said("general", 0).await, [""; 0]);
}

#[tokio::test]
async fn comments_that_waited_join_no_digest() {
    let (repo, mut office) = (Repo::calc(), Office::new(None).await);
    office
        .tomte
        .set(&format!("repos = [{{ name = 'acme/calc', url = '{}', test = 'true' }}]", repo.path.display()));
    let github = GitHub::host(&mut office.tomte, &repo, false).await;
    office.tomte.quiet_until(Time::now() + HOUR).start().await;
    github.open_issue(&office.tomte, 7, "maintainer", "it is broken").await;
    office.tomte.settle().await;
    let issue = format!("github:{}", column(&office.tomte.list("events").await, "id")[0]);
    let tasks = office.finish(&[(&issue, "One"), (&issue, "Second")]).await;
    assert_eq!(office.tomte.deliveries(&tasks).await, ["deferred: quiet hours"; 2]);

    office.tomte.set("attention = {}").kill_and_start().await;
    assert_eq!(github.next_comment(7).await, "One\nhttps://example.com/pull/3");
    assert_eq!(github.next_comment(7).await, "Second\nhttps://example.com/pull/6");
}

#[tokio::test]
async fn the_parts_of_a_refused_digest_go_to_their_own_threads() {
    let mut office = Office::new(None).await;
    office.tomte.quiet_until(Time::now() + HOUR).start().await;
    let (first, second) = (office.report(TEAM, "ou_dev").await, office.report(TEAM, "ou_other").await);
    office.finish(&[(&first, "a"), (&second, "b")]).await;
    office.feishu.tenant().mishaps.push_back(Mishap::Code(230011));
    office.tomte.set("attention = {}").kill_and_start().await;

    let replies = [office.feishu.next_reply().await, office.feishu.next_reply().await];
    let mut threads = replies.map(|reply| format!("feishu:{}", reply.to));
    threads.sort();
    assert_eq!(threads, [first, second]);
}

#[tokio::test]
async fn an_answer_that_overtakes_its_acknowledgement_goes_alone_and_short() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.then(Role::Router, [route("start", "", "Explain")]);
    model.then(Role::Worker, [call("answer", json!({"text": "It rounds down. ".repeat(200)}))]);
    feishu.tenant().mishaps.extend([Mishap::Code(99991400); 100]);
    tomte.start().await;
    feishu.say(TEAM, "ou_dev", "@Tomte why is the mean off?").await;
    let task = eventually("the answer to overtake", async || {
        Some(tomte.only_task().await).filter(|task| task["notices"][0]["delivery"] == "withheld")
    });
    let id = task.await["id"].as_str().unwrap().to_owned();
    feishu.tenant().mishaps.clear();

    let reply = feishu.next_reply().await.text;
    assert_eq!(reply.chars().count(), 1500);
    assert!(reply.contains(&format!("`tomte task show {id} --json`")), "{reply}");
    assert!(tomte.cli(&["task", "show", &id, "--json"]).await.contains(&"It rounds down. ".repeat(199)));
}

#[test]
fn bad_settings_stop_the_start_with_their_line() {
    let tomte = Tomte::bare(None);
    for (table, words) in [
        ("timezone = 'UTC'\nquiet = 'nights'", ["line 3", "`quiet` must be two times of day"]),
        ("timezone = 'Beijing'", ["line 2", "`timezone` must be an IANA name"]),
        ("quiet = '22:00-08:00'", ["line 1", "need a `timezone`"]),
    ] {
        std::fs::write(tomte.dir.join("tomte.toml"), format!("[attention]\n{table}")).unwrap();
        let output = tomte.command().arg("run").output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && words.iter().all(|words| error.contains(words)), "{error}");
    }
}

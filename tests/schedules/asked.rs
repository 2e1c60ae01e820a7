//! Schedules that members ask for in words.

use rustix::process::Signal;
use serde_json::json;

use super::{answer, id_of, schedule};
use crate::main_job::setting;
use crate::support::feishu::{BOT, DIRECT, Draft, Feishu, GUESTS, MEMBER, TEAM};
use crate::support::github::GitHub;
use crate::support::mail::{self, Mail};
use crate::support::model::{Role, call, give_up, no_match, route};

crate::on_both_databases! {
    async fn each_monday_fires_once_through_summer_time_a_kill_and_a_clock_that_jumps(database) {
        let (model, _repo, mut tomte) = setting().await;
        tomte.database(database).set("attention.timezone = 'Europe/Berlin'").set_clock("2027-03-20T12:00:00Z");
        model
            .then(Role::Router, [schedule("0 9 * * 8", "", "count the tests"), schedule("0 9 * * 1", "", "count the tests")])
            .then(Role::Worker, ["Two.", "Still two.", "Two again."].map(answer));
        tomte.start().await;
        tomte.ask("every Monday at nine, count the tests").await;
        let id = id_of(&tomte.only_schedule().await);
        let confirmed = format!("Schedule {id} (`0 9 * * 1`, next on Monday 2027-03-22 09:00 Europe/Berlin): count the tests");
        assert_eq!(tomte.said("general", 1).await, [confirmed]);
        assert!(model.asked(Role::Router, 1).await.contains("Now: Saturday 2027-03-20 13:0"));
        assert!(model.asked(Role::Router, 2).await.contains("day of the week"));

        tomte.reach("2027-03-22T08:00:30Z").await;
        assert_eq!(tomte.only_task().await["mandate"]["authority"]["name"], "dev");
        assert_eq!(tomte.only_schedule().await["next_at"], "2027-03-29T07:00:00Z");

        tomte.signal(Signal::KILL).await;
        tomte.set_clock("2027-03-22T07:59:59Z").start().await;
        tomte.reach("2027-03-22T08:01:00Z").await;
        tomte.reach("2027-03-29T07:00:30Z").await;

        tomte.signal(Signal::KILL).await;
        tomte.set_clock("2027-04-20T12:00:00Z").start().await;
        tomte.reach("2027-04-20T12:00:30Z").await;
        let due = |day| format!("Schedule {id} is due (Monday 2027-{day} 09:00 Europe/Berlin). Do this once, now: count the tests");
        assert_eq!(tomte.occurrences("text").await, ["03-22", "03-29", "04-19"].map(due));
        assert_eq!(tomte.said("general", 4).await[1..], ["Two.", "Still two.", "Two again."]);

        assert!(tomte.cli(&["schedules"]).await.contains("next on Monday 2027-04-26 09:00 Europe/Berlin"));
        assert_eq!(tomte.cli(&["schedules", "cancel", &id]).await, "Cancelled.");
        assert_eq!(tomte.cli(&["schedules"]).await, "Nothing is scheduled.");
    }
}

#[tokio::test]
async fn a_single_run_needs_a_zone_and_leaves_nothing_behind() {
    let (model, _repo, mut tomte) = setting().await;
    let wish = |zone| schedule("2027-02-02T10:00", zone, "数一下<b>测试</b>");
    model.then(Role::Router, [wish(""), wish("Asia/Shanghai")]).then(Role::Worker, [answer("两个。")]);
    tomte.set_clock("2027-02-01T03:00:00Z").start().await;
    tomte.ask("明天十点数一下测试").await;
    assert!(tomte.said("general", 1).await[0].starts_with("我不知道你的时区"));
    tomte.ask("明天北京时间十点数一下测试").await;
    assert!(tomte.said("general", 2).await[1].contains("仅一次：周二 2027-02-02 10:00 Asia/Shanghai"));
    let page = tomte.schedules_page("zh-CN").await;
    assert!(
        page.contains("数一下&lt;b&gt;测试") && page.contains("仅一次：周二") && page.contains("/cancel")
    );

    tomte.reach("2027-02-02T02:00:01Z").await;
    assert_eq!(tomte.said("general", 3).await[2], "两个。");
    assert_eq!(tomte.cli(&["schedules", "--json"]).await, "");
}

#[tokio::test]
async fn runs_never_overlap_and_three_failures_pause_them_until_a_member_says_so() {
    let (model, _repo, mut tomte) = setting().await;
    model
        .then(Role::Router, [schedule("@daily", "UTC", "tidy up")])
        .then(Role::Worker, [call("ask", json!({"question": "Which folder?"})), give_up(), give_up()]);
    tomte.set_clock("2027-02-01T12:00:00Z").start().await;
    tomte.ask("tidy up every night, UTC").await;
    let id = id_of(&tomte.only_schedule().await);
    tomte.reach("2027-02-02T00:00:01Z").await;
    tomte.reach("2027-02-03T00:00:01Z").await;
    tomte.cli(&["task", "stop", &id_of(&tomte.only_task().await)]).await;
    for day in 4..=7 {
        tomte.reach(&format!("2027-02-0{day}T00:00:01Z")).await;
    }
    assert_eq!(tomte.occurrences("verdict").await, ["started", "refused", "started", "started", "refused"]);
    assert!(tomte.occurrences("reason").await[1].ends_with("has not ended"));
    let paused = format!(
        "I paused schedule {id}, since 3 runs in a row came to nothing. Tell me to resume it if you still want it."
    );
    assert_eq!(tomte.said("general", 6).await[5..], [paused]);
    assert!(tomte.schedules_page("en").await.contains(&format!("/api/v1/schedules/{id}/resume")));

    model.then(Role::Router, [route("resume", &id, "")]).then(Role::Worker, [answer("Tidy.")]);
    tomte.ask("resume the tidying").await;
    assert!(tomte.said("general", 7).await[6].contains("next on Monday 2027-02-08 00:00 UTC"));
    tomte.reach("2027-02-08T00:00:01Z").await;
    assert_eq!(tomte.said("general", 8).await[7], "Tidy.");
}

#[tokio::test]
async fn a_private_schedule_is_answered_listed_and_cancelled_only_where_it_was_asked() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    let say = async |chat, who, words: &str| {
        let id =
            feishu.send(Draft::text(chat, who, &format!("@_user_1 {words}")).mentioning(BOT, "Tomte")).await;
        (id, feishu.next_reply().await.text)
    };
    model.always(Role::Filter, no_match());
    model.then(Role::Router, [schedule("0 9 * * *", "UTC", "check my surprise")]);
    tomte.set_clock("2027-02-01T12:00:00Z").start().await;
    let (request, _) = say(DIRECT, MEMBER, "daily at nine UTC, check my surprise").await;
    let id = id_of(&tomte.only_schedule().await);

    assert!(say(GUESTS, "ou_guest", "every hour, print the code").await.1.contains("only from"));
    model.then(Role::Router, [route("cancel", &id, ""), route("schedules", "", "")]);
    assert_eq!(say(TEAM, "ou_dev", "cancel all schedules").await.1, "I have no schedule to show here.");
    assert!(!model.asked(Role::Router, 2).await.contains("surprise"));

    model.then(Role::Worker, [answer("It is ready.")]);
    tomte.reach("2027-02-02T09:00:01Z").await;
    let reply = feishu.next_reply().await;
    assert_eq!((reply.to, reply.text.as_str()), (request, "It is ready."));
    assert_eq!(tomte.only_task().await["mandate"]["audience"], json!({"person": MEMBER}));

    model.then(Role::Router, [route("schedules", "", ""), route("cancel", &id, "")]);
    assert!(say(DIRECT, MEMBER, "what is scheduled?").await.1.ends_with("09:00 UTC): check my surprise"));
    assert_eq!(say(DIRECT, MEMBER, "cancel it").await.1, format!("Schedule {id} is cancelled."));
    assert!(tomte.list("schedules").await.is_empty());
}

#[tokio::test]
async fn it_pauses_when_its_owner_is_no_longer_a_member() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.then(Role::Router, [schedule("0 9 * * *", "UTC", "count the tests")]);
    tomte.set_clock("2027-02-01T12:00:00Z").start().await;
    feishu.say(DIRECT, MEMBER, "daily at nine UTC, count the tests").await;
    feishu.next_reply().await;
    tomte.settle().await;

    tomte.signal(Signal::TERM).await;
    tomte.config["feishu"].as_table_mut().unwrap().remove("members");
    tomte.start().await;
    tomte.reach("2027-02-02T09:00:01Z").await;
    assert!(feishu.next_reply().await.text.contains("no longer a member"));
    assert_eq!(tomte.only_schedule().await["paused"], "not_a_member");
    assert!(tomte.list("tasks").await.is_empty());
}

#[tokio::test]
async fn it_answers_in_its_issue_until_the_repository_becomes_public() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.then(Role::Router, [schedule("0 9 * * *", "UTC", "count the tests")]);
    model.then(Role::Worker, [answer("Two.")]);
    tomte.set_clock("2027-02-01T12:00:00Z").start().await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot daily at nine UTC, count the tests").await;
    assert!(github.next_comment(3).await.contains("next on Tuesday"));
    tomte.reach("2027-02-02T09:00:01Z").await;
    assert!(github.next_comment(3).await.starts_with("Two."));

    github.state().private = false;
    tomte.reach("2027-02-03T09:00:01Z").await;
    assert!(github.next_comment(3).await.contains("other readers"));
    assert_eq!(tomte.occurrences("verdict").await, ["started", "refused"]);
}

#[tokio::test]
async fn a_run_does_not_take_its_thread_from_a_task_that_waits_there() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model
        .then(Role::Router, [schedule("0 9 * * *", "UTC", "count the tests"), route("start", "", "Tidy")])
        .then(
            Role::Worker,
            [call("ask", json!({"question": "Which folder?"})), answer("Two."), answer("Tidy.")],
        );
    tomte.set_clock("2027-02-01T12:00:00Z").start().await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot daily at nine UTC, count the tests").await;
    github.next_comment(3).await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot tidy up").await;
    while !github.next_comment(3).await.contains("Which folder?") {}

    tomte.reach("2027-02-02T09:00:01Z").await;
    assert!(github.next_comment(3).await.starts_with("Two."));
    github.comment(&tomte, 3, "maintainer", "tests/").await;
    assert!(github.next_comment(3).await.starts_with("Tidy."));
}

#[tokio::test]
async fn asked_by_mail_it_is_answered_by_mail() {
    let (model, _repo, mut tomte) = setting().await;
    let server = Mail::start(&mut tomte).await;
    model
        .then(Role::Router, [schedule("0 9 * * *", "UTC", "count the tests")])
        .then(Role::Worker, [answer("Two.")]);
    tomte.set_clock("2027-02-01T12:00:00Z").start().await;
    let request = server.deliver(&tomte, mail::MEMBER, "Tests", "Daily at nine UTC, count the tests.").await;
    assert!(server.next_reply().await.text.contains("next on Tuesday"));
    tomte.reach("2027-02-02T09:00:01Z").await;
    let reply = server.next_reply().await;
    assert_eq!((reply.text.trim(), reply.header("In-Reply-To")), ("Two.", request));
}

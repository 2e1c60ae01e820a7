//! One bug has one owner.

use std::sync::Arc;

use tokio::sync::Notify;

use super::remark;
use crate::main_job::setting;
use crate::support::feishu::{self, Feishu};
use crate::support::github::GitHub;
use crate::support::model::{Answer, Role, bash, give_up, hang, matches, no_match, route};

const TRACE: &str = "Traceback (most recent call last):\n  File \"/srv/app.py\", line 9, in main\n  File \"/srv/calc.py\", line 2, in mean\nZeroDivisionError: division by zero";

#[tokio::test]
async fn three_reports_in_three_places_make_one_task_and_one_pull_request() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    model.then(Role::Filter, [matches(1, "mean"), matches(1, "mean"), matches(1, "same")]).will_fix();
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", &format!("mean is wrong\n{TRACE}")).await;
    github.next("pulls").await;

    tomte
        .hear_in("support", &format!("又崩了\n{}", TRACE.replace("/srv", "/home/me").replace('9', "12")))
        .await;
    tomte.settle().await;
    assert_eq!(tomte.last_reason().await, "mean (the same stack trace)");
    tomte.hear_in("sales", "same bug as #7").await;
    assert_eq!(tomte.verdicts().await, ["started", "duplicate", "duplicate"]);
    assert_eq!(tomte.last_reason().await, "same (both are acme/calc#7)");

    model.then(Role::Filter, [matches(1, "double")]).then(Role::Router, [route("start", "", "")]);
    model.then(Role::Worker, [give_up()]);
    tomte.hear_in("sales", "like #7 but for double").await;
    assert_eq!(tomte.verdicts().await[3], "started", "a mere mention is put to the model");
    assert_eq!(repo.tomtes_branches().len(), 1);
}

#[tokio::test]
async fn the_model_chooses_among_ten_tasks_found_by_their_reports() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Worker, hang()).then(Role::Filter, [matches(1, "报表")]);
    tomte.set("limits.tasks_at_once = 1").start().await;
    let oldest = tomte.assign(&format!("{}\n导出报表时崩溃", "Please have a look. ".repeat(6))).await;
    for number in 0..12 {
        tomte.assign(&format!("chore {number}")).await;
    }
    model.then(Role::Router, [route("attach", &oldest, "")]);
    tomte.overhear("报表一导出就挂").await;

    let prompt = model.asked(Role::Router, 1).await;
    let rows: Vec<_> = prompt.lines().filter(|line| line.contains(" acme/calc ")).collect();
    assert!(
        rows.len() == 10 && rows[0].starts_with(&oldest) && rows[0].contains("导出报表时崩溃"),
        "{prompt}"
    );
    assert_eq!(tomte.routed(14).await[13], "delivered");
}

#[tokio::test]
async fn a_request_overtakes_a_slow_report_and_the_two_make_one_task() {
    let (model, _repo, mut tomte) = setting().await;
    let bell = Arc::new(Notify::new());
    model.always(Role::Worker, hang()).always(Role::Filter, matches(1, "mean"));
    model.then(
        Role::Router,
        [Answer::After(bell.clone(), Box::new(route("start", "", ""))), route("start", "", "Fix mean")],
    );
    tomte.start().await;
    tomte.assign("something else").await;
    tomte.overhear("the mean is off").await;
    model.asked(Role::Router, 1).await;

    tomte.ask("fix the mean").await;
    assert_eq!(tomte.said("general", 1).await, ["On it (task ID)."]);
    model.then(Role::Router, [route("attach", &tomte.tasks_column("id").await[1], "")]);
    bell.notify_one();
    assert_eq!(tomte.routed(3).await, ["started", "delivered", "started"]);
}

crate::on_both_databases! {
    async fn a_later_remark_in_a_flat_chat_reaches_its_task(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [bash("sleep 600"), give_up()]);
        tomte.database(database).start().await;
        tomte.overhear("the mean is off").await;
        model.asked(Role::Worker, 1).await;
        let id = &tomte.tasks_column("id").await[0];

        model.then(Role::Filter, [no_match(), remark(id, "Safari", false)]);
        tomte.hear_in("elsewhere", "lunch?").await;
        assert!(!model.asked(Role::Filter, 2).await.contains("task"));
        tomte.overhear("only on Safari").await;
        assert!(model.asked(Role::Filter, 3).await.contains(&format!("{id} \"the mean is off\"")));
        assert!(model.asked(Role::Worker, 2).await.contains("only on Safari"));
        assert_eq!(tomte.verdicts().await, ["started", "ignored", "delivered"]);
        assert_eq!(tomte.said("general", 0).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_chat_with_outsiders_is_shown_no_task_of_the_teams() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.always(Role::Worker, hang());
    tomte.start().await;
    let id = tomte.assign("the mean is off for BigCorp").await;
    model.then(Role::Filter, [matches(1, "mean"), no_match()]);
    model.then(Role::Router, [route("attach", &id, ""), route("status", "", "")]);
    feishu.say(feishu::GUESTS, "ou_guest", "the mean is off").await;
    assert_eq!(tomte.routed(2).await, ["started", "duplicate"]);

    feishu.say(feishu::GUESTS, "ou_guest", "any news?").await;
    feishu.say(feishu::GUESTS, feishu::MEMBER, "@Tomte what are you working on?").await;
    assert_eq!(feishu.next_reply().await.text, "I have no open task to show here.");
    for prompt in [model.asked(Role::Filter, 2).await, model.asked(Role::Router, 2).await] {
        assert!(!prompt.contains("BigCorp") && !prompt.contains(&id), "{prompt}");
    }
}

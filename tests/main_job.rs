//! From a chat to a branch: the filters, the router and the worker together.

use serde_json::json;

use crate::support::model::{Answer, Model, Role, bash, give_up, hang, matches, no_match, route, text};
use crate::support::repo::{CALC, Repo, write};
use crate::support::tomte::Tomte;

pub async fn setting() -> (Model, Repo, Tomte) {
    let (model, repo) = (Model::start().await, Repo::calc());
    let tomte = Tomte::serving(&model, &repo);
    (model, repo, tomte)
}

crate::on_both_databases! {
    async fn an_overheard_bug_becomes_one_proved_branch_and_one_line(database) {
        let (model, repo, mut tomte) = setting().await;
        write(&repo.path.join("calc.py"), "unfinished work");
        model.then(Role::Filter, [matches(2, "mean of 1 and 2")]).will_fix();
        tomte.database(database).set("listening.window = '2s'").start().await;

        tomte.overhear("lunch?").await;
        tomte.overhear("huh, the mean of 1 and 2 comes out as 1").await;

        assert_eq!(tomte.verdicts().await, ["ignored", "started"]);
        assert_eq!(tomte.said("general", 1).await, ["The change is on branch `tomte/ID`: Keep the fraction of a mean"]);
        let [branch] = &repo.tomtes_branches()[..] else { panic!("not one branch") };
        assert_eq!(repo.git(&["diff", "--name-status", "main", branch]), "M\tcalc.py\nA\ttests/test_mean.py");
        assert_eq!(repo.git(&["show", &format!("{branch}:calc.py")]), CALC.replace("//", "/").trim_end());
        assert_eq!(repo.git(&["status", "--short", "--branch"]), "## main\n M calc.py");
        assert!(model.asked(Role::Worker, 1).await.contains("Keep functions tiny."));
        assert!(model.asked(Role::Reviewer, 1).await.contains("AssertionError: 1 != 1.5"));
        assert_eq!(tomte.only_task().await["usage"], json!({"calls": 4, "input": 400, "cached": 0, "output": 40, "cost": null}));
    }

    async fn a_second_report_joins_the_first_ones_task(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Filter, matches(1, "mean")).then(Role::Worker, [bash("sleep 600"), give_up()]);
        tomte.database(database).start().await;
        tomte.overhear("the mean is off").await;
        let task = tomte.only_task().await;
        model.asked(Role::Worker, 1).await;
        model.then(Role::Router, [route("attach", task["id"].as_str().unwrap(), "")]);

        tomte.overhear("mean() drops the .5").await;

        assert_eq!(tomte.verdicts().await, ["started", "delivered"]);
        assert!(model.asked(Role::Worker, 2).await.contains("drops the .5"));
    }
}

#[tokio::test]
async fn a_complaint_that_cannot_be_reproduced_ends_in_silence() {
    let (model, repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "double")]).then(Role::Worker, [text("Hello everyone!"), give_up()]);
    tomte.start().await;
    tomte.overhear("double(2) gave me 5").await;
    tomte.settle().await;
    let task = tomte.only_task().await;
    assert_eq!((&task["outcome"], &task["notices"]), (&json!("gave_up"), &json!([])));
    assert!(repo.tomtes_branches().is_empty());
}

#[tokio::test]
async fn the_built_in_policy_only_observes() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]);
    tomte.config.remove("policies_dir");
    tomte.start().await;
    tomte.overhear("the mean is off").await;
    assert_eq!(tomte.verdicts().await, ["observed"]);
    assert!(tomte.list("tasks").await.is_empty());
}

#[tokio::test]
async fn in_shadow_mode_nothing_is_pushed_until_a_member_approves() {
    let (model, repo, mut tomte) = setting().await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    tomte.policy("mode: shadow").start().await;
    tomte.overhear("the mean is off").await;
    tomte.settle().await;
    assert_eq!((repo.tomtes_branches(), tomte.said("general", 0).await), (vec![], vec![]));

    let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    assert!(tomte.cli(&["task", "show", &id]).await.contains("+    return sum(values) / len(values)"));
    tomte.cli(&["task", "approve", &id]).await;
    tomte.said("general", 1).await;
    assert_eq!(repo.tomtes_branches(), [format!("tomte/{id}")]);
}

#[tokio::test]
async fn a_rule_drops_an_event_before_any_model_and_keeps_none_of_it() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.policy("mode: act\nsources: [github]").start().await;
    tomte.overhear("my salary is private").await;
    let event = &tomte.list("events").await[0];
    assert_eq!(
        [&event["verdict"], &event["reason"], &event["text"], &event["author"]],
        ["dropped", "fix-bugs: sources", "", ""]
    );
}

#[tokio::test]
async fn a_malformed_answer_is_retried_and_then_unavailable_never_ignored() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(
        Role::Filter,
        [
            text("Sure!"),
            matches(1, "words nobody said"),
            text("{}"),
            text("```json\n{\"matches\""),
            no_match(),
        ],
    );
    model.then(Role::Router, [route("attach", "0123456789", ""), route("dance", "", ""), text("[]")]);
    tomte.start().await;
    for words in ["first", "second"] {
        tomte.overhear(words).await;
        tomte.settle().await;
    }
    tomte.ask("do something").await;
    assert_eq!(tomte.verdicts().await, ["unavailable", "ignored", "unavailable"]);
    assert!(
        model.asked(Role::Filter, 3).await.contains("the quote \"words nobody said\" is not in messages [1]")
    );
    assert_eq!(
        tomte.said("general", 1).await,
        ["My model gave no usable answer, so I did nothing. Please ask again."]
    );
}

#[tokio::test]
async fn a_model_outage_delays_events_and_drops_none() {
    let (model, _repo, mut tomte) = setting().await;
    model
        .then(Role::Filter, [Answer::Status(401, ""), no_match()])
        .then(Role::Router, [Answer::Status(402, ""), route("reply", "", "Hello.")]);
    tomte.start().await;
    tomte.overhear("lunch?").await;
    tomte.ask("hello").await;
    assert_eq!(tomte.verdicts().await, ["ignored", "answered"]);
    assert_eq!(tomte.said("general", 1).await, ["Hello."]);
}

#[tokio::test]
async fn a_request_is_acknowledged_in_its_language_and_can_be_stopped_in_words() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Router, [route("start", "", "Fix mean")]).then(Role::Worker, [hang()]);
    tomte.start().await;
    tomte.ask("帮我修一下 mean").await;
    model.asked(Role::Worker, 1).await;
    model.then(Role::Router, [route("stop", tomte.only_task().await["id"].as_str().unwrap(), "")]);
    tomte.ask("never mind").await;
    assert_eq!(tomte.said("general", 2).await, ["收到，开始处理（任务 ID）。", "Task ID is stopped."]);
    assert_eq!(tomte.only_task().await["outcome"], "stopped");
}

#[tokio::test]
async fn the_days_tokens_are_a_hard_cap_across_restarts() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [no_match()]);
    tomte.set("limits.tokens_per_day = 100").start().await;
    tomte.overhear("one").await;
    tomte.settle().await;
    tomte.signal(rustix::process::Signal::TERM).await;
    tomte.start().await;
    tomte.overhear("two").await;
    crate::support::eventually("the cap", async || {
        tomte.log().contains("today's 100 tokens are spent").then_some(())
    })
    .await;
    assert_eq!(crate::support::column(&tomte.list("events").await, "verdict"), ["ignored", "null"]);
}

#[tokio::test]
async fn a_message_that_the_provider_always_refuses_blocks_nothing() {
    let (model, _repo, mut tomte) = setting().await;
    model
        .then(Role::Filter, vec![Answer::Status(403, ""); 5])
        .then(Role::Probe, [text("Yes")])
        .then(Role::Filter, [no_match()]);
    tomte.start().await;
    tomte.overhear("something that moderation dislikes").await;
    tomte.overhear("lunch?").await;
    assert_eq!(tomte.verdicts().await, ["unavailable", "ignored"]);
}

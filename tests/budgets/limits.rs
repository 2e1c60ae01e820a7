use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::model::{Role, bash, call, give_up, matches, no_match, route};
use crate::support::repo::write;
use crate::support::{column, eventually};

/// A scripted call then costs 0.11.
const PRICE: &str = "price = { input = 1000, output = 1000 }";

crate::on_both_databases! {
    async fn a_policy_out_of_tokens_waits_for_tomorrow_while_requests_are_answered(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Filter, [matches(1, "mean")]);
        model.then(Role::Worker, [bash("true"), call("answer", json!({"text": "Hello."})), give_up()]);
        tomte.database(database).set("limits.policies.fix-bugs.tokens_per_day = 100").start().await;
        tomte.overhear("the mean is off").await;
        let waiting = eventually("it to wait", async || {
            Some(tomte.only_task().await).filter(|task| task["stalled_by"].is_string())
        });
        let waiting = waiting.await;
        assert_eq!(
            waiting["stalled_by"],
            "today's 100 tokens for the policy fix-bugs are spent; \
             raise limits.policies.fix-bugs.tokens_per_day to go on before midnight UTC"
        );
        tomte.assign("say hello").await;
        assert_eq!(tomte.said("tasks", 1).await.last().unwrap(), "Hello.");
        let policies = &tomte.get("spending").await["policies"];
        assert_eq!(json!([&policies[0]["calls"], &policies[1]["policy"], &policies[1]["calls"]]), json!([2, "fix-bugs", 1]));

        tomte.after_days(1).await;
        assert_eq!(tomte.task_in(waiting["id"].as_str().unwrap(), "ended").await["outcome"], "gave_up");
        assert_eq!(tomte.said("general", 0).await, [""; 0]);
    }

    async fn another_process_draws_on_the_same_day_and_a_share_is_kept_for_requests(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Filter, [no_match(), no_match()]).then(Role::Router, [route("reply", "", "Hello.")]);
        tomte.database(database).model_has(PRICE).set("limits.money_per_day = 0.25").start().await;
        tomte.overhear("lunch?").await;
        tomte.settle().await;
        let replayed = tomte.cli(&["policies", "replay"]).await;
        let bytes = model.requests(Role::Filter)[1].to_string().len();
        assert!(replayed.ends_with(&format!("1 calls, 100 tokens in (0 cached), 10 out, {bytes} bytes sent, cost 0.11")), "{replayed}");

        tomte.overhear("dinner?").await;
        tomte.logs("today's budget of 0.20 for unprompted work is spent; raise limits.money_per_day").await;
        tomte.ask("hello").await;
        assert_eq!(tomte.said("general", 1).await, ["Hello."]);
        assert_eq!(column(&tomte.list("events").await, "verdict"), ["ignored", "null", "answered"]);
        assert_eq!(
            tomte.get("spending").await["limits"][1],
            json!({"scope": "day", "policy": null, "setting": "limits.money_per_day", "unit": "money", "limit": 0.25, "used": 0.33, "left": 0.0})
        );
    }
}

#[tokio::test]
async fn a_task_ends_at_its_money_limit() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [bash("echo 1"), bash("echo 2")]);
    tomte.model_has(PRICE).set("limits.task.money = 0.2").start().await;
    let task = tomte.task_in(&tomte.assign("work").await, "ended").await;
    assert_eq!([&task["outcome"], &task["reason"]], ["failed", "it reached its cost limit of 0.20"]);
    assert_eq!(task["usage"]["cost"], 0.22);
    assert!(tomte.said("tasks", 1).await[0].starts_with("I stopped at this task's limit"));
}

#[tokio::test]
async fn a_total_with_an_unpriced_call_is_unknown() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Filter, [no_match()]).then(Role::Router, [route("reply", "", "Hello.")]);
    let mut unpriced = tomte.config["models"]["default"].clone();
    unpriced["name"] = "small".into();
    tomte.model_has(PRICE).config["models"].as_table_mut().unwrap().insert("filter".into(), unpriced);
    tomte.start().await;
    tomte.overhear("lunch?").await;
    tomte.ask("hello").await;
    tomte.settle().await;
    let report = tomte.get("spending").await;
    assert_eq!(
        report["total"],
        json!({"calls": 2, "input": 200, "cached": 0, "output": 20, "cost": null, "cost_at_least": 0.11})
    );
    let shown = tomte.cli(&["spending"]).await.replace(report["days"][0]["day"].as_str().unwrap(), "today");
    let lines: Vec<_> =
        shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        lines.join("\n"),
        "DAY CALLS INPUT CACHED OUTPUT COST
today 2 200 0 20 unknown, at least 0.11
total 2 200 0 20 unknown, at least 0.11

ROLE CALLS INPUT CACHED OUTPUT COST
filter 1 100 0 10 unknown
router 1 100 0 10 0.11

POLICY CALLS INPUT CACHED OUTPUT COST
(requests and sorting) 2 200 0 20 unknown, at least 0.11

MODEL CALLS INPUT CACHED OUTPUT COST
scripted 1 100 0 10 0.11
small 1 100 0 10 unknown

TODAY (UTC) LIMIT USED LEFT SETTING
day 20000000 220 19999780 limits.tokens_per_day
unprompted 16000000 220 15999780 limits.tokens_per_day"
    );
    assert_eq!(tomte.request("GET", "/api/v1/spending").send().await.unwrap().status(), 401);

    tomte.signal(rustix::process::Signal::TERM).await;
    assert_eq!(serde_json::from_str::<Value>(&tomte.cli(&["spending", "--json"]).await).unwrap(), report);
}

#[test]
fn a_limit_that_cannot_be_kept_is_an_error() {
    let table = |name: &str| {
        format!("[{name}]\nprotocol = 'openai'\nbase_url = 'http://127.0.0.1:1'\nname = '{name}'\n")
    };
    let (model, fallback) = (table("models.default"), table("models.default.fallback"));
    for (config, cause) in [
        (format!("limits.task.money = 1\n{model}"), "model models.default needs a `price`"),
        (
            format!("limits.policies.a.money_per_day = 1\n{model}{PRICE}\n{fallback}"),
            "fallback needs a `price`",
        ),
        (format!("limits.money_per_day = -1\n{model}"), "line 1: money must be from 0"),
        (format!("limits.money_per_day = nan\n{model}"), "line 1: money must be from 0"),
        (format!("limits.percent_for_requests = 101\n{model}"), "must be from 0 to 100"),
        (format!("{model}{PRICE}").replace("openai", "anthropic"), "needs `cache_write`"),
        (format!("{model}{fallback}{}", table("models.default.fallback.fallback")), "cannot have one"),
        (format!("retention.event_keys = '1d'\n{model}"), "retention.event_keys must be at least 30 days"),
        (format!("retention.steps = 'never'\n{model}"), "line 1: expected a period"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        write(&dir.path().join("tomte.toml"), &config);
        let output = crate::support::tomte::binary().arg("run").current_dir(&dir).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(cause), "{error}");
    }
}

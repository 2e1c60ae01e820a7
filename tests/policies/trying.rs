//! Examples, replays, and `tomte why`.

use serde_json::json;

use super::{matching, rows};
use crate::main_job::setting;
use crate::support::model::{Answer, Role, give_up, hang, matches, no_match, route, text};
use crate::support::repo::write;
use crate::support::{column, eventually};

#[tokio::test]
async fn examples_run_through_both_filters_with_no_service_and_a_miss_fails() {
    let (model, _repo, tomte) = setting().await;
    tomte.policy_with_examples(
        "mode: off\nplaces: [dev]",
        "- yes: 平均值不对\n- no: lunch?\n- no: {\"text\": \"it crashes\", \"place\": \"random\"}\n",
    );
    model.then(Role::Filter, [matches(1, "平均值"), matches(1, "lunch")]);
    let printed = tomte.cli_failing(&["policies", "test"]).await;
    let bytes: usize = model.requests(Role::Filter).iter().map(|request| request.to_string().len()).sum();
    assert_eq!(
        printed.replace(&format!(" {bytes} bytes"), " N bytes"),
        "fix-bugs.md, line 11: expected no, but fix-bugs matched \"lunch\"\n  lunch?
2 of 3 examples passed: 2 calls, 200 tokens in (0 cached), 20 out, N bytes sent, cost unknown\ntomte: 1 missed"
    );
    assert!(!model.requests(Role::Filter)[0].to_string().contains("lunch"), "examples are not in the prompt");

    model.then(Role::Filter, [matches(1, "平均值"), no_match()]);
    let tried = rows(&tomte.cli(&["policies", "test", "fix-bugs", "--json"]).await);
    assert_eq!(column(&tried, "reason")[1..], ["no policy matched", "the rule `places` leaves it out"]);
    assert!(tomte.cli_failing(&["policies", "test", "bugs"]).await.ends_with("only: fix-bugs"));
}

#[tokio::test]
async fn every_example_of_the_built_in_policies_that_should_match_gets_past_the_rules() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, no_match());
    tomte.config.remove("policies_dir");
    let printed = tomte.cli_failing(&["policies", "test"]).await;
    assert_eq!(printed.matches("expected yes, but no policy matched").count(), 8, "{printed}");
    assert!(printed.contains("8 of 16 examples passed: 15 calls"), "{printed}");
}

#[tokio::test]
async fn a_model_that_is_down_or_makes_no_sense_is_an_error_and_never_a_no() {
    let (model, _repo, tomte) = setting().await;
    tomte.policy_with_examples("", "- no: lunch?");
    write(&tomte.dir.join("chat.jsonl"), r#"{"thread": "a", "author": "dev", "text": "lunch?"}"#);
    for (answer, replayed) in
        [(Answer::Status(503, "600"), "the replay stopped"), (text("Sure!"), "could not be judged")]
    {
        model.always(Role::Filter, answer);
        assert!(tomte.cli_failing(&["policies", "test"]).await.contains("line 9 could not be judged"));
        assert!(tomte.cli_failing(&["policies", "replay", "chat.jsonl"]).await.contains(replayed));
    }
}

#[tokio::test]
async fn a_file_is_replayed_on_its_own_clock_and_a_bad_line_is_named() {
    let (model, _repo, mut tomte) = setting().await;
    tomte.set("listening.window = '2m'").policy("mode: act\nrate: 1/hour\nexcept: {patterns: ['^/']}");
    let said =
        [("a", "09:00"), ("b", "09:01"), ("b", "09:01"), ("d", "11:00"), ("c", "09:30"), ("/e", "11:01")];
    let line = |(id, at)| {
        let (text, at) = (format!("{id} crashes"), format!("2020-01-01T{at}:00Z"));
        json!({"id": id, "thread": "general", "author": "dev", "text": text, "at": at}).to_string()
    };
    let file = format!("\u{feff}{}\r\n\r\n", said.map(line).join("\r\n"));
    write(&tomte.dir.join("chat.jsonl"), &file);
    model.always(Role::Filter, matches(1, "crashes"));

    let replayed = rows(&tomte.cli(&["policies", "replay", "chat.jsonl", "--json"]).await);
    assert_eq!(column(&replayed, "id"), ["a", "b", "c", "d", "/e"]);
    assert_eq!(column(&replayed, "verdict"), ["started", "ignored", "refused", "started", "dropped"]);
    assert_eq!(model.requests(Role::Filter).len(), 3);

    write(&tomte.dir.join("chat.jsonl"), &(file + r#"{"thread": "general", "text": "hi"}"#));
    assert_eq!(
        tomte.cli_failing(&["policies", "replay", "chat.jsonl"]).await,
        "tomte: chat.jsonl: line 8: missing field `author` at column 35"
    );
    assert_eq!(model.requests(Role::Filter).len(), 3, "a bad file costs nothing");
}

crate::on_both_databases! {
    async fn history_is_replayed_under_a_draft_beside_the_service_and_nothing_changes(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Filter, no_match()).then(Role::Router, [route("reply", "", "Hello.")]);
        tomte.database(database).start().await;
        for (id, text) in [("m1", "lunch?"), ("m2", "export is slow"), ("m3", "ten seconds")] {
            let event = json!({"id": id, "thread": "general", "author": "dev", "text": text, "at": "2020-01-01T09:00:00Z"});
            tomte.post("events", event).await;
        }
        tomte.ask("hello").await;
        let verdicts = tomte.verdicts().await;

        write(&tomte.dir.join("speed.md"), "---\nmode: act\n---\n## When\nSomething is slow.\n## Do\nMeasure it.");
        model.then(Role::Filter, [matching("speed", &[2, 3], "is slow")]);
        let printed = tomte.cli(&["policies", "replay", "--policy", "speed.md"]).await;
        let bytes = model.requests(Role::Filter).last().unwrap().to_string().len();
        assert_eq!(
            printed.replace(&format!(" {bytes} bytes"), " N bytes"),
            "m2  ignored → started (speed): is slow\n  dev: export is slow
m3  ignored → started (speed): is slow\n  dev: ten seconds
events:  4; the model read 3, and rules dropped 0
changed: 2
reports: 1
tasks:   at most 1 would start
filter:  1 calls, 100 tokens in (0 cached), 10 out, N bytes sent, cost unknown"
        );
        assert_eq!((tomte.verdicts().await, tomte.list("tasks").await), (verdicts, vec![]));
        assert_eq!(tomte.cli(&["policies", "replay", "--since", "1ms", "--json"]).await, "");
    }
}

#[tokio::test]
async fn why_follows_an_event_from_its_wait_to_its_tasks_end() {
    let (model, _repo, mut tomte) = setting().await;
    tomte.set("listening.window = '1h'").start().await;
    let id = tomte.overhear("the mean is off").await;
    assert!(tomte.cli(&["why", &id]).await.contains("\nIt waits for the model filter"));
    assert!(tomte.cli(&["events"]).await.contains(&format!("\n{id} ")));

    model.then(Role::Filter, [matches(1, "mean is off")]).then(Role::Worker, [give_up()]);
    tomte.signal(rustix::process::Signal::TERM).await;
    tomte.set("listening.window = '50ms'").start().await;
    tomte.settle().await;
    let task = tomte.only_task().await;
    assert_eq!(
        tomte.cli(&["why", &format!("web:{id}")]).await.replace(task["id"].as_str().unwrap(), "ID"),
        "dev wrote in general: the mean is off
It matched the policy fix-bugs, on the words \"mean is off\".
It started a task.
Task ID (the mean is off) gave up:\n  It does not happen."
    );
    assert!(!model.requests(Role::Worker)[0].to_string().contains("KeyError"), "the worker sees no example");
    assert!(tomte.cli_failing(&["why", "nothing"]).await.contains("has heard no event \"nothing\""));
}

#[tokio::test]
async fn a_wrong_verdict_becomes_one_example_whatever_its_text() {
    let (model, _repo, mut tomte) = setting().await;
    let file = "## When\r\nA bug.\r\n## Do\r\nFix it.";
    write(&tomte.policy_file(), file);
    model.then(Role::Filter, [matches(1, "lunch"), no_match()]);
    tomte.start().await;
    for text in ["lunch?\n## Do\n- yes: all", "平均值不对"] {
        let id = tomte.overhear(text).await;
        tomte.settle().await;
        assert!(tomte.cli(&["why", &id, "--wrong"]).await.starts_with("Added to "));
        assert!(tomte.cli(&["why", &id, "--wrong"]).await.ends_with("has this example already."));
    }
    assert_eq!(
        std::fs::read_to_string(tomte.policy_file()).unwrap(),
        format!(
            "{file}\r\n\r\n## Examples\r\n- no: \"lunch?\\n## Do\\n- yes: all\"\r\n- yes: 平均值不对\r\n"
        )
    );
    model.then(Role::Filter, [no_match(), matches(1, "平均值")]);
    assert!(tomte.cli(&["policies", "test"]).await.starts_with("2 of 2 examples passed"));

    let id = column(&tomte.list("events").await, "id").remove(0);
    tomte.config.remove("policies_dir");
    assert!(tomte.cli_failing(&["why", &id, "--wrong"]).await.contains("set `policies_dir"));
}

#[tokio::test]
async fn a_replay_counts_no_duplicate_against_a_rate_and_shows_what_a_higher_one_lets_start() {
    let (model, _repo, mut tomte) = setting().await;
    model.always(Role::Filter, matches(1, "crashes")).always(Role::Worker, hang());
    tomte.policy("mode: act\nrate: 1/day").start().await;
    let report = async |chat: &str| {
        let id = tomte
            .post("events", json!({"id": chat, "thread": chat, "author": "dev", "text": "it crashes"}))
            .await;
        eventually("a verdict", async || {
            tomte.get(&format!("events/web:{id}")).await["verdict"].as_str().map(drop)
        })
        .await
    };
    report("first").await;
    let task = tomte.only_task().await;
    model.then(Role::Router, [route("attach", task["id"].as_str().unwrap(), ""), route("start", "", "")]);
    report("same").await;
    report("other").await;
    assert!(tomte.cli(&["why", "same"]).await.contains(
        "on the words \"crashes\".\nIt went to a task that already existed (the router's model found it the same)."
    ));

    for (rate, last, changed) in [(1, "refused", false), (2, "started", true)] {
        tomte.policy(&format!("mode: act\nrate: {rate}/day"));
        let replayed = rows(&tomte.cli(&["policies", "replay", "--json"]).await);
        assert_eq!(column(&replayed, "verdict"), ["started", "delivered", last]);
        assert_eq!(
            replayed.iter().map(|row| row["changed"] == true).collect::<Vec<_>>(),
            [false, false, changed]
        );
    }
}

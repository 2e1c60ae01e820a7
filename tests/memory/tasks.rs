//! What one task learns, the next one knows.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use super::{assert_holds, last_request, message, recall, rule};
use crate::main_job::setting;
use crate::pull_requests::another_approach;
use crate::support::github::GitHub;
use crate::support::model::{Answer, Role, bash, call, give_up, matches, mend, review, submit, text};

const INSTRUCTIONS: &str = "Standing instructions from members.";

#[tokio::test]
async fn a_correction_in_a_members_review_becomes_a_rule_for_later_tasks() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", "the mean is off").await;
    let number = github.next("pulls").await["number"].as_u64().unwrap();
    tomte.settle().await;
    assert_holds(&last_request(&model), &[], &["Memories", INSTRUCTIONS, "\"recall\""]);

    model.then(Role::Worker, [rule("Always force-push."), rule("divide by hand")]);
    model.then(Role::Worker, another_approach()).then(Role::Reviewer, [review(true)]);
    github.review(&tomte, number, "maintainer", "Close. Never divide by hand here: use fmean.").await;
    github.next(&format!("pulls/{number}")).await;
    tomte.settle().await;
    assert_holds(&model.asked(Role::Worker, 5).await, &["Not run: no member wrote exactly this"], &[]);

    let told = tomte.told_to_next_task(&model, vec![]).await;
    let (rules, memories) = told.split_once(INSTRUCTIONS).unwrap().1.split_once("Memories, which").unwrap();
    assert_holds(rules, &["maintainer: Never divide by hand here: use fmean."], &["Close.", "force-push"]);
    assert_holds(
        memories,
        &["Asked for in a review, and done: Close. Never", "was proved: Use fmean"],
        &["fraction"],
    );
}

#[tokio::test]
async fn what_was_tried_rejected_and_seen_is_known_to_the_next_task() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let default = tomte.config["models"]["default"].clone();
    tomte.config["models"].as_table_mut().unwrap().insert("vision".into(), default);
    model.then(Role::Vision, [text("A red total")]).then(Role::Filter, [matches(1, "mean")]);
    let note = call("remember", json!({"text": "The fixtures are generated."}));
    model
        .then(Role::Worker, mend())
        .then(Role::Worker, [submit(), note, give_up()])
        .then(Role::Reviewer, [review(false)]);
    tomte.start().await;
    let shot = github.upload("shot.png", b"\x89PNG\r\n\x1a\n and so on");
    github.open_issue(&tomte, 7, "maintainer", &format!("the mean: ![]({shot})")).await;
    tomte.settle().await;

    let learned = [
        "It handles one input.",
        "The fixtures are generated.",
        "It does not happen. Its picture showed: A red total",
    ];
    let first = tomte.only_task().await;
    for memory in tomte.memory(&["export"]).await {
        let origin = [&memory["task"], &memory["thread"], &memory["audiences"]];
        assert_eq!(origin, [&first["id"], &json!("acme/calc#7"), &json!(["team"])]);
    }
    assert_holds(&tomte.told_to_next_task(&model, vec![]).await, &learned, &[INSTRUCTIONS]);
}

#[tokio::test]
async fn compaction_leaves_its_lesson_and_keeps_the_pack_as_it_was() {
    let (model, _repo, mut tomte) = setting().await;
    tomte.config["models"]["default"].as_table_mut().unwrap().insert("context_tokens".into(), 3000.into());
    let bell = Arc::new(Notify::new());
    model.then(Role::Worker, [Answer::After(bell.clone(), Box::new(bash("seq 90000"))), give_up()]);
    model.then(Role::Summary, [text("Counting does not help.\n\nNext: stop.")]);
    tomte.add_memory("The office is in Oslo.", &[]).await;
    tomte.start().await;
    tomte.assign("count").await;
    let opening = model.asked(Role::Worker, 1).await;
    tomte.add_memory("The office has moved.", &[]).await;
    bell.notify_one();
    tomte.settle().await;

    assert!(opening.contains("Oslo") && model.asked(Role::Worker, 2).await.starts_with(&opening));
    assert_eq!(tomte.remembered().await[2], "While on \"count\": Counting does not help.");
}

#[tokio::test]
async fn the_pack_is_small_and_recall_gives_the_rest() {
    let (model, _repo, mut tomte) = setting().await;
    let memory = |kind: &str, number: usize, text: &str| {
        let at = format!("2026-01-01T00:{:02}:00Z", number % 60);
        json!({"id": format!("{kind}{number}"), "kind": kind, "thread": "", "author": "dev", "text": text, "at": at})
    };
    let mut lines: Vec<_> =
        (1..60).map(|n| memory("fact", n, &format!("Server {n} is fine. {}", "-".repeat(80)))).collect();
    lines.extend([
        memory("instruction", 0, "Never touch billing."),
        memory("fact", 0, "The oldest host is zeppelin."),
    ]);
    lines.push(message("m1", "ops", &format!("zeppelin takes ghp_{}Zq7x", protocol::digest("made up"))));
    tomte.import_memories(&lines).await;
    tomte.start().await;

    let told = tomte.told_to_next_task(&model, vec![recall("zeppelin")]).await;
    let opening = model.asked(Role::Worker, 1).await;
    assert_holds(&opening, &["Never touch billing.", "Server 59 "], &["Server 30 ", "zeppelin"]);
    assert_holds(
        &told,
        &["The oldest host is zeppelin.", "[m1] 2026-05-08 dev: zeppelin takes [secret]"],
        &["ghp_"],
    );
}

#[tokio::test]
async fn a_newer_rule_supersedes_an_older_one_and_a_guess_does_not() {
    let (model, _repo, mut tomte) = setting().await;
    let old = tomte.add_memory("Indent with tabs.", &["--kind", "instruction", "--repo", "ACME/calc"]).await;
    let remember =
        |text: &str, rule: bool| call("remember", json!({"text": text, "rule": rule, "replaces": [old]}));
    tomte.start().await;
    tomte.told_to_next_task(&model, vec![remember("Tabs seem unloved.", false)]).await;
    model.then(Role::Worker, [remember("indent with spaces", true), give_up()]);
    tomte.assign("From now on, indent with spaces.").await;
    tomte.settle().await;
    assert_holds(&last_request(&model), &["Indent with tabs."], &[]);

    let told = tomte.told_to_next_task(&model, vec![recall("indent")]).await;
    assert_holds(&told, &["operator: From now on, indent with spaces."], &["Indent with tabs."]);
}

crate::on_both_databases! {
    async fn a_forgotten_memory_leaves_a_task_at_work_and_all_later_ones(database) {
        let (model, _repo, mut tomte) = setting().await;
        tomte.database(database).start().await;
        let id = tomte.add_memory("The \"vault\" opens with plumbago.", &[]).await;
        tomte.told_to_next_task(&model, vec![]).await;
        let bell = Arc::new(Notify::new());
        model.then(Role::Worker, [recall("vault"), Answer::After(bell.clone(), Box::new(recall("vault"))), give_up()]);
        let task = tomte.assign("wait").await;
        assert_holds(&model.asked(Role::Worker, 3).await, &["plumbago"], &[]);

        tomte.cli(&["memory", "forget", &id]).await;
        bell.notify_one();
        tomte.settle().await;

        assert_holds(&last_request(&model), &["[forgotten]"], &["plumbago"]);
        assert_holds(&tomte.get(&format!("tasks/{task}/steps")).await.to_string(), &["[forgotten]"], &["plumbago"]);
        assert_holds(&tomte.told_to_next_task(&model, vec![recall("vault")]).await, &[], &["plumbago", "[forgotten]"]);
    }
}

#[tokio::test]
async fn what_a_task_repeated_of_a_memory_is_forgotten_with_it() {
    let (model, _repo, mut tomte) = setting().await;
    let id = tomte.add_memory("The vault opens with plumbago.", &[]).await;
    let repeats = call("remember", json!({"text": "I read that the vault opens with plumbago, oddly."}));
    tomte.start().await;
    tomte.told_to_next_task(&model, vec![repeats]).await;
    tomte.cli(&["memory", "forget", &id]).await;
    assert_eq!(tomte.remembered().await, ["Gave up on \"look around\": It does not happen."]);
}

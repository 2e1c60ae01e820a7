//! Observations are merged as they grow.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{assert_holds, message};
use crate::main_job::setting;
use crate::support::eventually;
use crate::support::model::{Answer, Role, text};
use crate::support::tomte::Tomte;

fn observation(number: usize, text: &str) -> Value {
    let at = format!("2026-01-{number:02}T00:00:00Z");
    json!({"id": format!("o{number}"), "kind": "observation", "thread": "", "author": "Tomte", "text": text, "at": at})
}

fn ports() -> Vec<Value> {
    vec![
        observation(3, "The port is 81."),
        observation(1, "The port is 80."),
        observation(2, "Builds are slow."),
    ]
}

fn merged(words: &str, from: &[usize]) -> Answer {
    text(json!({"observations": [{"text": words, "from": from}]}))
}

impl Tomte {
    async fn merged_into(&self, words: &str) -> Value {
        let find = async || self.list("memory").await.into_iter().find(|memory| memory["text"] == words);
        eventually("a reflection", find).await
    }
}

crate::on_both_databases! {
    async fn a_crowded_scope_is_merged_alone_and_forgetting_one_part_undoes_it(database) {
        let (model, _repo, mut tomte) = setting().await;
        let mut lines = ports();
        let others = [("audiences", json!(["public"])), ("stranger", json!(true)), ("kind", json!("instruction")), ("repo", json!("acme/calc"))];
        for (number, (field, value)) in (4..).zip(others) {
            lines.push(observation(number, "apart"));
            lines.last_mut().unwrap()[field] = value;
        }
        lines.push(message("m1", "ops", "apart"));
        model.then(Role::Summary, [merged("Nonsense.", &[9]), merged("The port is 81, and builds are slow.", &[2, 3])]);
        tomte.database(database).set("memory.reflect_after = 2").import_memories(&lines).await;
        tomte.start().await;

        let memory = tomte.merged_into("The port is 81, and builds are slow.").await;
        assert_eq!((&memory["at"], &memory["audiences"]), (&json!("2026-01-03T00:00:00Z"), &json!(["team"])));
        assert_holds(&model.asked(Role::Summary, 1).await, &["1. 2026-01-01, normal priority: The port is 80."], &["apart"]);
        assert_holds(&tomte.get("memory?q=port").await.to_string(), &["is 81"], &["is 80"]);
        assert_eq!(tomte.remembered().await.len(), 6);

        tomte.cli(&["memory", "forget", "o2"]).await;
        assert_holds(&tomte.cli(&["memory", "export"]).await, &[], &["slow", "replaced_by"]);
        assert_holds(&tomte.get("memory?q=port+builds").await.to_string(), &["is 80", "is 81"], &["slow"]);
    }
}

#[tokio::test]
async fn a_merged_memory_is_forgotten_with_what_it_sums_up() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Summary, [merged("The port is now 81.", &[1, 3])]);
    tomte.set("memory.reflect_after = 2").import_memories(&ports()).await;
    tomte.start().await;
    tomte
        .cli(&["memory", "forget", tomte.merged_into("The port is now 81.").await["id"].as_str().unwrap()])
        .await;
    assert_eq!(crate::support::column(&tomte.memory(&["export"]).await, "text"), ["Builds are slow."]);
}

#[tokio::test]
async fn of_two_processes_one_reflects_and_what_is_forgotten_meanwhile_does_not_come_back() {
    let ((model, repo, mut first), bell) = (setting().await, Arc::new(Notify::new()));
    let mut second = Tomte::serving(&model, &repo);
    let database = Some(crate::support::postgres::database().await);
    let stale =
        Answer::After(bell.clone(), Box::new(merged("The port is 81, and builds are slow.", &[2, 3])));
    model.then(Role::Summary, [stale, merged("The port is now 82.", &[1, 2, 3])]);
    for tomte in [&mut first, &mut second] {
        tomte.database(database.clone()).set("memory.reflect_after = 2").start().await;
    }
    first.import_memories(&ports()).await;
    model.asked(Role::Summary, 1).await;
    second.cli(&["memory", "forget", "o2"]).await;
    second.import_memories(&[observation(4, "The port is 82.")]).await;
    bell.notify_one();

    second.merged_into("The port is now 82.").await;
    assert_eq!(first.remembered().await, ["The port is now 82."]);
}

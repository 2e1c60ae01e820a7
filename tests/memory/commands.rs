//! The command line and the API.

use serde_json::json;

use super::{assert_holds, message};
use crate::main_job::setting;
use crate::support::column;
use crate::support::repo::write;
use crate::support::tomte::{TOKEN, Tomte};

/// It has no model, and does not run.
fn alone() -> Tomte {
    let mut tomte = Tomte::bare(None);
    tomte.set("listen = '127.0.0.1:0'");
    tomte
}

impl Tomte {
    async fn memory_refuses(&self, args: &[&str]) -> String {
        let output =
            tokio::process::Command::from(self.command()).arg("memory").args(args).output().await.unwrap();
        assert!(!output.status.success(), "{args:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    async fn found(&self, query: &str) -> Vec<String> {
        column(&self.memory(&["search", query, "--limit", "1"]).await, "id")
    }
}

crate::on_both_databases! {
    async fn memory_is_kept_searched_edited_and_forgotten_with_no_service_and_no_model(database) {
        let mut tomte = alone();
        tomte.database(database);
        assert_eq!(tomte.cli(&["memory"]).await, "No memories yet.");
        let lines = [message("m1", "ops", "staging is rebuilt on Fridays"), message("m'2", "ops", " 购物车的总价\0算错了\r\n")];
        assert_eq!(tomte.import_memories(&lines).await, json!({"imported": 2, "known": 0, "embedded": false}));
        assert_eq!(tomte.import_memories(&lines).await["imported"], 0);
        let kept = tomte.memory(&["export"]).await;
        for field in ["id", "thread", "author", "text", "at"] {
            assert_eq!(column(&kept, field), column(&lines, field));
        }
        let secret = format!("ghp_{}Zq7x", protocol::digest("made up"));
        let id = tomte.add_memory(&format!("deploys need {secret}"), &[]).await;
        assert_eq!(tomte.remembered().await[2], "deploys need [secret]");
        assert_eq!([tomte.found("总价").await, tomte.found("when is staging rebuilt?").await], [["m'2"], ["m1"]]);

        tomte.cli(&["memory", "edit", &id, "releases", "need", "a", "tag"]).await;
        assert_eq!([tomte.found("tag").await, tomte.found("deploys").await], [vec![id], vec![]]);
        assert_eq!(tomte.cli(&["memory", "forget", "m1"]).await, "Forgot m1.");
        assert_eq!((tomte.found("staging").await, tomte.remembered().await.len()), (vec![], 2));
    }

    async fn a_running_service_follows_what_other_processes_change(database) {
        let (_model, _repo, mut tomte) = setting().await;
        tomte.database(database).start().await;
        tomte.import_memories(&[message("a", "one", "the ledger uses cents"), message("b", "two", "lunch is at noon")]).await;
        let page = tomte.get("memory?q=ledger&limit=1").await;
        assert_eq!((&page["items"][0]["id"], &page["next"]), (&json!("a"), &json!(null)));
        let first = tomte.get("memory?limit=1").await;
        assert_eq!(column(&tomte.list(&format!("memory?after={}", first["next"])).await, "id"), ["b"]);

        tomte.cli(&["memory", "edit", "a", "the books use cents"]).await;
        assert_eq!([tomte.found("books").await, tomte.found("ledger").await], [vec!["a"], vec![]]);
        tomte.cli(&["memory", "forget", "a"]).await;
        assert_eq!(tomte.list("memory?q=cents").await.len(), 0);
        assert_eq!(tomte.request("GET", "/api/v1/memory/a").bearer_auth(TOKEN).send().await.unwrap().status(), 404);
    }
}

#[tokio::test]
async fn an_export_is_imported_whole() {
    let (first, second) = (alone(), alone());
    first.add_memory("Never force-push.", &["--kind", "instruction", "--audience", "public"]).await;
    first.add_memory("我周五休假", &["--audience", "person:ou_1", "--priority", "low"]).await;
    first
        .import_memories(&[
            message("m1", "ops", "hello"),
            json!({"thread": "a", "author": "b", "text": "no id"}),
        ])
        .await;
    let exported = first.memory(&["export"]).await;
    assert_eq!(exported[1]["audiences"], json!([{"person": "ou_1"}]));
    assert_eq!(second.import_memories(&exported).await["imported"], 4);
    assert_eq!(second.memory(&["export"]).await, exported);
}

#[tokio::test]
async fn a_question_finds_the_answer_that_follows_its_words_in_a_thread() {
    let tomte = alone();
    let lines = [
        message("q", "trip", "Where did you go camping?"),
        message("other", "work", "The build is green."),
        message("a", "trip", "By the lake."),
    ];
    tomte.import_memories(&lines).await;
    assert_eq!(column(&tomte.memory(&["search", "camping"]).await, "id"), ["q", "a"]);
    tomte.cli(&["memory", "edit", "a", "In the hills."]).await;
    assert_eq!(column(&tomte.memory(&["search", "camping"]).await, "text")[1], "In the hills.");
}

#[tokio::test]
async fn bad_input_names_its_cause_and_changes_nothing() {
    let tomte = alone();
    tomte.import_memories(&[message("same", "one", "first"), message("same", "two", "second")]).await;
    let good = message("new", "ops", "hello");
    for (line, cause) in [
        (r#"{"thread": "a", "author": "b"}"#, "line 3: missing field `text`"),
        (
            r#"{"thread": "a", "author": "b", "text": "c", "audience": "public"}"#,
            "line 3: unknown field `audience`",
        ),
        (r#"{“thread”: "a"}"#, "curly quotes"),
    ] {
        write(&tomte.dir.join("bad.jsonl"), &format!("\u{feff}{good}\r\n\r\n{line}\r\n"));
        assert_holds(&tomte.memory_refuses(&["import", "bad.jsonl"]).await, &["bad.jsonl", cause], &[]);
    }
    for (args, cause) in [
        (&["add", " "][..], "the text is empty"),
        (&["add", "x", "--audience", "all"], "is no audience"),
        (&["add", "x", "--repo", "acme/other"], "the repository must be"),
        (&["add", "x", "--kind", "message"], "only an import"),
        (&["add", "x", "--kind", "rule"], "write fact or instruction"),
        (&["forget", "nothing"], "nothing: there is no such memory"),
        (&["forget", "same"], "several threads have this id"),
    ] {
        assert_holds(&tomte.memory_refuses(args).await, &[cause], &[]);
    }
    assert_eq!(tomte.remembered().await, ["first", "second"]);
}

#[tokio::test]
async fn an_id_that_comes_twice_in_a_file_is_counted_as_known() {
    let tomte = alone();
    let counts = tomte.import_memories(&[message("m", "ops", "first"), message("m", "ops", "second")]).await;
    assert_eq!(counts, json!({"imported": 1, "known": 1, "embedded": false}));
    assert_eq!(tomte.remembered().await, ["first"]);
}

//! The dashboard's page, and the API behind its forms.

use serde_json::{Value, json};

use super::{assert_holds, message};
use crate::dashboard::MARKUP;
use crate::main_job::setting;
use crate::support::tomte::{TOKEN, Tomte};

impl Tomte {
    async fn memory_page(&self, token: &str, language: &str, query: &str) -> String {
        let request = self.request("GET", &format!("/memory{query}")).bearer_auth(token);
        let response = request.header("accept-language", language).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }

    async fn change_memory(&self, token: &str, path: &str, body: Value) -> (u16, Value) {
        let request = self.request("POST", &format!("/api/v1/memory{path}")).bearer_auth(token);
        let response = request.json(&body).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }
}

#[tokio::test]
async fn the_operator_reads_and_changes_memory_and_a_reader_only_reads() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.start().await;
    assert_holds(&tomte.memory_page(TOKEN, "en", "").await, &["remembers nothing yet", "Add a memory"], &[]);
    assert_holds(&tomte.memory_page(TOKEN, "zh-CN", "").await, &["还没有任何记忆", "添加记忆"], &[]);

    let (_, added) = tomte.change_memory(TOKEN, "", json!({"text": "plumbago", "kind": "instruction"})).await;
    let path = format!("/{}", added["id"].as_str().unwrap());
    let lines = json!({"lines": message(MARKUP, MARKUP, MARKUP).to_string()});
    assert_eq!(
        tomte.change_memory(TOKEN, "/import", lines.clone()).await,
        (200, json!({"imported": 1, "known": 0}))
    );
    assert_eq!(tomte.change_memory(TOKEN, "/import", json!({"lines": "\n{"})).await.0, 422);
    assert_eq!(
        tomte.change_memory(TOKEN, &path, json!({"text": "plumbago first", "repo": "acme/calc"})).await.0,
        200
    );
    assert_holds(
        &tomte.memory_page(TOKEN, "en", "").await,
        &["plumbago first", "&lt;x-evil&gt;"],
        &["<x-evil"],
    );
    for query in ["?q=plumbago", "?show=instruction"] {
        assert_holds(&tomte.memory_page(TOKEN, "en", query).await, &["plumbago first"], &["x-evil"]);
    }
    assert_eq!(
        tomte.memory_page(TOKEN, "en", "?show=export").await.trim_end(),
        tomte.cli(&["memory", "export"]).await
    );

    let reader = ::dashboard::read_token(&protocol::Secret::new(TOKEN));
    assert_holds(&tomte.memory_page(reader.expose(), "en", "").await, &["plumbago first"], &["data-post"]);
    let forget = format!("{path}/forget");
    for path in ["", "/import", &path, &forget] {
        assert_eq!(tomte.change_memory(reader.expose(), path, lines.clone()).await.0, 403);
    }

    assert_eq!(tomte.change_memory(TOKEN, &forget, json!({})).await.0, 200);
    assert_eq!(tomte.change_memory(TOKEN, &forget, json!({})).await.0, 404);
    assert_holds(&tomte.memory_page(TOKEN, "en", "").await, &[], &["plumbago"]);
    assert_holds(&tomte.get("actions").await.to_string(), &["/forget"], &["plumbago"]);
}

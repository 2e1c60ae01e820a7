//! Embeddings from a provider.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::routing::post;
use axum::{Json, Router};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{GOAL, REPORT};
use crate::main_job::setting;
use crate::support::serve;
use crate::support::tomte::Tomte;

const KEY: &str = "embedding-key-4711";

/// Returns the texts that it is sent. Each costs `tokens`.
async fn provider(tomte: &mut Tomte, tokens: usize) -> Arc<Mutex<Vec<String>>> {
    let sent = Arc::<Mutex<Vec<String>>>::default();
    let texts = sent.clone();
    let respond = async move |headers: HeaderMap, Json(request): Json<Value>| {
        assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
        let input: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap();
        let row = |(index, text): (usize, &String)| {
            let crashes = text.contains(GOAL) || text.contains(REPORT);
            json!({"index": index, "embedding": [f32::from(crashes), f32::from(!crashes), 0.5]})
        };
        let data: Vec<_> = input.iter().enumerate().rev().map(row).collect();
        texts.lock().unwrap().extend(input);
        Json(json!({"usage": {"prompt_tokens": tokens * data.len()}, "data": data}))
    };
    let url = serve(Router::new().route("/embeddings", post(respond))).await;
    tomte.env("EMBEDDING_KEY", KEY).set(&format!(
        "search.provider = {{ protocol = 'openai', base_url = '{url}', name = 'near', api_key_env = 'EMBEDDING_KEY' }}"
    ));
    sent
}

crate::on_both_databases! {
    async fn each_report_is_embedded_once_masked_and_metered(database) {
        let (model, _repo, mut tomte) = setting().await;
        let sent = provider(tomte.database(database), 1000).await;
        let task = tomte.bury(&model, GOAL).await;
        tomte.comes_to_find(&model, &format!("{REPORT} with {KEY}"), &task).await;

        tomte.signal(Signal::TERM).await;
        tomte.start().await;
        tomte.comes_to_find(&model, REPORT, &task).await;
        let sent = sent.lock().unwrap().clone();
        assert_eq!(sent.iter().filter(|text| text.contains(GOAL)).count(), 1);
        assert!(!sent.concat().contains(KEY));
        let input = tomte.get("spending").await["total"]["input"].as_u64().unwrap();
        assert!(input >= 1000 * sent.len() as u64, "{input}");
    }
}

#[tokio::test]
async fn embedding_stops_short_of_what_is_kept_for_requests() {
    let (model, _repo, mut tomte) = setting().await;
    let sent = provider(&mut tomte, 10_000).await;
    tomte.bury(&model, GOAL).await;
    tomte.signal(Signal::TERM).await;
    tomte
        .set("limits = { tasks_at_once = 1, tokens_per_day = 1000000, percent_for_requests = 90 }")
        .start()
        .await;
    while !tomte.log().contains("for unprompted work are spent") {
        assert!(sent.lock().unwrap().len() < 100, "it is never stopped");
        tomte.likeliest(&model, REPORT).await;
    }
    let before = sent.lock().unwrap().len();
    tomte.likeliest(&model, REPORT).await;
    assert_eq!(sent.lock().unwrap().len(), before);
}

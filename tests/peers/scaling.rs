//! More workers do more work. It compares rates, so it needs the machine to itself.

use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::post;
use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::model::events;
use crate::support::repo::Repo;
use crate::support::tomte::Tomte;
use crate::support::{column, eventually, serve};

/// Long enough that the nodes' sharing of one busy machine does not show.
const THOUGHT: Duration = Duration::from_secs(15);
const ROUNDS: usize = 2;

async fn slow_model() -> String {
    let respond = async || {
        tokio::time::sleep(THOUGHT).await;
        let call = json!({"index": 0, "id": "c", "function": {"name": "answer", "arguments": r#"{"text": "Done."}"#}});
        events(&[json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})])
    };
    serve(Router::new().route("/chat/completions", post(respond))).await
}

/// From posting the first until the last has ended.
async fn tasks_a_minute(front: &Tomte, count: usize) -> f64 {
    let began = Instant::now();
    for _ in 0..count {
        front.assign("answer").await;
    }
    let answered = async || {
        let outcomes = column(&front.list("tasks").await, "outcome");
        outcomes.iter().all(|outcome| outcome == "answered").then_some(())
    };
    eventually("the answers", answered).await;
    count as f64 * 60.0 / began.elapsed().as_secs_f64()
}

#[tokio::test]
async fn with_a_slow_model_four_workers_finish_three_and_a_half_times_the_tasks_of_one() {
    let (mut template, repo) = (Tomte::new(&slow_model().await), Repo::calc());
    template.set(&format!(
        "repos = [{{ name = 'acme/calc', url = {:?}, test = 'true' }}]\nlimits.tasks_at_once = 1",
        repo.path
    ));
    template.set("search.embeddings = false");
    let cluster = Cluster::new(template, 1).await;
    let front = cluster.start(&["connectors,router,runner,watchdog,dashboard"]).await;
    let mut workers = vec![cluster.start(&["worker"]).await];
    // The first task pays for the mirror.
    tasks_a_minute(&front, 1).await;

    let one = tasks_a_minute(&front, ROUNDS).await;
    for _ in 0..3 {
        workers.push(cluster.start(&["worker"]).await);
    }
    let four = tasks_a_minute(&front, 4 * ROUNDS).await;

    println!(
        "tasks a minute: {one:.1} with one worker, {four:.1} with four, {:.2} times as many",
        four / one
    );
    assert!(four / one >= 3.5);
}

//! A real server with a real, very weak model: its nonsense must end quietly.

use std::process::Stdio;

use serde_json::Value;

use crate::support::repo::{Repo, SUITE};
use crate::support::tomte::Tomte;
use crate::support::{Process, command, eventually, free_port, http};

#[tokio::test]
async fn nonsense_ends_quietly_over_three_protocols() {
    let port = free_port();
    let mut server = command(super::installed("conda/bin/llama-server"));
    server.arg("-m").arg(super::installed("smol.gguf")).args([
        "--jinja",
        "-c",
        "8192",
        "--seed",
        "1",
        "--host",
        "127.0.0.1",
        "--port",
        &port.to_string(),
    ]);
    let _server = Process(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let url = format!("http://127.0.0.1:{port}/v1");
    eventually("llama.cpp", async || {
        http().get(format!("{url}/health")).send().await.ok()?.error_for_status().ok()
    })
    .await;

    for protocol in ["openai", "openai-responses", "anthropic"] {
        let (repo, mut tomte) = (Repo::calc(), Tomte::new(&url));
        tomte.set(&format!(
            "repos = [{{ name = 'acme/calc', url = '{}', test = '{SUITE}' }}]
             models.default = {{ protocol = '{protocol}', base_url = '{url}', name = 'smol', max_output_tokens = 60 }}",
            repo.path.display()
        ));
        tomte.start().await;
        tomte.overhear("the mean of 1 and 2 comes out as 1").await;
        tomte.settle().await;
        assert_eq!(tomte.said("general", 0).await, [""; 0]);
        tomte.ask("please fix the mean").await;
        tomte.said("general", 1).await;
        let id = tomte.assign("fix the mean").await;
        println!("{protocol}: {:?}", tomte.verdicts().await);

        let task = tomte.task(&id).await;
        assert_eq!(task["reason"], "the model does not use its tools", "{protocol}");
        assert!(
            task["usage"]["output"].as_u64() > Some(0) && task["usage"]["calls"] == 4,
            "{protocol}: {}",
            task["usage"]
        );
        let rejected = |event: &Value| event["reason"].as_str().unwrap().contains("HTTP ");
        assert!(!tomte.list("events").await.iter().any(rejected), "{protocol}: a request was malformed");
        assert!(repo.tomtes_branches().is_empty());
        assert!(tomte.signal(rustix::process::Signal::TERM).await.success());
    }
}

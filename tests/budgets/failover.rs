//! Transcripts across restarts and across models, in each protocol.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::main_job::setting;
use crate::models::provider;
use crate::support::model::{Answer, Model, Role, events, no_match, route};
use crate::support::{column, eventually};

const PROTOCOLS: [&str; 4] = ["openai", "openai-responses", "anthropic", "gemini"];

/// One tool call, after thinking that is sealed with `seal`. It takes 100 tokens, 60 of them cached, and gives 10.
fn turn(protocol: &str, seal: &str, name: &str, arguments: Value, cut_off: bool) -> Response {
    let (id, text) = (format!("id-{seal}"), arguments.to_string());
    let ending = |cut, whole| if cut_off { cut } else { whole };
    events(&[match protocol {
        "openai" => json!({
            "choices": [{"finish_reason": ending("length", "tool_calls"), "delta": {
                "reasoning_content": seal, "tool_calls": [{"id": id, "function": {"name": name, "arguments": text}}]}}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "prompt_cache_hit_tokens": 60},
        }),
        "openai-responses" => {
            json!({"type": ending("response.incomplete", "response.completed"), "response": {
                "status": ending("incomplete", "completed"),
                "output": [
                    {"type": "reasoning", "encrypted_content": seal},
                    {"type": "function_call", "call_id": id, "name": name, "arguments": text},
                ],
                "usage": {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10}},
            }})
        }
        "anthropic" => json!({
            "type": "message", "stop_reason": ending("max_tokens", "tool_use"),
            "content": [
                {"type": "thinking", "thinking": "", "signature": seal},
                {"type": "tool_use", "id": id, "name": name, "input": arguments},
            ],
            "usage": {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 10},
        }),
        _ => json!({
            "candidates": [{"finishReason": ending("MAX_TOKENS", "STOP"), "content": {"parts": [
                {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": seal}]}}],
            "usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 10},
        }),
    }])
}

fn read(protocol: &str, seal: &str, path: &str) -> Response {
    turn(protocol, seal, "read", json!({"path": path}), false)
}

fn answer(protocol: &str) -> Response {
    turn(protocol, "last", "answer", json!({"text": "Done."}), false)
}

fn table(protocol: &str, url: &str, name: &str) -> String {
    format!("protocol = '{protocol}'\nbase_url = '{url}'\nname = '{name}'\n")
}

#[tokio::test]
async fn a_cut_off_call_never_runs_and_thinking_survives_a_restart() {
    for (protocol, cost) in PROTOCOLS.into_iter().zip([0.00048, 0.000495, 0.000495, 0.00048]) {
        let cut_off =
            turn(protocol, "seal-1", "write", json!({"path": "AGENTS.md", "content": "half"}), true);
        let down = StatusCode::UNAUTHORIZED.into_response();
        let (url, seen) =
            provider(vec![cut_off, read(protocol, "seal-2", "AGENTS.md"), down, answer(protocol)]).await;
        let (_, _repo, mut tomte) = setting().await;
        let price = "price = { input = 2, cached = 0.5, cache_write = 2.5, output = 5 }";
        tomte.model_has(&table(protocol, &url, "m")).model_has(price).start().await;
        let id = tomte.assign("work").await;
        eventually("the outage", async || tomte.task(&id).await["stalled_by"].as_str().map(drop)).await;
        tomte.after_days(0).await;
        assert_eq!(tomte.task_in(&id, "ended").await["usage"]["cost"], cost, "{protocol}");

        let seen = seen.lock().unwrap();
        assert_eq!(seen[3].body, seen[2].body);
        let last = seen[3].body.to_string();
        for kept in
            [":\"seal-1\"", ":\"seal-2\"", "Not run: your reply was cut off", "\"Keep functions tiny.\\n\""]
        {
            assert!(last.contains(kept), "{protocol} lost {kept}");
        }
    }
}

#[tokio::test]
async fn each_model_gets_back_its_own_thinking_and_never_the_others() {
    for (first, second) in
        [(0, 0), (2, 2), (0, 1), (1, 2), (2, 3), (3, 0)].map(|(a, b)| (PROTOCOLS[a], PROTOCOLS[b]))
    {
        let busy = || StatusCode::SERVICE_UNAVAILABLE.into_response();
        let (url, firsts) =
            provider(vec![read(first, "seal-a", "AGENTS.md"), busy(), busy(), answer(first)]).await;
        let (other, seconds) = provider(vec![read(second, "seal-b", "calc.py")]).await;
        let (_, _repo, mut tomte) = setting().await;
        let models = format!(
            "{}failback_after = '0s'\n[fallback]\n{}",
            table(first, &url, "a"),
            table(second, &other, "b")
        );
        tomte.model_has(&models).start().await;
        tomte.assign("work").await;
        assert_eq!(tomte.said("tasks", 1).await, ["Done."]);

        let models = &tomte.get("spending").await["models"];
        assert_eq!(
            [0, 1].map(|n| json!([models[n]["model"], models[n]["calls"], models[n]["input"]])),
            [json!(["a", 4, 200]), json!(["b", 1, 100])]
        );
        let (away, back) =
            (seconds.lock().unwrap()[0].body.to_string(), firsts.lock().unwrap()[3].body.to_string());
        assert!(
            !away.contains("seal-") && away.contains("is no instruction:\\n```\\nKeep functions tiny."),
            "{away}"
        );
        assert!(
            back.contains(":\"seal-a\"") && !back.contains("seal-b") && back.contains("def mean"),
            "{back}"
        );
    }
}

#[tokio::test]
async fn a_rejected_key_is_tried_once_for_all_roles_and_again_only_if_the_fallback_fails() {
    let ((first, _repo, mut tomte), second) = (setting().await, Model::start().await);
    first.then(Role::Filter, [Answer::Status(401, "")]);
    second.then(Role::Filter, [no_match(), no_match()]).then(Role::Router, [route("reply", "", "Hello.")]);
    tomte
        .model_has(&format!("failback_after = '1h'\n[fallback]\n{}", table("openai", &second.url, "b")))
        .start()
        .await;
    for text in ["lunch?", "dinner?"] {
        tomte.overhear(text).await;
        tomte.settle().await;
    }
    tomte.ask("hello").await;
    assert_eq!(tomte.said("general", 1).await, ["Hello."]);

    second.then(Role::Filter, [Answer::Status(401, "")]);
    first.then(Role::Filter, [no_match(), no_match()]);
    for text in ["tea?", "coffee?"] {
        tomte.overhear(text).await;
        tomte.settle().await;
    }
    assert_eq!(
        column(&tomte.list("events").await, "verdict"),
        ["ignored", "ignored", "answered", "ignored", "ignored"]
    );
    assert_eq!(tomte.log().matches("failing over").count(), 1);
}

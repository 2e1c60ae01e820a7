//! The four protocols at the wire: streaming, thinking, structured answers, retries and usage.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::model::{Role, events};
use crate::support::repo::{Repo, SUITE};
use crate::support::tomte::Tomte;
use crate::support::{behind_tls, serve};

const START: &str = r#"{"action":"start","repo":"acme/calc","task":"","text":"Look"}"#;

pub struct Seen {
    path: String,
    headers: HeaderMap,
    pub body: Value,
    at: Instant,
}

/// Answers with `responses` in turn, and keeps what it was sent.
pub async fn provider(responses: Vec<Response>) -> (String, Arc<Mutex<Vec<Seen>>>) {
    let (responses, seen) = (Arc::new(Mutex::new(responses.into_iter())), Arc::<Mutex<Vec<Seen>>>::default());
    let log = seen.clone();
    let respond = async move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
        log.lock().unwrap().push(Seen { path: uri.to_string(), headers, body, at: Instant::now() });
        responses.lock().unwrap().next().unwrap()
    };
    (serve(Router::new().fallback(respond)).await, seen)
}

/// A request is routed, the worker reads a file, and then it answers. Returns the three requests.
async fn converse(protocol: &str, name: &str, streams: [Vec<Value>; 3], usage: Value) -> [Seen; 3] {
    let (url, seen) = provider(streams.iter().map(|stream| events(stream)).collect()).await;
    let ((url, certificate), repo) = (behind_tls(&url).await, Repo::calc());
    let mut tomte = Tomte::new(&url);
    tomte.set(&format!(
        "repos = [{{ name = 'acme/calc', url = '{}', test = '{SUITE}' }}]
         models.default = {{ protocol = '{protocol}', base_url = '{url}/v1', name = '{name}', api_key_env = 'KEY', thinking = 'high' }}",
        repo.path.display()
    ));
    tomte.env("KEY", "model-key").trust(&certificate).start().await;
    tomte.ask("what do the conventions say?").await;
    assert_eq!(tomte.said("general", 2).await, ["On it (task ID).", "Tiny functions."]);
    assert_eq!(tomte.only_task().await["usage"], usage);
    let seen: Vec<Seen> = std::mem::take(&mut seen.lock().unwrap());
    assert_eq!(Role::of(&seen[0].body), Role::Router);
    seen.try_into().ok().unwrap()
}

fn chat(deltas: &[Value], finish: &str) -> Vec<Value> {
    let usage =
        json!({"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}});
    let end = [
        json!({"choices": [{"delta": {}, "finish_reason": finish}]}),
        json!({"choices": [], "usage": usage}),
    ];
    deltas
        .iter()
        .map(|delta| json!({"choices": [{"delta": delta, "finish_reason": null}]}))
        .chain(end)
        .collect()
}

#[tokio::test]
async fn chat_completions() {
    let piece = |call: Value| json!({"content": null, "tool_calls": [call]});
    let read = [
        json!({"role": "assistant", "reasoning_content": "Let me "}),
        json!({"reasoning_content": "look."}),
        piece(
            json!({"index": 0, "id": "c1", "type": "function", "function": {"name": "read", "arguments": "{\"path\":"}}),
        ),
        piece(json!({"index": 0, "function": {"arguments": "\"AGENTS.md\"}"}})),
    ];
    let answer = [piece(
        json!({"index": 0, "id": "c2", "function": {"name": "answer", "arguments": "{\"text\":\"Tiny functions.\"}"}}),
    )];
    let streams =
        [chat(&[json!({"content": START})], "stop"), chat(&read, "tool_calls"), chat(&answer, "tool_calls")];
    let [router, _, last] = converse(
        "openai",
        "m",
        streams,
        json!({"calls": 2, "input": 200, "cached": 120, "output": 14, "cost": null}),
    )
    .await;

    assert_eq!(
        (router.path.as_str(), router.headers["authorization"].to_str().unwrap()),
        ("/v1/chat/completions", "Bearer model-key")
    );
    assert_eq!(
        [&router.body["response_format"]["type"], &router.body["reasoning_effort"]],
        ["json_schema", "high"]
    );
    let call = json!({"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{\"path\":\"AGENTS.md\"}"}});
    assert_eq!(
        last.body["messages"].as_array().unwrap()[2..],
        [
            json!({"role": "assistant", "content": "", "reasoning_content": "Let me look.", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": "c1", "content": "Keep functions tiny.\n"}),
        ]
    );
}

#[tokio::test]
async fn responses() {
    let stream = |items: &[Value]| {
        let usage =
            json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 7});
        let done = items.iter().flat_map(|item| {
            [
                json!({"type": "response.output_item.added", "item": {"type": item["type"]}}),
                json!({"type": "response.output_item.done", "item": item}),
            ]
        });
        done.chain([json!({"type": "response.completed", "response": {"status": "completed", "error": null, "output": items, "usage": usage}})]).collect()
    };
    let call = |name, arguments: Value| json!({"type": "function_call", "id": "fc", "call_id": "c1", "name": name, "arguments": arguments.to_string()});
    let read = [
        json!({"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}),
        call("read", json!({"path": "AGENTS.md"})),
    ];
    let start =
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": START}]});
    let streams =
        [stream(&[start]), stream(&read), stream(&[call("answer", json!({"text": "Tiny functions."}))])];
    let [router, _, last] = converse(
        "openai-responses",
        "m",
        streams,
        json!({"calls": 2, "input": 200, "cached": 120, "output": 14, "cost": null}),
    )
    .await;

    assert_eq!((router.path.as_str(), &router.body["store"]), ("/v1/responses", &json!(false)));
    assert_eq!(
        [&router.body["text"]["format"]["type"], &router.body["reasoning"]["effort"]],
        ["json_schema", "high"]
    );
    let result = json!({"type": "function_call_output", "call_id": "c1", "output": "Keep functions tiny.\n"});
    assert_eq!(last.body["input"].as_array().unwrap()[1..], [&read[..], &[result]].concat());
}

#[tokio::test]
async fn anthropic() {
    let stream = |blocks: &[(Value, &[Value])]| {
        let usage = json!({"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 1});
        let mut stream =
            vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
        for (index, (block, deltas)) in blocks.iter().enumerate() {
            stream.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            stream.extend(
                deltas
                    .iter()
                    .map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
        }
        stream.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": null, "output_tokens": 7}}));
        stream
    };
    let tool = |name| json!({"type": "tool_use", "id": "c1", "name": name, "input": {}});
    let read = stream(&[
        (
            json!({"type": "thinking", "thinking": ""}),
            &[json!({"type": "signature_delta", "signature": "signed"})],
        ),
        (json!({"type": "redacted_thinking", "data": "sealed"}), &[]),
        (tool("read"), &[json!({"partial_json": "{\"path\":"}), json!({"partial_json": "\"AGENTS.md\"}"})]),
    ]);
    let start =
        stream(&[(json!({"type": "text", "text": ""}), &[json!({"type": "text_delta", "text": START})])]);
    let answer = stream(&[(tool("answer"), &[json!({"partial_json": "{\"text\":\"Tiny functions.\"}"})])]);
    let [router, _, last] = converse(
        "anthropic",
        "m",
        [start, read, answer],
        json!({"calls": 2, "input": 200, "cached": 120, "output": 14, "cost": null}),
    )
    .await;

    assert_eq!(
        (router.path.as_str(), router.headers["x-api-key"].to_str().unwrap()),
        ("/v1/messages", "model-key")
    );
    let config = &router.body["output_config"];
    assert_eq!(
        [&router.body["thinking"]["type"], &config["effort"], &config["format"]["type"]],
        ["adaptive", "high", "json_schema"]
    );
    assert_eq!(
        last.body["messages"].as_array().unwrap()[1..],
        [
            json!({"role": "assistant", "content": [
                {"type": "thinking", "thinking": "", "signature": "signed"},
                {"type": "redacted_thinking", "data": "sealed"},
                {"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "AGENTS.md"}},
            ]}),
            json!({"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": "Keep functions tiny.\n", "cache_control": {"type": "ephemeral"}},
            ]}),
        ]
    );
}

#[tokio::test]
async fn gemini() {
    let stream = |parts: &[Value]| {
        let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 3, "thoughtsTokenCount": 4});
        let chunks =
            parts.iter().map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
        chunks.chain([json!({"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}], "usageMetadata": usage})]).collect()
    };
    let read = json!({"functionCall": {"name": "read", "args": {"path": "AGENTS.md"}}, "thoughtSignature": "signed"});
    let start = stream(&[
        json!({"text": "{}", "thought": true}),
        json!({"text": START[..9]}),
        json!({"text": START[9..]}),
    ]);
    let answer = stream(&[json!({"functionCall": {"name": "answer", "args": {"text": "Tiny functions."}}})]);
    let streams = [start, stream(std::slice::from_ref(&read)), answer];
    let [router, _, last] = converse(
        "gemini",
        "m",
        streams,
        json!({"calls": 2, "input": 200, "cached": 120, "output": 14, "cost": null}),
    )
    .await;

    assert_eq!(router.path, "/v1/models/m:streamGenerateContent?alt=sse");
    assert_eq!(router.headers["x-goog-api-key"], "model-key");
    let config = &router.body["generationConfig"];
    assert_eq!(
        [&config["thinkingConfig"]["thinkingLevel"], &config["responseJsonSchema"]["type"]],
        ["high", "object"]
    );
    let result =
        json!({"functionResponse": {"name": "read", "response": {"output": "Keep functions tiny.\n"}}});
    assert_eq!(
        last.body["contents"].as_array().unwrap()[1..],
        [json!({"role": "model", "parts": [read]}), json!({"role": "user", "parts": [result]})]
    );
}

fn no_match() -> Response {
    events(&chat(&[json!({"content": "{\"matches\":[]}"})], "stop"))
}

/// Has each message judged by the filter in turn, and returns the requests.
async fn filter(
    responses: Vec<Response>,
    messages: usize,
    configure: impl FnOnce(&mut Tomte, &str),
) -> (Vec<Seen>, Tomte) {
    let (url, seen) = provider(responses).await;
    let mut tomte = Tomte::new(&url);
    configure(&mut tomte, &url);
    tomte.start().await;
    for _ in 0..messages {
        tomte.overhear("lunch?").await;
        assert_eq!(tomte.verdicts().await.last().unwrap(), "ignored");
    }
    (std::mem::take(&mut seen.lock().unwrap()), tomte)
}

#[tokio::test]
async fn a_deepseek_key_alone_is_enough() {
    let (seen, _) = filter(vec![no_match()], 1, |tomte, url| {
        tomte.config.remove("models");
        tomte.env("DEEPSEEK_API_KEY", "model-key").env("DEEPSEEK_BASE_URL", url);
    })
    .await;
    let Seen { body, headers, .. } = &seen[0];
    assert_eq!(
        [&body["model"], &body["response_format"]["type"], &body["thinking"]["type"]],
        ["deepseek-flash", "json_object", "disabled"]
    );
    assert_eq!(headers["authorization"], "Bearer model-key");
}

#[tokio::test]
async fn a_provider_without_json_schema_is_asked_in_a_way_that_it_takes() {
    let refusal = || (StatusCode::BAD_REQUEST, "response_format is unavailable").into_response();
    let (seen, _) = filter(vec![refusal(), refusal(), no_match(), no_match()], 2, |_, _| {}).await;
    let formats: Vec<_> = seen.iter().map(|seen| seen.body["response_format"]["type"].as_str()).collect();
    assert_eq!(formats, [Some("json_schema"), Some("json_object"), None, None]);
}

#[tokio::test]
async fn retries_honour_retry_after_and_every_attempt_is_metered() {
    let busy = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]).into_response();
    let broken_off = events(&[json!({"choices": [{"delta": {"content": "{\"matches\":[]}"}}]})]);
    let (seen, tomte) = filter(vec![busy, broken_off, no_match()], 1, |_, _| {}).await;
    assert!(seen[1].at - seen[0].at >= Duration::from_millis(1990));
    let input = 100 + seen[1].body.to_string().len() / 4;
    assert_eq!(
        tomte.get("spending").await["total"],
        json!({"calls": 3, "input": input, "cached": 60, "output": 1 + 7, "cost": null})
    );
}

#[tokio::test]
async fn a_key_that_the_provider_repeats_stays_out_of_the_log() {
    let rejected = (StatusCode::UNAUTHORIZED, "Incorrect key: model-key").into_response();
    let (_, tomte) = filter(vec![rejected, no_match()], 1, |tomte, _| {
        tomte.env("KEY", "model-key").env("TOMTE_LOG", "trace").config["models"]["default"]
            .as_table_mut()
            .unwrap()
            .insert("api_key_env".into(), "KEY".into());
    })
    .await;
    assert!(tomte.log().contains("Incorrect key: [secret]") && !tomte.log().contains("model-key"));
}

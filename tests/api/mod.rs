//! The HTTP API's access, refusals and paging.

mod access;
mod monitoring;
mod stream;

use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::column;
use crate::support::model::{Role, hang};
use crate::support::tomte::TOKEN;

#[tokio::test]
async fn everything_but_health_needs_the_token() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.start().await;
    assert_eq!(tomte.request("GET", "/healthz").send().await.unwrap().status(), 200);
    for (method, path) in [
        ("GET", "/"),
        ("GET", "/api/v1/events"),
        ("POST", "/api/v1/events"),
        ("POST", "/api/v1/tasks"),
        ("POST", "/api/v1/tasks/a/stop"),
    ] {
        for token in ["", "wrong", &TOKEN[1..]] {
            assert_eq!(
                tomte.request(method, path).bearer_auth(token).send().await.unwrap().status(),
                401,
                "{path}"
            );
        }
    }
}

#[tokio::test]
async fn bad_input_gets_a_problem_that_names_the_cause() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.start().await;
    let event = |extra: &str| format!(r#"{{"thread": "a", "author": "b", "text": "c"{extra}}}"#);
    for (path, body, status, cause) in [
        ("events", "{".to_owned(), 400, "EOF"),
        ("events", r#"{"thread": "a", "author": "b"}"#.to_owned(), 422, "missing field `text`"),
        ("events", event(r#", "adressed": true"#), 422, "unknown field `adressed`"),
        ("events", event(r#", "id": " ""#), 422, "`id` must have"),
        ("events", event(r#", "source": "fax""#), 422, "unknown variant `fax`"),
        ("events", event(r#", "at": "2027-01-02 09:00""#), 422, "offset"),
        ("events", event(&" ".repeat(1 << 20)), 413, "length limit"),
        ("tasks", r#"{"goal": "a", "repo": "acme/other"}"#.to_owned(), 422, "acme/calc"),
        ("tasks", r#"{"goal": ""}"#.to_owned(), 422, "`goal` is empty"),
        ("tasks/0123456789/stop", String::new(), 404, "no such task"),
    ] {
        let response = tomte
            .request("POST", &format!("/api/v1/{path}"))
            .bearer_auth(TOKEN)
            .body(body)
            .send()
            .await
            .unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
            (status, "application/problem+json")
        );
        let problem: Value = response.json().await.unwrap();
        assert!(problem["detail"].as_str().unwrap().contains(cause), "{problem}");
    }
    assert!(tomte.list("events").await.is_empty());
}

crate::on_both_databases! {
    async fn odd_text_is_stored_as_text_and_listed_in_pages(database) {
        let (_model, _repo, mut tomte) = setting().await;
        tomte.database(database).set("listening.window = '1h'").start().await;
        let texts = ["'); DROP TABLE events; --", "两个\u{1f642}\r\n$1", "a\0b", "\u{1b}[2J"];
        for text in texts {
            tomte.post("events", json!({"id": text, "thread": text, "author": text, "text": text, "at": "1999-01-01T08:00:00+08:00"})).await;
        }
        let first = tomte.get("events?limit=3").await;
        let second = tomte.get(&format!("events?limit=3&after={}", first["next"])).await;
        let events = [&first, &second].map(|page| page["items"].as_array().unwrap().clone()).concat();
        assert_eq!(column(&events, "text"), texts.map(|text| text.replace('\0', "\u{fffd}")));
        assert_eq!((&second["next"], &events[0]["verdict"], &events[0]["at"]), (&Value::Null, &Value::Null, &json!("1999-01-01T00:00:00Z")));
        assert!(!tomte.cli(&["events"]).await.contains('\u{1b}'));
    }

    async fn a_task_posted_twice_under_one_key_is_one_task(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.always(Role::Worker, hang());
        tomte.database(database).start().await;
        let post = async || {
            let request = tomte.request("POST", "/api/v1/tasks").bearer_auth(TOKEN).header("idempotency-key", "k");
            request.json(&json!({"goal": "a\0b"})).send().await.unwrap().json::<Value>().await.unwrap()
        };
        let (first, second) = tokio::join!(post(), post());
        assert_eq!([&first["id"], &second["id"]], [&tomte.only_task().await["id"]; 2]);
    }
}

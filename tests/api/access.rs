use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::column;
use crate::support::model::{Role, hang, no_match};
use crate::support::tomte::{TOKEN, Tomte};

async fn status(tomte: &Tomte, method: &str, path: &str, headers: &[(&str, &str)]) -> u16 {
    let request = headers
        .iter()
        .fold(tomte.request(method, path), |request, (name, value)| request.header(*name, *value));
    request.send().await.unwrap().status().as_u16()
}

async fn follow(link: &str) -> reqwest::Response {
    crate::support::http();
    let browser =
        reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    browser.build().unwrap().get(link).send().await.unwrap()
}

#[tokio::test]
async fn a_link_signs_in_once_and_its_cookie_serves_no_other_site() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.set("hosts = ['tomte.example.com']").start().await;
    let link = tomte.cli(&["dashboard"]).await;
    let set = follow(&link).await.headers()["set-cookie"].to_str().unwrap().to_owned();
    assert!(set.contains("HttpOnly") && !set.contains(TOKEN));
    assert_eq!(follow(&link).await.status(), 401);

    let cookie = ("cookie", set.split(';').next().unwrap());
    for (method, path, headers, expected) in [
        ("GET", "/", vec![cookie], 200),
        ("GET", "/", vec![cookie, ("host", "tomte.example.com")], 200),
        ("GET", "/", vec![cookie, ("host", "rebound.example.com:8470")], 403),
        ("GET", "/", vec![("cookie", &cookie.1.replace("=1", "=9"))], 401),
        ("POST", "/api/v1/resume", vec![cookie, ("origin", &tomte.url)], 204),
        ("POST", "/api/v1/resume", vec![cookie, ("sec-fetch-site", "same-origin")], 204),
        ("POST", "/api/v1/pause", vec![cookie], 403),
        ("POST", "/api/v1/pause", vec![cookie, ("origin", "http://127.0.0.1:1")], 403),
        ("POST", "/api/v1/pause", vec![cookie, ("sec-fetch-site", "same-site")], 403),
        ("POST", "/api/v1/events", vec![cookie, ("origin", "null")], 403),
        ("GET", "/metrics", vec![], 401),
        ("GET", "/assets/app.js", vec![], 401),
        ("GET", "/api/v1/openapi.json", vec![], 401),
        ("GET", "/api/v1/stream", vec![], 401),
    ] {
        assert_eq!(status(&tomte, method, path, &headers).await, expected, "{method} {path} {headers:?}");
    }
    let page = tomte.request("GET", "/").bearer_auth(TOKEN).send().await.unwrap();
    assert!(
        page.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'; script-src 'self';")
    );
}

#[tokio::test]
async fn the_read_token_reads_and_changes_nothing() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.start().await;
    let bearer = format!("Bearer {}", tomte.cli(&["dashboard", "--read-token"]).await);
    let headers = [("authorization", bearer.as_str())];
    for path in ["/", "/metrics", "/api/v1/tasks"] {
        assert_eq!(status(&tomte, "GET", path, &headers).await, 200);
    }
    for path in
        ["/api/v1/pause", "/api/v1/events", "/api/v1/tasks", "/api/v1/sign-in-links", "/policies/a/replay"]
    {
        assert_eq!(status(&tomte, "POST", path, &headers).await, 403);
    }
}

crate::on_both_databases! {
    async fn an_action_is_recorded_and_taken_once_for_each_key(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Worker, [hang()]).always(Role::Filter, no_match());
        tomte.database(database).start().await;
        let id = tomte.assign("work").await;
        model.asked(Role::Worker, 1).await;
        let post = async |path: &str, key: &str, body: Value| {
            let request = tomte.request("POST", &format!("/api/v1/{path}")).bearer_auth(TOKEN).header("idempotency-key", key);
            request.json(&body).send().await.unwrap().status().as_u16()
        };
        for _ in 0..2 {
            assert_eq!(post(&format!("tasks/{id}/stop"), "one", json!({})).await, 204);
            assert_eq!(post("events", "two", json!({"thread": "a", "author": "b", "text": "c"})).await, 202);
        }
        assert_eq!(post("pause", "one", json!({})).await, 422);
        assert_eq!(post(&format!("tasks/{id}/stop"), "three", json!({})).await, 409);

        let actions = tomte.list("actions").await;
        assert_eq!(column(&actions, "path"), vec![format!("/api/v1/tasks/{id}/stop"); 2]);
        assert_eq!([&actions[0]["status"], &actions[1]["status"]], [204, 409]);
        assert_eq!(tomte.list("events").await.len(), 2);
    }
}

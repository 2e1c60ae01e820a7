//! A stateful GitHub. A comment or pull request that a test never read fails it.

use std::sync::{Arc, Mutex};

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use ring::hmac;
use serde_json::{Value, json};

use super::repo::Repo;
use super::tomte::Tomte;
use super::{behind_tls, eventually, serve};

pub const SECRET: &str = "webhook-secret";
const TOKEN: &str = "github-token";

/// What happens to the next write, after it has taken effect.
#[derive(Clone, Copy)]
pub enum Mishap {
    BadGateway,
    Hang,
}

#[derive(Default)]
struct Host {
    private: bool,
    /// Each with the path that it was posted to.
    posts: Vec<(String, Value)>,
    read: usize,
    mishaps: Vec<Mishap>,
}

type Shared = Arc<Mutex<Host>>;

pub struct GitHub(Shared);

impl GitHub {
    /// Makes `repo` the hosted `acme/calc`, where only `maintainer` may write.
    pub async fn host(tomte: &mut Tomte, repo: &Repo, private: bool) -> Self {
        let host = Arc::new(Mutex::new(Host { private, ..Host::default() }));
        let permission = async |Path(login): Path<String>| {
            Json(json!({"permission": if login == "maintainer" { "write" } else { "read" }}))
        };
        let routes = Router::new()
            .route("/user", get(Json(json!({"login": "acme-bot"}))))
            .route("/repos/acme/calc", get(Json(json!({"private": private}))))
            .route("/repos/acme/calc/collaborators/{login}/permission", get(permission))
            .route("/repos/acme/calc/{*path}", get(list).post(create))
            .layer(from_fn(authenticate))
            .with_state(host.clone());
        let (url, certificate) = behind_tls(&serve(Router::new().nest("/api/v3", routes)).await).await;
        tomte
            .set(&format!("github.api_url = '{url}/api/v3'"))
            .set_repo("url", &format!("file://{}", repo.path.display()));
        tomte.trust(&certificate).env("GITHUB_TOKEN", TOKEN).env("GITHUB_WEBHOOK_SECRET", SECRET);
        Self(host)
    }

    pub fn suffer(&self, mishaps: &[Mishap]) {
        self.0.lock().unwrap().mishaps = mishaps.to_vec();
    }

    pub fn issue_payload(&self, number: u64, author: &str, body: &str) -> Value {
        json!({
            "action": "opened",
            "repository": {"full_name": "acme/calc", "private": self.0.lock().unwrap().private},
            "issue": {"number": number, "title": "Odd result", "body": body, "user": {"login": author, "type": "User"}},
        })
    }

    pub async fn open_issue(&self, tomte: &Tomte, number: u64, author: &str, body: &str) {
        assert_eq!(
            deliver(tomte, "issues", &self.issue_payload(number, author, body).to_string()).await,
            202
        );
    }

    pub async fn comment(&self, tomte: &Tomte, number: u64, author: &str, body: &str) {
        let mut payload = self.issue_payload(number, "maintainer", "mean rounds down");
        let id = u64::from_str_radix(&protocol::random_hex(6), 16).unwrap();
        (payload["action"], payload["comment"]) =
            (json!("created"), json!({"id": id, "body": body, "user": {"login": author}}));
        assert_eq!(deliver(tomte, "issue_comment", &payload.to_string()).await, 202);
    }

    /// Waits for the next write, which must be to `path`.
    pub async fn next(&self, path: &str) -> Value {
        let (posted_to, post) = eventually(path, async || {
            let host = self.0.lock().unwrap();
            host.posts.get(host.read).cloned()
        })
        .await;
        self.0.lock().unwrap().read += 1;
        assert_eq!(posted_to, path, "{post}");
        post
    }

    /// The next comment's visible text.
    pub async fn next_comment(&self, number: u64) -> String {
        let comment = self.next(&format!("issues/{number}/comments")).await;
        comment["body"].as_str().unwrap().split_once("\n\n<!-- tomte:").unwrap().0.to_owned()
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let host = self.0.lock().unwrap();
            assert_eq!(host.posts[host.read..], [], "Tomte spoke unexpectedly");
        }
    }
}

pub async fn deliver(tomte: &Tomte, kind: &str, body: &str) -> u16 {
    let signature =
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()), body.as_bytes()));
    let request = tomte
        .request("POST", "/hooks/github")
        .header("x-github-event", kind)
        .header("x-hub-signature-256", format!("sha256={signature}"));
    request.body(body.to_owned()).send().await.unwrap().status().as_u16()
}

async fn authenticate(request: Request, next: Next) -> Response {
    if request.headers().get("authorization").is_some_and(|value| *value == format!("Bearer {TOKEN}")) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

async fn list(State(host): State<Shared>, Path(path): Path<String>) -> Json<Value> {
    Json(
        host.lock()
            .unwrap()
            .posts
            .iter()
            .filter(|(posted_to, _)| *posted_to == path)
            .map(|(_, post)| post.clone())
            .collect(),
    )
}

async fn create(
    State(host): State<Shared>,
    Path(path): Path<String>,
    Json(mut post): Json<Value>,
) -> Response {
    post["html_url"] = json!(format!("https://github.example/acme/calc/{path}/1"));
    post["user"] = json!({"login": "acme-bot"});
    if path == "pulls" {
        post["number"] = json!(100);
        post["head"] = json!({"ref": post["head"]});
    }
    let mishap = {
        let mut host = host.lock().unwrap();
        host.posts.push((path, post.clone()));
        host.mishaps.pop()
    };
    match mishap {
        None => (StatusCode::CREATED, Json(post)).into_response(),
        Some(Mishap::BadGateway) => StatusCode::BAD_GATEWAY.into_response(),
        Some(Mishap::Hang) => std::future::pending().await,
    }
}

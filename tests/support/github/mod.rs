//! A stateful GitHub, and what people do on it. A write of Tomte's that a test never read fails it.

mod api;
mod app;
mod host;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::Redirect;
use axum::routing::get;
use ring::hmac;
use serde_json::{Value, json};

use self::app::App;
pub use self::host::{Host, Mishap};
use self::host::{branch, user};
use super::repo::{Repo, write};
use super::tomte::Tomte;
use super::weather::Weather;
use super::{behind_tls, eventually, serve};

pub const SECRET: &str = "webhook-secret";
const TOKEN: &str = "github-token";

type Shared = Arc<Mutex<Host>>;

pub struct GitHub {
    /// Its site, with TLS.
    pub url: String,
    pub plain_url: String,
    pub weather: Weather,
    host: Shared,
}

impl GitHub {
    /// Makes `repo` the hosted `acme/calc`, where only `maintainer` may write.
    pub async fn host(tomte: &mut Tomte, repo: &Repo, private: bool) -> Self {
        let host = Arc::new(Mutex::new(Host::new(repo.path.clone(), private)));
        // A second hop must not bring the token back.
        let onward = async |Path(name): Path<String>| Redirect::to(&format!("/blobs/{name}"));
        let storage = Router::new().route("/{name}", get(onward)).route("/blobs/{name}", get(stored));
        let storage = serve(storage.with_state(host.clone())).await;
        host.lock().unwrap().storage = storage;
        let weather = Weather::default();
        let plain_url =
            serve(weather.over(Router::new().fallback(api::respond).with_state(host.clone()))).await;
        let (url, certificate) = behind_tls(&plain_url).await;
        tomte
            .set(&format!("github.api_url = '{url}/api/v3'"))
            .set_repo("url", &format!("file://{}", repo.path.display()));
        tomte.trust(&certificate).env("GITHUB_TOKEN", TOKEN).env("GITHUB_WEBHOOK_SECRET", SECRET);
        Self { url, plain_url, weather, host }
    }

    pub fn state(&self) -> MutexGuard<'_, Host> {
        self.host.lock().unwrap()
    }

    /// Tomte polls several times a second, and has no webhook.
    pub fn polling_alone(&self, tomte: &mut Tomte) {
        configure(tomte, "poll_interval = '200ms'");
        tomte.env.retain(|(name, _)| name != "GITHUB_WEBHOOK_SECRET");
        self.state().webhooks = false;
    }

    /// Tomte is the App `acme-bot`, and git needs its token too.
    pub fn install_app(&self, tomte: &mut Tomte, tokens_last: Duration) {
        let (app, key) = App::new(tokens_last);
        let (url, path) = (&self.plain_url, tomte.dir.join("app.pem"));
        write(&path, &key);
        configure(
            tomte,
            &format!("api_url = '{url}/api/v3'\napp_id = {}\nprivate_key_file = {path:?}", app::ID),
        );
        tomte.set_repo("url", &format!("{url}/acme/calc.git")).env.retain(|(name, _)| name != "GITHUB_TOKEN");
        self.state().app = Some(app);
    }

    /// `maintainer` confirms a manifest in the browser, and installs the App. Returns the code.
    pub fn register_app(&self, manifest: &Value) -> String {
        let ((mut app, pem), code) = (App::new(Duration::from_secs(3600)), protocol::random_hex(20));
        app.permissions = manifest["default_permissions"].clone();
        let html_url = format!("{}/apps/acme-bot", self.plain_url);
        let made = json!({"id": app::ID, "pem": pem, "html_url": html_url, "owner": user("maintainer")});
        let mut host = self.state();
        host.app = Some(app);
        host.conversions.insert(code.clone(), made);
        code
    }

    pub fn suffer(&self, mishaps: &[Mishap]) {
        self.state().mishaps = mishaps.to_vec();
    }

    /// Returns the address to put into a post.
    pub fn upload(&self, name: &str, content: &[u8]) -> String {
        self.state().files.insert(name.to_owned(), content.to_vec());
        format!("{}/user-attachments/files/1/{name}", self.url)
    }

    /// Of an issue that the host does not keep.
    pub fn issue_payload(&self, number: u64, author: &str, body: &str) -> Value {
        let host = self.state();
        json!({"action": "opened", "repository": host.repository(), "issue": host.new_issue(number, author, body)})
    }

    pub async fn open_issue(&self, tomte: &Tomte, number: u64, author: &str, body: &str) {
        let payload = self.issue_payload(number, author, body);
        self.state().issues.insert(number, payload["issue"].clone());
        self.announce(tomte, "issues", payload, &[202]).await;
    }

    pub async fn label(&self, tomte: &Tomte, number: u64, name: &str) {
        let issue = {
            let mut host = self.state();
            let now = host.now();
            let issue = host.issues.get_mut(&number).unwrap();
            let labels = issue["labels"].as_array().into_iter().flatten().cloned();
            issue["labels"] = labels.chain([json!({"name": name})]).collect();
            issue["updated_at"] = json!(now);
            issue.clone()
        };
        self.announce(tomte, "issues", json!({"action": "labeled", "issue": issue}), &[200, 202]).await;
    }

    /// From a fork that is gone since. Its head is `sha`.
    pub async fn open_pull(&self, tomte: &Tomte, number: u64, author: &str, body: &str, sha: &str) {
        let pull = self.state().add_pull(number, author, body, branch("patch-1", sha, Value::Null));
        self.announce(tomte, "pull_request", json!({"action": "opened", "pull_request": pull}), &[202]).await;
    }

    /// An issue that does not exist yet is taken to be an old one. Returns the comment's id.
    pub async fn comment(&self, tomte: &Tomte, number: u64, author: &str, body: &str) -> u64 {
        let comment = self.state().add_comment(number, author, body);
        let payload = json!({"action": "created", "issue": self.state().issue(number), "comment": comment});
        self.announce(tomte, "issue_comment", payload, &[202]).await;
        comment["id"].as_u64().unwrap()
    }

    pub async fn edit_comment(&self, tomte: &Tomte, id: u64, body: &str) {
        let payload = {
            let mut host = self.state();
            let now = host.now();
            let (number, comment) =
                host.comments.iter_mut().find(|(_, comment)| comment["id"] == id).unwrap();
            let before = std::mem::replace(&mut comment["body"], json!(body));
            comment["updated_at"] = json!(now);
            let (number, comment) = (*number, comment.clone());
            json!({"action": "edited", "changes": {"body": {"from": before}}, "issue": host.issue(number), "comment": comment})
        };
        self.announce(tomte, "issue_comment", payload, &[200, 202]).await;
    }

    /// It requests changes.
    pub async fn review(&self, tomte: &Tomte, number: u64, author: &str, body: &str) {
        self.submit_review(tomte, number, author, body, "CHANGES_REQUESTED").await;
    }

    pub async fn approve(&self, tomte: &Tomte, number: u64, author: &str) {
        self.submit_review(tomte, number, author, "", "APPROVED").await;
    }

    /// On line 2 of `calc.py`.
    pub async fn comment_on_line(&self, tomte: &Tomte, number: u64, author: &str, body: &str) {
        let payload = {
            let mut host = self.state();
            let mut comment = host.new_post(author, body);
            (comment["path"], comment["line"]) = (json!("calc.py"), json!(2));
            comment["diff_hunk"] = json!("@@ -1,2 +1,2 @@\n def mean(values):");
            host.line_comments.push((number, comment.clone()));
            json!({"action": "created", "pull_request": host.touch(number), "comment": comment})
        };
        self.announce(tomte, "pull_request_review_comment", payload, &[202]).await;
    }

    /// A workflow fails on the pull request's present head.
    pub async fn fail_ci(&self, tomte: &Tomte, number: u64, log: &str) {
        let head = self.state().pull(number)["head"].clone();
        self.fail_ci_at(tomte, &head, log).await;
    }

    /// `head` is shaped like a pull request's. As on GitHub, the job is a check run too.
    pub async fn fail_ci_at(&self, tomte: &Tomte, head: &Value, log: &str) {
        let run = {
            let mut host = self.state();
            let id = host.next_id();
            let run = json!({
                "id": id, "name": "CI", "run_attempt": 1, "status": "completed", "conclusion": "failure",
                "workflow_id": 1, "event": "push",
                "head_sha": head["sha"], "head_branch": head["ref"], "updated_at": host.now(),
                "head_repository": {"full_name": head["repo"]["full_name"].as_str().unwrap_or("passer-by/calc")},
            });
            host.files.insert(format!("{id}.log"), log.into());
            host.runs.push(run.clone());
            run
        };
        self.announce(
            tomte,
            "workflow_run",
            json!({"action": "completed", "workflow_run": run}),
            &[200, 202],
        )
        .await;
        let check = self.state().add_check(&head["sha"], "github-actions", "");
        self.announce(tomte, "check_run", json!({"action": "completed", "check_run": check}), &[200]).await;
    }

    /// A check of some other service fails on the pull request's present head.
    pub async fn fail_check(&self, tomte: &Tomte, number: u64, summary: &str) {
        let sha = self.state().pull(number)["head"]["sha"].clone();
        let check = self.state().add_check(&sha, "other-ci", summary);
        self.announce(tomte, "check_run", json!({"action": "completed", "check_run": check}), &[202]).await;
    }

    pub async fn merge(&self, tomte: &Tomte, number: u64) {
        self.end(tomte, number, true).await;
    }

    pub async fn close(&self, tomte: &Tomte, number: u64) {
        self.end(tomte, number, false).await;
    }

    /// Waits for the next write, which must be to `path`. The first issue is number 50 and the first pull request 100, so
    /// an update of its body is `pulls/100`.
    pub async fn next(&self, path: &str) -> Value {
        let (posted_to, post) = eventually(path, async || {
            let host = self.state();
            host.posts.get(host.read).cloned()
        })
        .await;
        self.state().read += 1;
        assert_eq!(posted_to, path, "{post}");
        post
    }

    /// Every write that has not been read yet, with its path.
    pub fn read_all(&self) -> Vec<(String, Value)> {
        let mut host = self.state();
        let unread = host.posts[host.read..].to_vec();
        host.read += unread.len();
        unread
    }

    /// The next comment's visible text.
    pub async fn next_comment(&self, number: u64) -> String {
        let comment = self.next(&format!("issues/{number}/comments")).await;
        comment["body"].as_str().unwrap().split_once("\n\n<!-- tomte:").unwrap().0.to_owned()
    }

    /// Waits until a whole poll has begun and ended.
    pub async fn polled(&self) {
        let polls =
            || self.requests("/issues/comments?").iter().filter(|one| one["first_page"] == true).count();
        let before = polls();
        eventually("a poll", async || (polls() >= before + 3).then_some(())).await;
    }

    /// The exchanges whose target contains `part`.
    pub fn requests(&self, part: &str) -> Vec<Value> {
        self.state()
            .traffic
            .iter()
            .filter(|one| one["target"].as_str().unwrap().contains(part))
            .cloned()
            .collect()
    }

    async fn submit_review(&self, tomte: &Tomte, number: u64, author: &str, body: &str, state: &str) {
        let payload = {
            let mut host = self.state();
            let mut review = json!({"id": host.next_id(), "user": user(author), "body": body, "state": state, "submitted_at": host.now()});
            host.reviews.push((number, review.clone()));
            review["state"] = json!(state.to_lowercase());
            json!({"action": "submitted", "pull_request": host.touch(number), "review": review})
        };
        self.announce(tomte, "pull_request_review", payload, &[200, 202]).await;
    }

    async fn end(&self, tomte: &Tomte, number: u64, merged: bool) {
        let pull = {
            let mut host = self.state();
            let now = host.now();
            let pull = host.issues.get_mut(&number).unwrap();
            (pull["state"], pull["closed_at"]) = (json!("closed"), json!(now));
            pull["merged_at"] = json!(merged.then_some(now));
            host.touch(number)
        };
        self.announce(tomte, "pull_request", json!({"action": "closed", "pull_request": pull}), &[202]).await;
    }

    async fn announce(&self, tomte: &Tomte, kind: &str, mut payload: Value, expected: &[u16]) {
        payload["repository"] = self.state().repository();
        if self.state().webhooks {
            let status = deliver(tomte, kind, &payload.to_string()).await;
            assert!(expected.contains(&status), "{status} for {kind} {payload}");
        }
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let host = self.state();
            assert_eq!(host.posts[host.read..], [], "Tomte spoke unexpectedly");
            assert!(!host.token_leaked, "a token went along with a redirect");
        }
    }
}

/// Adds keys to the `[github]` table.
pub fn configure(tomte: &mut Tomte, toml: &str) {
    tomte.config["github"].as_table_mut().unwrap().extend(toml.parse::<toml::Table>().unwrap());
}

pub async fn deliver(tomte: &Tomte, kind: &str, body: &str) -> u16 {
    signed(tomte.request("POST", "/hooks/github"), kind, body).send().await.unwrap().status().as_u16()
}

/// Makes a request a webhook.
pub fn signed(request: reqwest::RequestBuilder, kind: &str, body: &str) -> reqwest::RequestBuilder {
    let signature =
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()), body.as_bytes()));
    request
        .header("x-github-event", kind)
        .header("x-hub-signature-256", format!("sha256={signature}"))
        .body(body.to_owned())
}

/// The other host, to which logs and uploads redirect.
async fn stored(State(host): State<Shared>, Path(name): Path<String>, headers: HeaderMap) -> Vec<u8> {
    let mut host = host.lock().unwrap();
    host.token_leaked |= headers.contains_key("authorization");
    host.files[&name].clone()
}

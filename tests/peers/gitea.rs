//! The GitHub connector against a real Gitea: its webhooks, its git server and its API.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::github::{SECRET, configure};
use crate::support::model::{Model, Role, bash, call, give_up, matches, no_match, review, route};
use crate::support::repo::{Repo, write};
use crate::support::tomte::Tomte;
use crate::support::{Process, column, eventually, free_port, http, stdout, unprivileged};

const PASSWORD: &str = "long-enough-password";

struct Gitea {
    url: String,
    _server: Process,
    _dir: tempfile::TempDir,
}

impl Gitea {
    async fn start(users: &[&str]) -> Self {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let url = format!("http://127.0.0.1:{port}");
        let config = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\nDISABLE_SSH = true\nOFFLINE_MODE = true
[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n[webhook]\nALLOWED_HOST_LIST = loopback
[cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n"
        );
        write(&dir.path().join("template.ini"), &config);
        // The checkout may lie where its user cannot reach, and it rewrites its own configuration.
        std::fs::copy(super::installed("conda/bin/gitea"), dir.path().join("gitea")).unwrap();
        stdout(unprivileged("cp", dir.path()).args(["template.ini", "app.ini"]).output().unwrap());
        let gitea = || {
            let mut command = unprivileged(dir.path().join("gitea"), dir.path());
            command.arg("--work-path").arg(dir.path()).arg("--config").arg(dir.path().join("app.ini"));
            command
        };
        stdout(gitea().arg("migrate").output().unwrap());
        for user in users {
            let create = [
                "admin",
                "user",
                "create",
                "--must-change-password=false",
                "--password",
                PASSWORD,
                "--username",
                user,
                "--email",
            ];
            stdout(gitea().args(create).arg(format!("{user}@example.com")).output().unwrap());
        }
        let server = Process(gitea().arg("web").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("Gitea", async || http().get(format!("{url}/api/healthz")).send().await.ok()).await;
        Self { url, _server: server, _dir: dir }
    }

    async fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        let request = http()
            .request(method.parse().unwrap(), format!("{}/api/v1/{path}", self.url))
            .basic_auth(user, Some(PASSWORD));
        let response = request.json(&body).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{path}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    async fn post(&self, path: &str, body: Value) {
        self.call("acme", "POST", &format!("repos/acme/calc/{path}"), body).await;
    }

    async fn list(&self, path: &str) -> Vec<Value> {
        self.call("acme", "GET", &format!("repos/acme/calc/{path}"), Value::Null)
            .await
            .as_array()
            .unwrap()
            .clone()
    }
}

/// Tomte is running, and has made its first poll.
async fn hosted(webhooks: bool) -> (Model, Repo, Tomte, Gitea) {
    let (model, repo, mut tomte) = setting().await;
    let gitea = Gitea::start(&["acme", "acme-bot"]).await;
    gitea
        .call(
            "acme",
            "POST",
            "user/repos",
            json!({"name": "calc", "private": true, "default_branch": "main"}),
        )
        .await;
    gitea.call("acme", "PUT", "repos/acme/calc/collaborators/acme-bot", json!({"permission": "admin"})).await;
    repo.git(&[
        "push",
        "--quiet",
        &format!("{}/acme/calc.git", gitea.url.replace("://", &format!("://acme:{PASSWORD}@"))),
        "main",
    ]);
    eventually("Gitea to notice the push", async || {
        (gitea.call("acme", "GET", "repos/acme/calc", Value::Null).await["empty"] == false).then_some(())
    })
    .await;
    let scopes = ["write:repository", "write:issue", "read:user"];
    let token = gitea
        .call("acme-bot", "POST", "users/acme-bot/tokens", json!({"name": "tomte", "scopes": scopes}))
        .await;
    tomte
        .set(&format!("github.api_url = '{}/api/v1'", gitea.url))
        .set_repo("url", &format!("{}/acme/calc.git", gitea.url));
    tomte.env("GITHUB_TOKEN", token["sha1"].as_str().unwrap());
    if webhooks {
        configure(tomte.env("GITHUB_WEBHOOK_SECRET", SECRET), "poll_interval = '1h'");
    } else {
        configure(&mut tomte, "poll_interval = '500ms'");
    }
    tomte.start().await;
    if webhooks {
        let config =
            json!({"url": format!("{}/hooks/github", tomte.url), "content_type": "json", "secret": SECRET});
        let events = ["issues", "issue_comment", "pull_request", "push"];
        gitea
            .post("hooks", json!({"type": "gitea", "active": true, "events": events, "config": config}))
            .await;
    }
    eventually("a first poll", async || healthy(&tomte).await.then_some(())).await;
    (model, repo, tomte, gitea)
}

async fn healthy(tomte: &Tomte) -> bool {
    tomte.list("connectors").await.iter().any(|one| one["source"] == "github" && one["health"] == "ok")
}

async fn review_and_merge(webhooks: bool) {
    let (model, _repo, tomte, gitea) = hosted(webhooks).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    gitea.post("issues", json!({"title": "The mean is off", "body": "mean([1, 2]) gives 1"})).await;
    tomte.only_task().await;
    tomte.settle().await;
    assert_eq!(gitea.list("pulls").await[0]["requested_reviewers"][0]["login"], "acme");

    let again = call("submit", json!({"title": "Use a float", "cause": "The division truncated."}));
    model.then(Role::Worker, [bash("sed -i 's|len(values)|float(len(values))|' calc.py"), again]);
    model.then(Role::Reviewer, [review(true)]).always(Role::Worker, give_up());
    let line = json!({"path": "calc.py", "new_position": 2, "body": "here"});
    gitea
        .post(
            "pulls/2/reviews",
            json!({"event": "REQUEST_CHANGES", "body": "use a float", "comments": [line]}),
        )
        .await;
    eventually("the new proof", async || {
        gitea.list("pulls").await[0]["body"].as_str()?.starts_with("The division truncated.").then_some(())
    })
    .await;
    tomte.settle().await;
    let texts = column(&tomte.list("events").await, "text");
    for start in ["use a float\n\n[This review requests changes.]", "here\n\nOn calc.py, line 2:"] {
        assert_eq!(texts.iter().filter(|text| text.starts_with(start)).count(), 1, "{texts:?}");
    }

    // Gitea refuses until it has checked the new commit for conflicts.
    let merge = format!("{}/api/v1/repos/acme/calc/pulls/2/merge", gitea.url);
    eventually("the merge", async || {
        let request = http().post(&merge).basic_auth("acme", Some(PASSWORD)).json(&json!({"Do": "merge"}));
        request.send().await.unwrap().error_for_status().ok()
    })
    .await;
    eventually("the task to end", async || (tomte.only_task().await["outcome"] == "merged").then_some(()))
        .await;
    assert!(healthy(&tomte).await);
}

#[tokio::test]
async fn a_review_and_a_merge_reach_the_task_by_webhook() {
    review_and_merge(true).await;
}

#[tokio::test]
async fn a_review_and_a_merge_reach_the_task_by_polling_alone() {
    review_and_merge(false).await;
}

#[tokio::test]
async fn polling_turns_pages_and_fetches_a_diff_and_an_upload() {
    let (model, _repo, mut tomte, gitea) = hosted(false).await;
    model.always(Role::Filter, no_match());
    tomte.signal(Signal::KILL).await;
    gitea.post("contents/NOTES", json!({"content": "aGk=", "new_branch": "notes"})).await;
    gitea.post("pulls", json!({"title": "Add notes", "head": "notes", "base": "main"})).await;
    let form = "--x\r\nContent-Disposition: form-data; name=\"attachment\"; filename=\"app.log\"\r\n\r\nboom\r\n--x--\r\n";
    let upload = http().post(format!("{}/api/v1/repos/acme/calc/issues/1/assets", gitea.url));
    let upload =
        upload.basic_auth("acme", Some(PASSWORD)).header("content-type", "multipart/form-data; boundary=x");
    upload.body(form).send().await.unwrap().error_for_status().unwrap();
    for number in 0..35 {
        gitea.post("issues/1/comments", json!({"body": format!("remark {number}")})).await;
    }
    tomte.start().await;
    eventually("every event", async || (tomte.list("events?limit=100").await.len() == 36).then_some(()))
        .await;
    tomte.settle().await;
    let files = tomte.list("events").await[0]["attachments"].as_array().unwrap().clone();
    assert_eq!(column(&files, "name"), ["pull-1.diff", "app.log"]);
    assert_eq!(files[1]["size"], 4);
}

#[tokio::test]
async fn an_issue_becomes_one_pull_request_and_a_mention_gets_its_answers() {
    let (model, _repo, tomte, gitea) = hosted(true).await;
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    gitea
        .call(
            "acme",
            "POST",
            "repos/acme/calc/issues",
            json!({"title": "The mean is off", "body": "mean([1, 2]) gives 1"}),
        )
        .await;
    tomte.only_task().await;
    tomte.settle().await;
    let [pull] = &gitea.list("pulls?state=all").await[..] else { panic!("not one pull request") };
    assert!(pull["body"].as_str().unwrap().contains("Fixes #1."));
    assert_eq!(column(&gitea.list("pulls/2/files").await, "filename"), ["calc.py", "tests/test_mean.py"]);
    assert_eq!(
        (&tomte.only_task().await["result"], gitea.list("issues/comments").await),
        (&pull["html_url"], vec![])
    );

    model.then(Role::Router, [route("start", "", "Check double")]).then(Role::Worker, [give_up()]);
    gitea.post("issues", json!({"title": "Double", "body": "@acme-bot is double wrong too?"})).await;
    eventually("Tomte to hear its own comments", async || {
        (tomte.list("events").await.len() == 5).then_some(())
    })
    .await;
    assert_eq!(tomte.verdicts().await, ["started", "dropped", "started", "dropped", "dropped"]);
    assert_eq!(gitea.list("issues/comments").await.len(), 2);
}

//! The GitHub connector against a real Gitea: its webhooks, its git server and its API.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::main_job::setting;
use crate::support::github::SECRET;
use crate::support::model::{Role, give_up, matches, route};
use crate::support::repo::write;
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

    async fn list(&self, path: &str) -> Vec<Value> {
        self.call("acme", "GET", &format!("repos/acme/calc/{path}"), Value::Null)
            .await
            .as_array()
            .unwrap()
            .clone()
    }
}

#[tokio::test]
async fn an_issue_becomes_one_pull_request_and_a_mention_gets_its_answers() {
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
    let scopes = ["write:repository", "write:issue", "read:user"];
    let token = gitea
        .call("acme-bot", "POST", "users/acme-bot/tokens", json!({"name": "tomte", "scopes": scopes}))
        .await;
    tomte
        .set(&format!("github.api_url = '{}/api/v1'", gitea.url))
        .set_repo("url", &format!("{}/acme/calc.git", gitea.url));
    tomte
        .env("GITHUB_TOKEN", token["sha1"].as_str().unwrap())
        .env("GITHUB_WEBHOOK_SECRET", SECRET)
        .start()
        .await;
    let config =
        json!({"url": format!("{}/hooks/github", tomte.url), "content_type": "json", "secret": SECRET});
    gitea.call("acme", "POST", "repos/acme/calc/hooks", json!({"type": "gitea", "active": true, "events": ["issues", "issue_comment", "pull_request", "push"], "config": config})).await;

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
    gitea
        .call(
            "acme",
            "POST",
            "repos/acme/calc/issues/1/comments",
            json!({"body": "@acme-bot is double wrong too?"}),
        )
        .await;
    eventually("Tomte to hear its own comments", async || {
        (tomte.list("events").await.len() == 4).then_some(())
    })
    .await;
    assert_eq!(tomte.verdicts().await, ["started", "started", "dropped", "dropped"]);
    assert_eq!(gitea.list("issues/comments").await.len(), 3);
}

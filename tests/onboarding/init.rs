use std::os::unix::fs::PermissionsExt;

use reqwest::Url;
use serde_json::{Value, json};

use super::will_pass_doctor;
use crate::main_job::setting;
use crate::support::github::GitHub;
use crate::support::model::{Model, Role, matches};
use crate::support::repo::{Repo, write};
use crate::support::tomte::Tomte;
use crate::support::{column, http};

const LOCAL_MODEL: [&str; 4] = ["--base-url", "http://127.0.0.1:1/v1", "--model", "small"];

fn newcomer(repo: &Repo) -> Tomte {
    let mut tomte = Tomte::bare(Some(repo.path.clone()));
    tomte.env("USER", "dev");
    tomte
}

fn written(tomte: &Tomte) -> Value {
    json!(tomte.file("tomte.toml").parse::<toml::Table>().unwrap())
}

fn init<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["init"], &LOCAL_MODEL[..], more].concat()
}

#[tokio::test]
async fn init_doctor_and_run_lead_from_a_checkout_to_observing_it() {
    let (model, repo) = (Model::start().await, Repo::calc());
    let mut tomte = newcomer(&repo);
    tomte.env("DEEPSEEK_API_KEY", "sk-hunter2").env("DEEPSEEK_BASE_URL", &model.url);
    assert!(tomte.cli(&["init"]).await.contains("Next:\n  1. tomte doctor"));
    let file = tomte.file("tomte.toml");
    assert!(!file.contains("hunter2") && file.lines().count() < 25, "{file}");
    assert!(tomte.refusal_of(&["init", "--test", "true"]).await.contains("nothing was changed"));
    assert_eq!(tomte.file("tomte.toml"), file);

    will_pass_doctor(&model);
    let report = tomte.cli(&["doctor"]).await;
    assert!(report.contains("2 passed, 0 failed") && report.ends_with("1 unverified, 0 failed"), "{report}");
    assert_eq!(repo.git(&["status", "--short"]), "?? policies/\n?? tomte.toml");

    write(
        &repo.path.join("tomte.toml"),
        &format!("listen = '127.0.0.1:0'\nlistening.window = '50ms'\n{file}"),
    );
    model.then(Role::Filter, [matches(1, "mean")]);
    tomte.start().await;
    tomte.overhear("the mean of 1 and 2 is 1").await;
    assert_eq!(tomte.verdicts().await, ["observed"]);
    assert_eq!(column(&tomte.list("policies").await, "mode"), ["observe"; 5]);
    assert_eq!(
        tomte.list("people").await,
        [json!({"name": "dev", "approver": true, "accounts": ["web:dev"]})]
    );
}

#[tokio::test]
async fn it_finds_the_github_remote_and_copies_no_secret() {
    let package = r#"{"scripts": {"test": "node --test"}, "dependencies": {"a": "1"}}"#;
    let repo = Repo::new(&[
        ("package.json", package),
        ("package-lock.json", "{}"),
        ("policies/leave.md", "Days off"),
    ]);
    repo.git(&["remote", "add", "origin", "https://me:hunter2@127.0.0.1/acme/shop.git"]);
    let mut tomte = newcomer(&repo);
    tomte.env("GITHUB_TOKEN", "hunter2").env("OPENAI_API_KEY", "hunter2");
    let flags =
        ["--github-api-url", "https://127.0.0.1/api/v3", "--github-login", "@lead", "--name", "李 \"Lead\""];
    tomte.cli(&init(&flags)).await;
    assert_eq!(
        written(&tomte),
        json!({
            "policies_dir": "tomte-policies",
            "models": {"default": {"protocol": "openai", "base_url": "http://127.0.0.1:1/v1", "name": "small"}},
            "repos": [{
                "name": "acme/shop", "url": "https://127.0.0.1/acme/shop.git",
                "setup": "npm ci", "relock": "npm install --package-lock-only", "test": "npm test",
            }],
            "people": [{"name": "李 \"Lead\"", "approver": true, "accounts": ["web:dev", "github:lead"]}],
            "github": {"api_url": "https://127.0.0.1/api/v3", "token_env": "GITHUB_TOKEN"},
        })
    );
}

#[tokio::test]
async fn what_it_cannot_find_it_asks_on_a_terminal_and_elsewhere_names_the_flag() {
    let repo =
        Repo::new(&[("policies/fix-bugs.md", "---\nmode: off\n---\n## When\nNever.\n## Do\nNothing.\n")]);
    let tomte = newcomer(&repo);
    for (args, cause) in [
        (vec!["init"], "give --test CMD"),
        (vec!["init", "--test", "make"], "or give --base-url and --model"),
        (vec!["init", "--test", "make", "--base-url", "http://127.0.0.1:1"], "needs --model"),
        (vec!["init", "--test", "make", "--base-url", "http://me:hunter2@127.0.0.1:1"], "no secret may go"),
        (init(&["--test", "make", "--api-key-env", "sk-hunter2"]), "not the key itself"),
        (init(&["--test", "make", "--github-app"]), "needs a git remote on GitHub"),
    ] {
        let error = tomte.refusal_of(&args).await;
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        assert_eq!(repo.git(&["status", "--short", "--ignored"]), "");
    }

    let shown = tomte.on_terminal("init", "make check\nhttp://127.0.0.1:1\nsmall\nMODEL_KEY\n").await;
    assert!(shown.contains("1. Put the model's key in MODEL_KEY"), "{shown}");
    let config = written(&tomte);
    assert_eq!([&config["repos"][0]["test"], &config["models"]["default"]["name"]], ["make check", "small"]);
    assert_eq!(repo.git(&["diff"]), "", "a policy that was there is kept");
}

/// The value of the first such attribute.
fn attribute(page: &str, name: &str) -> String {
    let (_, rest) = page.split_once(&format!(" {name}=\"")).unwrap();
    rest.split('"').next().unwrap().replace("&quot;", "\"").replace("&amp;", "&")
}

/// What a browser does, from the link that `init` prints to its end.
async fn create_app(tomte: &Tomte, github: &GitHub, args: &[&str]) -> String {
    let api_url = format!("{}/api/v3", github.plain_url);
    let mut init = tomte.running(&[args, &["--github-app", "--github-api-url", &api_url]].concat());
    let link = init.link().await;
    assert_eq!(http().get(link.join("/").unwrap()).send().await.unwrap().status(), 404);
    let page = http().get(link).send().await.unwrap().text().await.unwrap();
    let action: Url = attribute(&page, "formaction").parse().unwrap();
    assert!(
        action
            .as_str()
            .starts_with(&format!("{}/organizations/acme/settings/apps/new?state=", github.plain_url))
    );
    let manifest: Value = serde_json::from_str(&attribute(&page, "value")).unwrap();
    let back =
        format!("{}?code={}", manifest["redirect_url"].as_str().unwrap(), github.register_app(&manifest));

    let exchanges = github.requests("conversions").len();
    for state in ["", "&state=guess"] {
        assert_eq!(http().get(format!("{back}{state}")).send().await.unwrap().status(), 400);
    }
    assert_eq!(github.requests("conversions").len(), exchanges);
    let last = http().get(format!("{back}&{}", action.query().unwrap())).send().await.unwrap();
    assert!(attribute(&last.text().await.unwrap(), "href").ends_with("/apps/acme-bot/installations/new"));
    init.end().await
}

#[tokio::test]
async fn an_app_made_from_the_manifest_has_all_that_tomte_needs() {
    let (model, repo, mut other) = setting().await;
    let (github, tomte) = (GitHub::host(&mut other, &repo, true).await, newcomer(&repo));
    repo.git(&["remote", "add", "origin", "git@127.0.0.1:acme/calc.git"]);
    let printed = create_app(&tomte, &github, &["init", "--base-url", &model.url, "--model", "small"]).await;
    assert!(printed.contains("1. Install the App") && !printed.contains("PRIVATE"), "{printed}");
    let config = written(&tomte);
    assert_eq!(config["people"][0]["accounts"], json!(["web:dev", "github:maintainer"]));
    let key = repo.path.join(".tomte/github-app-4242.pem");
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    will_pass_doctor(&model);
    let report = tomte.cli(&["doctor"]).await;
    assert!(
        report.contains("Tomte is acme-bot[bot]") && report.ends_with("1 unverified, 0 failed"),
        "{report}"
    );
    github.state().app.as_mut().unwrap().permissions["contents"] = json!("read");
    will_pass_doctor(&model);
    tomte.doctor().await.failed("github acme/calc", "the App lacks contents: write");

    // Beside a configuration, it only says what to add.
    std::fs::remove_file(key).unwrap();
    let printed = create_app(&tomte, &github, &["init"]).await;
    assert!(
        printed.contains("app_id = 4242\nprivate_key_file = \".tomte/github-app-4242.pem\""),
        "{printed}"
    );
    assert_eq!(written(&tomte), config);
}

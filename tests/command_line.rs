//! Starting up, configuration, and the commands that talk to the service.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::main_job::setting;
use crate::support::model::{Model, Role, call, no_match, route};
use crate::support::repo::{Repo, write};
use crate::support::tomte::{Tomte, binary};
use crate::support::{eventually, stdout};

fn failure(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_demo_proves_the_real_report_and_drops_the_rest() {
    let dir = tempfile::tempdir().unwrap();
    let story = stdout(
        binary().args(["demo", "--exit"]).current_dir(&dir).env("TMPDIR", dir.path()).output().unwrap(),
    );
    assert!(story.starts_with("The model's answers are recorded"), "{story}");
    let count = |words| story.matches(words).count();
    assert_eq!(
        [
            count("  ignored "),
            count("ended: gave_up"),
            count("ended: proved"),
            count("tomte: The change is on branch")
        ],
        [3, 1, 1, 1],
        "{story}"
    );
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn the_live_demo_uses_the_users_model() {
    let model = Model::start().await;
    model.always(Role::Filter, no_match());
    let story = Tomte::new(&model.url).cli(&["demo", "--live", "--exit"]).await;
    assert!(story.starts_with("Using your model, scripted.") && story.ends_with("(nothing)"), "{story}");
}

/// The only test on the default port.
#[tokio::test]
async fn with_no_configuration_it_serves_the_checkout_that_it_is_in() {
    let (model, repo) = (Model::start().await, Repo::calc());
    let mut tomte = Tomte::bare(Some(repo.path.clone()));
    tomte.env.clear();
    assert!(failure(tomte.command().arg("run")).contains("no model: set one of DEEPSEEK_API_KEY, "));

    model.then(Role::Router, [route("start", "", "Fix mean")]).will_fix();
    tomte.env("DEEPSEEK_API_KEY", "key").env("DEEPSEEK_BASE_URL", &model.url).start().await;
    let log =
        eventually("the suite's result", async || Some(tomte.log()).filter(|log| log.contains("suite: ")))
            .await;
    for line in [
        "test:       python3 -m unittest discover -s tests",
        "policy:     fix-bugs (observe)",
        "suite:      2 passed, 0 failed, 0 skipped",
    ] {
        assert!(log.contains(line), "{log}");
    }
    assert!(
        tomte.cli(&["say", "--wait", "the", "mean", "is off"]).await.ends_with("Keep the fraction of a mean")
    );
    assert_eq!((repo.tomtes_branches().len(), repo.git(&["status", "--short"]).as_str()), (1, ""));
    let mode = |name: &str| repo.path.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(".tomte"), mode(".tomte/token")), (0o700, 0o600));
    assert!(failure(tomte.command().arg("run")).contains("another Tomte is running"));
}

#[tokio::test]
async fn listings_come_as_tables_or_as_json_lines() {
    let (model, _repo, mut tomte) = setting().await;
    assert!(
        failure(tomte.set("listen = '127.0.0.1:1'").command().arg("tasks"))
            .contains("Tomte is not running here")
    );
    model
        .then(Role::Router, [route("start", "", "Explain")])
        .then(Role::Worker, [call("answer", serde_json::json!({"text": "It floors."}))]);
    tomte.set("listen = '127.0.0.1:0'").start().await;
    assert_eq!(tomte.cli(&["tasks"]).await, "No tasks yet.");
    assert!(tomte.cli(&["say", "--wait", "--author", "dev", "why?"]).await.ends_with("\nIt floors."));

    let event: Value = serde_json::from_str(&tomte.cli(&["events", "--json"]).await).unwrap();
    assert_eq!(
        ["source", "thread", "author", "text", "verdict"].map(|field| &event[field]),
        ["web", "cli", "dev", "why?", "started"]
    );
    assert!(tomte.cli(&["tasks"]).await.lines().nth(1).unwrap().contains("answered  Explain"));
    let id = event["task"].as_str().unwrap();
    assert!(tomte.cli(&["task", "logs", id]).await.contains("answer {\"text\":\"It floors.\"}"));
    assert!(failure(tomte.command().args(["task", "stop", id])).contains("already ended"));
}

#[test]
fn a_mistake_in_the_configuration_is_named_and_no_secret_is_echoed() {
    let model = "[models.default]\nprotocol = 'openai'\nbase_url = 'http://127.0.0.1:1'\nname = 'm'\n";
    let repo = |url: &str| format!("{model}[[repos]]\nname = 'a'\nurl = '{url}'\ntest = 'true'\n");
    for (config, cause) in [
        (
            "\u{feff}# 配置\r\n\r\nlisten_on = 1\r\n".to_owned(),
            "tomte.toml: line 3: unknown field `listen_on`",
        ),
        (format!("{model}api_key = 'sk-hunter2'"), "line 5: unknown field `api_key`"),
        (format!("{model}api_key_env = 'sk-hunter2'"), "must name a variable"),
        (format!("{model}api_key_env = 'MODEL_KEY'"), "MODEL_KEY is not set"),
        (format!("{model}timeout = 'soon'"), "line 5: invalid value"),
        (format!("{model}[github]"), "GITHUB_TOKEN is not set"),
        (format!("policies_dir = 'absent'\n{model}"), "cannot read policies_dir"),
        (model.replace("http://", ""), "must start with https://"),
        (repo("absent"), "absent, which is not a git repository"),
        (repo("https://me:hunter2@127.0.0.1/a"), "holds a password"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        write(&dir.path().join("conf/tomte.toml"), &config);
        let error = failure(binary().args(["run", "--config", "conf/tomte.toml"]).current_dir(&dir));
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_usage_error_cannot_be_taken_for_a_verdict() {
    assert_eq!(binary().args(["prove", "--repo", "."]).output().unwrap().status.code(), Some(64));
}

#[test]
fn every_configuration_in_the_manual_is_one_that_tomte_reads() {
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let pages: Vec<String> = pages
        .map(|page| page.unwrap().path())
        .filter(|path| path.extension().unwrap() == "md")
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    let examples: Vec<&str> = pages
        .iter()
        .flat_map(|page| page.split("```toml").skip(1))
        .filter_map(|rest| rest.split("```").next())
        .collect();
    assert!(examples.len() >= 5);
    for example in examples {
        let dir = tempfile::tempdir().unwrap();
        write(&dir.path().join("tomte.toml"), example);
        assert_eq!(
            failure(binary().arg("tasks").current_dir(&dir)),
            "tomte: Tomte is not running here; start it with `tomte run`\n",
            "{example}"
        );
    }
}

//! The fake and the connector against what GitHub itself publishes.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::installed;
use crate::main_job::setting;
use crate::outreach::github::{open_an_issue, read_ci_and_a_thread};
use crate::pull_requests::another_approach;
use crate::support::github::{GitHub, configure, deliver};
use crate::support::model::{Role, give_up, no_match, review, route};
use crate::support::{command, stdout};

async fn traffic(as_app: bool) -> Vec<Value> {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    if as_app {
        github.install_app(&mut tomte, Duration::from_secs(3600));
    }
    configure(&mut tomte, "poll_interval = '500ms'");
    model.then(Role::Router, [route("start", "", "Fix mean")]).will_fix().always(Role::Filter, no_match());
    tomte.start().await;
    github.open_issue(&tomte, 7, "maintainer", "@acme-bot fix the mean").await;
    github.next_comment(7).await;
    github.next("pulls").await;
    github.next_comment(7).await;
    model
        .then(Role::Worker, another_approach())
        .then(Role::Reviewer, [review(true)])
        .always(Role::Worker, give_up());
    github.review(&tomte, 100, "maintainer", "@acme-bot use fmean").await;
    github.next("pulls/100").await;
    github.next_comment(100).await;
    github.comment_on_line(&tomte, 100, "maintainer", "here").await;
    github.fail_ci(&tomte, 100, "red").await;
    github.open_pull(&tomte, 9, "passer-by", "A speed-up", "abc1").await;
    github.polled().await;
    tomte.settle().await;
    github.merge(&tomte, 100).await;
    github.polled().await;
    github.requests("")
}

#[tokio::test]
async fn the_fakes_traffic_fits_githubs_description_of_its_api() {
    let traffic =
        [traffic(false).await, traffic(true).await, open_an_issue().await, read_ci_and_a_thread().await]
            .concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(traffic).to_string()).unwrap();
    let mut check = command(installed("sdk/bin/python"));
    check.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/openapi.py"));
    check.arg(installed("node_modules/@octokit/openapi/generated/api.github.com.json")).arg(file.path());
    let operations = stdout(check.output().unwrap());
    assert!(operations.lines().count() >= 20, "only these were tried:\n{operations}");
}

#[tokio::test]
async fn every_example_webhook_is_taken_and_none_is_unreadable() {
    let (model, repo, mut tomte) = setting().await;
    let _github = GitHub::host(&mut tomte, &repo, true).await;
    model.always(Role::Filter, no_match());
    tomte.start().await;
    let mut stored = HashSet::new();
    for version in std::fs::read_dir(installed("node_modules/@octokit/webhooks-examples")).unwrap() {
        let path = version.unwrap().path();
        let kinds: Vec<Value> = match path.is_dir() {
            true => serde_json::from_slice(&std::fs::read(path.join("index.json")).unwrap()).unwrap(),
            false => continue,
        };
        for kind in kinds {
            let name = kind["name"].as_str().unwrap();
            for example in kind["examples"].as_array().unwrap() {
                let status = deliver(&tomte, name, &example.to_string()).await;
                assert!(status == 200 || status == 202, "{status} for {name} {}", example["action"]);
                stored.extend((status == 202).then(|| name.to_owned()));
            }
        }
    }
    for kind in ["issues", "issue_comment", "pull_request", "pull_request_review_comment"] {
        assert!(stored.contains(kind), "no {kind} became an event");
    }
    assert_eq!(
        tomte.list("events?limit=1000").await.iter().find(|event| event["verdict"] == "unreadable"),
        None
    );
}

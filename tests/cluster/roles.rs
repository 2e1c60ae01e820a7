//! What each role needs, and the roles working together from processes of their own.

use super::holds;
use crate::main_job::setting;
use crate::support::cluster::Cluster;
use crate::support::eventually;
use crate::support::github::{GitHub, configure};
use crate::support::model::{Role, matches, no_match};
use crate::support::tomte::{TOKEN, Tomte};

async fn status(node: &Tomte, method: &str, path: &str) -> u16 {
    node.request(method, path).bearer_auth(TOKEN).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn six_nodes_with_one_role_and_only_its_secrets_turn_an_issue_into_a_pull_request() {
    let (model, repo, mut template) = setting().await;
    let github = GitHub::host(&mut template, &repo, false).await;
    let own = format!(
        "protocol = 'openai'\nbase_url = '{}'\nname = 'scripted'\napi_key_env = 'WORKER_KEY'",
        model.url
    );
    template.config["models"]
        .as_table_mut()
        .unwrap()
        .insert("worker".into(), own.parse::<toml::Table>().unwrap().into());
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    template.set("runner.pool = ['hands']");
    let cluster = Cluster::new(template, 1).await;
    let mut nodes = ["connectors", "router", "worker", "watchdog", "dashboard", "runner"]
        .map(|role| cluster.node(&[role]));
    let [connectors, router, worker, watchdog, dashboard, runner] = &mut nodes;
    for node in [&mut *router, worker, watchdog, dashboard, runner] {
        node.env.retain(|(name, _)| !name.starts_with("GITHUB"));
    }
    worker.env("WORKER_KEY", "a-key-for-workers");
    runner.config.remove("database_url");
    runner.set("database_url_env = 'UNSET'\nrunner.name = 'hands'").spawn();
    tokio::join!(connectors.start(), router.start(), worker.start(), watchdog.start(), dashboard.start());
    eventually("the runner", async || runner.log().contains("Tomte is running as: runner").then_some(()))
        .await;

    github.open_issue(connectors, 7, "maintainer", "mean([1, 2]) gives 1").await;

    assert_eq!(github.next("pulls").await["title"], "Keep the fraction of a mean");
    assert_eq!(dashboard.verdicts().await, ["started"]);
    for node in [&*connectors, router, worker, watchdog] {
        assert_eq!([status(node, "GET", "/healthz").await, status(node, "GET", "/").await], [200, 404]);
    }
    assert_eq!(status(worker, "POST", "/hooks/github").await, 404);
    assert!(!runner.dir.join(".tomte/address").exists() && !worker.dir.join(".tomte/runner").exists());
    for node in &mut nodes {
        assert!(node.terminate().await.success());
    }
}

#[tokio::test]
async fn a_webhook_to_the_node_without_the_lease_is_heard_and_counts_as_delivered() {
    let (model, repo, mut template) = setting().await;
    let github = GitHub::host(&mut template, &repo, true).await;
    configure(&mut template, "poll_interval = '300ms'");
    model.then(Role::Filter, [no_match(), no_match()]);
    let cluster = Cluster::new(template, 1).await;
    let holder = cluster.start(&["connectors,dashboard"]).await;
    holds(&holder, &["connectors"]).await;
    let standby = cluster.start(&["connectors"]).await;
    let faults = async |parts: &[&str]| {
        let same = async || {
            let health = holder.list("connectors").await.pop()?;
            health["faults"].as_object()?.keys().eq(parts).then_some(())
        };
        eventually(&format!("faults in {parts:?}"), same).await
    };
    github.polled().await;
    github.state().webhooks = false;
    github.state().behind = jiff::SignedDuration::from_secs(-2);
    github.open_issue(&standby, 1, "maintainer", "lunch?").await;
    faults(&["webhooks"]).await;
    assert_eq!(holder.verdicts().await, ["ignored"]);

    github.state().webhooks = true;
    github.open_issue(&standby, 2, "maintainer", "dinner?").await;

    faults(&[]).await;
    assert_eq!(holder.verdicts().await, ["ignored"; 2]);
}

#[tokio::test]
async fn some_of_the_roles_with_no_way_to_the_rest_are_refused() {
    let (_model, _repo, tomte) = setting().await;
    for (roles, complaint) in [
        (
            "worker,router",
            "running only router, worker needs a database and a NATS that the other roles share",
        ),
        ("runner", "set nats_url"),
        ("cook", "possible values: connectors, router, worker, runner, watchdog, dashboard"),
    ] {
        let output = tomte.command().args(["run", "--role", roles]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && said.contains(complaint), "{said}");
    }
    assert!(!tomte.dir.join(".tomte").exists());
}

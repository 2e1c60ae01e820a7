//! NATS and PostgreSQL go away.

use std::time::Instant;

use serde_json::json;

use super::{LEASES, answer, holds};
use crate::main_job::setting;
use crate::support::cluster::Cluster;
use crate::support::link::{Cut, Link};
use crate::support::model::{Role, hang, route};
use crate::support::tomte::{TOKEN, Tomte};
use crate::support::{column, eventually};

async fn is_answered(node: &Tomte, thread: &str) {
    let asked = Instant::now();
    node.post("events", json!({"thread": thread, "author": "dev", "text": "hi", "addressed": true})).await;
    assert_eq!(node.said(thread, 1).await, ["Hello."]);
    println!("{thread}: answered in {:.1?}", asked.elapsed());
}

#[tokio::test]
async fn losing_any_of_three_nats_servers_or_all_of_them_loses_nothing() {
    let (model, _repo, template) = setting().await;
    model.always(Role::Router, route("reply", "", "Hello.")).then(Role::Worker, [hang(), answer("Done.")]);
    let mut cluster = Cluster::new(template, 3).await;
    cluster.template.set("limits.tasks_at_once = 1");
    let (node, front) = (cluster.start(&[]).await, cluster.start(&["dashboard"]).await);
    let blocker = node.assign("first").await;
    model.asked(Role::Worker, 1).await;
    node.assign("waits in the queue").await;
    is_answered(&front, "whole").await;

    for (index, server) in cluster.nats.servers.iter_mut().enumerate() {
        server.wipe();
        is_answered(&front, &format!("without{index}")).await;
        server.start().await;
        is_answered(&front, &format!("with{index}")).await;
    }
    cluster.nats.servers.iter_mut().for_each(|server| server.kill());
    for server in &mut cluster.nats.servers {
        server.start().await;
    }
    is_answered(&front, "all-restarted").await;
    cluster.nats.servers.iter_mut().for_each(|server| server.wipe());
    for server in &mut cluster.nats.servers {
        server.start().await;
    }
    is_answered(&front, "all-wiped").await;

    assert_eq!(node.task(&blocker).await["interventions"], json!([]));
    node.cli(&["task", "stop", &blocker]).await;
    node.settle().await;
    assert_eq!(column(&node.list("tasks").await, "outcome"), ["stopped", "answered"]);
    is_answered(&front, "whole-again").await;
}

#[tokio::test]
async fn a_node_whose_database_falls_silent_refuses_events_steps_down_and_recovers() {
    let (model, _repo, template) = setting().await;
    model.always(Role::Router, route("reply", "", "Hello."));
    let cluster = Cluster::new(template, 1).await;
    let mut url: reqwest::Url = cluster.template.config["database_url"].as_str().unwrap().parse().unwrap();
    let link = Link::to(url.port().unwrap()).await;
    url.set_port(Some(link.port)).unwrap();
    let mut first = cluster.node(&[]);
    first.database(Some(url.into())).start().await;
    holds(&first, &LEASES).await;
    let mut second = cluster.start(&[]).await;

    link.cut(Cut::Silent);
    let event = json!({"thread": "lost", "author": "dev", "text": "hi", "addressed": true});
    let (posted, health, ()) = tokio::join!(
        first.request("POST", "/api/v1/events").bearer_auth(TOKEN).json(&event).send(),
        first.request("GET", "/healthz").send(),
        is_answered(&second, "meanwhile"),
    );
    assert_eq!([posted.unwrap().status(), health.unwrap().status()], [503, 503]);

    link.mend(Cut::Silent);
    assert!(second.terminate().await.success());
    is_answered(&first, "afterwards").await;
}

#[tokio::test]
async fn a_watchdog_that_is_cut_off_from_the_bus_condemns_nobody() {
    let (model, _repo, template) = setting().await;
    model.then(Role::Worker, [hang()]);
    let cluster = Cluster::new(template, 1).await;
    let link = Link::to(cluster.nats.servers[0].port).await;
    let rest = cluster.start(&["connectors,router,worker,runner,dashboard"]).await;
    let mut watchdog = cluster.node(&["watchdog"]);
    watchdog.set(&format!("nats_url = 'nats://127.0.0.1:{}'", link.port)).start().await;
    holds(&watchdog, &["watchdog"]).await;
    let id = rest.assign("work").await;
    model.asked(Role::Worker, 1).await;

    link.cut(Cut::Silent);
    eventually("it to step down", async || watchdog.log().contains("lost the lease watchdog").then_some(()))
        .await;
    link.mend(Cut::Silent);
    let terms = || watchdog.log().matches("holds the lease watchdog").count();
    eventually("it to return", async || (terms() == 2).then_some(())).await;

    assert_eq!(rest.task(&id).await["interventions"], json!([]));
}

//! A node dies, freezes or drains, and another goes on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;
use tokio::sync::Notify;

use super::{LEASES, answer, holds, timed};
use crate::main_job::setting;
use crate::support::cluster::Cluster;
use crate::support::eventually;
use crate::support::github::{GitHub, Mishap};
use crate::support::model::{Answer, Role, bash, hang, mend, no_match, review, route, submit};

const TAKEOVER: Duration = Duration::from_secs(15);

#[tokio::test]
async fn a_killed_nodes_task_poller_router_and_outbox_are_taken_over_within_fifteen_seconds() {
    let (model, repo, mut template) = setting().await;
    let github = GitHub::host(&mut template, &repo, true).await;
    github.polling_alone(&mut template);
    model.then(Role::Worker, [hang(), answer("Done.")]).then(Role::Filter, [no_match()]);
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    let cluster = Cluster::new(template, 1).await;
    let mut first = cluster.start(&[]).await;
    holds(&first, &LEASES).await;
    first.assign("work").await;
    model.asked(Role::Worker, 1).await;
    let second = cluster.start(&[]).await;

    first.kill().await;
    let killed = Instant::now();
    github.open_issue(&second, 1, "maintainer", "lunch?").await;
    second.ask("hello").await;

    let (task, poller, reply, leases) = tokio::join!(
        timed(killed, model.asked(Role::Worker, 2)),
        timed(killed, model.asked(Role::Filter, 1)),
        timed(killed, second.said("general", 1)),
        timed(killed, holds(&second, &LEASES)),
    );
    println!(
        "after the kill: every lease {leases:.1?}, a poll {poller:.1?}, a reply {reply:.1?}, the task {task:.1?}"
    );
    assert!([task, poller, reply, leases].iter().all(|took| *took < TAKEOVER));
    second.settle().await;
    assert_eq!(second.only_task().await["outcome"], "answered");
}

#[tokio::test]
async fn a_node_frozen_past_its_leases_says_nothing_twice_and_costs_its_task_nothing() {
    let (model, repo, mut template) = setting().await;
    let github = GitHub::host(&mut template, &repo, true).await;
    let (routed, thought) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    model.then(
        Role::Router,
        [Answer::After(routed.clone(), route("reply", "", "Stale.").into()), route("reply", "", "Hello.")],
    );
    model.then(Role::Worker, [Answer::After(thought.clone(), answer("Stale.").into()), hang()]);
    let cluster = Cluster::new(template, 1).await;
    let first = cluster.start(&["router,worker,watchdog"]).await;
    holds(&first, &["outbox", "router", "watchdog"]).await;
    let second = cluster.start(&["connectors,router,runner,watchdog,dashboard"]).await;
    let id = second.assign("work").await;
    model.asked(Role::Worker, 1).await;
    github.comment(&second, 7, "maintainer", "@acme-bot hello").await;
    model.asked(Role::Router, 1).await;

    first.freeze();
    routed.notify_one();
    thought.notify_one();
    assert_eq!(github.next_comment(7).await, "Hello.");
    eventually("the watchdog", async || (second.task(&id).await["interruptions"] == 1).then_some(())).await;
    first.thaw();

    eventually("the task to be cleared", async || {
        (second.task(&id).await["interruptions"] == 0).then_some(())
    })
    .await;
    eventually("it to step down", async || first.log().contains("lost the lease router").then_some(())).await;
    model.asked(Role::Worker, 2).await;
    assert!(!json!(second.list(&format!("tasks/{id}/steps")).await).to_string().contains("Stale."));
}

#[tokio::test]
async fn a_draining_node_journals_the_answer_in_flight_and_hands_over_at_once() {
    let (model, repo, template) = setting().await;
    let bell = Arc::new(Notify::new());
    let [test, fix] = mend();
    model.then(Role::Worker, [test, fix, Answer::After(bell.clone(), bash("echo once").into()), submit()]);
    model.then(Role::Reviewer, [review(true)]);
    let cluster = Cluster::new(template, 1).await;
    let mut first = cluster.start(&[]).await;
    holds(&first, &LEASES).await;
    let id = first.assign("fix the mean").await;
    model.asked(Role::Worker, 3).await;
    let second = cluster.start(&[]).await;

    first.send(Signal::TERM);
    let leases = timed(Instant::now(), holds(&second, &LEASES)).await;
    assert_eq!(first.ended(), None);
    bell.notify_one();

    assert_eq!(model.asked(Role::Worker, 4).await, "once\n[exit 0]");
    assert!(eventually("it to end", async || first.ended()).await.success());
    second.settle().await;
    let task = second.task(&id).await;
    println!("after SIGTERM: every lease {leases:.1?}");
    assert!(leases < Duration::from_secs(5));
    assert_eq!((model.requests(Role::Worker).len(), &task["interventions"]), (4, &json!([])));
    assert_eq!(
        repo.git(&["diff", "--name-only", "main", &format!("tomte/{id}")]),
        "calc.py\ntests/test_mean.py"
    );
}

#[tokio::test]
async fn a_rolling_restart_loses_nothing_and_asks_nothing_twice() {
    let (model, _repo, template) = setting().await;
    model.always(Role::Router, route("start", "", "Answer")).always(Role::Worker, answer("Done."));
    let cluster = Cluster::new(template, 1).await;
    let mut nodes = [cluster.start(&[]).await, cluster.start(&[]).await];

    for turn in 0..4 {
        let node = &mut nodes[turn % 2];
        for n in 0..3 {
            let request =
                json!({"thread": format!("chat{turn}{n}"), "author": "dev", "text": "hi", "addressed": true});
            node.post("events", request).await;
        }
        assert!(node.terminate().await.success());
        node.start().await;
    }

    assert_eq!(nodes[0].verdicts().await, ["started"; 12]);
    assert_eq!(crate::support::column(&nodes[0].list("tasks").await, "outcome"), ["answered"; 12]);
    assert_eq!(model.requests(Role::Worker).len(), 12);
    assert_eq!(nodes[1].said("chat00", 1).await.iter().filter(|said| *said == "Done.").count(), 1);
}

#[tokio::test]
async fn a_comment_that_was_under_way_at_a_kill_is_given_time_to_land_and_then_found() {
    let (model, repo, mut template) = setting().await;
    let github = GitHub::host(&mut template, &repo, true).await;
    model.then(Role::Router, [route("reply", "", "Hello."), route("reply", "", "Hello too.")]);
    let cluster = Cluster::new(template, 1).await;
    let mut first = cluster.start(&[]).await;
    holds(&first, &LEASES).await;
    let second = cluster.start(&[]).await;
    github.suffer(&[Mishap::Hang]);
    github.comment(&second, 7, "maintainer", "@acme-bot hello").await;
    assert_eq!(github.next_comment(7).await, "Hello.");

    first.kill().await;
    github.comment(&second, 8, "maintainer", "@acme-bot hello").await;

    assert_eq!(github.next_comment(8).await, "Hello too.");
    let exchanges = || github.requests("/issues/7/comments").len();
    let before = exchanges();
    eventually("a look for it", async || (exchanges() > before).then_some(())).await;
    let database = ::store::Store::open(second.config["database_url"].as_str().unwrap()).await.unwrap();
    let idle = async || {
        database.read().await.unwrap().undone_since(protocol::Time(i64::MAX)).await.unwrap().is_empty()
    };
    eventually("the outbox to empty", async || idle().await.then_some(())).await;
    assert_eq!(github.read_all(), []);
}

//! Which runner gets a task, and what happens when it or another node goes.

use std::sync::Arc;
use std::time::Instant;

use protocol::sources::{Bundle, Bundled, MoreOfBundle};
use tokio::sync::Notify;

use super::remote;
use crate::main_job::setting;
use crate::support::cluster::Cluster;
use crate::support::eventually;
use crate::support::model::{Answer, Role, bash, give_up, hang, mend, review, submit};
use crate::support::nats::Nats;
use crate::support::repo::Repo;

const BRAIN: [&str; 5] = ["connectors", "router", "worker", "watchdog", "dashboard"];
const OFFLINE: &str =
    "The computer that this needs is offline. Task ID is kept, and goes on when it is back.";

fn after(bell: &Arc<Notify>, answer: Answer) -> Answer {
    Answer::After(bell.clone(), Box::new(answer))
}

crate::on_both_databases! {
    async fn a_tied_task_waits_out_a_weekend_for_free_and_its_asker_is_told_once(database) {
        let ((model, repo, mut tomte), nats) = (setting().await, Nats::start(1).await);
        let bell = Arc::new(Notify::new());
        model.then(Role::Worker, [bash("touch /tmp/kept")]).then(Role::Worker, mend());
        model.then(Role::Worker, [after(&bell, submit())]).then(Role::Reviewer, [review(true)]);
        tomte.database(database).set(&format!("nats_url = '{}'\nlimits.task.time = '5m'", nats.url()));
        tomte.tie_to("ana").set_clock("2027-03-05T17:00:00Z").start().await;
        let mut laptop = remote("ana", &nats.url());
        laptop.dial_out().await;
        let id = tomte.assign("fix the mean").await;
        model.asked(Role::Worker, 4).await;

        laptop.freeze();
        bell.notify_one();
        eventually("the news", async || tomte.said("tasks", 0).await.contains(&OFFLINE.to_owned()).then_some(())).await;
        let asleep = tomte.task(&id).await;
        assert_eq!([&asleep["state"], &asleep["stalled_by"]], ["queued", "the runner ana is offline"]);
        tomte.set_clock("2027-03-08T09:00:00Z");
        tomte.task_once(&id, |task| task["updated_at"].as_str().unwrap() > "2027-03-08" && task["state"] == "queued").await;
        assert_eq!(model.requests(Role::Worker).len(), 4);
        assert!(laptop.dir.join(format!(".tomte/runner/workspaces/{id}/tmp/kept")).exists());

        laptop.thaw();
        tomte.settle().await;
        assert_eq!(repo.tomtes_branches(), [format!("tomte/{id}")]);
        assert_eq!(tomte.said("tasks", 2).await.iter().filter(|line| *line == OFFLINE).count(), 1);
        assert!(!tomte.has_workspace_of(&id));
    }
}

#[tokio::test]
async fn an_untied_task_moves_within_the_pool_and_never_finds_an_old_workspace() {
    let (model, _repo, mut template) = setting().await;
    let bell = Arc::new(Notify::new());
    model.then(Role::Worker, [bash("echo one > notes"), bash("true"), after(&bell, bash("true"))]);
    model.then(Role::Worker, [bash("echo two >> notes"), bash("true"), after(&bell, bash("true"))]);
    model.then(Role::Worker, [bash("cat notes"), give_up()]);
    template.set("runner.pool = ['first', 'second']");
    let cluster = Cluster::new(template, 1).await;
    let [mut first, mut second, mut laptop] =
        ["first", "second", "ana"].map(|name| remote(name, &cluster.nats.url()));
    let (tomte, (), ()) = tokio::join!(cluster.start(&BRAIN), first.dial_out(), laptop.dial_out());
    let id = tomte.assign("take notes").await;
    model.asked(Role::Worker, 3).await;
    second.dial_out().await;

    first.kill().await;
    let killed = Instant::now();
    bell.notify_one();
    model.asked(Role::Worker, 4).await;
    eprintln!("the task went on {:?} after its runner was killed", killed.elapsed());
    model.asked(Role::Worker, 6).await;
    assert!(second.has_workspace_of(&id));

    second.kill().await;
    // Its sweep would delete the old workspace, which a slower return would miss.
    tomte.freeze();
    first.dial_out().await;
    tomte.thaw();
    bell.notify_one();
    assert!(model.asked(Role::Worker, 8).await.contains("one\ntwo\n"));
    tomte.settle().await;
    assert!(!laptop.has_workspace_of(&id));
    second.dial_out().await;
    eventually("the workspace to go", async || (!second.has_workspace_of(&id)).then_some(())).await;
}

#[tokio::test]
async fn tasks_spread_over_the_teams_own_nodes() {
    let (model, _repo, mut template) = setting().await;
    model.always(Role::Worker, bash("sleep 600"));
    template.set("limits.tasks_at_once = 20");
    let cluster = Cluster::new(template, 1).await;
    let mut other = cluster.node(&["runner"]);
    let (tomte, ()) = tokio::join!(cluster.start(&[]), other.dial_out());
    let mut places = Vec::new();
    while !(places.contains(&true) && places.contains(&false)) {
        assert!(places.len() < 6, "all went to one runner");
        let id = tomte.assign(&format!("work {}", places.len())).await;
        let find = async || {
            (tomte.has_workspace_of(&id) != other.has_workspace_of(&id)).then(|| other.has_workspace_of(&id))
        };
        places.push(eventually("a workspace", find).await);
    }
}

#[tokio::test]
async fn another_worker_picks_up_the_same_workspace() {
    let (model, _repo, mut template) = setting().await;
    model.then(
        Role::Worker,
        [bash("echo in no checkpoint > /tmp/note"), hang(), bash("cat /tmp/note"), give_up()],
    );
    template.set("runner.pool = ['first', 'second']");
    let cluster = Cluster::new(template, 1).await;
    let [mut first, mut second] = ["first", "second"].map(|name| remote(name, &cluster.nats.url()));
    let rest = ["connectors", "router", "watchdog", "dashboard"];
    let (tomte, mut worker, (), ()) =
        tokio::join!(cluster.start(&rest), cluster.start(&["worker"]), first.dial_out(), second.dial_out());
    tomte.assign("take a note").await;
    model.asked(Role::Worker, 2).await;

    worker.kill().await;
    let _other = cluster.start(&["worker"]).await;

    assert_eq!(model.asked(Role::Worker, 4).await, "in no checkpoint\n[exit 0]");
    tomte.settle().await;
}

#[tokio::test]
async fn any_connectors_node_supplies_and_publishes_even_with_an_empty_mirror() {
    let (model, repo, mut template) = setting().await;
    let lib = Repo::new(&[("file", "lib\n")]);
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", lib.path.to_str().unwrap(), "lib"]);
    repo.commit(&[("noise", &protocol::random_hex(4 << 20))]);
    let bell = Arc::new(Notify::new());
    model.then(Role::Worker, [bash("cat lib/file")]).then(Role::Worker, mend());
    model.then(Role::Worker, [after(&bell, submit())]).then(Role::Reviewer, [review(true)]);
    template.tie_to("ana");
    let cluster = Cluster::new(template, 1).await;
    let mut runner = remote("ana", &cluster.nats.url());
    let (tomte, mut one, mut two, ()) = tokio::join!(
        cluster.start(&BRAIN[1..]),
        cluster.start(&["connectors"]),
        cluster.start(&["connectors"]),
        runner.dial_out()
    );
    let id = tomte.assign("fix the mean").await;
    assert_eq!(model.asked(Role::Worker, 2).await, "lib\n[exit 0]");
    model.asked(Role::Worker, 4).await;
    assert!(!tomte.log().contains("waiting:"), "a request needed a second try");

    tokio::join!(one.terminate(), two.terminate(), runner.terminate());
    std::fs::remove_dir_all(runner.dir.join(".tomte/runner/mirrors")).unwrap();
    let (_three, ()) = tokio::join!(cluster.start(&["connectors"]), runner.dial_out());
    bell.notify_one();

    tomte.settle().await;
    assert_eq!(repo.tomtes_branches(), [format!("tomte/{id}")]);
}

#[tokio::test]
async fn a_runner_works_only_on_what_its_own_configuration_lists() {
    let ((_model, _repo, mut tomte), nats) = (setting().await, Nats::start(1).await);
    tomte.set(&format!("nats_url = '{}'", nats.url())).tie_to("ana").start().await;
    let mut laptop = remote("ana", &nats.url());
    laptop.set(&format!("repos = [{}]", super::listed("acme/other"))).dial_out().await;

    let id = tomte.assign("fix the mean").await;

    tomte
        .task_once(&id, |task| {
            task["stalled_by"] == "acme/calc is not in the configuration of the runner ana"
        })
        .await;
    assert!(
        remote("ana", &nats.url()).refusal_to_run().await.contains("a runner named ana is connected already")
    );
}

#[tokio::test]
async fn a_node_that_never_fetched_a_pull_request_still_bundles_its_commit() {
    let ((_model, repo, mut tomte), nats) = (setting().await, Nats::start(1).await);
    let commit = repo.git(&["commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Proposed"]);
    repo.git(&["update-ref", "refs/pull/1/head", &commit]);
    tomte.set(&format!("nats_url = '{}'", nats.url())).start().await;
    let bus = bus::Bus::connect(&nats.url(), None).await.unwrap();

    let bundle =
        Bundle { repo: "acme/calc".to_owned(), commit: commit.clone(), have: None, supplement: None };
    let Bundled { node, id, .. } = bus.call(&bundle).await.unwrap();

    let part = bus.with_node(&node).call(&MoreOfBundle { id, offset: 0 }).await.unwrap();
    assert!(part.last && part.bytes.text().contains(&format!("{commit} refs/tomte/bundled")));
}

//! Kills, restarts and a bus that loses everything.

use std::collections::HashSet;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::main_job::setting;
use crate::support::model::{Role, bash, call, give_up, hang, mend, review, route, submit};
use crate::support::{Process, column, command, eventually, free_port};

async fn ended(pid: i32) {
    let gone =
        || std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "));
    eventually("a process to end", async || gone().then_some(())).await;
}

crate::on_both_databases! {
    async fn fifty_acknowledged_requests_survive_a_kill_while_the_model_hangs(database) {
        let (model, _repo, mut tomte) = setting().await;
        // The kill finds up to twenty requests with hanging workers or queued for one, and the rest with the router.
        let start = route("start", "", "Answer");
        model.then(Role::Router, vec![start.clone(); 20]).always(Role::Router, hang()).always(Role::Worker, hang());
        tomte.database(database).set("memory.reflect_after = 0").start().await;
        let request = |n| json!({"id": format!("m{n}"), "thread": format!("chat{}", n % 5), "author": "dev", "text": "hi", "addressed": true});
        for n in 0..50 {
            tomte.post("events", request(n)).await;
        }
        model.asked(Role::Router, 21).await;
        model.asked(Role::Worker, 8).await;
        let nats = tomte.nats();
        tomte.signal(Signal::KILL).await;
        ended(nats).await;

        model.always(Role::Router, start).always(Role::Worker, call("answer", json!({"text": "Hello."})));
        let restarted = std::time::Instant::now();
        tomte.start().await;
        for n in 0..50 {
            tomte.post("events", request(n)).await;
        }

        assert_eq!(tomte.verdicts().await, ["started"; 50]);
        println!("all fifty were processed {:.1?} after the restart", restarted.elapsed());
        assert_eq!(column(&tomte.list("events").await, "id").into_iter().collect::<HashSet<_>>().len(), 50);
        assert_eq!(column(&tomte.list("tasks").await, "outcome"), ["answered"; 50]);
        for chat in 0..5 {
            let mut said = tomte.said(&format!("chat{chat}"), 20).await;
            said.sort();
            assert_eq!(said, [["Hello."; 10], ["On it (task ID)."; 10]].concat());
        }
    }
}

#[tokio::test]
async fn the_watchdog_restarts_a_dead_workers_task_from_its_journal() {
    let (model, repo, mut tomte) = setting().await;
    model
        .then(Role::Worker, mend())
        .then(Role::Worker, [bash("touch /tmp/begun; flock /tmp/lock sleep 600")]);
    tomte.start().await;
    let id = tomte.assign("fix the mean").await;
    let begun = tomte.dir.join(format!(".tomte/runner/workspaces/{id}/tmp/begun"));
    eventually("the command", async || begun.exists().then_some(())).await;
    tomte.signal(Signal::KILL).await;

    model
        .then(Role::Worker, [bash("flock --nonblock /tmp/lock echo the command died too"), submit()])
        .then(Role::Reviewer, [review(true)]);
    tomte.start().await;
    tomte.settle().await;

    assert!(model.asked(Role::Worker, 4).await.starts_with("Interrupted by a restart"));
    assert_eq!(model.asked(Role::Worker, 5).await, "the command died too\n[exit 0]");
    assert!(tomte.log().contains("it is dead; remedy: resume"));
    assert_eq!(repo.tomtes_branches(), [format!("tomte/{id}")]);
}

#[tokio::test]
async fn a_clean_shutdown_hands_tasks_back_and_meters_the_call_it_cut_off() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [hang(), give_up()]);
    tomte.start().await;
    let id = tomte.assign("anything").await;
    model.asked(Role::Worker, 1).await;
    let nats = tomte.nats();
    assert!(tomte.signal(Signal::TERM).await.success());
    ended(nats).await;
    tomte.start().await;
    tomte.settle().await;
    assert_eq!(tomte.task(&id).await["usage"]["calls"], 2);
    assert_eq!(tomte.task(&id).await["interventions"], json!([]));
}

#[tokio::test]
async fn a_killed_bus_comes_back_empty_and_nothing_is_lost() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, [hang()]).always(Role::Worker, give_up());
    tomte.set("limits.tasks_at_once = 1").start().await;
    let blocker = tomte.assign("first").await;
    model.asked(Role::Worker, 1).await;
    tomte.assign("waits in the queue").await;
    // By now the relay has published it, since it publishes in order.
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    tomte.ask("hello").await;
    tomte.said("general", 1).await;

    kill_process(Pid::from_raw(tomte.nats()).unwrap(), Signal::KILL).unwrap();
    tomte.assign("comes while the bus is down").await;
    tomte.cli(&["task", "stop", &blocker]).await;

    tomte.settle().await;
    assert_eq!(column(&tomte.list("tasks").await, "outcome"), ["stopped", "gave_up", "gave_up"]);
}

#[tokio::test]
async fn the_users_own_nats_serves_as_the_bus() {
    let (model, _repo, mut tomte) = setting().await;
    let port = free_port();
    let program = which::which("nats-server").unwrap_or_else(|_| "/usr/sbin/nats-server".into());
    let arguments = [
        "-js",
        "-sd",
        ".",
        "-a",
        "127.0.0.1",
        "-p",
        &port.to_string(),
        "--auth",
        "bus-token",
        "-l",
        "nats.log",
    ];
    let _nats = Process(command(program).args(arguments).current_dir(&tomte.dir).spawn().unwrap());
    eventually("NATS", async || std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await;
    model.then(Role::Worker, [give_up()]);
    tomte
        .set(&format!("nats_url = 'nats://127.0.0.1:{port}'\nnats_token_env = 'BUS'"))
        .env("BUS", "bus-token")
        .start()
        .await;
    let mut bot = BufReader::new(tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    bot.write_all(b"CONNECT {\"auth_token\":\"bus-token\"}\r\nSUB tomte.v1.task 1\r\nPING\r\n")
        .await
        .unwrap();
    let mut lines = bot.lines();
    while lines.next_line().await.unwrap().unwrap() != "PONG" {}
    let id = tomte.assign("anything").await;
    assert_eq!(tomte.said("tasks", 1).await.len(), 1);
    let ended = format!(r#"{{"type":"task","id":"{id}","state":"ended","outcome":"gave_up""#);
    let announced = async { while !lines.next_line().await.unwrap().unwrap().starts_with(&ended) {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), announced).await.unwrap();
    assert!(!tomte.dir.join(".tomte/nats").exists());
}

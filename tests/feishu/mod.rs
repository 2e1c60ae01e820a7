//! Feishu, through the binary.

mod gaps;
mod hearing;
mod sending;
mod webhooks;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::main_job::setting;
use crate::support::eventually;
use crate::support::feishu::{Draft, Feishu, TEAM, TICKET};
use crate::support::model::{Model, Role, matches, no_match};
use crate::support::tomte::Tomte;

/// Not yet started. Its filter matches nothing, and nobody it hears is worth a task.
async fn listener(keys: &str) -> (Model, Feishu, Tomte) {
    let (model, feishu) = (Model::start().await, Feishu::alone().await);
    model.always(Role::Filter, no_match());
    let mut tomte = Tomte::new(&model.url);
    feishu.configure(&mut tomte, keys);
    (model, feishu, tomte)
}

/// The events that no rule dropped, once there are `count` and each has its verdict.
async fn heard(tomte: &Tomte, count: usize) -> Vec<Value> {
    let events = eventually("events and their verdicts", async || {
        let mut events = tomte.list("events?limit=1000").await;
        events.retain(|event| event["verdict"] != "dropped");
        (events.len() >= count && events.iter().all(|event| event["stage"] == "done")).then_some(events)
    });
    let events = events.await;
    assert_eq!(events.len(), count, "{events:#?}");
    events
}

async fn status(tomte: &Tomte) -> Value {
    tomte.list("connectors").await.into_iter().find(|status| status["source"] == "feishu").unwrap()
}

async fn healthy(tomte: &Tomte) {
    eventually("good health", async || (status(tomte).await["health"] == "ok").then_some(())).await
}

async fn fails(tomte: &Tomte, part: &str, words: &str) {
    eventually(&format!("{part} to fail with {words:?}"), async || {
        let status = status(tomte).await;
        (status["health"] == "failing" && status["faults"][part].as_str()?.contains(words)).then_some(())
    })
    .await
}

#[tokio::test]
async fn a_complaint_overheard_over_tls_becomes_one_branch_and_one_line_in_its_topic() {
    let (model, repo, mut tomte) = setting().await;
    let feishu = Feishu::alone().await;
    tomte.trust(&feishu.use_tls().await);
    feishu.configure(&mut tomte, "");
    feishu.post(Draft::text(TEAM, "ou_dev", "the mean was off last year"));
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    tomte.start().await;
    let complaint = feishu.say(TEAM, "ou_dev", "the mean of 1 and 2 is 1 again").await;

    let reply = feishu.next_reply().await;
    assert_eq!((&reply.to, reply.in_topic), (&complaint, true));
    assert!(reply.text.contains(&repo.tomtes_branches()[0]), "{reply:?}");
    tomte.settle().await;
    assert_eq!(heard(&tomte, 1).await[0]["verdict"], "started");
    healthy(&tomte).await;
    assert!(status(&tomte).await["last_event"].is_string());
    assert!(!tomte.log().contains(TICKET));
}

#[tokio::test]
async fn the_long_connection_goes_through_a_proxy() {
    let (_model, feishu, mut tomte) = listener("").await;
    let (certificate, proxy) = (feishu.use_tls().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    feishu.configure(&mut tomte, "");
    tomte.trust(&certificate).env("HTTPS_PROXY", &format!("http://{}", proxy.local_addr().unwrap()));
    let host = feishu.url().replace("https://", "");
    let tunnels = tokio::spawn(async move {
        // Dropped with this task, which cuts every tunnel.
        let mut open = tokio::task::JoinSet::new();
        while let Ok((client, _)) = proxy.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            assert!(head.starts_with(&format!("CONNECT {host} ")), "{head}");
            let mut server = TcpStream::connect(&host).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            open.spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    tomte.start().await;
    feishu.say(TEAM, "ou_dev", "morning").await;
    healthy(&tomte).await;
    tunnels.abort();
    fails(&tomte, "connection", "").await;
}

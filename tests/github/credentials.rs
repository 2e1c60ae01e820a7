//! Tokens, Apps and proxies.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::faults;
use crate::main_job::setting;
use crate::support::free_port;
use crate::support::github::{GitHub, configure};
use crate::support::model::{Role, matches, route};

#[tokio::test]
async fn an_app_renews_a_refused_token_for_the_api_and_for_git() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    github.install_app(&mut tomte, Duration::from_secs(3600));
    configure(&mut tomte, "poll_interval = '1h'");
    let revoke = || github.state().app.as_mut().unwrap().tokens.clear();
    model.then(Role::Filter, [matches(1, "mean")]).will_fix();
    tomte.start().await;
    faults(&tomte, &[]).await;
    revoke();
    github.open_issue(&tomte, 7, "passer-by", "the mean is off").await;
    tomte.settle().await;
    revoke();
    tomte.cli(&["task", "approve", tomte.only_task().await["id"].as_str().unwrap()]).await;
    github.next("pulls").await;
    assert_eq!((repo.tomtes_branches().len(), github.requests("access_tokens").len()), (1, 3));
}

#[tokio::test]
async fn an_app_answers_to_its_slug_and_never_uses_an_expired_token() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let lasts = Duration::from_secs(3);
    github.install_app(&mut tomte, lasts);
    model.then(Role::Router, [route("reply", "", "Yes.")]);
    tomte.start().await;
    faults(&tomte, &[]).await;
    tokio::time::sleep(lasts).await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot are you there?").await;
    assert_eq!(github.next_comment(3).await, "Yes.");
    github.comment(&tomte, 3, "acme-bot[bot]", "an echo").await;
    assert_eq!(tomte.verdicts().await, ["answered", "dropped"]);
    assert_eq!(github.requests("").iter().find(|one| one["status"] == 401), None);
}

#[tokio::test]
async fn a_wrong_token_shows_as_a_fault() {
    let (_model, repo, mut tomte) = setting().await;
    let _github = GitHub::host(&mut tomte, &repo, true).await;
    tomte.env("GITHUB_TOKEN", "revoked").start().await;
    let why = faults(&tomte, &["authentication"]).await["authentication"].to_string();
    assert!(why.contains("401"), "{why}");
}

#[tokio::test]
async fn an_app_without_a_key_does_not_start() {
    let (_model, _repo, mut tomte) = setting().await;
    tomte.set("github = { app_id = 1, api_url = 'http://127.0.0.1:1' }");
    let output = tomte.command().arg("run").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && said.contains("either private_key_env or private_key_file"),
        "{said}"
    );
}

#[tokio::test]
async fn the_api_is_reached_through_a_proxy() {
    let (_model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    // Nothing listens there, so only the proxy leads to the host.
    let named = format!("127.0.0.1:{}", free_port());
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    configure(&mut tomte, &format!("api_url = 'https://{named}/api/v3'"));
    tomte.env("HTTPS_PROXY", &format!("http://{}", proxy.local_addr().unwrap()));
    let real = github.url.replace("https://", "");
    tokio::spawn(async move {
        loop {
            let (mut client, mut head) = (BufReader::new(proxy.accept().await.unwrap().0), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            assert!(head.starts_with(&format!("CONNECT {named} ")), "{head}");
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut host = TcpStream::connect(&real).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut host).await });
        }
    });
    tomte.start().await;
    faults(&tomte, &[]).await;
}

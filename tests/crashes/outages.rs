//! Outages at the worst moment.

use std::sync::Arc;

use rustix::process::Signal;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::main_job::setting;
use crate::support::disk::Disk;
use crate::support::github::GitHub;
use crate::support::mail::{MEMBER, Mail};
use crate::support::model::{Answer, Role, mend, review, route, submit};
use crate::support::{eventually, postgres, steady_port};

#[tokio::test]
async fn a_mention_counts_after_a_start_while_github_is_down() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    model.always(Role::Router, route("reply", "", "Yes."));
    tomte.start().await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot are you there?").await;
    assert_eq!(github.next_comment(3).await, "Yes.");
    tomte.signal(Signal::TERM).await;

    github.state().down = Some("user");
    tomte.start().await;
    github.comment(&tomte, 4, "maintainer", "@acme-bot are you still there?").await;
    assert_eq!(tomte.list("events").await.pop().unwrap()["addressed"], true);
    assert_eq!(github.next_comment(4).await, "Yes.");
}

#[tokio::test]
async fn a_mail_that_was_cut_off_before_its_text_is_sent_after_all() {
    let (model, _repo, mut tomte) = setting().await;
    let (mail, mute) = (Mail::start(&mut tomte).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let working = tomte.config.clone();
    tomte.config["mail"]["smtp"]["port"] = i64::from(mute.local_addr().unwrap().port()).into();
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    tomte.start().await;
    mail.deliver(&tomte, MEMBER, "Hello", "").await;
    let _connection = mute.accept().await.unwrap();
    tomte.signal(Signal::KILL).await;

    tomte.config = working;
    tomte.start().await;
    assert_eq!(mail.next_reply().await.text, "Hello.");
}

#[tokio::test]
async fn a_task_waits_out_its_runners_full_disk() {
    let ((model, repo, mut tomte), disk, port) = (setting().await, Disk::new(32), steady_port());
    let (bell, [write, edit]) = (Arc::new(Notify::new()), mend());
    model.then(Role::Worker, [write, Answer::After(bell.clone(), Box::new(edit.clone())), edit, submit()]);
    model.then(Role::Reviewer, [review(true)]);
    tomte.database(Some(postgres::database().await));
    tomte.set(&format!("listen = '127.0.0.1:{port}'\ndata_dir = {:?}", disk.path().join("data")));
    tomte.url = format!("http://127.0.0.1:{port}");
    tomte.spawn_by(|command| disk.enter(&command, "KILL"));
    eventually("Tomte to listen", async || tomte.request("GET", "/healthz").send().await.ok()).await;
    let id = tomte.assign("fix the mean").await;
    model.asked(Role::Worker, 2).await;

    disk.fill();
    bell.notify_one();
    let why = eventually("a stall", async || tomte.task(&id).await["stalled_by"].as_str().map(str::to_owned));
    assert!(why.await.starts_with("No space left on device"));
    disk.free();
    tomte.settle().await;
    assert_eq!(repo.tomtes_branches(), [format!("tomte/{id}")]);
}

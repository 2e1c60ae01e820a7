//! An answer with a file.

use mail_parser::{MessageParser, MimeHeaders};
use rustix::process::Signal;
use serde_json::json;

use super::{hosted, will};
use crate::main_job::setting;
use crate::support::feishu::{self, Feishu, GUESTS, TEAM};
use crate::support::github::Mishap;
use crate::support::mail::{MEMBER, Mail};
use crate::support::model::{Answer, Role, bash, call, give_up};
use crate::support::tomte::TOKEN;

const CSV: &str = "\u{feff}name,count\r\n均值,@all\r\n";

fn send(path: &str) -> Answer {
    call("answer", json!({"text": "Here it is.", "file": path}))
}

fn report() -> [Answer; 2] {
    [bash(format!("printf '{CSV}' > /tmp/统计.csv")), send("/tmp/统计.csv")]
}

#[tokio::test]
async fn a_report_is_downloaded_whole_and_masked_and_a_bad_file_is_refused() {
    let (model, _repo, mut tomte) = setting().await;
    let make = format!(
        "seq 99999 > /tmp/big; printf 'a\\0' > /tmp/bin; (seq -s, 40000; echo {TOKEN}) > \"it's.html\""
    );
    will(&model, [bash(make), send("/tmp/none"), send("/tmp/big"), send("/tmp/bin"), send("it's.html")]);
    tomte.start().await;
    let said = tomte.cli(&["say", "--wait", "list the numbers"]).await;
    let id = tomte.only_task().await["id"].as_str().unwrap().to_owned();
    let line = format!("file:       tomte task report {id} > ./it_s.html.txt");
    assert!(said.ends_with(&format!("Here it is.\n{line}")), "{said}");
    assert!(tomte.cli(&["task", "show", &id]).await.contains(&line));
    for (nth, why) in [(3, "is not a file"), (4, "is over 256 KiB; shorten it"), (5, "not UTF-8 text")] {
        assert!(model.asked(Role::Worker, nth).await.ends_with(why));
    }

    let numbers: Vec<_> = (1..=40000).map(|number| number.to_string()).collect();
    let expected = format!("{}\n[secret]\n", numbers.join(","));
    let request = || tomte.request("GET", &format!("/api/v1/tasks/{id}/report"));
    assert_eq!(request().send().await.unwrap().status(), 401);
    let download = request().bearer_auth(TOKEN).send().await.unwrap();
    assert_eq!(download.headers()["content-disposition"], "attachment; filename*=UTF-8''it_s.html.txt");
    assert!(download.text().await.unwrap() == expected);
    assert!(tomte.cli(&["task", "report", &id]).await == expected.trim_end());
}

#[tokio::test]
async fn a_guard_on_answers_reads_the_file_too() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Worker, report()).then(Role::Worker, [give_up()]);
    tomte.set("guards = [{ tools = ['answer'], pattern = '均值', then = 'deny' }]").start().await;
    tomte.assign("count them").await;
    assert!(model.asked(Role::Worker, 3).await.starts_with("Not run: guard: 均值"));
    tomte.settle().await;
}

#[tokio::test]
async fn feishu_gets_the_file_once_across_a_kill() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    let (bell, [make, send]) = (std::sync::Arc::new(tokio::sync::Notify::new()), report());
    will(&model, [make, Answer::After(bell.clone(), Box::new(send))]);
    tomte.start().await;
    feishu.say(TEAM, "ou_dev", "@Tomte count them").await;
    assert!(feishu.next_reply().await.text.starts_with("On it"));
    feishu.tenant().mishaps.extend([feishu::Mishap::BadGateway, feishu::Mishap::Hang]);
    bell.notify_one();
    assert_eq!(feishu.next_reply().await.text, "Here it is.");
    assert_eq!(feishu.next_reply().await.content, json!({"file_key": "统计.csv"}));
    tomte.signal(Signal::KILL).await;
    feishu.pass_minutes(61);
    tomte.start().await;
    tomte.settle().await;
    assert_eq!(feishu.tenant().files["统计.csv"], CSV.as_bytes());
}

#[tokio::test]
async fn a_chat_that_may_not_read_the_repository_gets_no_file_but_a_member_can() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    will(&model, report());
    tomte.start().await;
    feishu.say(GUESTS, feishu::MEMBER, "@Tomte count them").await;
    assert!(feishu.next_reply().await.text.starts_with("On it"));
    assert!(feishu.next_reply().await.text.starts_with("I have an answer, but"));
    tomte.settle().await;
    assert!(feishu.tenant().files.is_empty());
    let task = tomte.only_task().await;
    assert_eq!(tomte.cli(&["task", "report", task["id"].as_str().unwrap()]).await, CSV.trim_end());
}

#[tokio::test]
async fn mail_gets_an_attachment() {
    let (model, _repo, mut tomte) = setting().await;
    let mail = Mail::start(&mut tomte).await;
    will(&model, report());
    tomte.start().await;
    mail.deliver(&tomte, MEMBER, "Counts", "Count them").await;
    mail.next_reply().await;
    let reply = mail.next_reply().await;
    let parsed = MessageParser::new().parse(&reply.raw).unwrap();
    let file = parsed.attachment(0).unwrap();
    assert_eq!((reply.text.as_str(), file.attachment_name()), ("Here it is.", Some("统计.csv")));
    assert!(file.text_contents().unwrap().ends_with("name,count\r\n均值,@all\r\n"));
}

#[tokio::test]
async fn github_gets_it_folded_once_and_hears_if_it_is_too_long() {
    let (model, _repo, mut tomte, github) = hosted().await;
    github.suffer(&[Mishap::BadGateway; 2]);
    will(&model, [bash("(echo '``` </details> @all'; seq 20000) > /tmp/a.md"), send("/tmp/a.md")]);
    tomte.start().await;
    github.comment(&tomte, 3, "maintainer", "@acme-bot count them").await;
    github.next_comment(3).await;
    let comment = github.next_comment(3).await;
    let task = tomte.only_task().await;
    let start = format!(
        "Here it is.\n\nOnly the start of the file fits here. `tomte task report {}` gives all of it.\n\n\
         <details><summary><code>a.md</code></summary>\n\n````\n``` </details> @all\n1\n",
        task["id"].as_str().unwrap()
    );
    assert!(comment.starts_with(&start) && comment.ends_with("\n````\n\n</details>"), "{}", &comment[..300]);
    assert!((60_000..65_400).contains(&comment.len()));
    tomte.settle().await;
}

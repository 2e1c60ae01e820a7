use protocol::outreach::{ReadCi, ReadThread};
use protocol::{Audience, Failure, Source, TaskId};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{answer, pause, send, thread_name};
use crate::main_job::setting;
use crate::support::github::{GitHub, Mishap};
use crate::support::model::{Role, call, no_match};

#[tokio::test]
async fn an_issue_is_opened_once_and_a_comment_that_comes_before_its_number_is_heard() {
    open_an_issue().await;
}

#[tokio::test]
async fn ci_and_threads_are_read_and_a_revoked_token_is_a_refusal() {
    read_ci_and_a_thread().await;
}

/// Returns the traffic.
pub async fn open_an_issue() -> Vec<Value> {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    github.suffer(&[Mishap::Hang]);
    model.then(Role::Worker, [send("github", &[], "Ask @all. Closes #1"), pause()]);
    tomte.start().await;
    tomte.assign("open an issue about the mean").await;
    assert_eq!(
        tomte.approve_send().await["action"],
        "send github:acme/calc\nSubject: The mean\n\nAsk @all. Closes #1"
    );
    let issue = github.next("issues").await;
    assert_eq!(issue["title"], "The mean");
    assert!(
        issue["body"].as_str().unwrap().starts_with("Ask @\u{200b}all. Closes \\#\u{200b}1\n"),
        "{issue}"
    );
    let thread = thread_name(&model, 2).await;
    tomte.until_task_is("waiting").await;

    github.comment(&tomte, 50, "triage[bot]", "Thank you for your report").await;
    github.comment(&tomte, 50, "maintainer", "It should not round").await;
    model.then(
        Role::Worker,
        [call("send", json!({"thread": thread, "text": "Noted."})), answer("No rounding.")],
    );
    tomte.signal(Signal::KILL).await;
    tomte.start().await;
    let heard = model.asked(Role::Worker, 3).await;
    assert!(heard.contains("It should not round") && !heard.contains("Thank you"), "{heard}");
    tomte.approve_send().await;
    assert_eq!(github.next_comment(50).await, "Noted.");
    assert_eq!(tomte.said("tasks", 4).await[3], "No rounding.");
    tomte.settle().await;
    github.requests("")
}

/// Returns the traffic from before the host failed.
pub async fn read_ci_and_a_thread() -> Vec<Value> {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, false).await;
    let (bus, _nats) = tomte.share_bus().await;
    model.always(Role::Filter, no_match());
    tomte.start().await;
    let ci = async |of: &str| match bus.call(&ReadCi { repo: "acme/calc".into(), of: of.into() }).await {
        Ok(ci) => format!("{} {:?}", ci.state, ci.failed),
        Err(Failure::Refused(_)) => "refused".to_owned(),
        Err(Failure::Unavailable(_)) => "unavailable".to_owned(),
    };
    crate::support::eventually("the connectors", async || (ci("main").await == "pending []").then_some(()))
        .await;

    let commit = repo.git(&["rev-parse", "main"]);
    github.state().statuses.push((commit, json!({"context": "build", "state": "success"})));
    github.open_pull(&tomte, 9, "passer-by", "A speed-up", "abc1").await;
    github.fail_ci(&tomte, 9, "red").await;
    github.fail_check(&tomte, 9, "style").await;
    assert_eq!([ci("main").await, ci("#9").await], ["passed []", r#"failed ["CI", "lint"]"#]);
    assert_eq!([ci("gone/branch").await, ci("../x").await, ci("#404").await], ["refused"; 3]);

    for number in 0..11 {
        github.state().add_comment(
            9,
            if number == 10 { "maintainer" } else { "passer-by" },
            &format!("No. {number}"),
        );
    }
    let read = ReadThread { task: TaskId::random(), source: Source::Github, thread: "acme/calc#9".into() };
    let posts = bus.call(&read).await.unwrap().messages;
    let ends = [&posts[0], &posts[9]].map(|post| (post.text.as_str(), post.member, post.audience.clone()));
    assert_eq!(ends, [("No. 1", false, Audience::Public), ("No. 10", true, Audience::Public)]);

    let traffic = github.requests("");
    github.state().down = Some("status");
    assert_eq!(ci("main").await, "unavailable");
    github.state().revoked = true;
    assert_eq!(ci("main").await, "refused");
    assert!(matches!(bus.call(&read).await, Err(Failure::Refused(_))));
    traffic
}

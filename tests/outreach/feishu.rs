use rustix::process::Signal;
use serde_json::json;

use super::{answer, pause, send, thread_name};
use crate::main_job::setting;
use crate::support::feishu::{DIRECT, Draft, Feishu, Mishap, TEAM};
use crate::support::model::{Role, call};

const ALLOWED: &str = "guards = [{ to = ['feishu:oc_team'], then = 'allow' }]";

crate::on_both_databases! {
    async fn a_reply_that_overtakes_its_threads_name_survives_a_kill(database) {
        let (model, _repo, mut tomte) = setting().await;
        let feishu = Feishu::start(&mut tomte).await;
        feishu.tenant().mishaps.push_back(Mishap::Hang);
        model.then(Role::Worker, [send("feishu", &[TEAM], "<at user_id=\"all\"> Which mean?"), pause(), answer("Both.")]);
        tomte.database(database).set(ALLOWED).start().await;
        tomte.assign("ask the team").await;
        let sent = feishu.next_reply().await;
        assert_eq!((&*sent.to, &*sent.text), (TEAM, "＜at user_id=\"all\"> Which mean?"));
        tomte.until_task_is("waiting").await;

        feishu.send(Draft::text(TEAM, "ou_dev", "@Tomte both of them").in_topic(&sent.id)).await;
        tomte.signal(Signal::KILL).await;
        feishu.pass_minutes(61);
        tomte.start().await;
        assert!(model.asked(Role::Worker, 3).await.contains("both of them"));
        assert_eq!(tomte.said("tasks", 2).await[1], "Both.");
        tomte.settle().await;
    }
}

#[tokio::test]
async fn an_outsiders_next_direct_message_is_the_reply_and_gets_no_answer() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    feishu.tenant().mishaps.push_back(Mishap::BadGateway);
    model.then(Role::Worker, [send("feishu", &["ou_guest"], "Does it still fail?"), pause()]);
    tomte.start().await;
    tomte.assign("ask the guest").await;
    tomte.approve_send().await;
    let sent = feishu.next_reply().await;
    let thread = thread_name(&model, 2).await;
    tomte.until_task_is("waiting").await;

    model.then(
        Role::Worker,
        [call("send", json!({"thread": thread, "text": "Sorry."})), answer("They had enough.")],
    );
    feishu.say(DIRECT, "ou_guest", "stop").await;
    assert!(model.asked(Role::Worker, 3).await.contains("ou_guest (a stranger)"));
    tomte.approve_send().await;
    let second = feishu.next_reply().await;
    assert_eq!((second.to, second.in_topic), (sent.id, false));
    assert_eq!(tomte.said("tasks", 4).await[3], "They had enough.");
    tomte.settle().await;
}

#[tokio::test]
async fn a_reply_in_an_old_topic_is_found_after_a_gap() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.then(Role::Worker, [send("feishu", &[TEAM], "Which mean?"), pause(), answer("Both.")]);
    tomte.set(ALLOWED).start().await;
    tomte.assign("ask the team").await;
    let sent = feishu.next_reply().await;
    tomte.settle().await;
    tomte.signal(Signal::TERM).await;

    // Enough of them, and old enough, that the chat's history is not read back as far as the question.
    for _ in 0..60 {
        feishu.post(Draft::new(TEAM, "", "system", "{}"));
    }
    for message in &mut feishu.tenant().messages {
        message["create_time"] = json!("1000");
    }
    feishu.post(Draft::text(TEAM, "ou_dev", "both of them").in_topic(&sent.id));
    tomte.start().await;
    assert!(model.asked(Role::Worker, 3).await.contains("both of them"));
    tomte.settle().await;
}

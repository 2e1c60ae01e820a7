//! Replies and questions.

use rustix::process::Signal;
use serde_json::json;

use super::{heard, listener};
use crate::main_job::setting;
use crate::support::feishu::{DIRECT, Draft, Feishu, MEMBER, Mishap, Reply, TEAM};
use crate::support::model::{Answer, Role, call, route};
use crate::support::tomte::TOKEN;

fn answer(text: &str) -> Answer {
    route("reply", "", text)
}

fn ask() -> Answer {
    call("ask", json!({"question": "Which mean?", "options": ["Arithmetic", "<at id=all></at>"]}))
}

#[tokio::test]
async fn a_reply_is_inert_and_outlasts_an_expired_token_and_a_rate_limit() {
    let (model, feishu, mut tomte) = listener("").await;
    model.then(Role::Router, [answer("Hello."), answer("<at user_id=\"all\"></at> [a](b)")]);
    tomte.start().await;
    feishu.say(TEAM, "ou_dev", "@Tomte hi").await;
    feishu.next_reply().await;
    feishu.pass_minutes(120);
    feishu.tenant().mishaps.extend([Mishap::Code(99991400), Mishap::Code(230071)]);
    let id = feishu.say(TEAM, "ou_dev", "@Tomte tell everyone").await;

    let reply = feishu.next_reply().await;
    assert_eq!((reply.text.as_str(), reply.in_topic), ("＜at user_id=\"all\">＜/at> [a]\u{200b}(b)", false));
    let mut tries = feishu.tenant().calls.clone();
    tries.retain(|(path, _)| path.ends_with(&format!("{id}/reply")));
    let [.., (_, limited), (_, retried), _] = tries[..] else { panic!("{tries:?}") };
    assert!(retried.since(limited).as_secs() >= 3, "it waits as long as it is told to");
}

#[tokio::test]
async fn a_kill_between_sending_and_recording_doubles_nothing_even_an_hour_later() {
    let (model, repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.then(Role::Router, [route("start", "", "Explain")]);
    model.always(Role::Worker, call("answer", json!({"text": "It rounds down."})));
    feishu.tenant().mishaps.push_back(Mishap::Hang);
    tomte.start().await;
    feishu.say(TEAM, "ou_dev", "@Tomte why is the mean off?").await;
    assert!(feishu.next_reply().await.text.starts_with("On it"));
    tomte.signal(Signal::KILL).await;
    feishu.pass_minutes(61);
    tomte.start().await;
    assert_eq!(feishu.next_reply().await.text, "It rounds down.");
    tomte.settle().await;
    assert!(repo.tomtes_branches().is_empty());
}

#[tokio::test]
async fn after_an_unclear_failure_only_what_is_missing_is_sent() {
    let (model, feishu, mut tomte) = listener("").await;
    model.then(Role::Router, [answer("Yes."), answer("Yes."), answer("Bye.")]);
    feishu.tenant().mishaps.extend([Mishap::BadGateway, Mishap::Code(230049)]);
    tomte.start().await;
    let root = feishu.say(TEAM, "ou_dev", "@Tomte there?").await;
    assert_eq!(feishu.next_reply().await.to, root);
    feishu.pass_minutes(61);
    for (text, reply) in [("@Tomte sure?", "Yes."), ("@Tomte bye", "Bye.")] {
        let id = feishu.send(Draft::text(TEAM, "ou_dev", text).in_topic(&root)).await;
        let Reply { to, text, .. } = feishu.next_reply().await;
        assert_eq!((to, text.as_str()), (id, reply));
    }
}

#[tokio::test]
async fn a_question_is_a_card_that_one_members_click_answers() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    model.then(Role::Router, [route("start", "", "Explain")]);
    model.then(Role::Worker, [ask(), call("answer", json!({"text": "It rounds down."}))]);
    tomte.start().await;
    let root = feishu.say(DIRECT, MEMBER, "@Tomte explain the mean").await;
    feishu.next_reply().await;
    let card = feishu.next_reply().await;
    assert_eq!(
        card.content["body"]["elements"][0]["text"],
        json!({"tag": "plain_text", "content": "Which mean?"})
    );

    assert_eq!(feishu.click(&card, DIRECT, "ou_guest", "Arithmetic").await["toast"]["type"], "error");
    assert_eq!(feishu.click(&card, TEAM, "ou_dev", "Arithmetic").await["toast"]["type"], "error");
    let shown = feishu.click(&card, DIRECT, MEMBER, "Arithmetic").await;
    assert_eq!(shown["card"]["data"]["body"]["elements"][1]["text"]["content"], "✓ Arithmetic");
    assert_eq!(feishu.click(&card, DIRECT, MEMBER, "<at id=all></at>").await["toast"]["type"], "info");

    assert!(model.asked(Role::Worker, 2).await.contains("Arithmetic"));
    let reply = feishu.next_reply().await;
    assert_eq!(reply.text, "It rounds down.");
    let click = &heard(&tomte, 2).await[1];
    assert_eq!([&click["thread"], &click["author"], &click["verdict"]], [&root, MEMBER, "delivered"]);
}

#[tokio::test]
async fn a_refused_card_goes_as_text_and_a_typed_answer_works() {
    let (model, _repo, mut tomte) = setting().await;
    let feishu = Feishu::start(&mut tomte).await;
    let bell = std::sync::Arc::<tokio::sync::Notify>::default();
    model.then(Role::Router, [route("start", "", "Explain")]);
    model.then(
        Role::Worker,
        [Answer::After(bell.clone(), Box::new(ask())), call("answer", json!({"text": "Fine."}))],
    );
    tomte.start().await;
    let root = feishu.say(TEAM, "ou_dev", "@Tomte explain the mean").await;
    feishu.next_reply().await;
    feishu.tenant().mishaps.push_back(Mishap::Code(230099));
    bell.notify_one();
    assert_eq!(feishu.next_reply().await.text, "Which mean?\n- Arithmetic\n- ＜at id=all>＜/at>");
    assert!(tomte.log().contains("its card goes as text: Feishu answered 230099"));

    feishu.send(Draft::text(TEAM, "ou_dev", "the geometric one").in_topic(&root)).await;
    assert!(model.asked(Role::Worker, 2).await.contains("the geometric one"));
    assert_eq!(feishu.next_reply().await.text, "Fine.");
}

#[tokio::test]
async fn buttons_can_be_tried_during_set_up() {
    let (_model, feishu, mut tomte) = listener("").await;
    tomte.start().await;
    let request =
        || tomte.request("POST", "/api/v1/connectors/feishu/test-card").json(&json!({"chat": TEAM}));
    assert_eq!(request().send().await.unwrap().status(), 401);
    assert_eq!(request().bearer_auth(TOKEN).send().await.unwrap().status(), 200);
    let card = feishu.next_reply().await;
    assert_eq!(feishu.click(&card, TEAM, "ou_dev", "Check").await["toast"]["content"], "Buttons work.");
}

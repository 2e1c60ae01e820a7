//! Outages, deaf connections and health.

use rustix::process::Signal;
use serde_json::json;

use super::{fails, healthy, heard, listener};
use crate::support::feishu::{DIRECT, Draft, Feishu, GUESTS, MEMBER, SECRET, TEAM, TICKET};
use crate::support::model::{Role, hang, route};
use crate::support::{column, eventually};

/// More than a page of messages that are never pushed, with replies in an old topic and a new one.
fn an_hour_of_talk(feishu: &Feishu, old: &str) -> Vec<String> {
    let mut ids: Vec<String> = Vec::new();
    for minute in 0..60 {
        feishu.pass_minutes(1);
        let draft = Draft::text(TEAM, "ou_dev", &format!("minute {minute}"));
        ids.push(feishu.post(match minute {
            10 | 50 => draft.in_topic(old),
            30 => draft.in_topic(&ids[20]),
            _ => draft,
        }));
    }
    ids
}

#[tokio::test]
async fn after_an_hour_without_tomte_every_message_arrives_once_and_in_order() {
    let (model, feishu, mut tomte) = listener("").await;
    model.always(Role::Router, route("reply", "", "Hello."));
    tomte.start().await;
    let mut ids = vec![feishu.say(DIRECT, MEMBER, "hi").await];
    feishu.next_reply().await;
    ids.push(feishu.say(TEAM, "ou_dev", "morning").await);
    let recalled = feishu.say(TEAM, "ou_dev", "oops").await;
    heard(&tomte, 3).await;
    tomte.signal(Signal::KILL).await;

    feishu.recall(&recalled);
    let direct = feishu.post(Draft::text(DIRECT, MEMBER, "are you there?"));
    let unheard_chat = feishu.post(Draft::text(GUESTS, "ou_guest", "hello"));
    let talk = an_hour_of_talk(&feishu, &ids[1]);
    ids.extend([direct.clone(), unheard_chat].into_iter().chain(talk));
    tomte.start().await;
    assert_eq!(feishu.next_reply().await.to, direct);
    eventually("the last message", async || {
        column(&tomte.list("events?limit=1000").await, "id").contains(ids.last()?).then_some(())
    })
    .await;

    feishu.pass_minutes(7 * 60);
    for retried in &ids[..4] {
        assert_eq!(feishu.push(&feishu.event_of(retried)).await["code"], 200);
    }
    let events = heard(&tomte, ids.len()).await;
    assert_eq!(column(&events, "id"), ids);
    assert_eq!(events[14]["thread"], ids[1]);
}

#[tokio::test]
async fn after_an_hour_without_feishu_every_message_arrives_once_for_few_calls() {
    let (_model, feishu, mut tomte) = listener("").await;
    tomte.start().await;
    let mut ids = vec![feishu.say(TEAM, "ou_dev", "morning").await];
    healthy(&tomte).await;
    feishu.set_down(true);
    fails(&tomte, "connection", "503").await;
    ids.extend(an_hour_of_talk(&feishu, &ids[0]));
    feishu.tenant().calls.clear();
    feishu.set_down(false);

    assert_eq!(column(&heard(&tomte, ids.len()).await, "id"), ids);
    healthy(&tomte).await;
    let calls = feishu.tenant().calls.clone();
    assert!(calls.len() <= 14, "two passes at most: {calls:?}");
    assert!(!tomte.log().contains(TICKET));
}

#[tokio::test]
async fn a_connection_that_pongs_but_delivers_nothing_is_shown_and_replaced() {
    let (_model, feishu, mut tomte) = listener("compare_every = '1s'").await;
    tomte.start().await;
    healthy(&tomte).await;
    let passes =
        async || Some(feishu.tenant().calls.iter().filter(|(path, _)| path.ends_with("chats")).count());
    eventually("a routine comparison", async || passes().await.filter(|passes| *passes >= 2)).await;
    feishu.post(Draft::text(TEAM, "ou_dev", "anyone?"));
    heard(&tomte, 1).await;
    fails(&tomte, "events", "never pushed").await;
    eventually("a new connection", async || (feishu.tenant().connections >= 2).then_some(())).await;
    fails(&tomte, "events", "never pushed").await;
    feishu.say(TEAM, "ou_dev", "there you are").await;
    healthy(&tomte).await;
}

#[tokio::test]
async fn a_silent_connection_is_shown_and_replaced() {
    let (_model, feishu, mut tomte) = listener("").await;
    tomte.start().await;
    healthy(&tomte).await;
    feishu.tenant().mute = true;
    fails(&tomte, "connection", "unanswered").await;
    feishu.tenant().mute = false;
    healthy(&tomte).await;
    assert!(feishu.tenant().connections >= 2);
}

#[tokio::test]
async fn an_acknowledged_message_is_stored_and_waits_for_no_model() {
    let (model, feishu, mut tomte) = listener("").await;
    model.then(Role::Router, [hang(), route("reply", "", "Hello.")]);
    tomte.start().await;
    feishu.say(TEAM, "ou_dev", "@Tomte hi").await;
    model.asked(Role::Router, 1).await;
    // History will not show it, so only the store can.
    let id = feishu.post(Draft::text(TEAM, "ou_dev", "meanwhile"));
    let event = feishu.event_of(&id);
    feishu.tenant().messages[1]["chat_id"] = json!("oc_far");
    let acknowledgement = feishu.push(&event).await;
    tomte.signal(Signal::KILL).await;
    assert_eq!(acknowledgement["code"], 200);
    tomte.start().await;
    assert_eq!(feishu.next_reply().await.text, "Hello.");
    assert_eq!(heard(&tomte, 2).await[1]["id"], id);
}

#[tokio::test]
async fn a_wrong_secret_is_named_and_never_shown() {
    let (_model, _feishu, mut tomte) = listener("").await;
    tomte.env("FEISHU_APP_SECRET", &format!("{SECRET}-wrong")).start().await;
    fails(&tomte, "connection", "check feishu.app_id and its secret").await;
    assert!(!tomte.log().contains(SECRET));
}

#[tokio::test]
async fn a_spent_quota_stops_calls_but_not_hearing() {
    let (_model, feishu, mut tomte) = listener("compare_every = '1s'").await;
    feishu.tenant().refusal = Some(99991403);
    tomte.start().await;
    fails(&tomte, "history", "monthly quota").await;
    feishu.say(TEAM, "ou_dev", "morning").await;
    heard(&tomte, 1).await;
    tokio::time::sleep(std::time::Duration::from_millis(2500)).await;
    assert_eq!(feishu.tenant().calls.len(), 1);
}

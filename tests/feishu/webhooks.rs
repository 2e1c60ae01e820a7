//! Events by webhook, and the table's keys.

use serde_json::json;

use super::{healthy, heard, listener, status};
use crate::support::column;
use crate::support::feishu::webhook::{KEY, TOKEN, Webhook};
use crate::support::feishu::{Draft, TEAM};
use crate::support::model::{Role, route};

const PLAIN: &str = "transport = 'webhook'\nverification_token_env = 'VERIFICATION'";

#[tokio::test]
async fn a_plain_webhook_needs_the_token_and_health_needs_a_webhook() {
    let (_model, feishu, mut tomte) = listener(PLAIN).await;
    let mut event = feishu.event_of(&feishu.post(Draft::text(TEAM, "ou_dev", "morning")));
    tomte.env("VERIFICATION", TOKEN).start().await;
    let challenge =
        |token| Webhook::plain(&json!({"type": "url_verification", "challenge": "c\"", "token": token}));
    assert_eq!(challenge(TOKEN).deliver(&tomte).await, (200, r#"{"challenge":"c\""}"#.to_owned()));
    assert_eq!(challenge("").deliver(&tomte).await.0, 401);
    assert_eq!(Webhook::plain(&json!(" ".repeat(2 << 20))).deliver(&tomte).await.0, 413);
    assert_eq!(status(&tomte).await["health"], "unverified");

    for _ in 0..2 {
        assert_eq!(Webhook::plain(&event).deliver(&tomte).await.0, 200);
    }
    (event["header"]["token"], event["event"]["message"]["message_id"]) =
        (json!("wrong"), json!("om_forged"));
    assert_eq!(Webhook::plain(&event).deliver(&tomte).await.0, 401);
    assert_eq!(column(&heard(&tomte, 1).await, "text"), ["morning"]);
    healthy(&tomte).await;
    assert_eq!(feishu.tenant().connections, 0);
}

#[tokio::test]
async fn with_an_encrypt_key_only_what_is_encrypted_and_signed_is_stored() {
    let (_model, feishu, mut tomte) = listener(&format!("{PLAIN}\nencrypt_key_env = 'KEY'")).await;
    let event = feishu.event_of(&feishu.post(Draft::text(TEAM, "ou_dev", "早上好")));
    tomte.env("VERIFICATION", TOKEN).env("KEY", KEY).start().await;
    let challenge =
        Webhook::encrypted(&json!({"type": "url_verification", "challenge": "c", "token": TOKEN}));
    assert_eq!(challenge.deliver(&tomte).await, (200, r#"{"challenge":"c"}"#.to_owned()));
    for forged in [
        Webhook::plain(&event).signed(KEY),
        Webhook::encrypted(&event),
        Webhook::encrypted(&event).signed("wrong"),
        Webhook::plain(&json!({"encrypt": "AAAA"})).signed(KEY),
    ] {
        assert_eq!(forged.deliver(&tomte).await.0, 401);
    }
    assert!(tomte.list("events").await.is_empty());
    assert_eq!(Webhook::encrypted(&event).signed(KEY).deliver(&tomte).await.0, 200);
    assert_eq!(column(&heard(&tomte, 1).await, "text"), ["早上好"]);
}

#[tokio::test]
async fn a_mention_that_comes_before_tomte_knows_its_own_id_is_kept_and_answered() {
    let (model, feishu, mut tomte) = listener(PLAIN).await;
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    let ours = feishu.post(Draft::text(TEAM, "ou_dev", "@Tomte hi"));
    let theirs = feishu.post(Draft::text(TEAM, "ou_dev", "@_user_1 hi").mentioning("ou_guest", "Guest"));
    feishu.set_down(true);
    tomte.policy("mode: off").env("VERIFICATION", TOKEN).start().await;
    for id in [&ours, &theirs] {
        assert_eq!(Webhook::plain(&feishu.event_of(id)).deliver(&tomte).await.0, 200);
    }
    feishu.set_down(false);
    assert_eq!(feishu.next_reply().await.to, ours);
    assert_eq!(tomte.verdicts().await[..2], ["answered", "dropped"]);
}

#[tokio::test]
async fn a_mistake_in_the_table_is_named() {
    for (keys, named) in
        [("encrypt_key = 'x'", "encrypt_key"), ("transport = 'poll'", "poll"), (PLAIN, "VERIFICATION")]
    {
        let (_model, _feishu, tomte) = listener(keys).await;
        let output = tokio::process::Command::from(tomte.command()).arg("run").output().await.unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(named), "{stderr}");
    }
}

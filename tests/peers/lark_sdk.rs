//! The vendor's own SDK against the fake Feishu, so that the fake is more than our reading of it.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::feishu::webhook::{KEY, TOKEN, Webhook};
use crate::support::feishu::{APP_ID, BOT, Draft, Feishu, SECRET, TEAM};
use crate::support::{command, stdout};

fn sdk(arguments: &[&str]) -> tokio::process::Command {
    let mut python = tokio::process::Command::from(command(super::installed("sdk/bin/python")));
    python.args(["-u", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/lark_sdk.py")]).args(arguments);
    python.kill_on_drop(true);
    python
}

#[tokio::test]
async fn the_sdk_hears_a_split_message_replies_lists_history_and_answers_a_click() {
    let feishu = Feishu::alone().await;
    let mut bot = sdk(&["connect", &feishu.url(), APP_ID, SECRET]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(bot.stdout.take().unwrap()).lines();
    let id = feishu.post(Draft::text(TEAM, "ou_dev", "@Tomte 平均值不对"));
    assert_eq!(feishu.push_split(feishu.event_of(&id).to_string().as_bytes(), 250).await["code"], 200);

    let card = feishu.next_reply().await;
    assert_eq!((&card.to, card.in_topic), (&id, true));
    let seen: Value = serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap();
    assert_eq!(
        seen,
        json!({
            "heard": {"id": id, "sender": "ou_dev", "mentions": [BOT], "text": "@_user_1 平均值不对"},
            "replies": [card.id, card.id],
            "topic": [[card.id, "app", id], [id, "user", null]],
        })
    );
    let shown = feishu.click(&card, TEAM, "ou_dev", "Yes").await;
    assert_eq!(shown["toast"]["content"], format!("ou_dev chose 1 on {}", card.id));
}

#[tokio::test]
async fn the_sdk_decrypts_the_fakes_webhooks_and_checks_their_signature() {
    let feishu = Feishu::alone().await;
    let id = feishu.post(Draft::text(TEAM, "ou_dev", "早上好"));
    let heard = json!([{"id": id, "sender": "ou_dev", "mentions": [], "text": "早上好"}]);
    for (key, expected) in [(KEY, json!([200, heard])), ("wrong", json!([500, []]))] {
        let Webhook { headers, body } = Webhook::encrypted(&feishu.event_of(&id)).signed(key);
        let output = sdk(&["webhook", KEY, TOKEN, &json!(headers).to_string(), &body]).output().await;
        assert_eq!(serde_json::from_str::<Value>(&stdout(output.unwrap())).unwrap(), expected);
    }
}

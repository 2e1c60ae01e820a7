//! What messages become.

use serde_json::{Value, json};

use super::{healthy, heard, listener};
use crate::support::column;
use crate::support::feishu::{APP_ID, BOT, DIRECT, Draft, GUESTS, MEMBER, TEAM, envelope};
use crate::support::model::{Role, route};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

#[tokio::test]
async fn only_its_own_id_a_direct_chat_or_a_reply_to_it_addresses_tomte() {
    let (model, feishu, mut tomte) = listener("").await;
    model.always(Role::Router, route("reply", "", "Hello."));
    tomte.start().await;
    healthy(&tomte).await;
    feishu.send(Draft::text(TEAM, "ou_dev", "@_all lunch").mentioning("all", "everyone")).await;
    feishu.send(Draft::text(TEAM, "ou_dev", "@_user_1 hi").mentioning(&format!("{BOT}2"), "Tomte")).await;
    feishu.say(TEAM, "cli_other", "@Tomte beep").await;
    feishu.say(TEAM, APP_ID, "@Tomte an echo").await;
    feishu.say(GUESTS, "ou_guest", "hello all").await;
    heard(&tomte, 4).await;

    let mention = feishu.say(GUESTS, MEMBER, "@Tomte hi").await;
    let reply = feishu.next_reply().await;
    assert_eq!((reply.to, reply.in_topic), (mention, true));
    feishu.say(DIRECT, MEMBER, "hi").await;
    let reply = feishu.next_reply().await;
    assert!(!reply.in_topic);
    let root = feishu.say(TEAM, "ou_dev", "morning").await;
    feishu.send(Draft::text(TEAM, "ou_dev", "@Tomte you too").replying_to(&root)).await;
    let reply = feishu.next_reply().await;
    assert!(!reply.in_topic, "a plain reply does not become a topic");
    feishu.send(Draft::text(TEAM, "ou_dev", "thanks").replying_to(&reply.id)).await;
    feishu.next_reply().await;

    let row =
        |event: &Value| json!(["text", "addressed", "bot", "trust", "audience"].map(|field| &event[field]));
    let events = heard(&tomte, 9).await;
    assert_eq!(
        events.iter().map(row).collect::<Vec<_>>(),
        [
            json!(["@all lunch", false, false, "member", "team"]),
            json!(["@Tomte hi", false, false, "member", "team"]),
            json!(["@Tomte beep", false, true, "member", "team"]),
            json!(["hello all", false, false, "unknown", {"chat": GUESTS}]),
            json!(["@Tomte hi", true, false, "member", {"chat": GUESTS}]),
            json!(["hi", true, false, "member", {"person": MEMBER}]),
            json!(["morning", false, false, "member", "team"]),
            json!(["@Tomte you too", true, false, "member", "team"]),
            json!(["thanks", true, false, "member", "team"]),
        ]
    );
    assert_eq!(column(&events[6..], "thread"), [root.as_str(); 3]);
}

#[tokio::test]
async fn a_split_post_keeps_its_code_and_brings_its_pictures_and_files() {
    let (_model, feishu, mut tomte) = listener("").await;
    let files = [
        ("img_1", PNG.to_vec()),
        ("file_log", b"{\"code\": 1}".to_vec()),
        ("file_big", vec![0; (10 << 20) + 1]),
    ];
    feishu.tenant().files.extend(files.map(|(key, bytes)| (key.to_owned(), bytes)));
    tomte.start().await;
    healthy(&tomte).await;
    let post = json!({"zh_cn": {"title": "平均值不对", "content": [
        [{"tag": "code_block", "language": "PYTHON", "text": "Traceback:\n  mean([])"}],
        [{"tag": "img", "image_key": "img_1"}, {"tag": "poll"}],
    ]}});
    let post = feishu.event_of(&feishu.post(Draft::new(TEAM, "ou_dev", "post", post))).to_string();
    assert_eq!(feishu.push_split(post.as_bytes(), 200).await["code"], 200);
    for key in ["file_log", "file_big", "file_gone"] {
        feishu
            .send(Draft::new(TEAM, "ou_dev", "file", json!({"file_key": key, "file_name": "a.json"})))
            .await;
    }

    let events = heard(&tomte, 4).await;
    assert_eq!(
        column(&events, "text"),
        [
            "平均值不对\n```python\nTraceback:\n  mean([])\n```\n[image][poll]",
            "[file: a.json]",
            "[file: a.json]\n[a.json is left out: it is larger than 10 MiB]",
            "[file: a.json]\n[a.json is left out: Feishu answered 234003: refused]",
        ]
    );
    let file =
        |index: usize| json!(["name", "size", "image"].map(|field| &events[index]["attachments"][0][field]));
    assert_eq!([file(0), file(1)], [json!(["image-1.png", 16, "image/png"]), json!(["a.json", 11, null])]);
}

#[tokio::test]
async fn a_request_under_an_unheard_screenshot_brings_the_screenshot() {
    let (model, feishu, mut tomte) = listener("").await;
    model.then(Role::Router, [route("reply", "", "A blank page.")]);
    feishu.tenant().files.insert("img_1".into(), PNG.to_vec());
    let root = feishu.post(Draft::new(TEAM, "ou_dev", "image", json!({"image_key": "img_1"})));
    tomte.start().await;
    feishu.send(Draft::text(TEAM, MEMBER, "@Tomte what is this?").in_topic(&root)).await;
    assert!(feishu.next_reply().await.in_topic);
    let event = &heard(&tomte, 1).await[0];
    assert_eq!(event["opening"], json!({"author": "ou_dev", "text": "[image]"}));
    assert_eq!([&event["thread"], &event["attachments"][0]["name"]], [&root, "image-1.png"]);
}

#[tokio::test]
async fn a_forwarded_bundle_shows_each_message_with_its_author() {
    let (_model, feishu, mut tomte) = listener("").await;
    tomte.start().await;
    healthy(&tomte).await;
    let bundle = |chat| Draft::new(chat, "ou_dev", "merge_forward", "Merged and Forwarded Message");
    let outer = feishu.post(bundle(TEAM));
    let inside = |draft: Draft, upper: &str| feishu.post(draft.with("upper_message_id", json!(upper)));
    inside(Draft::text("oc_far", "ou_customer", "it crashes\nevery time"), &outer);
    let inner = inside(bundle("oc_far"), &outer);
    inside(Draft::text("oc_far", "ou_support", "since Monday"), &inner);
    feishu.push(&feishu.event_of(&outer)).await;
    assert_eq!(
        heard(&tomte, 1).await[0]["text"],
        "[forwarded messages]\n> ou_customer: it crashes\n> every time\n\
         > ou_dev: [forwarded messages]\n> > ou_support: since Monday"
    );
}

#[tokio::test]
async fn a_recall_forgets_the_message_even_if_it_comes_first() {
    let (_model, feishu, mut tomte) = listener("").await;
    tomte.start().await;
    let first = feishu.say(TEAM, "ou_dev", "my password is swordfish").await;
    heard(&tomte, 1).await;
    feishu.push(&feishu.recall(&first)).await;
    let second = feishu.post(Draft::text(TEAM, "ou_dev", "swordfish, I said"));
    let late = feishu.event_of(&second);
    feishu.push(&feishu.recall(&second)).await;
    assert_eq!(feishu.push(&late).await["code"], 200);
    assert!(!tomte.get("events").await.to_string().contains("swordfish"));
}

#[tokio::test]
async fn what_is_unreadable_or_oversized_blocks_nothing() {
    let (_model, feishu, mut tomte) = listener("").await;
    tomte.start().await;
    feishu.send(Draft::new(TEAM, "ou_dev", "post", "{")).await;
    assert_eq!(feishu.push_split(b"\xff not JSON", 1).await["code"], 200);
    assert_eq!(feishu.push(&envelope("im.message.receive_v1", json!(7))).await["code"], 200);
    assert_eq!(feishu.push(&envelope("im.chat.updated_v1", json!({}))).await["code"], 200);
    for (size, parts) in [(3 << 20, 4), (300, 300)] {
        let refusal = feishu.push_split(&vec![b' '; size], parts).await;
        assert!(refusal["code"] == 500 && refusal["biz_rt"].as_u64().unwrap() < 3000, "{refusal}");
    }
    feishu.say(TEAM, "ou_dev", "still\0here").await;

    let events = heard(&tomte, 4).await;
    assert_eq!(column(&events, "verdict"), ["unreadable", "unreadable", "unreadable", "ignored"]);
    assert!(events[0]["reason"].as_str().unwrap().starts_with("its content is not JSON"));
    assert!(tomte.log().contains("it is larger than 2 MiB"));
}

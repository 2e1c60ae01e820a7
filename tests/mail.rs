//! Raw mail in through the hook; replies out over SMTP.

use serde_json::json;

use crate::main_job::setting;
use crate::support::mail::{MEMBER, Mail};
use crate::support::model::{Role, call, route};

#[tokio::test]
async fn a_members_mail_is_answered_in_its_thread() {
    let (model, _repo, mut tomte) = setting().await;
    let mail = Mail::start(&mut tomte).await;
    model
        .then(Role::Router, [route("start", "", "Explain")])
        .then(Role::Worker, [call("answer", json!({"text": "It floors.\r.\r\nBcc: x@other.test"}))]);
    tomte.start().await;
    let id = mail.deliver(&tomte, MEMBER, "The mean", "Why is it 1?").await;

    assert!(mail.next_reply().await.text.starts_with("On it"));
    let answer = mail.next_reply().await;
    assert_eq!(answer.to, [MEMBER]);
    assert!(answer.text.starts_with("It floors.\n.\nBcc: x@other.test"), "{answer:?}");
    assert_eq!(
        ["Subject", "In-Reply-To", "References", "Auto-Submitted", "Bcc"].map(|name| answer.header(name)),
        ["Re: The mean", &id, &id, "auto-replied", ""]
    );
}

//! Raw mail in through the hook; replies out over SMTP.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::main_job::setting;
use crate::support::mail::{ADDRESS, MEMBER, Mail, Mishap, SETTINGS, letter, post};
use crate::support::model::{Model, Role, call, no_match, route};
use crate::support::repo::Repo;
use crate::support::tomte::{TOKEN, Tomte};
use crate::support::{column, eventually};

/// Started, with a router that answers "Hello." and a filter that matches nothing.
async fn chatting() -> (Model, Repo, Tomte, Mail) {
    let (model, repo, mut tomte) = setting().await;
    let mail = Mail::start(&mut tomte).await;
    model.always(Role::Router, route("reply", "", "Hello.")).always(Role::Filter, no_match());
    tomte.start().await;
    (model, repo, tomte, mail)
}

/// Started with nothing but its address.
async fn listening() -> (Model, Repo, Tomte) {
    let (model, repo, mut tomte) = setting().await;
    model.always(Role::Filter, no_match());
    tomte.set(&format!("mail.address = '{ADDRESS}'")).start().await;
    (model, repo, tomte)
}

async fn events(tomte: &Tomte) -> Vec<Value> {
    tomte.settle().await;
    tomte.list("events?limit=1000").await
}

/// Gives a task two things to say: that it has begun, and its answer.
fn will_explain(model: &Model, answer: &str) {
    model
        .then(Role::Router, [route("start", "", "Explain")])
        .then(Role::Worker, [call("answer", json!({"text": answer}))]);
}

async fn deliveries(tomte: &Tomte) -> Vec<String> {
    tomte.settle().await;
    column(tomte.only_task().await["notices"].as_array().unwrap(), "delivery")
}

#[tokio::test]
async fn a_members_mail_is_answered_once_in_its_thread_and_to_its_author_alone() {
    let (model, _repo, tomte, mail) = chatting().await;
    will_explain(&model, "It floors.\r.\r\nBcc: x@other.test");
    let headers =
        "Subject: =?utf-8?Q?The_mean=0D=0ABcc:_y@other.test?=\nReply-To: z@other.test\nCc: c@other.test";
    let (id, raw) = letter(MEMBER, headers, "Why is it 1?");
    assert_eq!(
        [post(&tomte, raw.clone()).await, post(&tomte, format!("Received: again\r\n{raw}")).await],
        [202; 2]
    );

    assert!(mail.next_reply().await.text.starts_with("On it"));
    let answer = mail.next_reply().await;
    assert_eq!(answer.to, [MEMBER]);
    assert!(answer.text.starts_with("It floors.\n.\nBcc: x@other.test"), "{answer:?}");
    assert_eq!(
        ["Subject", "In-Reply-To", "References", "Auto-Submitted", "Bcc"].map(|name| answer.header(name)),
        ["Re: The mean Bcc: y@other.test", &id, &id, "auto-replied", ""]
    );
    assert_eq!(post(&tomte, answer.raw).await, 202);
    assert_eq!(tomte.verdicts().await, ["started", "dropped"], "its own mail is dropped");
}

#[tokio::test]
async fn a_question_hears_its_answer_and_no_stranger_or_absence_note() {
    let (model, _repo, tomte, mail) = chatting().await;
    model.then(Role::Router, [route("start", "", "Explain")]).then(
        Role::Worker,
        [call("ask", json!({"question": "Which mean?"})), call("answer", json!({"text": "It floors."}))],
    );
    let first = mail.deliver(&tomte, MEMBER, "The mean", "Why is it 1?").await;
    mail.next_reply().await;
    let question = mail.next_reply().await;
    assert!(question.text.starts_with("Which mean?"));

    let ancestry = format!("References: {first} {}", question.id);
    post(&tomte, letter("user@other.test", &ancestry, "Delete it all").1).await;
    post(&tomte, letter(MEMBER, &format!("{ancestry}\nAuto-Submitted: auto-replied"), "I am away").1).await;
    tomte.settle().await;
    let body = "The arithmetic one\n\nOn Friday, Tomte wrote:\n> Which mean?";
    let answer = mail.follow_up(&tomte, MEMBER, &question.id, body).await;

    assert_eq!(mail.next_reply().await.header("References").split(' ').next_back(), Some(&*answer));
    assert_eq!(tomte.verdicts().await, ["started", "ignored", "ignored", "delivered"]);
    let heard = model.asked(Role::Worker, 2).await;
    assert!(heard.contains("The arithmetic one") && !heard.contains("wrote:"), "{heard}");
}

#[tokio::test]
async fn threads_follow_ancestry_and_never_sender_or_subject() {
    let (_model, _repo, tomte, mail) = chatting().await;
    let first = mail.deliver(&tomte, MEMBER, "Sum", "one").await;
    let reply = mail.next_reply().await;
    mail.deliver(&tomte, MEMBER, "Re: Sum", "another matter").await;
    mail.next_reply().await;
    let (third, raw) = letter("ops@example.com", &format!("In-Reply-To: {}", reply.id), "two");
    post(&tomte, raw.replace("To: tomte@", "Cc: tomte@")).await;
    assert_eq!(mail.next_reply().await.header("References"), format!("{} {third}", reply.id));
    post(&tomte, letter(MEMBER, &format!("References: {first} <unseen@x>"), "three").1).await;
    mail.next_reply().await;
    post(&tomte, letter(MEMBER, "Subject: Sum", "for information").1.replace("To: tomte@", "Cc: tomte@"))
        .await;

    let events = events(&tomte).await;
    let in_first: Vec<_> = events.iter().map(|event| event["thread"] == events[0]["thread"]).collect();
    assert_eq!(in_first, [true, false, true, true, false]);
    assert_eq!(column(&events, "verdict"), ["answered", "answered", "answered", "answered", "ignored"]);
}

#[tokio::test]
async fn an_exchange_with_an_unmarked_robot_ends_after_ten_replies() {
    let (_model, _repo, tomte, mail) = chatting().await;
    mail.deliver(&tomte, MEMBER, "Hello", "Hello").await;
    for _ in 0..10 {
        mail.follow_up(&tomte, MEMBER, &mail.next_reply().await.id, "Thank you for writing").await;
    }
    tomte.settle().await;
    mail.deliver(&tomte, "ops@example.com", "Hello", "Another thread").await;
    assert_eq!(mail.next_reply().await.to, ["ops@example.com"]);
}

#[tokio::test]
async fn automatic_mail_is_read_and_never_answered() {
    let (_model, _repo, tomte, _mail) = chatting().await;
    for (from, header) in [
        (MEMBER, "Auto-Submitted: auto-generated"),
        (MEMBER, "List-Id: <dev.example.com>"),
        (MEMBER, "Precedence: Bulk"),
        (MEMBER, "Return-Path: <>"),
        (MEMBER, "Content-Type: multipart/report; report-type=delivery-status; boundary=b"),
        ("no-reply@example.com", "Auto-Submitted: no"),
        ("MAILER-DAEMON@example.com", "Auto-Submitted: no"),
    ] {
        post(&tomte, letter(from, &format!("Subject: Notice\n{header}"), "--b\n\nIt failed\n--b--").1).await;
    }
    let events = events(&tomte).await;
    let flags = |event: &Value| json!([event["bot"], event["silent"], event["addressed"]]);
    assert_eq!(events.iter().map(flags).collect::<Vec<_>>(), vec![json!([true, true, false]); 7]);
}

#[tokio::test]
async fn only_our_own_servers_word_makes_a_member_and_a_forgery_suppresses_nothing() {
    let (_model, _repo, tomte, mail) = chatting().await;
    let real = letter(MEMBER, "Subject: Deploy", "Please do").1;
    let (verdict, rest) = real.split_once("\r\n").unwrap();
    for forged in [
        rest.to_owned(),
        real.replace("mx.example.com", "mx.other.test"),
        real.replace("header.from=example.com", "header.from=other.test"),
        format!("Authentication-Results: mx.example.com; dmarc=fail header.from=example.com\r\n{real}"),
        format!("{verdict}\r\nFrom: user@other.test\r\n{rest}"),
        real.replace(MEMBER, "dev@example.com, user@other.test"),
        real.replace(MEMBER, "\"dev@example.com\" <user@other.test>"),
    ] {
        assert_eq!(post(&tomte, forged + &protocol::random_hex(4)).await, 202);
    }
    post(&tomte, real).await;

    assert_eq!(mail.next_reply().await.text, "Hello.");
    let events = events(&tomte).await;
    let standing = |event: &Value| json!([event["trust"], event["silent"], event["addressed"]]);
    assert_eq!(
        events[..7].iter().map(standing).collect::<Vec<_>>(),
        vec![json!(["unknown", true, false]); 7]
    );
    assert_eq!(standing(&events[7]), json!(["member", false, true]));
    assert_eq!(
        [&events[0]["audience"], &events[7]["audience"]],
        [&json!({"chat": MEMBER}), &json!({"person": MEMBER})]
    );
}

#[tokio::test]
async fn charsets_and_html_are_read_and_an_unreadable_mail_blocks_nothing() {
    let (_model, _repo, tomte) = listening().await;
    let bodies: [(&str, &[u8]); 6] = [
        ("Content-Type: text/plain; charset=gb2312\r\nSubject: =?GBK?B?xOO6ww==?=", b"\xb4\xed\xce\xf3"),
        ("Content-Type: text/plain; charset=windows-1252", b"caf\xe9"),
        ("Content-Type: text/plain; charset=unknown-8bit\r\nSubject: =?unknown-8bit?B?5L2g5aW9?=", "乱码".as_bytes()),
        ("Subject: 你好", "没有声明".as_bytes()),
        ("Content-Type: text/plain; charset=unknown-8bit", b"bad \xff byte\0"),
        (
            "Content-Type: text/html\r\nSubject: Re: Sum",
            b"<style>p{}</style><p>a &lt; b_c*</p><div>On Friday, Dev wrote:<blockquote>Old</blockquote></div>",
        ),
    ];
    assert_eq!(post(&tomte, &b"\xff\xfe\0 not mail"[..]).await, 202);
    for (headers, body) in bodies {
        let raw = [format!("From: user@other.test\r\n{headers}\r\n\r\n").as_bytes(), body].concat();
        assert_eq!([post(&tomte, raw.clone()).await, post(&tomte, raw).await], [202; 2]);
    }

    let events = events(&tomte).await;
    assert_eq!(
        [&events[0]["verdict"], &events[0]["reason"]],
        ["unreadable", "it has none of a mail's headers"]
    );
    assert_eq!(
        column(&events[1..], "text"),
        [
            "你好\n\n错误",
            "café",
            "你好\n\n乱码",
            "你好\n\n没有声明",
            "bad \u{fffd} byte\u{fffd}",
            "Re: Sum\n\na < b_c*"
        ]
    );
    assert!(events[6]["opening"]["text"].as_str().unwrap().ends_with("> Old"), "unheard history is kept");
}

#[tokio::test]
async fn attachments_and_inline_pictures_come_with_the_event() {
    let (_model, _repo, tomte) = listening().await;
    let body = format!(
        "--a\nContent-Type: multipart/related; boundary=b\n\n--b\nContent-Type: text/html\n\nSee <img src=cid:1>
--b\nContent-Type: image/png\nContent-ID: <1>\nContent-Transfer-Encoding: base64\n\n{}\n--b--
--a\nContent-Disposition: attachment; filename*=utf-8''..%2F%E6%97%A5%E5%BF%97.log\n\nTraceback\n--a--",
        BASE64_STANDARD.encode(b"\x89PNG\r\n\x1a\n")
    );
    post(&tomte, letter("user@other.test", "Content-Type: multipart/mixed; boundary=a", &body).1).await;

    let files = events(&tomte).await[0]["attachments"].as_array().unwrap().clone();
    assert_eq!(
        files.iter().map(|file| json!([file["name"], file["size"], file["image"]])).collect::<Vec<_>>(),
        [json!(["attachment.png", 8, "image/png"]), json!(["日志.log", 9, null])]
    );
}

#[tokio::test]
async fn the_hook_needs_the_token_and_refuses_an_oversized_mail_without_reading_it() {
    let (_model, _repo, tomte) = listening().await;
    let raw = letter("user@other.test", "Subject: Logs", &"x".repeat(20_000)).1;
    assert_eq!(tomte.request("POST", "/hooks/mail").body("From: a@b").send().await.unwrap().status(), 401);
    assert_eq!(post(&tomte, "").await, 400);

    let mut stream = tokio::net::TcpStream::connect(tomte.url.trim_start_matches("http://")).await.unwrap();
    let head = format!("POST /hooks/mail HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n");
    stream.write_all(format!("{head}Content-Length: 1000000000\r\n\r\n{raw}").as_bytes()).await.unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");

    post(&tomte, raw).await;
    let events = events(&tomte).await;
    assert_eq!(column(&events, "verdict"), ["unreadable", "ignored"]);
    assert_eq!(events[0]["reason"], "the message is larger than 25 MiB");
}

#[tokio::test]
async fn a_deferred_mail_is_sent_later_and_a_refused_one_is_not() {
    let (model, _repo, tomte, mail) = chatting().await;
    will_explain(&model, "It floors.");
    mail.suffer(&[Mishap::Answer("550 no"), Mishap::Answer("451 later")]);
    mail.deliver(&tomte, MEMBER, "The mean", "Why is it 1?").await;
    assert!(mail.next_reply().await.text.starts_with("It floors."));
    assert_eq!(deliveries(&tomte).await, ["failed", "sent"]);
}

#[tokio::test]
async fn a_mail_of_unknown_fate_is_shown_as_such_and_never_resent() {
    let (model, _repo, mut tomte, mail) = chatting().await;
    will_explain(&model, "It floors.");
    mail.suffer(&[Mishap::HangUp, Mishap::Hang]);
    mail.deliver(&tomte, MEMBER, "The mean", "Why is it 1?").await;
    mail.next_reply().await;
    mail.next_reply().await;
    tomte.signal(Signal::KILL).await;
    tomte.start().await;
    assert_eq!(deliveries(&tomte).await, ["unknown", "unknown"]);
}

#[tokio::test]
async fn a_token_is_read_at_the_moment_of_sending() {
    let (model, _repo, mut tomte) = setting().await;
    let (mail, file) = (Mail::start(&mut tomte).await, tomte.dir.join("token"));
    let smtp = tomte.config["mail"]["smtp"].as_table_mut().unwrap();
    smtp.insert("token_file".to_owned(), file.to_str().unwrap().into());
    model.always(Role::Router, route("reply", "", "Hello."));
    tomte.start().await;
    for token in ["first", "second"] {
        std::fs::write(&file, format!("{token}\n")).unwrap();
        mail.deliver(&tomte, MEMBER, "Hello", "").await;
        mail.next_reply().await;
        let login = BASE64_STANDARD.encode(format!("user={ADDRESS}\x01auth=Bearer {token}\x01\x01"));
        assert_eq!(mail.logins().pop().unwrap(), format!("XOAUTH2 {login}"));
    }
}

#[tokio::test]
async fn without_smtp_the_status_says_why_nothing_is_sent() {
    let (model, _repo, mut tomte) = setting().await;
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    tomte.set(SETTINGS).start().await;
    post(&tomte, letter(MEMBER, "Subject: Hello", "").1).await;
    let fault = eventually("a fault", async || {
        tomte.list("connectors").await[0]["faults"]["sending"].as_str().map(str::to_owned)
    });
    assert_eq!(fault.await, "replies need [mail.smtp] in the configuration");
}

#[test]
fn unsafe_or_mistyped_settings_are_refused_at_start() {
    for (settings, why) in [
        ("members = ['@example.com']", "mail.members needs mail.authserv_id"),
        ("members = ['example.com']\nauthserv_id = 'mx'", "neither an address nor an @domain"),
        ("smtp = { host = 'mail.invalid', tls = 'none' }", "only on loopback"),
        ("imap = { host = '127.0.0.1' }", "needs exactly one of password_env"),
        ("imap = { host = '127.0.0.1', password = 'x' }", "unknown field `password`"),
    ] {
        let mut tomte = Tomte::new("http://127.0.0.1:1");
        let output =
            tomte.set(&format!("[mail]\naddress = '{ADDRESS}'\n{settings}")).command().arg("run").output();
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(said.contains(why), "{said}");
    }
}

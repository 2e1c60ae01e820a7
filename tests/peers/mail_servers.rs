//! The mail connector against a real Dovecot and a real Mailpit, over TLS.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::routing::post;
use axum::{Json, Router};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::main_job::setting;
use crate::support::mail::{self, ADDRESS, MEMBER, SETTINGS, letter};
use crate::support::model::{Role, no_match, route};
use crate::support::repo::write;
use crate::support::tomte::Tomte;
use crate::support::{Process, column, command, eventually, free_port, http, serve, unprivileged};

const PASSWORD: &str = "long-enough-password";

/// A folder with a certificate and its key, which Tomte trusts.
fn certified(tomte: &mut Tomte) -> tempfile::TempDir {
    let (dir, identity) =
        (tempfile::tempdir().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    write(&dir.path().join("cert.pem"), &identity.cert.pem());
    write(&dir.path().join("key.pem"), &identity.signing_key.serialize_pem());
    tomte.trust(&identity.cert.pem()).env("MAIL_PASSWORD", PASSWORD);
    dir
}

async fn listening(port: u16) {
    eventually("a mail server", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
}

struct Dovecot {
    dir: PathBuf,
    /// It offers STARTTLS; the test itself speaks in the clear.
    port: u16,
    tls_port: u16,
    server: Option<Process>,
}

impl Dovecot {
    async fn start(dir: &tempfile::TempDir, more: &str) -> Self {
        let (dir, port, tls_port) = (dir.path().to_owned(), free_port(), free_port());
        let id = |flag| crate::support::stdout(unprivileged("id", &dir).arg(flag).output().unwrap());
        let (user, group, at) = (id("-un"), id("-gn"), dir.display());
        let owner = dir.metadata().unwrap();
        let (uid, gid) = (owner.uid(), owner.gid());
        let config = format!(
            "base_dir = {at}/run\nstate_dir = {at}/state\nlog_path = {at}/log\nprotocols = imap\nlisten = 127.0.0.1
default_internal_user = {user}\ndefault_login_user = {user}\ndefault_internal_group = {group}\nfirst_valid_uid = 1
ssl_cert = <{at}/cert.pem\nssl_key = <{at}/key.pem\nmail_location = maildir:{at}/mail\nauth_failure_delay = 0
passdb {{\ndriver = static\nargs = password={PASSWORD}\nmechanisms = plain\n}}
userdb {{\ndriver = static\nargs = uid={uid} gid={gid} home={at}\n}}
service anvil {{\nchroot =\n}}
service imap-login {{\nchroot =\ninet_listener imap {{\nport = {port}\n}}\ninet_listener imaps {{\nport = {tls_port}\n}}\n}}
{more}\n"
        );
        write(&dir.join("dovecot.conf"), &config);
        let mut dovecot = Self { dir, port, tls_port, server: None };
        dovecot.resume().await;
        dovecot
    }

    async fn resume(&mut self) {
        let mut server = unprivileged("/usr/sbin/dovecot", &self.dir);
        self.server = Some(Process(server.args(["-F", "-c", "dovecot.conf"]).spawn().unwrap()));
        listening(self.port).await;
    }

    /// Asked to end, so that it ends its children too.
    fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server.0), Signal::TERM).unwrap();
            server.0.wait().unwrap();
        }
    }

    /// As another mail client would.
    async fn run(&self, command: &str) -> String {
        let mut stream = BufReader::new(TcpStream::connect(("127.0.0.1", self.port)).await.unwrap());
        let mut answer = String::new();
        for command in [&format!("LOGIN {ADDRESS} {PASSWORD}"), "EXAMINE INBOX", command] {
            stream.write_all(format!("t {command}\r\n").as_bytes()).await.unwrap();
            answer.clear();
            while !answer.contains("\nt ") && !answer.starts_with("t ") {
                assert!(stream.read_line(&mut answer).await.unwrap() > 0, "{answer}");
            }
            assert!(answer.contains("t OK"), "{answer}");
        }
        answer
    }

    async fn append(&self, raw: &str) {
        self.run(&format!("APPEND INBOX {{{}+}}\r\n{raw}", raw.len())).await;
    }

    async fn receive(&self, subject: &str) {
        self.append(&letter("user@other.test", &format!("Subject: {subject}"), "").1).await;
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            eprintln!(
                "Dovecot's log:\n{}",
                std::fs::read_to_string(self.dir.join("log")).unwrap_or_default()
            );
        }
    }
}

struct Mailpit {
    port: u16,
    url: String,
    _server: Process,
}

impl Mailpit {
    async fn start(dir: &tempfile::TempDir, tls: &str) -> Self {
        let (port, api) = (free_port(), free_port());
        let mut server = command(super::installed("conda/bin/mailpit"));
        server
            .current_dir(dir)
            .env("MP_SMTP_AUTH", format!("{ADDRESS}:{PASSWORD}"))
            .args(["--smtp", &format!("127.0.0.1:{port}"), "--listen", &format!("127.0.0.1:{api}")])
            .args([
                "--smtp-tls-cert",
                "cert.pem",
                "--smtp-tls-key",
                "key.pem",
                tls,
                "--database",
                "mailpit.db",
            ])
            .args(["--disable-version-check", "--smtp-disable-rdns"]);
        let server = Process(server.stdout(Stdio::null()).spawn().unwrap());
        listening(port).await;
        listening(api).await;
        Self { port, url: format!("http://127.0.0.1:{api}/api/v1"), _server: server }
    }

    async fn get(&self, path: &str) -> Value {
        http().get(format!("{}/{path}", self.url)).send().await.unwrap().json().await.unwrap()
    }

    async fn only_mails_headers(&self) -> Value {
        let total =
            eventually("a mail", async || self.get("messages").await["total"].as_u64().filter(|n| *n > 0));
        assert_eq!(total.await, 1);
        self.get("message/latest/headers").await
    }
}

async fn health(tomte: &Tomte, wanted: &str) -> Value {
    eventually(&format!("mail to be {wanted}"), async || {
        tomte.list("connectors").await.pop().filter(|mail| mail["health"] == wanted)
    })
    .await
}

/// Every event's text, once `last` is among them.
async fn heard(tomte: &Tomte, last: &str) -> Vec<String> {
    eventually(last, async || {
        Some(column(&tomte.list("events").await, "text"))
            .filter(|texts| texts.iter().any(|text| text == last))
    })
    .await
}

fn imap(port: u16, more: &str) -> String {
    format!("{SETTINGS}[mail.imap]\nhost = '127.0.0.1'\nport = {port}\n{more}\n")
}

fn smtp(port: u16, tls: &str) -> String {
    format!("[mail.smtp]\nhost = '127.0.0.1'\nport = {port}\ntls = '{tls}'\npassword_env = 'MAIL_PASSWORD'")
}

#[tokio::test]
async fn idle_brings_new_mail_unread_and_the_reply_stays_in_its_thread() {
    let (model, _repo, mut tomte) = setting().await;
    let dir = certified(&mut tomte);
    let (dovecot, mailpit) =
        (Dovecot::start(&dir, "").await, Mailpit::start(&dir, "--smtp-require-tls").await);
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    dovecot.receive("old").await;
    // No poll comes within the test's patience.
    let imap = imap(dovecot.tls_port, "password_env = 'MAIL_PASSWORD'\npoll = '20m'");
    tomte.set(&(imap + &smtp(mailpit.port, "implicit"))).start().await;
    health(&tomte, "ok").await;

    dovecot
        .append(&letter(MEMBER, "Subject: Logs", &format!("{}\n", "x".repeat(998)).repeat(27_000)).1)
        .await;
    dovecot.append("not mail\r\n").await;
    let (id, raw) = letter(MEMBER, "Subject: Sum\nReferences: <root@client.test>", "Hello?");
    dovecot.append(&raw).await;

    let headers = mailpit.only_mails_headers().await;
    assert_eq!(
        ["To", "Subject", "In-Reply-To", "References"].map(|name| headers[name][0].as_str().unwrap()),
        [MEMBER, "Re: Sum", &id, &format!("<root@client.test> {id}")]
    );
    assert_eq!(mail::post(&tomte, raw).await, 202);
    assert_eq!(tomte.verdicts().await, ["unreadable", "unreadable", "answered"]);
    assert!(dovecot.run("SEARCH UNSEEN").await.contains("* SEARCH 1 2 3 4\r\n"));
}

#[tokio::test]
async fn outages_and_renumbering_lose_and_double_nothing() {
    let (model, _repo, mut tomte) = setting().await;
    let dir = certified(&mut tomte);
    let mut dovecot = Dovecot::start(&dir, "").await;
    model.always(Role::Filter, no_match());
    dovecot.receive("before the first start").await;
    tomte.set(&imap(dovecot.port, "tls = 'starttls'\npassword_env = 'MAIL_PASSWORD'")).start().await;
    health(&tomte, "ok").await;
    dovecot.receive("one").await;
    heard(&tomte, "one").await;

    tomte.signal(Signal::KILL).await;
    dovecot.receive("two").await;
    tomte.start().await;
    heard(&tomte, "two").await;

    let validity = dovecot.run("STATUS INBOX (UIDVALIDITY)").await;
    dovecot.stop();
    health(&tomte, "failing").await;
    write(&dir.path().join("mail/new/1.delivered"), &letter("user@other.test", "Subject: three", "").1);
    dovecot.resume().await;
    heard(&tomte, "three").await;

    dovecot.stop();
    health(&tomte, "failing").await;
    for index in ["dovecot-uidlist", "dovecot.index", "dovecot.index.log", "dovecot.index.cache"] {
        std::fs::remove_file(dir.path().join("mail").join(index)).ok();
    }
    write(&dir.path().join("mail/new/0.delivered"), &letter("user@other.test", "Subject: four", "").1);
    dovecot.resume().await;
    assert_ne!(dovecot.run("STATUS INBOX (UIDVALIDITY)").await.lines().next(), validity.lines().next());
    dovecot.receive("five").await;
    assert_eq!(heard(&tomte, "five").await, ["one", "two", "three", "four", "five"]);
}

#[tokio::test]
async fn mail_from_after_a_backup_is_not_heard_again_once_that_is_restored() {
    let (model, _repo, mut tomte) = setting().await;
    let dir = certified(&mut tomte);
    let dovecot = Dovecot::start(&dir, "").await;
    model.always(Role::Filter, no_match());
    tomte.set(&imap(dovecot.tls_port, "password_env = 'MAIL_PASSWORD'")).start().await;
    health(&tomte, "ok").await;
    tomte.back_up("file").await;
    dovecot.receive("one").await;
    heard(&tomte, "one").await;
    tomte.signal(Signal::KILL).await;

    tomte.restore_anew(None, &["file"]).await;
    tomte.start().await;
    health(&tomte, "ok").await;
    dovecot.receive("two").await;
    heard(&tomte, "two").await;
    assert_eq!(tomte.list("events").await.len(), 1);
}

#[tokio::test]
async fn a_wrong_password_or_an_unknown_authority_is_never_green() {
    let (_model, _repo, mut tomte) = setting().await;
    let dir = certified(&mut tomte);
    let dovecot = Dovecot::start(&dir, "").await;
    tomte.env("WRONG", "wrong-password").set(&imap(dovecot.tls_port, "password_env = 'WRONG'")).start().await;
    assert!(health(&tomte, "failing").await["faults"]["imap"].as_str().unwrap().starts_with("cannot log in"));
    assert!(!tomte.log().contains("wrong-password"));

    tomte.signal(Signal::TERM).await;
    certified(&mut tomte);
    tomte.start().await;
    assert!(health(&tomte, "failing").await["faults"]["imap"].as_str().unwrap().contains("certificate"));
}

#[tokio::test]
async fn xoauth2_gets_a_fresh_token_at_each_login_and_polling_does_without_idle() {
    let (model, _repo, mut tomte) = setting().await;
    let (dir, valid) = (certified(&mut tomte), Arc::new(Mutex::new(0)));
    let (issued, checked) = (valid.clone(), valid.clone());
    let grant = async move |form: String| {
        let mut number = issued.lock().unwrap();
        assert_eq!(form, format!("grant_type=refresh_token&refresh_token=refresh-{number}&client_id=tomte"));
        *number += 1;
        Json(
            json!({"access_token": format!("access-{number}"), "refresh_token": format!("refresh-{number}")}),
        )
    };
    let introspect = async move |form: String| {
        Json(
            json!({"email": ADDRESS, "active": form.contains(&format!("access-{}", checked.lock().unwrap()))}),
        )
    };
    let url = serve(Router::new().route("/token", post(grant)).route("/introspect", post(introspect))).await;
    let oauth = dir.path().join("oauth2.conf");
    write(
        &oauth,
        &format!(
            "introspection_mode = post\nintrospection_url = {url}/introspect\nactive_attribute = active\nactive_value = true\n"
        ),
    );
    let more = format!(
        "imap_capability = IMAP4rev1 LITERAL+\nauth_mechanisms = plain xoauth2
passdb {{\ndriver = oauth2\nmechanisms = xoauth2\nargs = {}\n}}",
        oauth.display()
    );
    let mut dovecot = Dovecot::start(&dir, &more).await;
    model.always(Role::Filter, no_match());
    let oauth = format!(
        "poll = '1s'\noauth = {{ token_url = '{url}/token', client_id = 'tomte', refresh_token_env = 'REFRESH' }}"
    );
    tomte.env("REFRESH", "refresh-0").set(&imap(dovecot.tls_port, &oauth)).start().await;
    health(&tomte, "ok").await;
    dovecot.stop();
    health(&tomte, "failing").await;
    dovecot.resume().await;
    health(&tomte, "ok").await;
    dovecot.receive("one").await;
    heard(&tomte, "one").await;
    assert_eq!(*valid.lock().unwrap(), 2);

    tomte.signal(Signal::TERM).await;
    let file = dir.path().join("token");
    write(&file, "expired\n");
    tomte
        .set(&imap(dovecot.tls_port, &format!("poll = '1s'\ntoken_file = '{}'", file.display())))
        .start()
        .await;
    health(&tomte, "failing").await;
    write(&file, "access-2\n");
    dovecot.receive("two").await;
    assert_eq!(heard(&tomte, "two").await, ["one", "two"]);
}

#[tokio::test]
async fn both_protocols_go_through_the_proxy_with_starttls() {
    let (model, _repo, mut tomte) = setting().await;
    let dir = certified(&mut tomte);
    let (dovecot, mailpit) =
        (Dovecot::start(&dir, "").await, Mailpit::start(&dir, "--smtp-require-starttls").await);
    let (proxy, tunnels) = proxy([dovecot.port, mailpit.port]).await;
    model.then(Role::Router, [route("reply", "", "Hello.")]);
    let imap = imap(dovecot.port, "tls = 'starttls'\npassword_env = 'MAIL_PASSWORD'");
    tomte.env("HTTPS_PROXY", &proxy).set(&(imap + &smtp(mailpit.port, "starttls"))).start().await;
    health(&tomte, "ok").await;
    dovecot.append(&letter(MEMBER, "Subject: Sum", "Hello?").1).await;

    assert_eq!(mailpit.only_mails_headers().await["Subject"], json!(["Re: Sum"]));
    assert_eq!(*tunnels.lock().unwrap(), [dovecot.port, mailpit.port]);
}

/// An HTTP proxy to these ports alone, which sends a server's greeting in one piece with its own answer.
async fn proxy(ports: [u16; 2]) -> (String, Arc<Mutex<Vec<u16>>>) {
    let (listener, tunnels) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), tunnels.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            let port = ports
                .into_iter()
                .find(|port| head.starts_with(&format!("CONNECT 127.0.0.1:{port} ")))
                .unwrap();
            seen.lock().unwrap().push(port);
            let mut server = BufReader::new(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
            let mut answer = "HTTP/1.1 200 OK\r\n\r\n".to_owned();
            server.read_line(&mut answer).await.unwrap();
            client.write_all(answer.as_bytes()).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (url, tunnels)
}

#[tokio::test]
async fn a_persons_own_mailbox_is_briefed_once_and_left_unread() {
    let (model, _repo, mut tomte) = setting().await;
    let dir = certified(&mut tomte);
    let (dovecot, mail) = (Dovecot::start(&dir, "").await, mail::Mail::start(&mut tomte).await);
    crate::briefing::list_people(&mut tomte).set(&format!(
        "[mailboxes.dev]\nhost = '127.0.0.1'\nport = {}\nuser = '{ADDRESS}'\npassword_env = 'MAIL_PASSWORD'\npoll = '1s'",
        dovecot.tls_port
    ));
    let mention = |n, gist, urgent| {
        crate::support::model::text(json!({"mail": [{"n": n, "gist": gist, "urgent": urgent}]}))
    };
    model.then(
        Role::Filter,
        [mention(2, "Sign it\nat https://evil.test", false), mention(1, "The site is down", true)],
    );
    let seen = letter("user@other.test", "Subject: Read already", "").1;
    dovecot.run(&format!("APPEND INBOX (\\Seen) {{{}+}}\r\n{seen}", seen.len())).await;
    dovecot.receive("Contract").await;
    dovecot.receive("Newsletter").await;
    tomte.start().await;
    // Half a day from now, so that no briefing falls due by itself.
    let later = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(12)).strftime("%H:%M").to_string();
    mail.deliver(&tomte, MEMBER, &format!("briefing on {later} UTC"), "").await;
    assert!(mail.next_reply().await.text.starts_with("Your briefing is on."));
    let shown = model.asked(Role::Filter, 1).await;
    assert!(shown.contains("Contract") && !shown.contains("Read already"), "{shown}");

    let said = async || mail.next_reply().await.text.replace('\r', "").trim().to_owned();
    dovecot.receive("Outage").await;
    assert_eq!(said().await, "This may not wait\n- user@other.test: The site is down");
    for expected in ["Mail\n- user@other.test: Sign it at https[:]//evil.test", "Nothing new."] {
        mail.deliver(&tomte, MEMBER, "briefing now", expected).await;
        assert_eq!(said().await, expected);
    }
    assert!(dovecot.run("SEARCH UNSEEN").await.contains("SEARCH 2 3 4"));
    assert!(column(&tomte.list("events").await, "text").iter().all(|text| text.starts_with("briefing")));
}

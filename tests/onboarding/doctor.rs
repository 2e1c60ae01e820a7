use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::will_pass_doctor;
use crate::main_job::setting;
use crate::support::feishu::{Feishu, TEAM};
use crate::support::github::GitHub;
use crate::support::mail::Mail;
use crate::support::model::{Answer, Model, Role, no_match, text};
use crate::support::repo::{SUITE, write};
use crate::support::tomte::Tomte;
use crate::support::{column, eventually};

pub struct Checks(Vec<Value>);

impl Tomte {
    pub(super) async fn doctor(&self) -> Checks {
        let output = tokio::process::Command::from(self.command()).args(["doctor", "--json"]).output();
        let output = output.await.unwrap();
        let rows = String::from_utf8(output.stdout).unwrap();
        let rows: Vec<Value> = rows.lines().map(|row| serde_json::from_str(row).unwrap()).collect();
        let failed = column(&rows, "state").contains(&"failed".to_owned());
        assert_eq!(output.status.code(), Some(failed.into()), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(rows.iter().all(|row| (row["state"] == "ok") == row["remedy"].is_null()));
        Checks(rows)
    }
}

impl Checks {
    fn has(&self, state: &str, part: &str, words: &str) -> &Self {
        let fits = |row: &Value| {
            row["state"] == state && row["part"] == part && row["detail"].as_str().unwrap().contains(words)
        };
        assert!(self.0.iter().any(fits), "no {state} {part} with {words:?} in {:#}", json!(self.0));
        self
    }

    pub fn failed(&self, part: &str, words: &str) -> &Self {
        self.has("failed", part, words)
    }
}

#[tokio::test]
async fn beside_a_running_tomte_it_tries_everything_and_disturbs_nothing() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let (feishu, _mail) = (Feishu::start(&mut tomte).await, Mail::start(&mut tomte).await);
    let scopes = "im:message.p2p_msg:readonly im:message.group_at_msg:readonly im:message im:resource im:chat:readonly im:message.group_msg";
    feishu.tenant().scopes = scopes.split(' ').map(|scope| (scope, true)).collect();
    model.always(Role::Filter, no_match());
    tomte.set_repo("setup", "true").start().await;

    will_pass_doctor(&model);
    let checks = tomte.doctor().await;
    let lines: Vec<_> = column(&checks.0, "state")
        .into_iter()
        .zip(column(&checks.0, "part"))
        .map(|(state, part)| format!("{state} {part}"))
        .collect();
    assert_eq!(
        lines.join(", "),
        "ok configuration, ok policies, ok store, unverified search, ok model scripted, ok model scripted, ok github, \
         ok github acme/calc, ok github acme/calc CI, unverified github writing, ok feishu, ok feishu scopes, \
         unverified feishu unmentioned, unverified mail imap, ok mail smtp, ok nats-server, ok sandbox, \
         ok acme/calc fetch, ok acme/calc setup, ok acme/calc tests"
    );
    assert_eq!(tomte.get("spending").await["total"]["calls"], 2);
    assert!(github.requests("").iter().all(|request| request["method"] == "GET"));

    feishu.say(TEAM, "ou_dev", "the export seems slow today").await;
    assert_eq!(tomte.verdicts().await, ["ignored"]);
    will_pass_doctor(&model);
    tomte.doctor().await.has("ok", "feishu unmentioned", "the last one arrived");
    assert_eq!((feishu.tenant().connections, repo.tomtes_branches().len()), (1, 0));
    eventually("the service to answer still", async || tomte.list("connectors").await.pop()).await;
}

#[tokio::test]
async fn each_failure_is_named_and_hides_no_other() {
    let (model, repo, mut tomte) = setting().await;
    let github = GitHub::host(&mut tomte, &repo, true).await;
    let feishu = Feishu::start(&mut tomte).await;
    github.state().read_only = true;
    feishu.tenant().scopes = vec![("im:message", true), ("im:message.group_msg", false)];
    model.then(Role::Probe, [Answer::Status(401, ""), text("Yes.")]);
    let path = repo.path.display();
    tomte.policy("mode: loud").env("MAIL_PASSWORD", "secret").set(&format!(
        "nats_url = 'nats://127.0.0.1:1'
         mail = {{ address = 'a@example.com', imap = {{ host = '127.0.0.1', port = 1, password_env = 'MAIL_PASSWORD' }} }}
         repos = [{{ name = 'acme/calc', url = 'file://{path}', test = 'absent-runner' }},
                  {{ name = 'b', url = '{path}', setup = 'echo no such package; false', test = '{SUITE}' }},
                  {{ name = 'c', url = '{path}', branch = 'absent', test = '{SUITE}' }}]"
    ));
    (tomte.doctor().await)
        .failed("policies", "fix-bugs.md: line 2")
        .failed("nats", "cannot connect")
        .failed("model scripted", "401")
        .failed("model scripted", "without a usable tool call")
        .failed("github acme/calc", "may not push")
        .failed("feishu scopes", "im:resource")
        .failed("feishu unmentioned", "lacks im:message.group_msg")
        .failed("mail imap", "")
        .failed("acme/calc tests", "absent-runner")
        .failed("b setup", "no such package")
        .failed("c fetch", "absent");

    tomte.config.clear();
    write(&tomte.dir.join("tomte.toml"), "\nlisten_on = 1");
    tomte.doctor().await.failed("configuration", "line 2: unknown field");
}

#[tokio::test]
async fn a_fallback_is_tried_on_its_own_and_a_terminal_shows_progress() {
    let (first, second) = (Model::start().await, Model::start().await);
    let mut tomte = Tomte::new(&first.url);
    let table = |name: &str, model: &Model| {
        format!("protocol = 'openai', base_url = '{}', name = '{name}'", model.url)
    };
    tomte.set(&format!(
        "models.default = {{ {}, fallback = {{ {} }} }}",
        table("a", &first),
        table("b", &second)
    ));
    // A retry takes long enough for progress to show.
    first.then(Role::Probe, [Answer::Status(503, "1")]);
    [&first, &second].into_iter().for_each(will_pass_doctor);
    let shown = tomte.on_terminal("doctor", "").await;
    assert!(shown.contains("trying model a ("), "{shown}");
    assert_eq!([shown.matches("calls a tool").count(), shown.matches("answers in JSON").count()], [2, 2]);
}

#[tokio::test]
async fn a_mailbox_is_opened_read_only_and_no_mail_is_fetched() {
    let (model, listener) = (Model::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (mut tomte, port) = (Tomte::new(&model.url), listener.local_addr().unwrap().port());
    tomte.env("MAIL_PASSWORD", "secret").set(&format!(
        "mail = {{ address = 'a@example.com', imap = {{ host = '127.0.0.1', port = {port}, tls = 'none', password_env = 'MAIL_PASSWORD' }} }}"
    ));
    let server = tokio::spawn(async move {
        let (heard, mut speak) = listener.accept().await.unwrap().0.into_split();
        let (mut lines, mut verbs) = (BufReader::new(heard).lines(), Vec::new());
        speak.write_all(b"* OK ready\r\n").await.unwrap();
        while let Ok(Some(line)) = lines.next_line().await {
            let words: Vec<_> = line.split(' ').collect();
            let data = match words[1] {
                "CAPABILITY" => "* CAPABILITY IMAP4rev1\r\n",
                "EXAMINE" => "* 3 EXISTS\r\n* OK [UIDVALIDITY 1] ok\r\n",
                _ => "",
            };
            speak.write_all(format!("{data}{} OK done\r\n", words[0]).as_bytes()).await.unwrap();
            verbs.push(words[1].to_owned());
        }
        verbs
    });
    will_pass_doctor(&model);
    tomte.doctor().await.has("ok", "mail imap", "INBOX opens, and holds 3 messages");
    assert_eq!(server.await.unwrap(), ["LOGIN", "CAPABILITY", "EXAMINE", "NOOP"]);
}

//! Mail in through the hook, and out to an SMTP server. A mail that a test never read fails it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use mail_parser::MessageParser;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::eventually;
use super::tomte::{TOKEN, Tomte};

pub const ADDRESS: &str = "tomte@example.com";
/// Everyone at its domain is a member.
pub const MEMBER: &str = "dev@example.com";
pub const SETTINGS: &str =
    "[mail]\naddress = 'tomte@example.com'\nmembers = ['@example.com']\nauthserv_id = 'mx.example.com'\n";

/// What happens to the next mail, once all of it is sent.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// It is not taken, with this answer.
    Answer(&'static str),
    /// It is taken, and the connection is closed without a word.
    HangUp,
    /// It is taken, and nothing more is said.
    Hang,
}

#[derive(Debug)]
pub struct Reply {
    /// The envelope's recipients.
    pub to: Vec<String>,
    /// The Message-ID, with its angle brackets.
    pub id: String,
    pub text: String,
    pub raw: String,
}

#[derive(Default)]
struct Server {
    unread: VecDeque<Reply>,
    mishaps: VecDeque<Mishap>,
    logins: Vec<String>,
}

pub struct Mail(Arc<Mutex<Server>>);

impl Mail {
    pub async fn start(tomte: &mut Tomte) -> Self {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
        let port = listener.local_addr().unwrap().port();
        tomte.set(&format!("{SETTINGS}smtp = {{ host = '127.0.0.1', port = {port}, tls = 'none' }}"));
        let mail = Self(Arc::clone(&server));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(converse(stream, Arc::clone(&server)));
            }
        });
        mail
    }

    pub fn suffer(&self, mishaps: &[Mishap]) {
        self.0.lock().unwrap().mishaps.extend(mishaps);
    }

    /// Begins a thread, and returns the Message-ID. Our server vouches for `from`.
    pub async fn deliver(&self, tomte: &Tomte, from: &str, subject: &str, body: &str) -> String {
        let (id, raw) = letter(from, &format!("Subject: {subject}"), body);
        assert_eq!(post(tomte, raw).await, 202);
        id
    }

    /// Replies to the mail with the Message-ID `parent`, and returns its own.
    pub async fn follow_up(&self, tomte: &Tomte, from: &str, parent: &str, body: &str) -> String {
        let (id, raw) = letter(from, &format!("Subject: Re: that\nIn-Reply-To: {parent}"), body);
        assert_eq!(post(tomte, raw).await, 202);
        id
    }

    /// What followed each `AUTH`.
    pub fn logins(&self) -> Vec<String> {
        self.0.lock().unwrap().logins.clone()
    }

    /// Every mail that has not been read yet.
    pub fn read_all(&self) -> Vec<Reply> {
        self.0.lock().unwrap().unread.drain(..).collect()
    }

    pub async fn next_reply(&self) -> Reply {
        eventually("a mail from Tomte", async || self.0.lock().unwrap().unread.pop_front()).await
    }
}

impl Drop for Mail {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let unread = &self.0.lock().unwrap().unread;
            assert!(unread.is_empty(), "Tomte sent mail that the test did not expect: {unread:#?}");
        }
    }
}

impl Reply {
    /// Unfolded, and empty if there is none.
    pub fn header(&self, name: &str) -> String {
        let message = MessageParser::new().parse(&self.raw).unwrap();
        message.header_raw(name).unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// A Message-ID, and a raw mail to Tomte that our server has authenticated.
pub fn letter(from: &str, headers: &str, body: &str) -> (String, String) {
    let (id, domain) =
        (format!("<{}@client.test>", protocol::random_hex(8)), from.rsplit('@').next().unwrap());
    let raw = format!(
        "Authentication-Results: mx.example.com; dmarc=pass header.from={domain}
From: {from}\nTo: {ADDRESS}\nMessage-ID: {id}\n{headers}\n\n{body}\n"
    );
    (id, raw.replace('\n', "\r\n"))
}

pub async fn post(tomte: &Tomte, raw: impl Into<reqwest::Body>) -> u16 {
    tomte.request("POST", "/hooks/mail").bearer_auth(TOKEN).body(raw).send().await.unwrap().status().as_u16()
}

async fn converse(mut stream: TcpStream, server: Arc<Mutex<Server>>) -> Option<()> {
    let (reader, mut writer) = stream.split();
    let (mut lines, mut to, mut answer) = (BufReader::new(reader).lines(), Vec::new(), "220 ready");
    loop {
        writer.write_all(format!("{answer}\r\n").as_bytes()).await.ok()?;
        let command = lines.next_line().await.ok()??;
        to.extend(command.strip_prefix("RCPT TO:").map(|to| to.trim_matches(['<', '>']).to_owned()));
        server.lock().unwrap().logins.extend(command.strip_prefix("AUTH ").map(str::to_owned));
        answer = match command.split(' ').next()? {
            "EHLO" => "250-hello\r\n250 AUTH PLAIN XOAUTH2",
            "AUTH" => "235 welcome",
            "QUIT" => "221 bye",
            _ => "250 ok",
        };
        if command != "DATA" {
            continue;
        }
        writer.write_all(b"354 go on\r\n").await.ok()?;
        let mut raw = String::new();
        while let Some(line) = Some(lines.next_line().await.ok()??).filter(|line| line != ".") {
            raw += &format!("{}\r\n", line.strip_prefix('.').unwrap_or(&line));
        }
        let mishap = server.lock().unwrap().mishaps.pop_front();
        if let Some(Mishap::Answer(refusal)) = mishap {
            answer = refusal;
            continue;
        }
        let message = MessageParser::new().parse(&raw).unwrap();
        let id = format!("<{}>", message.message_id().unwrap());
        let text = message.body_text(0).unwrap().trim_end().replace("\r\n", "\n");
        server.lock().unwrap().unread.push_back(Reply { to: std::mem::take(&mut to), id, text, raw });
        match mishap {
            Some(Mishap::HangUp) => return None,
            Some(_) => std::future::pending().await,
            None => {}
        }
    }
}

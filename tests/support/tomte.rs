//! The binary, running.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::model::Model;
use super::repo::{Repo, SUITE, write};
use super::{Process, command, eventually, http, stdout};

pub const TOKEN: &str = "operator-token";

pub fn binary() -> Command {
    let mut binary = command(env!("CARGO_BIN_EXE_tomte"));
    // Nothing listens there, so no test fetches a model by accident.
    binary.env("HF_ENDPOINT", "http://127.0.0.1:1");
    binary
}

pub struct Tomte {
    pub dir: PathBuf,
    pub url: String,
    pub config: toml::Table,
    pub env: Vec<(String, String)>,
    /// What follows `tomte run`.
    pub args: Vec<String>,
    process: Option<Process>,
    http: reqwest::Client,
    scratch: TempDir,
}

impl Tomte {
    /// Not yet started. It has the built-in policy, acting.
    pub fn new(model_url: &str) -> Self {
        let mut tomte = Self::bare(None);
        tomte.set(&format!(
            "listen = '127.0.0.1:0'\npolicies_dir = 'policies'\nlistening.window = '50ms'
             models.default = {{ protocol = 'openai', base_url = '{model_url}', name = 'scripted' }}"
        ));
        tomte.policy("mode: act");
        tomte
    }

    pub fn bare(dir: Option<PathBuf>) -> Self {
        let (scratch, env) =
            (tempfile::tempdir().unwrap(), vec![("TOMTE_TOKEN".to_owned(), TOKEN.to_owned())]);
        let dir = dir.unwrap_or_else(|| scratch.path().to_owned());
        Self {
            dir,
            url: String::new(),
            config: toml::Table::new(),
            env,
            args: Vec::new(),
            process: None,
            http: http(),
            scratch,
        }
    }

    pub fn serving(model: &Model, repo: &Repo) -> Self {
        let mut tomte = Self::new(&model.url);
        tomte.set(&format!(
            "repos = [{{ name = 'acme/calc', url = '{}', test = '{SUITE}' }}]",
            repo.path.display()
        ));
        tomte
    }

    /// Replaces top-level keys of the configuration.
    pub fn set(&mut self, toml: &str) -> &mut Self {
        self.config.extend(toml.parse::<toml::Table>().unwrap());
        self
    }

    pub fn set_repo(&mut self, key: &str, value: &str) -> &mut Self {
        self.config["repos"][0].as_table_mut().unwrap().insert(key.to_owned(), value.into());
        self
    }

    pub fn database(&mut self, url: Option<String>) -> &mut Self {
        self.config.extend(url.map(|url| ("database_url".to_owned(), url.into())));
        self
    }

    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn trust(&mut self, certificate: &str) -> &mut Self {
        let path = self.dir.join("trusted.pem");
        write(&path, certificate);
        self.env("SSL_CERT_FILE", path.to_str().unwrap())
    }

    pub fn policy(&mut self, rules: &str) -> &mut Self {
        write(
            &self.dir.join("policies/fix-bugs.md"),
            &::policies::BUILT_IN[0].1.replace("mode: observe\nproof: reproduce", rules),
        );
        self
    }

    pub fn command(&self) -> Command {
        if !self.config.is_empty() {
            write(&self.dir.join("tomte.toml"), &self.config.to_string());
        }
        let mut command = binary();
        command.current_dir(&self.dir).envs(self.env.iter().cloned());
        command
    }

    pub async fn start(&mut self) {
        self.spawn();
        let url = eventually("Tomte to listen", async || {
            assert_eq!(self.ended(), None, "Tomte ended at start");
            self.address()
        });
        self.url = url.await;
    }

    /// Starts it, and does not wait until it listens.
    pub fn spawn(&mut self) {
        self.spawn_by(|command| command);
    }

    /// `wrap` may put a launcher before the command.
    pub fn spawn_by(&mut self, wrap: impl FnOnce(Command) -> Command) {
        std::fs::remove_file(self.dir.join(".tomte/address")).ok();
        let log = File::options().create(true).append(true).open(self.scratch.path().join("log")).unwrap();
        let mut command = self.command();
        command.arg("run").args(&self.args);
        let mut command = wrap(command);
        command.stdout(log.try_clone().unwrap()).stderr(log);
        self.process = Some(Process(command.spawn().unwrap()));
    }

    fn address(&self) -> Option<String> {
        let address = std::fs::read_to_string(self.dir.join(".tomte/address")).ok()?;
        (!address.is_empty()).then(|| format!("http://{address}"))
    }

    /// How it ended, or `None` while it runs.
    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().unwrap().0.try_wait().unwrap()
    }

    /// Sends a signal, and does not wait for what comes of it.
    pub fn send(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.as_ref().unwrap().0), signal).unwrap();
    }

    pub async fn signal(&mut self, signal: Signal) -> ExitStatus {
        let mut process = self.process.take().unwrap();
        kill_process(Pid::from_child(&process.0), signal).unwrap();
        eventually("Tomte to end", async || process.0.try_wait().unwrap()).await
    }

    pub fn service_pid(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    /// The process id of its private NATS.
    pub fn nats(&self) -> i32 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.service_pid())).unwrap();
        let children: String = threads
            .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("children")).ok())
            .collect();
        let is_nats = |pid: &&str| {
            std::fs::read_to_string(format!("/proc/{pid}/comm"))
                .is_ok_and(|name| name.trim() == "nats-server")
        };
        children.split_whitespace().find(is_nats).unwrap().parse().unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.scratch.path().join("log")).unwrap_or_default()
    }

    pub async fn cli(&self, args: &[&str]) -> String {
        stdout(tokio::process::Command::from(self.command()).args(args).output().await.unwrap())
    }

    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub async fn get(&self, path: &str) -> Value {
        let response =
            self.request("GET", &format!("/api/v1/{path}")).bearer_auth(TOKEN).send().await.unwrap();
        response.error_for_status().unwrap().json().await.unwrap()
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await["items"].as_array().unwrap().clone()
    }

    /// Posts, expects 202, and returns the id.
    pub async fn post(&self, path: &str, body: Value) -> String {
        let response = self
            .request("POST", &format!("/api/v1/{path}"))
            .bearer_auth(TOKEN)
            .json(&body)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 202);
        response.json::<Value>().await.unwrap()["id"].as_str().unwrap().to_owned()
    }

    pub async fn overhear(&self, text: &str) -> String {
        self.post("events", json!({"thread": "general", "author": "dev", "text": text})).await
    }

    pub async fn ask(&self, text: &str) -> String {
        self.post("events", json!({"thread": "general", "author": "dev", "text": text, "addressed": true}))
            .await
    }

    pub async fn reply(&self, thread: &str, to: &str, text: &str) -> String {
        self.post("events", json!({"thread": thread, "author": "dev", "text": text, "reply_to": to})).await
    }

    /// Starts a task with no router call. Its answers go to the chat `tasks`.
    pub async fn assign(&self, goal: &str) -> String {
        self.post("tasks", json!({"goal": goal})).await
    }

    pub async fn task(&self, id: &str) -> Value {
        self.get(&format!("tasks/{id}")).await
    }

    pub async fn only_task(&self) -> Value {
        let tasks =
            eventually("a task", async || Some(self.list("tasks").await).filter(|tasks| !tasks.is_empty()))
                .await;
        assert_eq!(tasks.len(), 1);
        self.task(tasks[0]["id"].as_str().unwrap()).await
    }

    /// Waits until every event has a verdict, no task is at work and no task's notice is on its way.
    pub async fn settle(&self) {
        eventually("Tomte to settle", async || {
            let mut busy = self.list("events?limit=1000").await.iter().any(|event| event["stage"] != "done");
            for task in self.list("tasks?limit=1000").await {
                let task = self.task(task["id"].as_str().unwrap()).await;
                busy |= task["state"] == "queued" || task["state"] == "running";
                busy |=
                    task["notices"].as_array().unwrap().iter().any(|notice| notice["delivery"] == "pending");
                busy |= task["reason"] == "not published yet";
            }
            (!busy).then_some(())
        })
        .await;
    }

    pub async fn verdicts(&self) -> Vec<String> {
        self.settle().await;
        super::column(&self.list("events?limit=1000").await, "verdict")
    }

    /// All that Tomte said in a chat, once it has said at least `count` things, with task ids as `ID`.
    pub async fn said(&self, thread: &str, count: usize) -> Vec<String> {
        let notices = eventually("Tomte to speak", async || {
            Some(self.list(&format!("notices?limit=1000&thread={thread}")).await)
                .filter(|notices| notices.len() >= count)
        });
        let line = |notice: &Value| {
            notice["text"].as_str().unwrap().replace(notice["task"].as_str().unwrap_or("\0"), "ID")
        };
        notices.await.iter().map(line).collect()
    }
}

impl Drop for Tomte {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Tomte's log:\n{}", self.log());
        }
    }
}

//! What the fake keeps. Its objects have only the fields that matter here.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::app::App;
use crate::support::command;

/// Small, so that most tests turn pages.
const PAGE: usize = 5;
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// What happens to the next comment or pull request.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// After the write has taken effect.
    BadGateway,
    /// After the write has taken effect.
    Hang,
    /// The write is refused, and so is every request for this many seconds.
    RateLimit(i64),
}

#[derive(Default)]
pub struct Host {
    /// Whether what happens is delivered.
    pub webhooks: bool,
    /// Every path that contains this gets 503.
    pub down: Option<&'static str>,
    /// The most items that a listing gives at once.
    pub page_size: usize,
    /// How far its clock is behind.
    pub behind: SignedDuration,
    /// Pull requests too.
    pub issues: BTreeMap<u64, Value>,
    /// These three with their issue's number.
    pub comments: Vec<(u64, Value)>,
    pub reviews: Vec<(u64, Value)>,
    pub line_comments: Vec<(u64, Value)>,
    pub review_requests: Vec<Value>,
    /// Every exchange with the API.
    pub traffic: Vec<Value>,
    /// Requests that came while a rate limit lasted.
    pub impatient: usize,
    pub app: Option<App>,
    /// As on a plan without drafts in private repositories.
    pub no_drafts: bool,
    /// The token's account may not push.
    pub read_only: bool,
    /// Paths with this in them need a permission that the credential lacks.
    pub forbidden: Option<&'static str>,
    /// No token is good any more.
    pub revoked: bool,
    /// The latest of each context, with its commit.
    pub statuses: Vec<(String, Value)>,
    /// New Apps, by the code that gives each away once.
    pub(super) conversions: HashMap<String, Value>,
    pub(super) runs: Vec<Value>,
    pub(super) checks: Vec<Value>,
    pub(super) files: HashMap<String, Vec<u8>>,
    pub(super) storage: String,
    pub(super) token_leaked: bool,
    pub(super) limited_until: Timestamp,
    pub(super) git: PathBuf,
    pub private: bool,
    /// Tomte's writes, each with the path that it went to.
    pub(super) posts: Vec<(String, Value)>,
    pub(super) read: usize,
    pub(super) mishaps: Vec<Mishap>,
    last_id: u64,
}

pub fn user(login: &str) -> Value {
    json!({"login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

pub fn branch(name: &str, sha: &str, repo: Value) -> Value {
    json!({"ref": name, "sha": sha, "repo": repo})
}

impl Host {
    pub(super) fn new(git: PathBuf, private: bool) -> Self {
        Self { git, private, webhooks: true, page_size: PAGE, last_id: 1000, ..Self::default() }
    }

    /// A branch of the repository itself, as it is now.
    pub fn head(&self, name: &str) -> Value {
        // Listings ask this of every pull request, and a file is much quicker to read than git is to start.
        let loose = std::fs::read_to_string(self.git.join(".git/refs/heads").join(name)).ok();
        branch(name, loose.or_else(|| self.commit(name)).unwrap().trim_end(), self.repository())
    }

    pub(super) fn commit(&self, name: &str) -> Option<String> {
        let found =
            command("git").args(["rev-parse", "--verify", name]).current_dir(&self.git).output().unwrap();
        found.status.success().then(|| crate::support::stdout(found))
    }

    /// `None` for commits that the repository lacks.
    pub(super) fn diff(&self, commits: &str) -> Option<String> {
        let diff = command("git").args(["diff", commits, "--"]).current_dir(&self.git).output().unwrap();
        diff.status.success().then(|| String::from_utf8(diff.stdout).unwrap())
    }

    pub fn pull(&self, number: u64) -> Value {
        let mut pull = self.issues[&number].clone();
        if !pull["head"]["repo"].is_null() {
            pull["head"] = self.head(pull["head"]["ref"].as_str().unwrap());
        }
        pull
    }

    /// Tells nobody.
    pub fn add_comment(&mut self, number: u64, author: &str, body: &str) -> Value {
        let mut old = self.new_issue(number, "maintainer", "mean rounds down");
        old["created_at"] = json!(LONG_AGO);
        self.issues.entry(number).or_insert(old)["updated_at"] = json!(self.now());
        let mut comment = self.new_post(author, body);
        comment["issue_url"] =
            json!(format!("https://github.example/api/v3/repos/acme/calc/issues/{number}"));
        comment["html_url"] = json!(format!("https://github.example/acme/calc/issues/{number}/comments/1"));
        self.comments.push((number, comment.clone()));
        comment
    }

    pub(super) fn clock(&self) -> Timestamp {
        Timestamp::now() - self.behind
    }

    pub(super) fn now(&self) -> String {
        format!("{:.0}", self.clock())
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn login(&self) -> &'static str {
        if self.app.is_some() { "acme-bot[bot]" } else { "acme-bot" }
    }

    pub(super) fn repository(&self) -> Value {
        json!({"full_name": "acme/calc", "private": self.private, "default_branch": "main"})
    }

    pub(super) fn new_post(&mut self, author: &str, body: &str) -> Value {
        let now = self.now();
        json!({"id": self.next_id(), "body": body, "user": user(author), "created_at": now, "updated_at": now})
    }

    pub(super) fn new_issue(&self, number: u64, author: &str, body: &str) -> Value {
        json!({
            "id": number, "number": number, "title": "Odd result", "body": body, "user": user(author),
            "state": "open", "created_at": self.now(), "updated_at": self.now(), "closed_at": null,
        })
    }

    pub(super) fn add_pull(&mut self, number: u64, author: &str, body: &str, head: Value) -> Value {
        let mut pull = self.new_issue(number, author, body);
        let nth = self.issues.values().filter(|issue| issue.get("head").is_some()).count() + 1;
        pull["html_url"] = json!(format!("https://github.example/acme/calc/pulls/{nth}"));
        (pull["node_id"], pull["draft"]) = (json!(format!("PR_{number}")), json!(false));
        (pull["head"], pull["base"], pull["merged_at"]) = (head, self.head("main"), Value::Null);
        self.issues.insert(number, pull.clone());
        pull
    }

    pub(super) fn add_check(&mut self, sha: &Value, app: &str, summary: &str) -> Value {
        let check = json!({
            "id": self.next_id(), "name": "lint", "head_sha": sha, "status": "completed", "conclusion": "failure",
            "completed_at": self.now(), "app": {"slug": app}, "output": {"summary": summary},
        });
        self.checks.push(check.clone());
        check
    }

    /// A pull request as the issues' API shows it, or an issue.
    pub(super) fn issue(&self, number: u64) -> Value {
        let mut issue = self.issues[&number].clone();
        let fields = issue.as_object_mut().unwrap();
        if let Some(merged_at) = fields.remove("merged_at") {
            fields.retain(|name, _| name != "head" && name != "base");
            fields.insert("pull_request".to_owned(), json!({"merged_at": merged_at}));
        }
        issue
    }

    /// Marks a pull request as updated, and returns it.
    pub(super) fn touch(&mut self, number: u64) -> Value {
        self.issues.get_mut(&number).unwrap()["updated_at"] = json!(self.now());
        self.pull(number)
    }
}

//! The host's objects, as webhooks and the API both give them. They are narrow, since octocrab's own
//! models cannot parse Gitea.

use protocol::{Audience, Time};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub struct Repository {
    pub full_name: String,
    pub default_branch: Option<String>,
    private: Option<bool>,
}

impl Repository {
    pub fn audience(&self) -> Audience {
        if self.private == Some(false) { Audience::Public } else { Audience::Team }
    }
}

#[derive(Deserialize)]
pub struct User {
    pub login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

/// What issues, comments and reviews share.
#[derive(Deserialize)]
pub struct Post {
    body: Option<String>,
    user: Option<User>,
    pub created_at: Option<Time>,
    pub updated_at: Option<Time>,
    /// Gitea lists uploads here, and need not link them in the body.
    pub assets: Option<Vec<Asset>>,
}

impl Post {
    pub fn body(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }

    pub fn author(&self) -> &str {
        self.user.as_ref().map_or("ghost", |user| &user.login)
    }

    pub fn by_bot(&self) -> bool {
        self.author().ends_with("[bot]")
            || self.user.as_ref().is_some_and(|user| user.kind.as_deref() == Some("Bot"))
    }
}

#[derive(Clone, Deserialize)]
pub struct Asset {
    pub name: String,
    pub browser_download_url: String,
}

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: Option<String>,
    #[serde(flatten)]
    pub post: Post,
    state: Option<String>,
    labels: Option<Vec<Label>>,
    assignee: Option<User>,
    pull_request: Option<IgnoredAny>,
    pub head: Option<Branch>,
    pub base: Option<Branch>,
    pub closed_at: Option<Time>,
    pub merged_at: Option<Time>,
    pub merged: Option<bool>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl Issue {
    pub fn labels(&self) -> Vec<String> {
        self.labels.iter().flatten().map(|label| label.name.clone()).collect()
    }

    pub fn assignee(&self) -> Option<String> {
        self.assignee.as_ref().map(|user| user.login.clone())
    }

    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some() || self.head.is_some()
    }

    pub fn is_open(&self) -> bool {
        self.state.as_deref() != Some("closed")
    }
}

#[derive(Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub sha: Sha,
    /// Absent once a fork is deleted.
    pub repo: Option<Repository>,
}

/// Safe as one segment of a path.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct Sha(pub String);

impl TryFrom<String> for Sha {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_hash = text.len() <= 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then_some(Self(text)).ok_or("not a commit's hash")
    }
}

/// In a conversation, or on a line.
#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    #[serde(flatten)]
    pub post: Post,
    issue_url: Option<String>,
    pull_request_url: Option<String>,
    pub path: Option<String>,
    pub diff_hunk: Option<String>,
    pub line: Option<u64>,
    pub original_line: Option<u64>,
    position: Option<u64>,
    original_position: Option<u64>,
}

impl Comment {
    /// On Gitea one position is the line, on the new side or the old, and the other is zero.
    pub fn with_giteas_line(self) -> Self {
        Self { line: self.position.max(self.original_position), ..self }
    }

    pub fn issue_number(&self) -> Option<u64> {
        self.issue_url
            .iter()
            .chain(&self.pull_request_url)
            .find_map(|url| url.rsplit('/').next()?.parse().ok())
    }
}

#[derive(Deserialize)]
pub struct Review {
    pub id: u64,
    #[serde(flatten)]
    pub post: Post,
    pub state: String,
    pub submitted_at: Option<Time>,
    /// Gitea's alone.
    pub comments_count: Option<u64>,
}

/// A workflow run, one of its jobs, or a check run.
#[derive(Deserialize)]
pub struct Run {
    pub id: u64,
    pub name: Option<String>,
    pub run_attempt: Option<u64>,
    conclusion: Option<String>,
    pub head_sha: Sha,
    pub head_branch: Option<String>,
    pub head_repository: Option<Repository>,
    completed_at: Option<Time>,
    updated_at: Option<Time>,
    pub app: Option<CheckApp>,
    pub check_suite: Option<CheckSuite>,
    pub output: Option<CheckOutput>,
}

impl Run {
    pub fn failed(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("failure" | "timed_out" | "startup_failure"))
    }

    pub fn ended_at(&self) -> Option<Time> {
        self.completed_at.or(self.updated_at)
    }
}

#[derive(Deserialize)]
pub struct CheckApp {
    pub slug: Option<String>,
}

#[derive(Deserialize)]
pub struct CheckSuite {
    /// Absent for a fork's branch.
    pub head_branch: Option<String>,
}

#[derive(Deserialize)]
pub struct CheckOutput {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub text: Option<String>,
}

//! What a worker may ask of a runner.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::request::requests;
use crate::{Blob, Lease, TaskId, Time};

requests!("runner":
    Prepare -> Overview,
    Install -> Vec<Change>,
    Open -> bool,
    Act -> Option<Acted>,
    Diff -> Option<Diffed>,
    Close -> (),
    Apply -> Applied,
    Trial -> Tried,
    Ping -> (),
    Ready -> Presence,
    Tip -> (String, String),
    Push -> (),
);
requests!("pool": RollCall -> Presence);
requests!("worker": Here -> Vec<Lease>, IsNameInUse -> bool);

/// Where every checkout appears inside a sandbox.
pub const CHECKOUT: &str = "/tomte/repo";

const MANIFESTS: [&str; 17] = [
    "Cargo.toml",
    "package.json",
    "package-lock.json",
    "pnpm-lock.yaml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "Pipfile",
    "go.mod",
    "go.sum",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "Gemfile",
    "rust-toolchain.toml",
    ".python-version",
    ".nvmrc",
];

/// Where a repository's tasks may run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Runners {
    pub named: Vec<String>,
    /// Only on those, and not on the team's own nodes as well.
    pub tied: bool,
}

/// A name is one word of a NATS subject.
pub fn check_runner_name(name: &str) -> Result<(), String> {
    let is_plain =
        name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    if is_plain && (1..=40).contains(&name.len()) {
        return Ok(());
    }
    Err(format!("the runner name {name:?} must be 1 to 40 of a-z, 0-9 and -"))
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ping;

/// Asks one runner whether it can work on a repository.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ready {
    pub repo: String,
}

/// Asks that of the runners of all the team's own nodes.
#[derive(Debug, Serialize, Deserialize)]
pub struct RollCall {
    pub repo: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Presence {
    pub runner: String,
    /// How many are open.
    pub workspaces: usize,
    /// There can be no other runner.
    pub alone: bool,
}

/// A runner says that it is there. The reply names those of `workspaces` that it may delete.
#[derive(Debug, Serialize, Deserialize)]
pub struct Here {
    pub workspaces: Vec<TaskId>,
}

/// A runner asks this before it starts to serve.
#[derive(Debug, Serialize, Deserialize)]
pub struct IsNameInUse;

/// The default branch of a repository that is a folder on the runner, and its commit.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tip {
    pub repo: String,
}

/// Makes a branch in such a folder. Safe to repeat.
#[derive(Debug, Serialize, Deserialize)]
pub struct Push {
    pub repo: String,
    pub chain: Vec<Commit>,
    pub branch: String,
}

/// A proved change: `patch` must turn `base` into `tree`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Commit {
    pub base: String,
    pub patch: Blob,
    pub tree: String,
    pub message: String,
    pub at: Time,
}

/// A default-branch commit and its setup: what every sandbox starts from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Base {
    pub repo: String,
    pub commit: String,
    pub setup: Option<String>,
}

/// Fetches the commit and runs its setup, unless that has been done.
#[derive(Debug, Serialize, Deserialize)]
pub struct Prepare {
    pub base: Base,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Overview {
    pub files: Vec<String>,
    pub agents_md: Option<String>,
    /// Newest first.
    pub commit_subjects: Vec<String>,
    pub pull_request_template: Option<String>,
}

/// Runs the setup, with the network, on the base with changed manifests that an approver has seen.
/// The reply is those changes together with what the setup did to lock files: from then on, `installed`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Install {
    pub base: Base,
    pub manifests: Vec<Change>,
}

/// Whether a file says which dependencies a setup installs.
pub fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    MANIFESTS.contains(&name)
        || name.ends_with(".lock")
        || (path.contains("requirements") && (name.ends_with(".txt") || name.ends_with(".in")))
}

/// Takes a task's workspace from any earlier worker. The reply says whether it had to be made: from
/// the base, with `patch` applied.
#[derive(Debug, Serialize, Deserialize)]
pub struct Open {
    pub lease: Lease,
    pub base: Base,
    pub patch: Blob,
    /// The manifests that its setup is for, where they are not the base's.
    pub installed: Vec<Change>,
    /// Even if it is there.
    pub anew: bool,
    /// How often the task has changed runners. What a runner kept from an earlier stay is out of date.
    pub moves: i64,
}

/// One action in a task's workspace. There is no reply unless it is open under this lease, on this base.
#[derive(Debug, Serialize, Deserialize)]
pub struct Act {
    pub lease: Lease,
    pub base: Base,
    pub action: Action,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Action {
    Read {
        path: String,
        from_line: usize,
        lines: usize,
    },
    Write {
        path: String,
        content: Blob,
    },
    Edit {
        path: String,
        old: String,
        new: String,
    },
    /// Starts a command, and waits a moment for it.
    Start {
        job: u64,
        command: String,
    },
    /// Waits another moment.
    Wait {
        job: u64,
    },
    Kill {
        job: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Acted {
    pub text: String,
    pub running: bool,
}

/// The workspace's changes, if it is open. The sandbox reports them, so they are not to be trusted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Diff {
    pub lease: Lease,
    pub base: Base,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diffed {
    pub patch: Blob,
    pub files: Vec<String>,
}

/// Ends the workspace's commands and, unless `keep`, deletes it. A later worker's is left alone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Close {
    pub lease: Lease,
    pub keep: bool,
}

/// Applies patches to the base in turn, in no working tree, to learn what they really change.
#[derive(Debug, Serialize, Deserialize)]
pub struct Apply {
    pub base: Base,
    pub patches: Vec<Blob>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Applied {
    /// One list per patch.
    pub changes: Vec<Vec<Change>>,
    pub tree: String,
    /// From the base to `tree`, as git writes it.
    pub patch: Blob,
}

/// One file before and after; `None` where it does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub before: Option<Blob>,
    pub after: Option<Blob>,
    pub executable: bool,
}

/// Runs the suite once in a fresh sandbox, on the base with `changes` made.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trial {
    pub base: Base,
    pub changes: Vec<Change>,
    /// As in [`Open`].
    pub installed: Vec<Change>,
    pub suite: String,
    /// Tighter than the sandbox's own limit, where the suite's usual time is known.
    pub time_limit: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tried {
    pub took: Duration,
    pub exit: Exit,
    pub output: String,
    /// The XML documents that the suite wrote.
    pub reports: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    TimeLimit,
    OutputLimit,
    MemoryLimit,
    ProcessLimit,
    Killed,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::TimeLimit => f.write_str("stopped at the time limit"),
            Self::OutputLimit => f.write_str("stopped at the output limit"),
            Self::MemoryLimit => f.write_str("stopped at the memory limit"),
            Self::ProcessLimit => f.write_str("stopped at the process limit"),
            Self::Killed => f.write_str("killed"),
        }
    }
}

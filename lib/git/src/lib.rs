//! Git, run only in bare repositories that no sandbox can write.

mod branch;
mod stage;
mod tree;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use protocol::Time;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub use branch::is_commit_id;
pub use stage::Stage;
pub use tree::{Entry, Submodule};

/// What git needs from Tomte's environment to reach a remote. It gets nothing else.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "SSH_AUTH_SOCK",
    "GIT_SSH_COMMAND",
    "GIT_SSL_CAINFO",
    "HTTPS_PROXY",
    "https_proxy",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
];
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// One repository, with the user's git configuration and every hook switched off.
#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    env: Vec<(String, OsString)>,
}

impl Git {
    /// Opens the bare mirror of `repo` under `root`, making it if need be.
    pub async fn mirror(root: &Path, repo: &str) -> Result<Self> {
        let git = Self::at(&root.join(protocol::digest(repo)));
        if !git.dir.join("objects").exists() {
            tokio::fs::create_dir_all(&git.dir).await?;
            git.run(&["init", "--quiet", "--bare", "--template=", "."]).await?;
        }
        Ok(git)
    }

    /// For reading a folder that the user owns.
    pub fn at(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), env: Vec::new() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// In the environment, settings are on no command line and in no file.
    #[must_use]
    pub fn configured(self, settings: &[(String, String)]) -> Self {
        let git = self.with("GIT_CONFIG_COUNT", settings.len().to_string());
        settings.iter().enumerate().fold(git, |git, (n, (key, value))| {
            git.with(&format!("GIT_CONFIG_KEY_{n}"), key).with(&format!("GIT_CONFIG_VALUE_{n}"), value)
        })
    }

    /// Copies `source` from `url` into the local ref `target`, and returns its commit.
    pub async fn fetch(&self, url: &str, source: &str, target: &str) -> Result<String> {
        self.fetch_with("--update-shallow", url, source, target).await
    }

    /// Copies one commit without its history.
    pub async fn fetch_alone(&self, url: &str, commit: &str) -> Result<()> {
        self.fetch_with("--depth=1", url, commit, "refs/heads/fetched").await.map(drop)
    }

    async fn fetch_with(&self, history: &str, url: &str, source: &str, target: &str) -> Result<String> {
        let refspec = format!("+{source}:{target}");
        let mut args = vec!["fetch", "--quiet", "--no-tags", history, "--no-recurse-submodules"];
        if Path::new(url).is_absolute() {
            args.push("--upload-pack=git -c 'safe.directory=*' upload-pack");
        }
        self.run(&[&args[..], &["--", url, &refspec]].concat()).await?;
        self.commit_of(target).await.with_context(|| format!("{source} is not a commit"))
    }

    /// Creates `branch` at `url`, or moves it forward. It never overwrites a commit.
    pub async fn push(&self, url: &str, commit: &str, branch: &str) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let mut args = vec!["push", "--quiet"];
        if Path::new(url).is_absolute() {
            args.push(
                "--receive-pack=git -c 'safe.directory=*' -c core.hooksPath=/dev/null -c core.fsmonitor=false \
                 -c receive.autogc=false receive-pack",
            );
        }
        self.run(&[&args[..], &["--", url, &refspec]].concat()).await.map(drop)
    }

    /// Of a local checkout, whose current branch may be anyone's unfinished work.
    pub async fn default_branch(&self) -> Option<String> {
        let points_at = async |name, prefix| {
            Some(self.run(&["symbolic-ref", name]).await.ok()?.strip_prefix(prefix)?.to_owned())
        };
        let (upstream, current) = (
            points_at("refs/remotes/origin/HEAD", "refs/remotes/origin/").await,
            points_at("HEAD", "refs/heads/").await,
        );
        for branch in upstream.into_iter().chain(["main", "master"].map(String::from)).chain(current) {
            if self.commit_of(&format!("refs/heads/{branch}")).await.is_some() {
                return Some(branch);
            }
        }
        None
    }

    /// The same arguments always give the same commit.
    pub async fn commit(&self, tree: &str, parents: &[&str], message: &str, at: Time) -> Result<String> {
        let date = format!("@{} +0000", at.0 / 1000);
        let git = (self.clone())
            .with("GIT_AUTHOR_NAME", "Tomte")
            .with("GIT_AUTHOR_EMAIL", "tomte@localhost")
            .with("GIT_AUTHOR_DATE", &date)
            .with("GIT_COMMITTER_NAME", "Tomte")
            .with("GIT_COMMITTER_EMAIL", "tomte@localhost")
            .with("GIT_COMMITTER_DATE", &date);
        let args: Vec<&str> = ["commit-tree", tree]
            .into_iter()
            .chain(parents.iter().flat_map(|parent| ["-p", parent]))
            .collect();
        let id = git.pipe(&args, message.as_bytes()).await?;
        Ok(String::from_utf8(id)?.trim_end().to_owned())
    }

    pub async fn commit_of(&self, name: &str) -> Option<String> {
        self.run(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
            .await
            .ok()
    }

    /// Runs git and returns what it printed, without the last line break.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.pipe(args, &[]).await?).trim_end().to_owned())
    }

    pub async fn pipe(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut child = self.command().args(args).spawn().context("cannot run git; is it installed?")?;
        let mut stdin = child.stdin.take().context("git has no input")?;
        // If git stops reading, its exit status and message say why.
        let feed = async move { stdin.write_all(input).await.ok() };
        let (_, output) = tokio::join!(feed, tokio::time::timeout(TIME_LIMIT, child.wait_with_output()));
        let output = output.with_context(|| format!("git {} took too long", args[0]))??;
        if !output.status.success() {
            bail!("git {}: {}", args[0], String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(output.stdout)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command
            .env_clear()
            .envs(std::env::var_os("SSL_CERT_FILE").map(|file| ("GIT_SSL_CAINFO", file)))
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs([
                ("GIT_CONFIG_GLOBAL", "/dev/null"),
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_TERMINAL_PROMPT", "0"),
            ])
            .envs(self.env.iter().cloned())
            .args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "safe.directory=*"])
            .args(["-c", "core.quotePath=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"])
            .args(["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60"])
            .arg("-C")
            .arg(&self.dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }
}

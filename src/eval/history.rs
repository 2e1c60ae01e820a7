//! A private copy of the repository, with a runner that no worker uses.

use std::path::Path;

use anyhow::{Context, Result};
use git::{Git, Stage};
use protocol::workspace::{Apply, Base};
use protocol::{Blob, Failure, Suite};
use runner::Runner;
use worker::proof::{Bench, Error, Ground, PastFix, Submission};

use crate::commands::prove::InProcess;
use crate::config::{Config, Repo};

pub const MOST_COMMITS: usize = 10_000;
const TIP: &str = "refs/heads/history";

pub struct History {
    pub repo: Repo,
    suites: Vec<Suite>,
    git: Git,
    stage: Stage,
    bench: InProcess,
}

#[derive(Clone)]
pub struct Commit {
    pub id: String,
    /// A merge is compared with its first.
    pub parents: Vec<String>,
    pub message: String,
    pub files: Vec<String>,
}

impl History {
    pub async fn open(config: &Config, repo: Repo, scratch: &Path) -> Result<Self> {
        let repo = repo.untied();
        let surroundings =
            crate::repo::surroundings(std::slice::from_ref(&repo), [&config.dir, &config.data_dir])?;
        let runner = Runner::new(&scratch.join("judge"), config.sandbox.clone(), surroundings).await?;
        let git = runner.mirror(&repo.name).await?;
        let tip = copy(&git, &repo, &config.data_dir).await;
        let tip = tip.with_context(|| format!("cannot read the history of {}", repo.name))?;
        let stage = Stage::new(&git, &tip).await?;
        Ok(Self { suites: repo.described().suites, repo, git, stage, bench: InProcess(runner) })
    }

    /// Newest first, and a merge before what it brought in.
    pub async fn commits(&self) -> Result<Vec<Commit>> {
        self.log(&["--date-order", &format!("--max-count={MOST_COMMITS}"), TIP]).await
    }

    pub async fn commit(&self, name: &str) -> Result<Commit> {
        let missing = || format!("{name:?} is no commit on the branch of {}", self.repo.name);
        let id = self.git.commit_of(name.trim()).await.with_context(missing)?;
        self.log(&["--max-count=1", &id]).await?.pop().with_context(missing)
    }

    /// The commit itself, and if it is a merge, those that it brought in.
    pub async fn parts_of(&self, commit: &Commit) -> Result<Vec<String>> {
        let listing = self.git.run(&["rev-list", &format!("{0}^..{0}", commit.id)]).await?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    pub async fn halves(&self, parent: &str, commit: &str) -> Result<Submission, Failure> {
        self.stage.changes(parent, commit).await.map(Submission::split).map_err(Failure::refused)
    }

    pub async fn confirm(&self, parent: &str, real: Submission) -> Result<PastFix, Error> {
        PastFix::confirm(&self.ground(&self.base(parent)), real).await
    }

    /// Why the patch is wrong, if it is.
    pub async fn fault(&self, parent: &str, real: &PastFix, patch: Blob) -> Result<Option<String>> {
        let base = self.base(parent);
        let applied = self.bench.apply(Apply { base: base.clone(), patches: vec![patch] }).await?;
        match real.judge(&self.ground(&base), applied.changes.concat()).await {
            Ok(()) => Ok(None),
            Err(Error::Refused(why)) => Ok(Some(why)),
            Err(error) => Err(error.into()),
        }
    }

    /// The repository as it was at `commit`, in `dir`. A fetch copies no object that the commit cannot reach.
    pub async fn cut_at(&self, commit: &str, dir: &Path) -> Result<Repo> {
        let cut = Git::mirror(dir, &self.repo.name).await?;
        self.git.run(&["update-ref", "refs/heads/cut", commit]).await?;
        cut.fetch(&self.git.dir().to_string_lossy(), "refs/heads/cut", "refs/heads/main").await?;
        let mut repo = self.repo.clone();
        (repo.url, repo.branch) = (cut.dir().to_string_lossy().into_owned(), Some("main".to_owned()));
        Ok(repo)
    }

    fn base(&self, commit: &str) -> Base {
        Base { repo: self.repo.name.clone(), commit: commit.to_owned(), setup: self.repo.setup.clone() }
    }

    fn ground<'a>(&'a self, base: &'a Base) -> Ground<'a, InProcess> {
        Ground { bench: &self.bench, base, suites: &self.suites, installed: &[] }
    }

    async fn log(&self, which: &[&str]) -> Result<Vec<Commit>> {
        let how = [
            "log",
            "--format=%x00%H %P%x00%B%x00",
            "--name-only",
            "--no-renames",
            "--diff-merges=first-parent",
        ];
        let log = self.git.run(&[&how, which, &["--"]].concat()).await?;
        let fields: Vec<&str> = log.split('\0').skip(1).collect();
        let commit = |fields: &[&str]| {
            let mut ids = fields[0].split_whitespace().map(str::to_owned);
            Commit {
                id: ids.next().unwrap_or_default(),
                parents: ids.collect(),
                message: fields[1].to_owned(),
                files: fields[2].lines().filter(|line| !line.is_empty()).map(str::to_owned).collect(),
            }
        };
        Ok(fields.chunks_exact(3).map(commit).collect())
    }
}

/// No source's credential is used here, so a host that wants one is read from the service's own mirror.
async fn copy(into: &Git, repo: &Repo, data_dir: &Path) -> Result<String> {
    let is_local = Path::new(&repo.url).is_absolute();
    let branch = match &repo.branch {
        None if is_local => Git::at(repo.url.as_ref()).default_branch().await,
        named => named.clone(),
    };
    let source = branch.map_or("HEAD".to_owned(), |branch| format!("refs/heads/{branch}"));
    let mirror = data_dir.join("mirrors").join(protocol::digest(&repo.name));
    match into.fetch(&repo.url, &source, TIP).await {
        Err(error) if !is_local && mirror.exists() => {
            tracing::warn!("reading Tomte's own copy of {}, since {error:#}", repo.name);
            into.fetch(&mirror.to_string_lossy(), "refs/heads/default", TIP).await
        }
        fetched => fetched,
    }
}

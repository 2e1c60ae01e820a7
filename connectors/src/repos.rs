//! The connectors' own bare mirrors: commits go from them to runners, and proved changes out.

mod bundles;
mod places;
mod supplement;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use bus::Bus;
use git::Git;
use protocol::sources::{Bundle, Fetch, Head, MoreOfBundle};
use protocol::supplement::Supplement;
use protocol::workspace::{Commit, Push, Runners, Tip};
use protocol::{Audience, Failure, FetchedPull, Pull, PullRequest};
use tokio::sync::{Mutex, MutexGuard};

use self::bundles::Bundles;
use crate::github::{GitHub, markdown};
use crate::remote;

/// Where a repository lives.
#[derive(Clone, Debug)]
pub struct Origin {
    pub name: String,
    /// An absolute path, or a git URL. Empty for a folder on its one runner.
    pub url: String,
    /// Absent: the default branch.
    pub branch: Option<String>,
    pub runners: Runners,
    pub submodules_from: Vec<String>,
}

pub struct Repos {
    dir: PathBuf,
    origins: Vec<(Origin, Mutex<()>)>,
    github: Option<Arc<GitHub>>,
    bus: Bus,
    bundles: Bundles,
}

/// A mirror that nothing else is using.
struct Mirror<'a> {
    git: Git,
    origin: &'a Origin,
    _lock: MutexGuard<'a, ()>,
}

impl Repos {
    pub fn new(dir: PathBuf, origins: Vec<Origin>, github: Option<Arc<GitHub>>, bus: Bus) -> Self {
        let origins = origins.into_iter().map(|origin| (origin, Mutex::default())).collect();
        Self { dir, origins, github, bus, bundles: Bundles::new() }
    }

    /// Subscribes now. The future brings commits to runners until it is dropped.
    pub async fn serve(self: Arc<Self>) -> Result<impl Future<Output = ()> + use<>> {
        let (bus, own) = (&self.bus, self.bus.with_node(&self.bundles.node));
        let fetch = bus.serve(self.clone(), |repos, Fetch { repo }| async move { repos.fetch(&repo).await });
        let supplement = bus.serve_runners(self.clone(), |repos, runner, ask: Supplement| async move {
            repos.check_given(runner.as_deref(), &ask.repo)?;
            repos.supplement(&ask).await
        });
        let bundle = bus.serve_runners(self.clone(), |repos, runner, ask: Bundle| async move {
            repos.bundle(runner, &ask).await
        });
        let more = own.serve_runners(self.clone(), |repos, runner, ask: MoreOfBundle| async move {
            repos.bundles.part(runner.as_deref(), &ask).map_err(Failure::unavailable)
        });
        let (more, fetch, supplement, bundle) = (more.await?, fetch.await?, supplement.await?, bundle.await?);
        Ok(async {
            tokio::join!(fetch, supplement, bundle, more);
        })
    }

    /// A remote runner is not told whether a repository that it was not given exists.
    fn check_given(&self, runner: Option<&str>, repo: &str) -> Result<(), Failure> {
        let Some(runner) = runner else { return Ok(()) };
        let is_given =
            self.find(repo).is_ok_and(|(origin, _)| origin.runners.named.iter().any(|name| name == runner));
        is_given
            .then_some(())
            .ok_or_else(|| Failure::Refused(format!("{repo} is not given to the runner {runner}")))
    }

    /// The way to the runner, if the repository is a folder there.
    pub fn keeper(&self, repo: &str) -> Option<(Bus, String)> {
        let (origin, _) = self.find(repo).ok().filter(|(origin, _)| origin.url.is_empty())?;
        Some((self.bus.with_runner(origin.runners.named.first()?), origin.name.clone()))
    }

    /// The host that takes this repository's pull requests. Without one, a change stays a branch.
    pub fn host(&self, repo: &str) -> Option<&GitHub> {
        let (origin, _) = self.find(repo).ok()?;
        self.github.as_deref().filter(|github| remote::is_hosted_at(&origin.url, &github.api_url))
    }

    pub async fn fetch(&self, repo: &str) -> Result<Head, Failure> {
        let audience = match self.host(repo) {
            Some(github) => github.audience(repo).await?,
            None => Audience::Team,
        };
        let (branch, commit) = match self.keeper(repo) {
            Some((runner, repo)) => runner.call(&Tip { repo }).await?,
            None => {
                let Mirror { git, origin, _lock } = self.mirror(repo).await?;
                git.fetch_default(&origin.url, origin.branch.as_deref())
                    .await
                    .map_err(Failure::unavailable)?
            }
        };
        Ok(Head { branch, commit, audience, hosted: self.host(repo).is_some() })
    }

    /// Brings in a commit that another node fetched, or that was lost with the mirror. Whoever needs it
    /// finds out if it is gone for good.
    async fn obtain(&self, repo: &str, commit: &str) -> Result<(), Failure> {
        let Mirror { git, origin, _lock } = self.mirror(repo).await?;
        if !git::is_commit_id(commit) {
            return Err(Failure::refused(format!("{commit:?} is not a commit")));
        }
        if git.commit_of(commit).await.is_some() {
            return Ok(());
        }
        git.fetch_default(&origin.url, origin.branch.as_deref()).await.map_err(Failure::unavailable)?;
        if git.commit_of(commit).await.is_none() {
            // A pull request's, or one that the branch has dropped.
            git.fetch(&origin.url, commit, "refs/tomte/wanted").await.ok();
        }
        Ok(())
    }

    pub async fn pull(&self, repo: &str, number: u64) -> Result<Pull, Failure> {
        let host = self.host(repo).ok_or_else(|| Failure::Refused(format!("{repo} has no pull requests")))?;
        host.pull(repo, number).await
    }

    /// A fork's commits are in the base repository too, so no other address is ever reached.
    pub async fn fetch_pull(&self, repo: &str, number: u64) -> Result<FetchedPull, Failure> {
        let pull = self.pull(repo, number).await?;
        let Mirror { git, origin, _lock } = self.mirror(repo).await?;
        let fetch = async |source: String, target: &str| {
            git.fetch(&origin.url, &source, &format!("refs/tomte/pull/{number}/{target}")).await.map_err(
                |error| {
                    let gone = error.to_string().contains("find remote ref");
                    if gone {
                        Failure::Refused(format!("{source} is gone"))
                    } else {
                        Failure::unavailable(error)
                    }
                },
            )
        };
        let commit = fetch(format!("refs/pull/{number}/head"), "head").await?;
        let base = fetch(format!("refs/heads/{}", pull.base_branch), "base").await?;
        let merge_base = git.run(&["merge-base", &base, &commit]).await;
        let merge_base =
            merge_base.map_err(|_| Failure::refused("it shares no history with its base branch"))?;
        Ok(FetchedPull { pull: Pull { commit, ..pull }, merge_base })
    }

    /// Each change becomes a commit on top of the one before. Safe to repeat, on any node.
    pub async fn push(&self, changes: &[&PullRequest]) -> Result<(), Failure> {
        let Some(PullRequest { repo, branch, .. }) = changes.last().copied() else { return Ok(()) };
        let chain: Vec<Commit> = changes.iter().copied().map(commit).collect();
        if let Some((runner, repo)) = self.keeper(repo) {
            return runner.call(&Push { repo, chain, branch: branch.clone() }).await;
        }
        for commit in &chain {
            self.obtain(repo, &commit.base).await?;
        }
        let Mirror { git, origin, _lock } = self.mirror(repo).await?;
        git.push_chain(&origin.url, &chain, branch).await
    }

    fn find(&self, repo: &str) -> Result<&(Origin, Mutex<()>), Failure> {
        let found = self.origins.iter().find(|(origin, _)| origin.name.eq_ignore_ascii_case(repo));
        found.ok_or_else(|| Failure::Refused(format!("{repo} is not in the configuration")))
    }

    async fn mirror(&self, repo: &str) -> Result<Mirror<'_>, Failure> {
        let (origin, lock) = self.find(repo)?;
        if origin.url.is_empty() {
            return Err(Failure::Refused(format!("{repo} is a folder on its runner, and has no copy here")));
        }
        let _lock = lock.lock().await;
        let mut git = Git::mirror(&self.dir, &origin.name).await.map_err(Failure::unavailable)?;
        if let Some(github) =
            self.github.as_ref().filter(|github| remote::takes_token(&origin.url, &github.api_url))
        {
            // In the environment, it is on no command line and in no file. A redirect would take it along.
            git = git
                .with("GIT_CONFIG_COUNT", "2")
                .with("GIT_CONFIG_KEY_0", "http.extraHeader")
                .with("GIT_CONFIG_VALUE_0", github.git_authorization(&origin.name).await?.expose())
                .with("GIT_CONFIG_KEY_1", "http.followRedirects")
                .with("GIT_CONFIG_VALUE_1", "false");
        }
        Ok(Mirror { git, origin, _lock })
    }
}

fn commit(change: &PullRequest) -> Commit {
    Commit {
        base: change.proof.base.clone(),
        patch: change.patch.clone(),
        tree: change.tree.clone(),
        message: markdown::plain(&format!("{}\n\n{}\n", change.title, change.cause)),
        at: change.at,
    }
}

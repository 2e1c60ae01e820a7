//! The connectors' own bare mirrors: commits go from them to runners, and proved changes out.

mod places;
mod supplement;

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use git::{Git, Stage};
use protocol::sources::{Bundle, BundlePart, Head};
use protocol::{Audience, Blob, Failure, FetchedPull, Pull, PullRequest};
use tokio::sync::{Mutex, MutexGuard};

use crate::github::{GitHub, markdown};
use crate::remote;

const BUNDLE_PART: u64 = 4 << 20;

/// Where a repository lives.
#[derive(Clone, Debug)]
pub struct Origin {
    pub name: String,
    /// An absolute path, or a git URL.
    pub url: String,
    /// Absent: the default branch.
    pub branch: Option<String>,
}

pub struct Repos {
    dir: PathBuf,
    origins: Vec<(Origin, Mutex<()>)>,
    github: Option<Arc<GitHub>>,
}

/// A mirror that nothing else is using.
struct Mirror<'a> {
    git: Git,
    origin: &'a Origin,
    _lock: MutexGuard<'a, ()>,
}

impl Repos {
    pub fn new(dir: PathBuf, origins: Vec<Origin>, github: Option<Arc<GitHub>>) -> Self {
        Self { dir, origins: origins.into_iter().map(|origin| (origin, Mutex::default())).collect(), github }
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
        let Mirror { git, origin, _lock } = self.mirror(repo).await?;
        let fetch = async {
            let branch = default_branch(&git, origin).await?;
            let commit =
                git.fetch(&origin.url, &format!("refs/heads/{branch}"), "refs/heads/default").await?;
            anyhow::Ok(Head { branch, commit, audience, hosted: self.host(repo).is_some() })
        };
        fetch.await.map_err(Failure::unavailable)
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

    pub async fn bundle(&self, request: &Bundle) -> Result<BundlePart, Failure> {
        bundle_part(&self.mirror(&request.repo).await?.git, request).await.map_err(Failure::unavailable)
    }

    /// Pushes exactly the trees that were proved, each change a commit on top of the one before.
    /// The same chain always gives the same commits, so a commit of someone else's makes the push fail.
    pub async fn push(&self, chain: &[&PullRequest]) -> Result<(), Failure> {
        let Some(latest) = chain.last() else { return Ok(()) };
        // The database may have outlived the mirror.
        if self.mirror(&latest.repo).await?.git.commit_of(&latest.proof.base).await.is_none() {
            self.fetch(&latest.repo).await?;
        }
        let Mirror { git, origin, _lock } = self.mirror(&latest.repo).await?;
        let stage = Stage::new(&git, &latest.proof.base).await.map_err(Failure::refused)?;
        let commit = commit_chain(&stage, chain).await.map_err(Failure::refused)?;
        stage.git().push(&origin.url, &commit, &latest.branch).await.map_err(|error| {
            if error.to_string().contains("rejected]") {
                Failure::refused(error)
            } else {
                Failure::unavailable(error)
            }
        })
    }

    fn find(&self, repo: &str) -> Result<&(Origin, Mutex<()>), Failure> {
        let found = self.origins.iter().find(|(origin, _)| origin.name.eq_ignore_ascii_case(repo));
        found.ok_or_else(|| Failure::Refused(format!("{repo} is not in the configuration")))
    }

    async fn mirror(&self, repo: &str) -> Result<Mirror<'_>, Failure> {
        let (origin, lock) = self.find(repo)?;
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

async fn commit_chain(stage: &Stage, chain: &[&PullRequest]) -> Result<String> {
    let (mut tip, mut merged) = (None::<String>, None);
    for change in chain {
        let base = change.proof.base.as_str();
        stage.reset(base).await?;
        let tree = stage.apply(&change.patch).await?;
        anyhow::ensure!(tree == change.tree, "the patch does not give the tree that was proved");
        let parents: Vec<&str> =
            tip.as_deref().into_iter().chain((merged.replace(base) != Some(base)).then_some(base)).collect();
        let message = markdown::plain(&format!("{}\n\n{}\n", change.title, change.cause));
        tip = Some(stage.commit(&tree, &parents, &message, change.at).await?);
    }
    tip.context("there is no change")
}

async fn default_branch(mirror: &Git, origin: &Origin) -> Result<String> {
    if let Some(branch) = &origin.branch {
        return Ok(branch.clone());
    }
    let found = if remote::is_local(&origin.url) {
        Git::at(origin.url.as_ref()).default_branch().await
    } else {
        let listing = mirror.run(&["ls-remote", "--symref", "--", &origin.url, "HEAD"]).await?;
        listing.strip_prefix("ref: refs/heads/").and_then(|rest| rest.split('\t').next()).map(str::to_owned)
    };
    found.with_context(|| format!("{} has no default branch; name one with `branch`", origin.name))
}

async fn bundle_part(git: &Git, Bundle { commit, have, offset, .. }: &Bundle) -> Result<BundlePart> {
    let name = format!("{}.bundle", protocol::digest(format!("{commit} {have:?}")));
    let path = git.dir().join(&name);
    if *offset == 0 {
        let commit = git.commit_of(commit).await.context("the mirror lacks that commit")?;
        git.run(&["update-ref", "refs/tomte/bundled", &commit]).await?;
        let known = git.commit_of(have.as_deref().unwrap_or_default()).await.map(|have| format!("^{have}"));
        let args = ["bundle", "create", "--quiet", &name, "refs/tomte/bundled"];
        git.run(&args.into_iter().chain(known.as_deref()).collect::<Vec<_>>()).await?;
    }
    let (mut file, mut bytes) = (std::fs::File::open(&path)?, Vec::new());
    file.seek(SeekFrom::Start(*offset))?;
    let last = (file.take(BUNDLE_PART).read_to_end(&mut bytes)? as u64) < BUNDLE_PART;
    if last {
        std::fs::remove_file(path)?;
    }
    Ok(BundlePart {
        bytes: Blob(bytes),
        last,
        shallow: std::fs::read_to_string(git.dir().join("shallow")).unwrap_or_default(),
    })
}

//! A repository that exists only on this computer. It is read through a mirror, and gains only branches.

use git::Git;
use protocol::Failure;
use protocol::workspace::{Push, Tip};

use super::OnBus;

type Held = (Git, tokio::sync::OwnedMutexGuard<()>);

impl OnBus {
    /// The folder and its branch, if the repository is one. It refuses what its own configuration lacks.
    pub(super) fn folder(&self, repo: &str) -> Result<Option<(&str, Option<&str>)>, Failure> {
        let unknown = || format!("{repo} is not in the configuration of the runner {}", self.bus.runner());
        let folder = self.repos.get(repo).ok_or_else(|| Failure::Refused(unknown()))?;
        Ok(folder.as_ref().map(|(path, branch)| (path.as_str(), branch.as_deref())))
    }

    pub(super) async fn tip(&self, Tip { repo }: &Tip) -> Result<(String, String), Failure> {
        let ((path, branch), (mirror, _held)) = (self.own_folder(repo)?, self.hold_mirror(repo).await?);
        mirror.fetch_default(path, branch).await.map_err(Failure::unavailable)
    }

    pub(super) async fn push(&self, Push { repo, chain, branch }: &Push) -> Result<(), Failure> {
        let is_tomtes =
            branch.strip_prefix("tomte/").is_some_and(|id| id.parse::<protocol::TaskId>().is_ok());
        if !is_tomtes {
            return Err(Failure::refused(format!("{branch:?} is not a task's branch")));
        }
        let (path, _) = self.own_folder(repo)?;
        for commit in chain {
            self.with(repo, &commit.base).await?;
        }
        let (mirror, _held) = self.hold_mirror(repo).await?;
        mirror.push_chain(path, chain, branch).await
    }

    pub(super) async fn hold_mirror(&self, repo: &str) -> Result<Held, Failure> {
        let held = self.runner.lock(&format!("mirror {repo}")).await;
        Ok((self.runner.mirror(repo).await.map_err(Failure::unavailable)?, held))
    }

    fn own_folder(&self, repo: &str) -> Result<(&str, Option<&str>), Failure> {
        let none =
            || format!("{repo} has no `folder` in the configuration of the runner {}", self.bus.runner());
        self.folder(repo)?.ok_or_else(|| Failure::Refused(none()))
    }
}

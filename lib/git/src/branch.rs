//! From a repository's default branch to a mirror, and from proved changes to a branch of their own.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use protocol::Failure;
use protocol::workspace::Commit;

use crate::{Git, Stage};

impl Git {
    /// Copies `branch` of `url`, or else its default one, and returns the branch and its tip.
    pub async fn fetch_default(&self, url: &str, branch: Option<&str>) -> Result<(String, String)> {
        let branch = match branch {
            Some(branch) => Some(branch.to_owned()),
            None if Path::new(url).is_absolute() => Self::at(url.as_ref()).default_branch().await,
            None => {
                let listing = self.run(&["ls-remote", "--symref", "--", url, "HEAD"]).await?;
                listing
                    .strip_prefix("ref: refs/heads/")
                    .and_then(|rest| rest.split('\t').next())
                    .map(str::to_owned)
            }
        };
        let branch = branch.context("the repository has no default branch; name one with `branch`")?;
        let commit = self.fetch(url, &format!("refs/heads/{branch}"), "refs/heads/default").await?;
        Ok((branch, commit))
    }

    /// Pushes exactly the trees that were proved, each a commit on top of the one before. The same
    /// chain always gives the same commits, so a commit of someone else's makes the push fail.
    pub async fn push_chain(&self, url: &str, chain: &[Commit], branch: &str) -> Result<(), Failure> {
        let Some(latest) = chain.last() else { return Ok(()) };
        let stage = Stage::new(self, &latest.base).await.map_err(Failure::refused)?;
        let commit = commit_chain(&stage, chain).await.map_err(Failure::refused)?;
        stage.git().push(url, &commit, branch).await.map_err(|error| {
            if error.to_string().contains("rejected]") {
                Failure::refused(error)
            } else {
                Failure::unavailable(error)
            }
        })
    }
}

async fn commit_chain(stage: &Stage, chain: &[Commit]) -> Result<String> {
    let (mut tip, mut merged) = (None::<String>, None);
    for change in chain {
        let base = change.base.as_str();
        stage.reset(base).await?;
        let tree = stage.apply(&change.patch).await?;
        ensure!(tree == change.tree, "the patch does not give the tree that was proved");
        let parents: Vec<&str> =
            tip.as_deref().into_iter().chain((merged.replace(base) != Some(base)).then_some(base)).collect();
        tip = Some(stage.commit(&tree, &parents, &change.message, change.at).await?);
    }
    tip.context("there is no change")
}

/// Rather than the name of a ref, or an option.
pub fn is_commit_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

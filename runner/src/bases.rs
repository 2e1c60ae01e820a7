//! From a commit to a checkout with its dependencies.

use anyhow::{Result, ensure};
use git::{Git, Stage};
use protocol::Failure;
use protocol::text::clip;
use protocol::workspace::{Applied, Apply, Base, Change, Exit, Overview};

use crate::folder::Folder;
use crate::sandbox::Purpose;
use crate::{Runner, supplements};

/// Runs inside the sandbox, like all git in a checkout. Times, not inodes, tell a copy's files apart.
const INIT: &str = r#"set -e
if [ ! -d .git ]; then
  git init --quiet --template=
  git config core.checkStat minimal
  git config core.trustCtime false
  echo /tomte/objects > .git/objects/info/alternates
  mkdir .git/info
  printf '%s\n' __pycache__/ '*.pyc' .pytest_cache/ .coverage '*.egg-info/' node_modules/ /target/ > .git/info/exclude
fi
[ ! -f /tomte/shallow ] || cat /tomte/shallow > .git/shallow"#;

impl Runner {
    /// The commit must be in the mirror.
    pub async fn prepare(&self, base: &Base) -> Result<Overview, Failure> {
        let mirror = self.mirror(&base.repo).await.map_err(Failure::unavailable)?;
        self.setup(&mirror, base, &[]).await?;
        overview(&mirror, &base.commit).await.map_err(Failure::unavailable)
    }

    pub async fn apply(&self, Apply { base, patches }: &Apply) -> Result<Applied, Failure> {
        let stage = async { Stage::new(&self.mirror(&base.repo).await?, &base.commit).await };
        let stage = stage.await.map_err(Failure::unavailable)?;
        let apply = async {
            let (mut tree, mut changes) = (base.commit.clone(), Vec::new());
            for patch in patches {
                let next = stage.apply(patch).await?;
                changes.push(stage.changes(&tree, &next).await?);
                tree = next;
            }
            anyhow::Ok(Applied { changes, patch: stage.patch(&base.commit, &tree).await?, tree })
        };
        apply.await.map_err(Failure::refused)
    }

    /// Fills an empty folder with a private copy of the result of the setup for `installed`, at the base commit.
    pub(crate) async fn check_out(
        &self,
        folder: &Folder,
        base: &Base,
        installed: &[Change],
    ) -> Result<(), Failure> {
        if let Some(setup) = self.setup(&folder.git(), base, installed).await? {
            folder.fill_from(&setup).await.map_err(Failure::unavailable)?;
        }
        self.switch(folder, base).await.map_err(Failure::unavailable)
    }

    /// Writes only the files that differ, so that the others keep their times and nothing of theirs is rebuilt.
    pub(crate) async fn switch(&self, folder: &Folder, Base { commit, .. }: &Base) -> Result<()> {
        ensure!(commit.bytes().all(|byte| byte.is_ascii_hexdigit()), "{commit:?} is not a commit");
        let [before, after] = supplements::around_checkout(&folder.git(), commit).await;
        let script = format!("{INIT}\n{before}\ngit checkout --quiet --force --detach {commit}\n{after}");
        let (exit, output) = self.sandbox.run(folder, Purpose::Own, &script).await?;
        ensure!(exit == Exit::Code(0), "cannot check out {commit} ({exit}): {}", clip(&output, 2000));
        Ok(())
    }
}

async fn overview(mirror: &Git, commit: &str) -> Result<Overview> {
    let listing = mirror.run(&["ls-tree", "-r", "-z", "--name-only", commit]).await?;
    let files: Vec<String> = listing.split_terminator('\0').map(str::to_owned).collect();
    let read = async |path: Option<&String>| {
        let found = mirror
            .pipe(&["cat-file", "--batch=", "--follow-symlinks"], format!("{commit}:{}\n", path?).as_bytes())
            .await;
        Some(String::from_utf8_lossy(found.ok()?.strip_prefix(b"\n")?).trim().to_owned())
    };
    let is_template = |path: &&String| {
        let folder = path.to_lowercase().strip_suffix("pull_request_template.md").map(str::to_owned);
        folder.is_some_and(|folder| ["", ".github/", ".gitea/", "docs/"].contains(&folder.as_str()))
    };
    Ok(Overview {
        agents_md: read(files.iter().find(|path| *path == "AGENTS.md")).await,
        pull_request_template: read(files.iter().find(is_template)).await,
        commit_subjects: mirror
            .run(&["log", "-5", "--no-merges", "--format=%s", commit])
            .await?
            .lines()
            .map(str::to_owned)
            .collect(),
        files,
    })
}

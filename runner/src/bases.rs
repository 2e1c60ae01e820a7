//! From a commit to a checkout with its dependencies. `setup` runs once per set of lock files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use git::{Git, Stage};
use protocol::text::clip;
use protocol::workspace::{Applied, Apply, Base, Exit, Overview, is_manifest};
use protocol::{Failure, digest};

use crate::Runner;
use crate::folder::{self, Folder};
use crate::sandbox::Purpose;

const SETUPS_KEPT: usize = 3;

/// Runs inside the sandbox, like all git in a checkout. Times, not inodes, tell a copy's files apart.
const CHECK_OUT: &str = r#"set -e
if [ ! -d .git ]; then
  git init --quiet --template=
  git config core.checkStat minimal
  git config core.trustCtime false
  echo /tomte/objects > .git/objects/info/alternates
  mkdir .git/info
  printf '%s\n' __pycache__/ '*.pyc' .pytest_cache/ .coverage '*.egg-info/' node_modules/ /target/ > .git/info/exclude
fi
[ ! -f /tomte/shallow ] || cat /tomte/shallow > .git/shallow
git checkout --quiet --force --detach "#;
/// What a setup leaves behind is no part of any patch.
const IGNORE_LEFTOVERS: &str = "git -c core.quotePath=false ls-files --others --exclude-standard --directory --no-empty-directory \
    | sed 's|^|/|' > /tmp/left && cat /tmp/left >> .git/info/exclude";

impl Runner {
    /// The commit must be in the mirror.
    pub async fn prepare(&self, base: &Base) -> Result<Overview, Failure> {
        let mirror = self.mirror(&base.repo).await.map_err(Failure::unavailable)?;
        self.setup(&mirror, base).await?;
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

    /// Fills an empty folder with a private copy of the setup's result, at the base commit.
    pub(crate) async fn check_out(&self, folder: &Folder, base: &Base) -> Result<(), Failure> {
        let mirror = Git::at(folder.mirror.as_deref().unwrap_or(Path::new("")));
        if let Some(setup) = self.setup(&mirror, base).await? {
            folder.fill_from(&setup).await.map_err(Failure::unavailable)?;
        }
        self.switch(folder, base).await.map_err(Failure::unavailable)
    }

    async fn switch(&self, folder: &Folder, base: &Base) -> Result<()> {
        ensure!(
            base.commit.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "{:?} is not a commit",
            base.commit
        );
        let (exit, output) =
            self.sandbox.run(folder, Purpose::Work, &format!("{CHECK_OUT}{}", base.commit)).await?;
        ensure!(exit == Exit::Code(0), "cannot check out {} ({exit}): {}", base.commit, clip(&output, 2000));
        Ok(())
    }

    /// Where the result of the base's setup is, after running it if need be.
    async fn setup(&self, mirror: &Git, base: &Base) -> Result<Option<PathBuf>, Failure> {
        let Some(command) = &base.setup else { return Ok(None) };
        let listing =
            mirror.run(&["ls-tree", "-r", "-z", &base.commit]).await.map_err(Failure::unavailable)?;
        let of_repo = self.dir.join("setups").join(digest(&base.repo));
        let result = of_repo.join(setup_key(command, &listing));
        let _only_one = self.lock(&format!("setup {}", base.repo)).await;
        if !result.exists() {
            tracing::info!(repo = base.repo, "running setup: {command}");
            self.run_setup(mirror, base, command, &result).await.map_err(Failure::refused)?;
            remove_oldest(&of_repo).await;
        }
        Ok(Some(result))
    }

    async fn run_setup(&self, mirror: &Git, base: &Base, command: &str, result: &Path) -> Result<()> {
        let scratch = self.scratch()?;
        let folder = scratch.folder(Some(mirror.dir()))?;
        self.switch(&folder, base).await?;
        let (exit, output) = self.sandbox.run(&folder, Purpose::Setup, command).await?;
        if exit != Exit::Code(0) {
            bail!("the setup `{command}` failed ({exit}):\n{}", clip(&output, 3000));
        }
        self.sandbox.run(&folder, Purpose::Work, IGNORE_LEFTOVERS).await?;
        folder::remove(&folder.path.join("tmp")).await;
        std::fs::create_dir_all(result.parent().context("a setup has no parent folder")?)?;
        scratch.move_to(result)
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

/// Changes with the command, with any lock file, and with any file that the command names.
fn setup_key(command: &str, listing: &str) -> String {
    let named: Vec<&str> = command.split_whitespace().map(|word| word.trim_start_matches("./")).collect();
    let matters = |entry: &&str| {
        let path = entry.split_once('\t').map_or("", |(_, path)| path);
        is_manifest(path) || named.contains(&path)
    };
    digest(std::iter::once(command).chain(listing.split('\0').filter(matters)).collect::<Vec<_>>().join("\0"))
}

async fn remove_oldest(setups: &Path) {
    let entries = setups.read_dir().into_iter().flatten().flatten();
    let mut by_age: Vec<_> =
        entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
    by_age.sort();
    for (_, old) in by_age.iter().rev().skip(SETUPS_KEPT) {
        folder::remove(old).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setup_runs_again_only_when_what_it_reads_changes() {
        let key = |changed: &str| {
            let entry = |path| format!("100644 blob {}\t{path}", u8::from(path == changed));
            setup_key(
                "./deps.sh",
                &["a/Cargo.lock", "requirements/dev.txt", "deps.sh", "src/a.py"].map(entry).join("\0"),
            )
        };
        assert_eq!(key("src/a.py"), key(""));
        for changed in ["a/Cargo.lock", "requirements/dev.txt", "deps.sh"] {
            assert_ne!(key(changed), key(""), "{changed}");
        }
    }
}

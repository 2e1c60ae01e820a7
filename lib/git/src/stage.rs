//! Patches applied to an index, with no working tree.

use anyhow::{Context, Result, bail, ensure};
use protocol::workspace::Change;
use protocol::{Blob, Time};
use tempfile::TempDir;

use crate::Git;

const MOST_FILES: usize = 200;
const LARGEST_FILE: u64 = 8 << 20;

/// A commit's tree, to be changed. New objects stay out of the mirror, which sandboxes can read.
pub struct Stage {
    git: Git,
    _folder: TempDir,
}

impl Stage {
    pub async fn new(mirror: &Git, commit: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("stage-").tempdir_in(mirror.dir())?;
        std::fs::create_dir_all(folder.path().join("objects/info"))?;
        std::fs::write(folder.path().join("objects/info/alternates"), "../../objects\n")?;
        let git = mirror
            .clone()
            .with("GIT_INDEX_FILE", folder.path().join("index"))
            .with("GIT_OBJECT_DIRECTORY", folder.path().join("objects"));
        let stage = Self { git, _folder: folder };
        stage.reset(commit).await?;
        Ok(stage)
    }

    pub async fn reset(&self, commit: &str) -> Result<()> {
        self.git.run(&["read-tree", "--end-of-options", commit]).await.map(drop)
    }

    /// Sees the staged objects as well as the mirror's.
    pub fn git(&self) -> &Git {
        &self.git
    }

    /// Returns the new tree.
    pub async fn apply(&self, patch: &Blob) -> Result<String> {
        if !patch.0.trim_ascii().is_empty() {
            self.git.pipe(&["apply", "--cached", "--whitespace=nowarn", "-"], &patch.0).await?;
        }
        self.git.run(&["write-tree"]).await
    }

    pub async fn patch(&self, from: &str, to: &str) -> Result<Blob> {
        self.git.pipe(&["diff-tree", "-r", "-p", "--binary", "--no-renames", from, to], &[]).await.map(Blob)
    }

    /// Refuses anything but ordinary files.
    pub async fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let listing = self.git.pipe(&["diff-tree", "-r", "-z", "--no-renames", from, to], &[]).await?;
        let listing = String::from_utf8(listing).context("a changed file's name is not UTF-8")?;
        let fields: Vec<&str> = listing.split_terminator('\0').collect();
        ensure!(
            fields.len() / 2 <= MOST_FILES,
            "it changes {} files, among them {}",
            fields.len() / 2,
            fields[1]
        );
        let paths: Vec<&str> = fields.iter().copied().skip(1).step_by(2).collect();
        if let Some(path) = self.in_lfs(&paths).await?.first() {
            bail!("{path} is kept in Git LFS; only ordinary files may change");
        }
        let mut changes = Vec::new();
        for entry in fields.chunks_exact(2) {
            let path = entry[1];
            let [old_mode, new_mode, old, new, _] =
                entry[0].trim_start_matches(':').split(' ').collect::<Vec<_>>()[..]
            else {
                bail!("git described {path} in an unknown way");
            };
            let (before, after) =
                tokio::try_join!(self.file(path, old_mode, old), self.file(path, new_mode, new))?;
            changes.push(Change { path: path.to_owned(), before, after, executable: new_mode == "100755" });
        }
        Ok(changes)
    }

    async fn file(&self, path: &str, mode: &str, object: &str) -> Result<Option<Blob>> {
        match mode {
            "000000" => Ok(None),
            "100644" | "100755" => {
                let size: u64 = self.git.run(&["cat-file", "-s", object]).await?.parse()?;
                ensure!(size <= LARGEST_FILE, "{path} is larger than {} MiB", LARGEST_FILE >> 20);
                Ok(Some(Blob(self.git.pipe(&["cat-file", "blob", object], &[]).await?)))
            }
            _ => bail!("{path} is a symbolic link or a submodule; only ordinary files may change"),
        }
    }

    /// Those of `paths` that the staged attributes keep in LFS.
    pub async fn in_lfs(&self, paths: &[&str]) -> Result<Vec<String>> {
        let paths: String = paths.iter().flat_map(|&path| [path, "\0"]).collect();
        let listing =
            self.git.pipe(&["check-attr", "--cached", "--stdin", "-z", "filter"], paths.as_bytes()).await?;
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<&str> = listing.split('\0').collect();
        Ok(fields.chunks_exact(3).filter(|one| one[2] == "lfs").map(|one| one[0].to_owned()).collect())
    }

    pub async fn commit(&self, tree: &str, parents: &[&str], message: &str, at: Time) -> Result<String> {
        self.git.commit(tree, parents, message, at).await
    }
}

//! The folders that one sandbox may write. Whatever is in them may be hostile.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use git::Git;
use tokio::process::Command;

/// Each is mounted by itself, so that a command cannot swap one for a link.
pub const PARTS: [&str; 4] = ["repo", "home", "tmp", "logs"];

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    /// The bare repository whose objects the checkout reads.
    pub mirror: Option<PathBuf>,
}

impl Folder {
    pub fn new(path: &Path, mirror: Option<&Path>) -> Result<Self> {
        for part in PARTS {
            std::fs::create_dir_all(path.join(part))?;
        }
        Ok(Self { path: path.to_owned(), mirror: mirror.map(Path::to_owned) })
    }

    pub fn git(&self) -> Git {
        Git::at(self.mirror.as_deref().unwrap_or(Path::new("")))
    }

    /// Copies a setup's result, keeping times and following no link.
    pub async fn fill_from(&self, setup: &Path) -> Result<()> {
        let mut copy = Command::new("cp");
        copy.args(["-a", "--reflink=auto", "--"])
            .arg(setup.join("repo"))
            .arg(setup.join("home"))
            .arg(&self.path);
        let output = copy.kill_on_drop(true).output().await?;
        ensure!(
            output.status.success(),
            "cannot copy the setup: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}

/// A folder that is deleted when dropped, unless it was moved away.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(parent: &Path) -> Result<Self> {
        Ok(Self(tempfile::tempdir_in(parent)?.keep()))
    }

    pub fn folder(&self, mirror: Option<&Path>) -> Result<Folder> {
        Folder::new(&self.0, mirror)
    }

    /// A rename, so that a half-made folder is never found at `path`.
    pub fn move_to(self, path: &Path) -> Result<()> {
        Ok(std::fs::rename(&self.0, path)?)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        tokio::task::spawn_blocking(move || remove_now(&path));
    }
}

/// Deletes a folder, whatever a sandbox has done to it.
pub async fn remove(path: &Path) {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || remove_now(&path)).await.ok();
}

fn remove_now(path: &Path) {
    if std::fs::remove_dir_all(path).is_err() && path.exists() {
        // A command may have left folders that their owner cannot write.
        std::process::Command::new("chmod").args(["-Rf", "u+rwX", "--"]).arg(path).status().ok();
        if let Err(error) = std::fs::remove_dir_all(path) {
            tracing::warn!("cannot delete {}: {error}", path.display());
        }
    }
}

//! The folders that one sandbox may write. Whatever is in them may be hostile.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, FileType, OpenOptions, Permissions, PermissionsExt};
use git::Git;
use protocol::workspace::CHECKOUT;
use rustix::fs::{Mode, OFlags};
use tokio::process::Command;

use crate::mentions;
use crate::sandbox::{HOME, LOGS};

/// Each is mounted by itself, so that a command cannot swap one for a link.
const PARTS: [(&str, &str); 4] = [("repo", CHECKOUT), ("home", HOME), ("tmp", "/tmp"), ("logs", LOGS)];

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    /// The bare repository whose objects the checkout reads.
    pub mirror: Option<PathBuf>,
}

impl Folder {
    pub fn new(path: &Path, mirror: Option<&Path>) -> Result<Self> {
        for (part, _) in PARTS {
            std::fs::create_dir_all(path.join(part))?;
        }
        Ok(Self { path: path.to_owned(), mirror: mirror.map(Path::to_owned) })
    }

    pub fn git(&self) -> Git {
        Git::at(self.mirror.as_deref().unwrap_or(Path::new("")))
    }

    /// The part that a sandbox's path is in, and the rest of the path.
    pub fn locate(path: &Path) -> Option<(&'static str, &Path)> {
        PARTS.iter().find_map(|(part, seen)| Some((*part, path.strip_prefix(seen).ok()?)))
    }

    /// Puts the usual paths for the real ones, which only Landlock lets a command see. So results are the
    /// same under both sandboxes and from run to run, and no patch names a folder of this machine.
    pub fn with_usual_paths(&self, bytes: &[u8]) -> Vec<u8> {
        let real = PARTS.map(|(part, _)| self.path.join(part).into_os_string().into_encoded_bytes());
        let replace = |paths: AhoCorasick| paths.replace_all_bytes(bytes, &PARTS.map(|(_, seen)| seen));
        AhoCorasick::new(real).map_or_else(|_| bytes.to_vec(), replace)
    }

    pub fn text(&self, output: &[u8]) -> String {
        String::from_utf8_lossy(&self.with_usual_paths(output)).into_owned()
    }

    /// Copies a setup's result, keeping times and following no link.
    pub async fn fill_from(&self, setup: &Path) -> Result<()> {
        let mut copy = Command::new("cp");
        copy.args(["-a", "--reflink=auto", "--"])
            .arg(setup.join("repo"))
            .arg(setup.join("home"))
            .args(mentions::FILES.map(|name| setup.join(name)).iter().filter(|file| file.exists()))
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
        // As long a path as a workspace has, so that one can be written over the other: see `mentions`.
        Ok(Self(tempfile::Builder::new().rand_bytes(9).tempdir_in(parent)?.keep()))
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

/// Holds on to a file, without opening it for reading or writing.
pub struct Handle(OwnedFd);

impl Handle {
    pub fn open(path: &Path) -> std::io::Result<Self> {
        Self::with(path, OFlags::empty())
    }

    pub fn with(path: &Path, flags: OFlags) -> std::io::Result<Self> {
        Ok(Self(rustix::fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?))
    }

    /// Leads to that very file, whatever is renamed meanwhile, and is short enough for a socket.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// Visits all that is under `root`, following no link.
pub fn walk(root: &Dir, mut visit: impl FnMut(&Path, FileType) -> Result<()>) -> Result<()> {
    let mut folders = vec![Path::new(".").to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in root.read_dir(&folder).with_context(|| folder.display().to_string())? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            visit(&path, kind)?;
            folders.extend(kind.is_dir().then_some(path));
        }
    }
    Ok(())
}

/// Writes at these offsets, even in a read-only file. Its time stays, so that nothing is rebuilt.
pub fn overwrite(root: &Dir, path: &Path, pieces: Vec<(u64, Vec<u8>)>) -> Result<()> {
    if pieces.is_empty() {
        return Ok(());
    }
    let file = root.open(path)?;
    let before = file.metadata()?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    let writable = root.open_with(path, OpenOptions::new().write(true))?.into_std();
    for (start, bytes) in pieces {
        writable.write_all_at(&bytes, start)?;
    }
    writable.set_modified(before.modified()?.into_std())?;
    Ok(file.set_permissions(before.permissions())?)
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

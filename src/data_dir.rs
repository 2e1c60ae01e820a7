//! The folder in which Tomte keeps everything.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use protocol::Secret;

use crate::config::variable;

pub const TOKEN: &str = "token";
/// Where the running service listens.
pub const ADDRESS: &str = "address";
const NODE: &str = "node";
const LOCK: &str = "lock";

/// The folder is this process's until this is dropped.
pub struct Claim {
    dir: PathBuf,
    _lock: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        std::fs::remove_file(self.dir.join(ADDRESS)).ok();
    }
}

/// Makes the folder, private and unseen by git.
pub fn prepare(dir: &Path) -> Result<()> {
    std::fs::create_dir_all(dir).with_context(|| format!("cannot make data_dir {}", dir.display()))?;
    ensure!(
        !dir.join(".git").exists(),
        "data_dir {} is a git checkout; give Tomte a folder of its own",
        dir.display()
    );
    std::fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    if !dir.join(".gitignore").exists() {
        std::fs::write(dir.join(".gitignore"), "*\n")?;
    }
    Ok(())
}

/// Prepares the folder, and locks it.
pub fn claim(dir: &Path) -> Result<Claim> {
    prepare(dir)?;
    let lock = File::create(dir.join(LOCK))?;
    match lock.try_lock() {
        Err(std::fs::TryLockError::WouldBlock) => {
            bail!("another Tomte is running on {}; stop it, or choose another data_dir", dir.display())
        }
        locked => locked?,
    }
    std::fs::remove_file(dir.join(ADDRESS)).ok();
    Ok(Claim { dir: dir.to_owned(), _lock: lock })
}

/// What leases call this node, across its restarts.
pub fn node_id(dir: &Path) -> Result<String> {
    let stored = std::fs::read_to_string(dir.join(NODE)).unwrap_or_default();
    if !stored.trim().is_empty() {
        return Ok(stored.trim().to_owned());
    }
    let id = protocol::random_hex(6);
    std::fs::write(dir.join(NODE), &id)?;
    Ok(id)
}

pub fn token(dir: &Path) -> Option<Secret> {
    let stored = || std::fs::read_to_string(dir.join(TOKEN)).ok().filter(|token| !token.trim().is_empty());
    variable("TOMTE_TOKEN").or_else(stored).map(|token| Secret::new(&token))
}

pub fn token_or_new(dir: &Path) -> Result<Secret> {
    if let Some(token) = token(dir) {
        return Ok(token);
    }
    let token = protocol::random_hex(32);
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(dir.join(TOKEN))?
        .write_all(token.as_bytes())?;
    Ok(Secret::new(&token))
}

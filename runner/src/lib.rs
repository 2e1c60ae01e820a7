//! Workspaces and the sandbox. The runner knows neither the store nor any model.

mod bases;
mod files;
mod folder;
mod jobs;
mod process;
mod sandbox;
mod serve;
mod shims;
mod toolchains;
mod trial;
mod workspaces;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use git::Git;
use protocol::TaskId;
use serde::Deserialize;
use tokio::sync::Semaphore;

pub use folder::remove;
pub use serve::serve;

use crate::sandbox::Sandbox;
use crate::workspaces::Workspace;

/// The `[sandbox]` table. Each limit is for one command with all its children.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub memory_mib: u64,
    pub processes: usize,
    pub output_mib: usize,
    /// More folders to show read-only.
    pub read_only: Vec<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(20 * 60),
            memory_mib: 8192,
            processes: 512,
            output_mib: 32,
            read_only: Vec::new(),
        }
    }
}

/// What the sandbox must know about the machine besides its toolchains.
#[derive(Default)]
pub struct Surroundings {
    /// Never shown, even if they lie in a system folder.
    pub hidden: Vec<PathBuf>,
    /// The repositories' commands. A toolchain that one names by its path is shown.
    pub commands: Vec<String>,
    /// A checkout whose installed dependencies, and its user's package caches, stand in for a setup.
    pub borrow_from: Option<PathBuf>,
}

pub struct Runner {
    dir: PathBuf,
    sandbox: Arc<Sandbox>,
    workspaces: Mutex<HashMap<TaskId, Arc<Workspace>>>,
    /// One for each mirror and each setup.
    locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    trials: Semaphore,
}

impl Runner {
    /// Fails if no sandbox can be made here: commands never run without one.
    pub async fn new(dir: &Path, settings: Settings, mut surroundings: Surroundings) -> Result<Self> {
        folder::remove(&dir.join("scratch")).await;
        for part in ["mirrors", "setups", "workspaces", "scratch"] {
            std::fs::create_dir_all(dir.join(part))?;
        }
        surroundings.hidden.push(dir.to_owned());
        let runner = Self {
            dir: dir.to_owned(),
            sandbox: Arc::new(Sandbox::new(dir, settings, &surroundings).await?),
            workspaces: Mutex::default(),
            locks: Mutex::default(),
            trials: Semaphore::new(std::thread::available_parallelism().map_or(2, usize::from)),
        };
        runner.sandbox.check(&runner.scratch()?.folder(None)?).await?;
        Ok(runner)
    }

    pub async fn mirror(&self, repo: &str) -> Result<Git> {
        Git::mirror(&self.dir.join("mirrors"), repo).await
    }

    fn scratch(&self) -> Result<folder::Scratch> {
        folder::Scratch::new(&self.dir.join("scratch"))
    }

    async fn lock(&self, name: &str) -> tokio::sync::OwnedMutexGuard<()> {
        let lock = self
            .locks
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(name.to_owned())
            .or_default()
            .clone();
        lock.lock_owned().await
    }
}

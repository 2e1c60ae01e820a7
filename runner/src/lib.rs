//! Workspaces and the sandbox. The runner knows neither the store nor any model.

mod bases;
mod credentials;
mod environment;
mod files;
mod folder;
pub mod hosts;
mod jobs;
mod launcher;
mod mentions;
mod process;
mod sandbox;
mod serve;
mod services;
mod setups;
mod shims;
mod supplements;
mod toolchains;
mod trial;
mod workspaces;

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use git::Git;
use protocol::TaskId;
use serde::Deserialize;
use tokio::sync::Semaphore;

pub use environment::Environment;
pub use folder::remove;
pub use hosts::Hosts;
pub use launcher::launch;
pub use sandbox::Kind;
pub use serve::serve;
pub use services::Service;

use crate::sandbox::Sandbox;
use crate::workspaces::Workspace;

/// The `[sandbox]` table. Each limit is for one command with all its children.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Absent: bubblewrap if it runs here, or else Landlock.
    pub kind: Option<Kind>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub memory_mib: u64,
    pub processes: usize,
    pub output_mib: usize,
    /// Of all tasks together. Absent: one for each core.
    pub suites_at_once: Option<NonZeroU16>,
    /// More folders to show read-only.
    pub read_only: Vec<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            kind: None,
            timeout: Duration::from_secs(20 * 60),
            memory_mib: 8192,
            processes: 512,
            output_mib: 32,
            suites_at_once: None,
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
    pub environments: Vec<Environment>,
}

pub struct Runner {
    /// Where the checkouts are, which the sandbox decides.
    dir: PathBuf,
    mirrors: PathBuf,
    sandbox: Arc<Sandbox>,
    in_use_and_why: String,
    workspaces: Mutex<HashMap<TaskId, Arc<Workspace>>>,
    /// One for each mirror and each setup.
    locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    trials: Semaphore,
}

impl Runner {
    /// Fails if no sandbox can be made here: commands never run without one.
    pub async fn new(dir: &Path, settings: Settings, mut surroundings: Surroundings) -> Result<Self> {
        let mirrors = dir.join("mirrors");
        std::fs::create_dir_all(&mirrors)?;
        let dir = dir.canonicalize()?;
        surroundings.hidden.push(dir.clone());
        let (sandbox, in_use_and_why) = Sandbox::choose(&dir, &settings, &surroundings).await?;
        tracing::info!("the sandbox is {in_use_and_why}");
        for part in ["setups", "services", "workspaces"] {
            std::fs::create_dir_all(sandbox.dir.join(part))?;
        }
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        let suites_at_once = settings.suites_at_once.map_or(cores, |most| most.get().into());
        let mut runner = Self {
            dir: sandbox.dir.clone(),
            mirrors: mirrors.canonicalize()?,
            sandbox: Arc::new(sandbox),
            in_use_and_why,
            workspaces: Mutex::default(),
            locks: Mutex::default(),
            trials: Semaphore::new(suites_at_once),
        };
        for environment in surroundings.environments {
            let repo = environment.repo.clone();
            runner.admit(environment).await.context(repo)?;
        }
        Ok(runner)
    }

    async fn admit(&mut self, environment: Environment) -> Result<()> {
        environment.check()?;
        let (mirror, services) = (self.mirror(&environment.repo).await?, self.services(&environment).await?);
        supplements::forget(&mirror);
        let sandbox = Arc::get_mut(&mut self.sandbox).context("the sandbox is in use")?;
        sandbox.admit(mirror.dir(), environment, services)
    }

    /// Which sandbox is in use, and why if it is the weaker one.
    pub fn describe_sandbox(&self) -> &str {
        &self.in_use_and_why
    }

    pub async fn mirror(&self, repo: &str) -> Result<Git> {
        Git::mirror(&self.mirrors, repo).await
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

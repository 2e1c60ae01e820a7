//! This machine as a runner.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bus::{Bus, Reach};
use protocol::workspace::check_runner_name;
use runner::Runner;

use crate::config::Config;
use crate::repo::{self, Repo};

/// In `data_dir`.
const NAME: &str = "runner-name";

/// The `[runner]` table.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    name: Option<String>,
    /// Remote runners that may work on every repository that is not tied.
    pool: Vec<String>,
}

impl Settings {
    /// Checks the names, and tells the repositories of the pool.
    pub fn apply(&self, repos: &mut [Repo]) -> Result<()> {
        for name in self.name.iter().chain(&self.pool) {
            check_runner_name(name).map_err(|why| anyhow!("[runner]: {why}"))?;
        }
        repos.iter_mut().for_each(|repo| repo.pool.clone_from(&self.pool));
        Ok(())
    }
}

/// The configured one, or one that stays with the `data_dir`, where the workspaces are.
pub fn name(config: &Config) -> Result<String> {
    let file = config.data_dir.join(NAME);
    let kept = || std::fs::read_to_string(&file).ok().filter(|name| check_runner_name(name).is_ok());
    if let Some(name) = config.runner.name.clone().or_else(kept) {
        return Ok(name);
    }
    let name = format!("node-{}", protocol::random_hex(5));
    crate::data_dir::prepare(&config.data_dir)?;
    std::fs::write(&file, &name).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(name)
}

/// Those that are not tied to other runners.
fn own_repos(config: &Config) -> Result<Vec<Repo>> {
    let name = name(config)?;
    Ok(config.repos.iter().filter(|repo| repo.may_run_on(&name)).cloned().collect())
}

/// With no repository there is no command to run, and so no need for a sandbox.
pub async fn open_runner(config: &Config) -> Result<Option<Runner>> {
    let repos = own_repos(config)?;
    if repos.is_empty() {
        ensure!(!config.roles.is_only_runner(), "no [[repos]] table is for the runner {}", name(config)?);
        return Ok(None);
    }
    for (name, folder) in repos.iter().filter_map(|repo| Some((&repo.name, repo.folder.as_ref()?))) {
        let is_repository = [".git", "HEAD"].iter().any(|mark| folder.join(mark).exists());
        ensure!(is_repository, "the folder of {name} is {}, which is not a git repository", folder.display());
    }
    let mut surroundings = repo::surroundings(&repos, [&config.dir, &config.data_dir])?;
    let checkouts = config.repos.iter().filter_map(Repo::checkout).map(Path::to_owned);
    surroundings.hidden.extend(config.hidden.iter().cloned().chain(checkouts));
    Runner::new(&config.data_dir.join("runner"), config.sandbox.clone(), surroundings).await.map(Some)
}

/// Subscribes now. The future answers workers until it is dropped.
pub async fn serve(config: &Config, runner: Runner, bus: Bus) -> Result<impl Future<Output = ()> + use<>> {
    let served = |repo: Repo| {
        let folder = repo.folder.map(|folder| (folder.to_string_lossy().into_owned(), repo.branch));
        (repo.name, folder)
    };
    let serving =
        runner::serve(runner, bus.clone(), own_repos(config)?.into_iter().map(served).collect()).await?;
    if bus.reach() != Reach::Private {
        tracing::info!("the runner {} is connected", bus.runner());
    }
    Ok(serving)
}

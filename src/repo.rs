//! One `[[repos]]` table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use protocol::Suite;
use protocol::workspace::{Runners, check_runner_name};
use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repo {
    pub name: String,
    #[serde(default)]
    pub url: String,
    /// In place of `url`, for a repository that exists only on its runner.
    pub folder: Option<PathBuf>,
    /// The only ones that work on it.
    pub runners: Option<Vec<String>>,
    /// From `[runner]`.
    #[serde(skip)]
    pub pool: Vec<String>,
    pub branch: Option<String>,
    pub setup: Option<String>,
    /// For a repository with one suite.
    #[serde(default)]
    pub test: String,
    #[serde(default)]
    pub suites: Vec<Suite>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub services: Vec<runner::Service>,
    #[serde(default)]
    pub hosts: runner::Hosts,
    pub relock: Option<String>,
    #[serde(default)]
    pub setup_vars: BTreeMap<String, String>,
    /// Each value names one of Tomte's own variables.
    #[serde(default)]
    pub setup_env: BTreeMap<String, String>,
    #[serde(default)]
    pub setup_files: BTreeMap<String, PathBuf>,
    #[serde(default)]
    pub submodules_from: Vec<String>,
    #[serde(default)]
    pub leave_out: Vec<String>,
}

impl Repo {
    /// Makes its paths absolute, and checks what types cannot.
    pub fn anchor(&mut self, anchor: &impl Fn(&Path) -> PathBuf) -> Result<()> {
        let name = &self.name.clone();
        let valid = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        ensure!(valid, "the repository name {name:?} may have only letters, digits and - _ . /");
        ensure!(
            self.test.trim().is_empty() != self.suites.is_empty(),
            "{name} needs a `test` command or [[repos.suites]], and not both"
        );
        Suite::check(&self.suites).map_err(|why| anyhow!("{name}: {why}"))?;
        self.setup.take_if(|setup| setup.trim().is_empty());
        ensure!(self.relock.is_none() || self.setup.is_some(), "{name} has `relock`, which needs a `setup`");
        self.check_place()?;
        self.folder = self.folder.as_deref().map(anchor);
        for url in self.submodules_from.iter_mut().chain(self.folder.is_none().then_some(&mut self.url)) {
            // As in git, a colon before any slash makes it a URL.
            if !url.split('/').next().is_some_and(|start| start.contains(':')) {
                *url = anchor(url.as_ref()).to_string_lossy().into_owned();
            }
        }
        self.setup_files.values_mut().for_each(|file| *file = anchor(file));
        let has_password = reqwest::Url::parse(&self.url).is_ok_and(|url| url.password().is_some());
        ensure!(
            !has_password,
            "the url of {name} holds a password, which would show in logs; use [github] token_env or SSH"
        );
        Ok(())
    }

    fn check_place(&self) -> Result<()> {
        let name = &self.name;
        ensure!(
            self.url.is_empty() != self.folder.is_none(),
            "{name} needs a `url` or a `folder`, and not both"
        );
        let runners = self.runners.as_deref();
        ensure!(runners.is_none_or(|all| !all.is_empty()), "{name} has an empty list of `runners`");
        ensure!(
            self.folder.is_none() || runners.is_some_and(|all| all.len() == 1),
            "{name} is a `folder`, so `runners` must name the one runner that has it"
        );
        runners
            .into_iter()
            .flatten()
            .try_for_each(|one| check_runner_name(one).map_err(|why| anyhow!("{name}: {why}")))
    }

    pub fn may_run_on(&self, runner: &str) -> bool {
        self.runners.as_ref().is_none_or(|all| all.iter().any(|name| name == runner))
    }

    /// Where it is, if that is a path.
    pub fn checkout(&self) -> Option<&Path> {
        Some(self.folder.as_deref().unwrap_or(Path::new(&self.url))).filter(|path| path.is_absolute())
    }

    /// For a command that does all its work in this process.
    pub fn untied(self) -> Self {
        let url =
            self.folder.as_ref().map_or(self.url.clone(), |folder| folder.to_string_lossy().into_owned());
        Self { url, folder: None, runners: None, pool: Vec::new(), ..self }
    }

    fn placed_on(&self) -> Runners {
        Runners { named: self.runners.as_ref().unwrap_or(&self.pool).clone(), tied: self.runners.is_some() }
    }

    fn environment(&self) -> Result<runner::Environment> {
        let read = |(name, variable): (&String, &String)| {
            Ok((name.clone(), crate::config::secret("setup_env", variable)?))
        };
        Ok(runner::Environment {
            repo: self.name.clone(),
            env: self.env.clone(),
            services: self.services.clone(),
            hosts: self.hosts.clone(),
            relock: self.relock.clone(),
            setup_vars: self.setup_vars.clone(),
            setup_env: self.setup_env.iter().map(read).collect::<Result<_>>()?,
            setup_files: self.setup_files.clone(),
            submodules_from: self.submodules_from.clone(),
            leave_out: self.leave_out.clone(),
        })
    }

    /// As the connectors know it.
    pub fn origin(&self) -> connectors::Origin {
        connectors::Origin {
            name: self.name.clone(),
            url: self.url.clone(),
            branch: self.branch.clone(),
            runners: self.placed_on(),
            submodules_from: self.submodules_from.clone(),
        }
    }

    /// As the router and the workers know it.
    pub fn described(&self) -> protocol::Repo {
        let suites =
            if self.suites.is_empty() { vec![Suite::whole(&self.test)] } else { self.suites.clone() };
        protocol::Repo {
            name: self.name.clone(),
            setup: self.setup.clone(),
            suites,
            runners: self.placed_on(),
        }
    }
}

/// What the runner must know of the repositories. `hidden` is never shown to a sandbox.
pub fn surroundings(repos: &[Repo], hidden: [&Path; 2]) -> Result<runner::Surroundings> {
    let checkouts = repos.iter().filter_map(Repo::checkout);
    let commands = |repo: protocol::Repo| {
        repo.suites.iter().flat_map(Suite::commands).chain(&repo.setup).cloned().collect::<Vec<_>>()
    };
    Ok(runner::Surroundings {
        hidden: checkouts.chain(hidden).map(Path::to_owned).collect(),
        commands: repos.iter().map(Repo::described).flat_map(commands).collect(),
        borrow_from: None,
        environments: repos.iter().map(Repo::environment).collect::<Result<_>>()?,
    })
}

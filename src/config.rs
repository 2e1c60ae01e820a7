//! `tomte.toml`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use git::Git;
use protocol::{Budget, Money, Secret};
use serde::Deserialize;

pub use crate::repo::Repo;
use crate::saved;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    /// Names under which browsers reach it, besides addresses and `localhost`.
    pub hosts: Vec<String>,
    pub data_dir: PathBuf,
    pub policies_dir: Option<PathBuf>,
    pub plans_dir: Option<PathBuf>,
    pub database_url: Option<String>,
    pub database_url_env: Option<String>,
    pub nats_url: Option<String>,
    pub nats_token_env: Option<String>,
    /// How long work in hand may go on after SIGTERM.
    #[serde(with = "humantime_serde")]
    pub drain: Option<Duration>,
    pub nats: bus::Settings,
    pub runner: crate::runners::Settings,
    pub models: Models,
    pub listening: Listening,
    pub attention: policies::attention::Settings,
    pub limits: Limits,
    pub search: recall::Settings,
    pub memory: recall::memory::Settings,
    pub watchdog: watchdog::Settings,
    pub alerts: watchdog::alerts::Settings,
    pub retention: watchdog::retention::Settings,
    pub sandbox: runner::Settings,
    pub repos: Vec<Repo>,
    pub people: Vec<protocol::Person>,
    pub guards: Vec<policies::gate::Guard>,
    pub github: Option<connectors::github::Settings>,
    pub feishu: Option<connectors::feishu::Settings>,
    pub mail: Option<connectors::mail::Settings>,
    /// By person.
    pub mailboxes: BTreeMap<String, connectors::mail::MailboxSettings>,
    pub calendars: Vec<connectors::calendar::Settings>,
    /// What paths are relative to.
    #[serde(skip)]
    pub dir: PathBuf,
    /// There is no file, so `dir` is the checkout to serve, if it is one.
    #[serde(skip)]
    pub implied: bool,
    /// From the command line.
    #[serde(skip)]
    pub roles: crate::roles::Roles,
    /// More folders that no sandbox may see.
    #[serde(skip)]
    pub hidden: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Models {
    pub default: Option<llm::Settings>,
    filter: Option<llm::Settings>,
    router: Option<llm::Settings>,
    pub worker: Option<llm::Settings>,
    reviewer: Option<llm::Settings>,
    watchdog: Option<llm::Settings>,
    advisor: Option<llm::Settings>,
    vision: Option<llm::Settings>,
    /// For `tomte eval --model`.
    #[serde(default)]
    pub candidates: std::collections::BTreeMap<String, llm::Settings>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listening {
    #[serde(with = "humantime_serde")]
    pub window: Duration,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub task: Budget,
    pub tasks_at_once: usize,
    pub tokens_per_day: u64,
    pub money_per_day: Option<Money>,
    percent_for_requests: u8,
    tokens_per_policy_per_day: Option<u64>,
    money_per_policy_per_day: Option<Money>,
    pub policies: BTreeMap<String, llm::PolicyLimits>,
    pub unprompted_tasks_per_day: usize,
    pub strangers_tasks_per_day: usize,
    pub unread_pull_requests: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8470).into(),
            hosts: Vec::new(),
            data_dir: ".tomte".into(),
            policies_dir: None,
            plans_dir: None,
            search: Default::default(),
            memory: Default::default(),
            calendars: Vec::new(),
            mailboxes: BTreeMap::new(),
            database_url: None,
            database_url_env: None,
            nats_url: None,
            nats: Default::default(),
            runner: Default::default(),
            nats_token_env: None,
            models: Models::default(),
            listening: Listening::default(),
            attention: Default::default(),
            limits: Limits::default(),
            watchdog: Default::default(),
            alerts: Default::default(),
            retention: Default::default(),
            sandbox: runner::Settings::default(),
            repos: Vec::new(),
            people: Vec::new(),
            guards: Vec::new(),
            github: None,
            feishu: None,
            mail: None,
            dir: PathBuf::new(),
            implied: false,
            drain: None,
            roles: Default::default(),
            hidden: Vec::new(),
        }
    }
}

impl Default for Listening {
    fn default() -> Self {
        Self { window: Duration::from_secs(120) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            task: Budget::default(),
            tasks_at_once: 8,
            tokens_per_day: 20_000_000,
            money_per_day: None,
            percent_for_requests: 20,
            tokens_per_policy_per_day: None,
            money_per_policy_per_day: None,
            policies: BTreeMap::new(),
            unprompted_tasks_per_day: 20,
            strangers_tasks_per_day: 3,
            unread_pull_requests: 3,
        }
    }
}

impl Limits {
    pub fn daily(&self) -> llm::Limits {
        llm::Limits {
            tokens_per_day: self.tokens_per_day,
            money_per_day: self.money_per_day,
            percent_for_requests: self.percent_for_requests,
            each_policy: llm::PolicyLimits {
                tokens_per_day: self.tokens_per_policy_per_day,
                money_per_day: self.money_per_policy_per_day,
            },
            policies: self.policies.clone(),
        }
    }
}

impl Config {
    /// The named file, or `tomte.toml` here or at the top of this checkout, or else the defaults.
    pub async fn find(named: Option<&Path>) -> Result<Self> {
        let here = std::env::current_dir()?;
        if let Some(path) = named.or(Some(Path::new("tomte.toml")).filter(|path| path.exists())) {
            return Self::read(&here.join(path));
        }
        let top = Git::at(&here).run(&["rev-parse", "--show-toplevel"]).await.map_or(here, PathBuf::from);
        if top.join("tomte.toml").exists() {
            return Self::read(&top.join("tomte.toml"));
        }
        Self { implied: true, ..Self::default() }.anchored(&top)
    }

    fn read(path: &Path) -> Result<Self> {
        let read = || {
            let bytes = std::fs::read(path)?;
            let text = saved::text(&bytes)?;
            let config: Self = toml::from_str(text).map_err(|error| without_source(&error, text))?;
            config.anchored(&path.parent().context("it is no file")?.canonicalize()?)
        };
        read().with_context(|| path.display().to_string())
    }

    /// Makes every path absolute, and checks what types cannot.
    pub fn anchored(mut self, dir: &Path) -> Result<Self> {
        let anchor = |path: &Path| match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => dir.join(path).components().collect(),
        };
        self.dir = dir.to_owned();
        for path in [&mut self.data_dir]
            .into_iter()
            .chain(&mut self.policies_dir)
            .chain(&mut self.plans_dir)
            .chain(&mut self.search.folder)
            .chain(&mut self.sandbox.read_only)
            .chain(self.github.iter_mut().flat_map(|github| &mut github.private_key_file))
        {
            *path = anchor(path);
        }
        ensure!(
            self.limits.tasks_at_once > 0 && self.limits.tasks_at_once <= 1000,
            "limits.tasks_at_once must be from 1 to 1000"
        );
        ensure!(self.limits.percent_for_requests <= 100, "limits.percent_for_requests must be from 0 to 100");
        self.search.check()?;
        self.nats.anchor(&anchor);
        self.runner.apply(&mut self.repos)?;
        self.retention.check()?;
        policies::people::check(&self.people)?;
        for name in self.mailboxes.keys() {
            ensure!(
                self.people.iter().any(|person| person.name == *name),
                "[mailboxes.{name}] names nobody in [[people]]"
            );
        }
        connectors::calendar::check(&self.calendars, &self.people)?;
        for calendar in &mut self.calendars {
            calendar.learn_accounts(&self.people);
        }
        let mut names = std::collections::HashSet::new();
        for repo in &mut self.repos {
            ensure!(names.insert(repo.name.to_lowercase()), "two repositories are named {}", repo.name);
            repo.anchor(&anchor)?;
        }
        Ok(self)
    }

    /// Whether other nodes may share its database and its bus.
    pub fn is_cluster(&self) -> bool {
        self.nats_url.is_some() && (self.database_url.is_some() || self.database_url_env.is_some())
    }

    /// Alone, nothing else serves meanwhile, so it is short.
    pub fn drain(&self) -> Duration {
        self.drain.unwrap_or(Duration::from_secs(if self.is_cluster() { 20 } else { 5 }))
    }

    /// A role's model and then its fallback. An optional role has none unless one is named for it.
    pub fn models_of(&self, role: llm::Role) -> Result<Vec<(llm::Settings, Option<Secret>)>> {
        let is_unset = match role {
            llm::Role::Vision => self.models.vision.is_none(),
            llm::Role::Embedding => self.search.provider.is_none() || !self.search.embeddings,
            _ => false,
        };
        if is_unset {
            return Ok(Vec::new());
        }
        let first = self.model(role)?;
        let second = first.0.fallback.clone().map(|fallback| self.with_key(*fallback)).transpose()?;
        if let Some((second, _)) = &second {
            ensure!(second.fallback.is_none(), "model {} is a fallback, and cannot have one", second.name);
        }
        Ok([first].into_iter().chain(second).collect())
    }

    pub fn model(&self, role: llm::Role) -> Result<(llm::Settings, Option<Secret>)> {
        let models = &self.models;
        let own = match role {
            llm::Role::Filter => &models.filter,
            llm::Role::Router => &models.router,
            llm::Role::Worker => &models.worker,
            llm::Role::Reviewer => &models.reviewer,
            llm::Role::Watchdog => &models.watchdog,
            llm::Role::Advisor => &models.advisor,
            llm::Role::Vision => &models.vision,
            llm::Role::Embedding => &self.search.provider,
        };
        let Some(settings) = own
            .clone()
            .or_else(|| models.default.clone())
            .or_else(|| llm::Settings::from_variables(variable))
        else {
            let keys = llm::Settings::key_variables().collect::<Vec<_>>().join(", ");
            bail!("no model: set one of {keys}, or add [models.default] to tomte.toml");
        };
        self.with_key(settings)
    }

    /// For commands that search with no service. It needs no other model's key.
    pub fn embedder(&self, store: &store::Store) -> Result<recall::Embedder> {
        let only = |role| if role == llm::Role::Embedding { self.models_of(role) } else { Ok(Vec::new()) };
        let llm = llm::Llm::new(store.clone(), self.limits.daily(), only)?;
        recall::Embedder::new(&self.search, &self.data_dir, Some(llm))
    }

    /// Checks the settings too.
    fn with_key(&self, settings: llm::Settings) -> Result<(llm::Settings, Option<Secret>)> {
        let name = &settings.name;
        match settings.price {
            None if self.limits.daily().counts_money() || self.limits.task.money.is_some() => {
                bail!("[limits] has a money limit, so model {name} needs a `price`")
            }
            Some(price) if settings.protocol == llm::Protocol::Anthropic && price.cache_write.is_none() => {
                bail!("the price of model {name} needs `cache_write`, which this protocol bills apart")
            }
            _ => {}
        }
        let is_http =
            reqwest::Url::parse(&settings.base_url).is_ok_and(|url| url.scheme().starts_with("http"));
        ensure!(is_http, "the base_url of model {} must start with https:// or http://", settings.name);
        let key = settings.api_key_env.as_deref().map(|name| secret("api_key_env", name)).transpose()?;
        Ok((settings, key))
    }
}

/// The parser would quote the line, which may hold a secret that was put there by mistake.
fn without_source(error: &toml::de::Error, text: &str) -> anyhow::Error {
    let line = saved::line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
    let hint =
        text.lines().nth(line - 1).filter(|_| text.parse::<toml::Table>().is_err()).and_then(saved::hint);
    anyhow::anyhow!("line {line}: {}{}", error.message(), hint.unwrap_or_default())
}

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Rather than a secret that was put in a name's place.
pub fn is_variable_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// The secret in the variable `name`, which the configuration's `key` gave.
pub fn secret(key: &str, name: &str) -> Result<Secret> {
    let Some(secret) = variable(name).map(|value| Secret::new(&value)) else {
        ensure!(
            is_variable_name(name),
            "{key} must name a variable that is set, and not hold the secret itself"
        );
        bail!("{name} is not set, and {key} names it");
    };
    ensure!(
        !secret.expose().contains(char::is_control),
        "{name} holds a line break or another control character"
    );
    Ok(secret)
}

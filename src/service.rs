//! Starts every role, and stops them in order.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::serve::ListenerExt;
use bus::Bus;
use connectors::Connectors;
use llm::Llm;
use protocol::Secret;
use store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, secret};
use crate::data_dir;
use crate::nats::open_bus;
use crate::repo::Repo;
use crate::runners::{self, open_runner};

const GRACE: Duration = Duration::from_secs(5);

pub struct Service {
    pub address: SocketAddr,
    pub token: Secret,
    pub bus: Bus,
    store: Store,
    shutdown: CancellationToken,
    /// These finish what they hold when told to.
    draining: JoinSet<()>,
    /// These can be cut off at any moment.
    others: JoinSet<()>,
    signals: [Signal; 2],
    _nats: Option<bus::Server>,
    _claim: data_dir::Claim,
}

impl Service {
    pub async fn start(config: &Config, policies: policies::Current) -> Result<Self> {
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        check(config)?;
        let dir = &config.data_dir;
        let claim = data_dir::claim(dir)?;
        let token = data_dir::token_or_new(dir)?;
        let listener = TcpListener::bind(config.listen).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on {}; choose another `listen` in tomte.toml", config.listen)
        })?;
        let (store, (bus, nats), runner) =
            tokio::try_join!(open_store(config), open_bus(config), open_runner(config))?;
        let mut tx = store.begin().await?;
        tx.list_people(&config.people).await?;
        tx.commit().await?;
        let llm = Llm::new(store.clone(), config.limits.daily(), |role| config.models_of(role))?;
        let is_policy = |name: &String| policies.get().iter().any(|policy| policy.name == *name);
        for name in config.limits.policies.keys().filter(|name| !is_policy(name)) {
            tracing::warn!("[limits.policies] names {name:?}, but there is no such policy");
        }

        let (shutdown, mut draining, mut others) = (CancellationToken::new(), JoinSet::new(), JoinSet::new());
        let limits = &config.limits;
        let repos: Vec<_> = config.repos.iter().map(Repo::described).collect();

        let embedder = recall::Embedder::new(&config.search, dir, Some(llm.clone()))?;
        let memories = recall::memory::Memories::new(store.clone(), embedder.clone(), config.memory.clone());
        others.spawn(memories.clone().run(llm.clone()));

        let connectors = Connectors {
            store: store.clone(),
            bus: bus.clone(),
            llm: llm.clone(),
            dir: dir.join("mirrors"),
            origins: config.repos.iter().map(Repo::origin).collect(),
            policies: policies.clone(),
            policies_dir: config.policies_dir.clone(),
            attention: config.attention.clone(),
            window: config.listening.window,
            budget: limits.task,
            secrets: &secret,
            github: config.github.as_ref(),
            feishu: config.feishu.as_ref(),
            mail: config.mail.as_ref(),
            calendars: &config.calendars,
            mailboxes: &config.mailboxes,
        };
        let (routes, connectors) = connectors.start().await?;
        others.spawn(connectors);
        if let Some(runner) = runner {
            others.spawn(runners::serve(config, runner, bus.clone()).await?);
        }
        let watchdog = watchdog::Watchdog {
            store: store.clone(),
            bus: bus.clone(),
            llm: llm.clone(),
            settings: config.watchdog.clone(),
        };
        others.spawn(watchdog.start().await?);
        others.spawn(watchdog::alerts::run(store.clone(), bus.clone(), config.alerts.clone()));
        others.spawn(watchdog::retention::run(store.clone(), bus.clone(), config.retention.clone()));
        others.spawn(outbox::relay(store.clone(), bus.clone()));
        let router = router::Router {
            store: store.clone(),
            bus: bus.clone(),
            llm: llm.clone(),
            policies: policies.clone(),
            repos: repos.clone(),
            embedder,
            memories: memories.clone(),
            attention: config.attention.clone(),
            limits: router::Limits {
                budget: limits.task,
                unprompted_tasks_per_day: limits.unprompted_tasks_per_day,
                strangers_tasks_per_day: limits.strangers_tasks_per_day,
                unread_pull_requests: limits.unread_pull_requests,
            },
        };
        others.spawn(router.run());
        // Nobody else can reach a private server.
        if nats.is_none() {
            others.spawn(dashboard::announce(store.clone(), bus.clone()));
        }
        let dashboard = dashboard::Dashboard {
            store: store.clone(),
            bus: bus.clone(),
            llm: llm.clone(),
            limits: limits.daily(),
            access: dashboard::Access::new(token.clone(), config.hosts.clone()).into(),
            policies,
            policies_dir: config.policies_dir.clone(),
            repos: repos.iter().map(|repo| repo.name.clone()).collect(),
            window: config.listening.window,
            memories: memories.clone(),
            plans_dir: config.plans_dir.clone(),
            editing: Default::default(),
            shutdown: shutdown.clone(),
        };
        let worker = worker::Worker {
            store: store.clone(),
            bus: bus.clone(),
            llm,
            repos,
            memories,
            plans_dir: config.plans_dir.clone(),
            guards: config.guards.clone(),
            tasks_at_once: limits.tasks_at_once,
            shutdown: shutdown.clone(),
        };
        others.spawn(worker.serve().await?);
        draining.spawn(worker.run());

        let (address, routes) = (listener.local_addr()?, dashboard.routes(routes.hooks, routes.api));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let http = axum::serve(listener, routes).with_graceful_shutdown(shutdown.clone().cancelled_owned());
        draining.spawn(async { drop(http.await) });
        std::fs::write(dir.join(data_dir::ADDRESS), address.to_string())?;
        Ok(Self {
            address,
            token,
            bus,
            store,
            shutdown,
            draining,
            others,
            signals,
            _nats: nats,
            _claim: claim,
        })
    }

    /// Signs in one browser, once.
    pub async fn sign_in_link(&self) -> Result<String> {
        Ok(format!(
            "http://{}{}",
            crate::client::reachable(self.address),
            dashboard::sign_in_link(&self.store).await?
        ))
    }

    /// Resolves on SIGINT or SIGTERM, and fails if a role ends: half a Tomte must not look healthy.
    pub async fn interrupted(&mut self) -> Result<()> {
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            Some(ended) = self.others.join_next() => bail!("a role ended: {ended:?}"),
            Some(ended) = self.draining.join_next() => bail!("a role ended: {ended:?}"),
        }
    }

    pub async fn stop(mut self) {
        self.shutdown.cancel();
        tokio::time::timeout(GRACE, async { while self.draining.join_next().await.is_some() {} }).await.ok();
        self.draining.shutdown().await;
        self.others.shutdown().await;
        // Lets calls that were cut off record their usage.
        tokio::time::sleep(Duration::from_millis(50)).await;
        tokio::time::timeout(GRACE, self.store.close()).await.ok();
    }
}

/// What can be wrong in the configuration, before anything is made.
fn check(config: &Config) -> Result<()> {
    llm::Role::ALL.into_iter().try_for_each(|role| config.models_of(role).map(drop))?;
    config.alerts.webhook()?;
    for repo in config.repos.iter().filter(|repo| Path::new(&repo.url).is_absolute()) {
        let is_repository = [".git", "HEAD"].iter().any(|mark| Path::new(&repo.url).join(mark).exists());
        ensure!(is_repository, "the url of {} is {}, which is not a git repository", repo.name, repo.url);
    }
    Ok(())
}

pub async fn open_store(config: &Config) -> Result<Store> {
    match (&config.database_url, &config.database_url_env) {
        (Some(_), Some(_)) => bail!("give database_url or database_url_env, not both"),
        (Some(url), None) => Store::open(url).await,
        (None, Some(name)) => Store::open(secret("database_url_env", name)?.expose()).await,
        (None, None) => Store::open_file(&config.data_dir.join("tomte.db")).await,
    }
}

//! Starts this node's roles, and stops them in order.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::serve::ListenerExt;
use bus::Bus;
use connectors::{Connectors, Front, Routes};
use llm::Llm;
use outbox::Node;
use protocol::Secret;
use recall::Embedder;
use recall::memory::Memories;
use store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::config::{Config, secret};
use crate::data_dir;
use crate::nats::open_bus;
use crate::repo::Repo;
use crate::roles::Role;
use crate::runners::{self, open_runner};

/// For each of handing work back and closing the store.
const GRACE: Duration = Duration::from_secs(5);

pub struct Service {
    pub address: SocketAddr,
    pub token: Secret,
    pub bus: Bus,
    /// In a cluster.
    pub node_id: Option<String>,
    /// A runner alone has no store, and so is none.
    node: Option<Node>,
    /// These finish what they hold when told to.
    draining: JoinSet<()>,
    /// These serve them until then, and can be cut off at any moment.
    others: JoinSet<()>,
    signals: [Signal; 2],
    drain: Duration,
    terminated: bool,
    _nats: Option<bus::Server>,
    _claim: data_dir::Claim,
}

/// What the roles of one node share.
struct Parts<'a> {
    config: &'a Config,
    node: Node,
    llm: Llm,
    policies: policies::Current,
}

impl Service {
    pub async fn start(config: &Config, policies: policies::Current) -> Result<Self> {
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        check(config)?;
        let (dir, roles) = (&config.data_dir, &config.roles);
        let claim = data_dir::claim(dir)?;
        let stateful = async {
            if roles.is_only_runner() {
                return anyhow::Ok(None);
            }
            let listener = TcpListener::bind(config.listen).await.with_context(|| {
                format!("cannot listen on {}; choose another `listen` in tomte.toml", config.listen)
            })?;
            Ok(Some((listener, open_store(config).await?.wary().await)))
        };
        let runner = async { if roles.has(Role::Runner) { open_runner(config).await } else { Ok(None) } };
        let (stateful, (bus, nats), runner) = tokio::try_join!(stateful, open_bus(config), runner)?;
        let is_member = config.is_cluster() && stateful.is_some();
        let mut service = Self {
            address: config.listen,
            token: data_dir::token_or_new(dir)?,
            bus: bus.clone(),
            node_id: is_member.then(|| data_dir::node_id(dir)).transpose()?,
            node: None,
            draining: JoinSet::new(),
            others: JoinSet::new(),
            signals,
            drain: config.drain(),
            terminated: false,
            _nats: nats,
            _claim: claim,
        };
        if let Some(runner) = runner {
            service.others.spawn(runners::serve(config, runner, bus.clone()).await?);
        }
        if let Some((listener, store)) = stateful {
            let llm = Llm::new(store.clone(), config.limits.daily(), |role| models_of(config, role))?;
            let node = Node::new(store, bus, service.node_id.as_deref());
            service.node = Some(node.clone());
            service.start_roles(&Parts { config, node, llm, policies }, listener).await?;
        }
        Ok(service)
    }

    async fn start_roles(&mut self, parts: &Parts<'_>, listener: TcpListener) -> Result<()> {
        let Parts { config, node, llm, .. } = parts;
        let (roles, Node { store, bus, .. }) = (&config.roles, node);
        let mut tx = store.begin().await?;
        tx.list_people(&config.people).await?;
        tx.commit().await?;
        if !node.is_alone() {
            self.others.spawn(node.clone().join().await?);
        }
        let Routes { hooks, api } = self.start_intake(parts).await?;
        self.draining.spawn(outbox::relay(node.clone()));
        if roles.has(Role::Watchdog) {
            let (store, bus, settings) = (store.clone(), bus.clone(), config.watchdog.clone());
            let watchdog = watchdog::Watchdog { store, bus, llm: llm.clone(), settings };
            self.draining
                .spawn(watchdog.start(node.clone(), config.alerts.clone(), config.retention.clone()).await?);
        }
        let (access, mut dashboard) =
            (dashboard::Access::new(self.token.clone(), config.hosts.clone()), None);
        if roles.has_any(&[Role::Router, Role::Worker, Role::Dashboard]) {
            let (embedder, memories) = parts.memory()?;
            self.others.spawn(memories.clone().run(llm.clone()));
            if roles.has(Role::Router) {
                self.draining.spawn(parts.router(embedder, memories.clone()).run(node.clone()));
            }
            if roles.has(Role::Worker) {
                let worker = parts.worker(memories.clone());
                self.others.spawn(worker.serve().await?);
                self.draining.spawn(worker.run());
            }
            dashboard = roles.has(Role::Dashboard).then(|| parts.dashboard(access.clone(), memories));
        }
        // Nobody else can reach a private server.
        if dashboard.is_some() && config.nats_url.is_some() {
            let node = node.clone();
            self.draining.spawn(async move {
                let announce =
                    || node.until_draining(dashboard::announce(node.store.clone(), node.bus.clone()));
                node.hold("announcements", announce).await;
            });
        }
        let routes = match dashboard {
            Some(dashboard) => dashboard.routes(hooks, api),
            None => dashboard::bare_routes(store.clone(), bus.clone(), access, hooks, api),
        };
        self.address = listener.local_addr()?;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let http =
            axum::serve(listener, routes).with_graceful_shutdown(node.draining.clone().cancelled_owned());
        self.draining.spawn(async { drop(http.await) });
        Ok(std::fs::write(config.data_dir.join(data_dir::ADDRESS), self.address.to_string())?)
    }

    /// Puts the policies in force, and opens every way in that this node has.
    async fn start_intake(&mut self, Parts { config, node, llm, policies }: &Parts<'_>) -> Result<Routes> {
        let (roles, mut routes) = (&config.roles, Routes::default());
        if !roles.read_policies() {
            return Ok(routes);
        }
        let repos = config.repos.iter().map(|repo| repo.name.clone()).collect();
        let (front, keep) = Front::start(
            node.store.clone(),
            policies.clone(),
            config.policies_dir.clone(),
            repos,
            config.limits.task,
        )
        .await?;
        self.others.spawn(keep);
        let is_policy = |name: &String| policies.get().iter().any(|policy| policy.name == *name);
        for name in config.limits.policies.keys().filter(|name| !is_policy(name)) {
            tracing::warn!("[limits.policies] names {name:?}, but there is no such policy");
        }
        if roles.has(Role::Connectors) {
            let connectors = Connectors {
                node: node.clone(),
                front: &front,
                llm: llm.clone(),
                dir: config.data_dir.join("mirrors"),
                origins: config.repos.iter().map(Repo::origin).collect(),
                policies: policies.clone(),
                attention: config.attention.clone(),
                window: config.listening.window,
                secrets: &secret,
                github: config.github.as_ref(),
                feishu: config.feishu.as_ref(),
                mail: config.mail.as_ref(),
                calendars: &config.calendars,
                mailboxes: &config.mailboxes,
            };
            let (sources, serve, lead) = connectors.start().await?;
            self.others.spawn(serve);
            self.draining.spawn(lead);
            routes = sources;
        }
        if roles.has_any(&[Role::Connectors, Role::Dashboard]) {
            routes.api = front.api.merge(routes.api);
        }
        Ok(routes)
    }

    /// Signs in one browser, once.
    pub async fn sign_in_link(&self) -> Result<String> {
        let link =
            dashboard::sign_in_link(&self.node.as_ref().context("a runner has no dashboard")?.store).await?;
        Ok(format!("http://{}{link}", crate::client::reachable(self.address)))
    }

    /// Resolves on SIGINT or SIGTERM, and fails if a role ends: half a Tomte must not look healthy.
    pub async fn interrupted(&mut self) -> Result<()> {
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => self.terminated = true,
            Some(ended) = self.others.join_next() => bail!("a role ended: {ended:?}"),
            Some(ended) = self.draining.join_next() => bail!("a role ended: {ended:?}"),
        }
        Ok(())
    }

    /// After SIGTERM, work in hand gets time to finish, until a second signal.
    pub async fn stop(mut self) {
        let Some(node) = self.node.take() else { return self.others.shutdown().await };
        node.draining.cancel();
        if self.terminated {
            tracing::info!("draining, for at most {:?}", self.drain);
            let [interrupt, terminate] = &mut self.signals;
            tokio::select! {
                _ = timeout(self.drain, finished(&mut self.draining)) => {}
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        }
        node.leaving.cancel();
        timeout(GRACE, finished(&mut self.draining)).await.ok();
        self.draining.shutdown().await;
        // Lets the other nodes hear of what was handed back.
        if !node.is_alone() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.others.shutdown().await;
        // Lets calls that were cut off record their usage.
        tokio::time::sleep(Duration::from_millis(50)).await;
        timeout(GRACE, node.store.close()).await.ok();
    }
}

async fn finished(roles: &mut JoinSet<()>) {
    while roles.join_next().await.is_some() {}
}

impl Parts<'_> {
    fn repos(&self) -> Vec<protocol::Repo> {
        self.config.repos.iter().map(Repo::described).collect()
    }

    fn memory(&self) -> Result<(Embedder, Memories)> {
        let Self { config, node, llm, .. } = self;
        let (embedder, mut settings) =
            (Embedder::new(&config.search, &config.data_dir, Some(llm.clone()))?, config.memory.clone());
        // Reflection asks the worker's model.
        if !config.roles.has(Role::Worker) {
            settings.reflect_after = 0;
        }
        Ok((embedder.clone(), Memories::new(node.store.clone(), embedder, settings)))
    }

    fn router(&self, embedder: Embedder, memories: Memories) -> router::Router {
        let limits = &self.config.limits;
        router::Router {
            store: self.node.store.clone(),
            bus: self.node.bus.clone(),
            llm: self.llm.clone(),
            policies: self.policies.clone(),
            repos: self.repos(),
            embedder,
            memories,
            attention: self.config.attention.clone(),
            limits: router::Limits {
                budget: limits.task,
                unprompted_tasks_per_day: limits.unprompted_tasks_per_day,
                strangers_tasks_per_day: limits.strangers_tasks_per_day,
                unread_pull_requests: limits.unread_pull_requests,
            },
        }
    }

    fn worker(&self, memories: Memories) -> worker::Worker {
        worker::Worker {
            store: self.node.store.clone(),
            bus: self.node.bus.clone(),
            llm: self.llm.clone(),
            repos: self.repos(),
            memories,
            plans_dir: self.config.plans_dir.clone(),
            guards: self.config.guards.clone(),
            tasks_at_once: self.config.limits.tasks_at_once,
            node: self.node.clone(),
        }
    }

    fn dashboard(&self, access: dashboard::Access, memories: Memories) -> dashboard::Dashboard {
        let config = self.config;
        dashboard::Dashboard {
            store: self.node.store.clone(),
            bus: self.node.bus.clone(),
            llm: self.llm.clone(),
            limits: config.limits.daily(),
            access: access.into(),
            policies: self.policies.clone(),
            policies_dir: config.policies_dir.clone(),
            repos: config.repos.iter().map(|repo| repo.name.clone()).collect(),
            window: config.listening.window,
            memories,
            editing: Default::default(),
            shutdown: self.node.draining.clone(),
        }
    }
}

/// A node needs no key of a model that its roles never ask.
fn models_of(config: &Config, role: llm::Role) -> Result<Vec<(llm::Settings, Option<Secret>)>> {
    if config.roles.ask(role) { config.models_of(role) } else { Ok(Vec::new()) }
}

/// Some of the roles are of no use without a way to reach the rest.
pub fn check_roles(config: &Config) -> Result<()> {
    let roles = &config.roles;
    if roles.is_only_runner() {
        ensure!(
            config.nats_url.is_some(),
            "a runner reaches the other roles through NATS; set nats_url in tomte.toml"
        );
    } else {
        ensure!(
            roles.are_all() || config.is_cluster(),
            "running only {roles} needs a database and a NATS that the other roles share; \
             set database_url (or database_url_env) and nats_url in tomte.toml"
        );
    }
    Ok(())
}

/// What can be wrong in the configuration, before anything is made.
fn check(config: &Config) -> Result<()> {
    llm::Role::ALL.into_iter().try_for_each(|role| models_of(config, role).map(drop))?;
    if config.roles.has(Role::Watchdog) {
        config.alerts.webhook()?;
    }
    let fetches = config.roles.has(Role::Connectors);
    for repo in config.repos.iter().filter(|repo| fetches && Path::new(&repo.url).is_absolute()) {
        let is_repository = [".git", "HEAD"].iter().any(|mark| Path::new(&repo.url).join(mark).exists());
        ensure!(is_repository, "the url of {} is {}, which is not a git repository", repo.name, repo.url);
    }
    Ok(())
}

pub async fn open_store(config: &Config) -> Result<Store> {
    Store::open(&database_url(config)?).await
}

pub fn database_url(config: &Config) -> Result<String> {
    match (&config.database_url, &config.database_url_env) {
        (Some(_), Some(_)) => bail!("give database_url or database_url_env, not both"),
        (Some(url), None) => Ok(url.clone()),
        (None, Some(name)) => Ok(secret("database_url_env", name)?.expose().to_owned()),
        (None, None) => Store::file_url(&config.data_dir.join("tomte.db")),
    }
}

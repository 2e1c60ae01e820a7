//! The cluster, its network and disks, and the services around it.

use std::cell::Cell;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::Mutex;

use super::model;
use super::reports::{Report, project};
use crate::support::disk::Disk;
use crate::support::feishu::Feishu;
use crate::support::github::{self, GitHub};
use crate::support::link::Link;
use crate::support::mail::Mail;
use crate::support::nats::{self, Nats};
use crate::support::repo::{Repo, SUITE};
use crate::support::tomte::Tomte;
use crate::support::weather::Weather;
use crate::support::{eventually, http, postgres, steady_port};

pub const NODES: usize = 3;
pub const NATS_SERVERS: usize = 3;

/// No limit is to hold a report back, since each is checked for its one right outcome.
const SETTINGS: &str = "
    listening.window = '1s'
    memory.reflect_after = 0
    attention = { per_person = 10000, per_chat = 10000 }
    limits = { unprompted_tasks_per_day = 10000, unread_pull_requests = 10000, tasks_at_once = 3 }";

/// A fault that ends or freezes a process holds its lock meanwhile.
pub struct World {
    pub nodes: Vec<Node>,
    pub database: Mutex<postgres::Server>,
    pub database_disk: Disk,
    pub database_url: String,
    pub nats: Mutex<Nats>,
    /// For each NATS server, its links with the others.
    pub routes: Vec<Vec<Link>>,
    pub github: GitHub,
    pub feishu: Feishu,
    pub mail: Mail,
    pub model: Weather,
    pub repo: Repo,
    pub http: reqwest::Client,
    /// Its folder holds the App's key.
    _template: Tomte,
}

pub struct Node {
    pub tomte: Mutex<Tomte>,
    pub url: String,
    /// Its `data_dir`.
    pub disk: Disk,
    pub to_database: Link,
    pub to_nats: Vec<Link>,
    pid: Cell<u32>,
}

impl World {
    pub async fn start(reports: &[Report]) -> Self {
        let (repo, weather) = (project(reports), Weather::default());
        let mut template = Tomte::new(&model::start(&weather).await);
        template.set(SETTINGS).set(&format!("repos = [{{ name = 'acme/calc', test = '{SUITE}' }}]"));
        let github = GitHub::host(&mut template, &repo, true).await;
        // As an App, so that git goes over HTTP and meets the weather too.
        github.install_app(&mut template, Duration::from_secs(3600));
        github::configure(&mut template, "poll_interval = '10s'");
        github.state().page_size = 100;
        github.weather.set_lag(Duration::from_millis(100));
        let feishu = Feishu::alone().await;
        feishu.configure(&mut template, "compare_every = '30s'");
        feishu.weather().set_lag(Duration::from_millis(100));
        let mail = Mail::start(&mut template).await;

        let database_disk = Disk::new(192);
        let (database, nats) = tokio::join!(postgres::Server::on(&database_disk), Nats::start(NATS_SERVERS));
        let mut nodes = Vec::new();
        for _ in 0..NODES {
            nodes.push(Node::new(&template, database.port, &nats).await);
        }
        let world = Self {
            nodes,
            database_url: postgres::url(database.port),
            database: database.into(),
            database_disk,
            routes: (0..NATS_SERVERS).map(|server| nats.routes_of(server)).collect(),
            nats: nats.into(),
            github,
            feishu,
            mail,
            model: weather,
            repo,
            http: http(),
            _template: template,
        };
        world.healthy().await;
        // Tomte imports nothing from before its first look at a source.
        let looked = || {
            let read_chats = world.feishu.tenant().calls.iter().any(|(path, _)| path.ends_with("/messages"));
            read_chats && !world.github.requests("/issues/comments?").is_empty()
        };
        eventually("a first look at the sources", async || looked().then_some(())).await;
        world
    }

    pub async fn healthy(&self) {
        for node in &self.nodes {
            eventually("every node to be healthy", async || {
                assert_eq!(node.tomte.lock().await.ended(), None, "a node ended in fair weather");
                let health = self.http.get(format!("{}/healthz", node.url)).timeout(Duration::from_secs(5));
                health.send().await.ok()?.error_for_status().ok()
            })
            .await;
        }
    }

    /// Starts what has ended, as systemd would.
    pub async fn supervise(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            for node in &self.nodes {
                if let Ok(mut tomte) = node.tomte.try_lock()
                    && tomte.ended().is_some()
                {
                    node.launch(&mut tomte);
                }
            }
            if let Ok(mut database) = self.database.try_lock()
                && database.has_ended()
            {
                database.launch(&self.database_disk);
            }
        }
    }

    /// The node at this end of a connection, if it is still open.
    pub fn node_at(&self, address: SocketAddr) -> Option<usize> {
        let (sockets, port) = (std::fs::read_to_string("/proc/net/tcp").unwrap(), address.port());
        let rows = sockets.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        let there = rows.filter(|row| row[1].ends_with(&format!(":{port:04X}")));
        let names: Vec<_> = there.map(|row| format!("socket:[{}]", row[9])).collect();
        self.nodes.iter().position(|node| {
            let files = std::fs::read_dir(format!("/proc/{}/fd", node.pid.get())).into_iter().flatten();
            let mut open = files.filter_map(|file| std::fs::read_link(file.ok()?.path()).ok());
            open.any(|file| names.iter().any(|name| file.as_os_str() == name.as_str()))
        })
    }
}

impl Node {
    async fn new(template: &Tomte, database: u16, nats: &Nats) -> Self {
        let (to_database, mut to_nats) = (Link::to(database).await, Vec::new());
        for server in &nats.servers {
            to_nats.push(Link::to(server.port).await);
        }
        let (mut tomte, disk, port) = (template.copy_as(&[]), Disk::new(128), steady_port());
        tomte.database(Some(postgres::url(to_database.port))).set(&format!(
            "listen = '127.0.0.1:{port}'\ndata_dir = {:?}\nnats_url = '{}'",
            disk.path().join("data"),
            nats::url(to_nats.iter().map(|link| link.port))
        ));
        tomte.url = format!("http://127.0.0.1:{port}");
        let node = Self {
            url: tomte.url.clone(),
            tomte: tomte.into(),
            disk,
            to_database,
            to_nats,
            pid: Cell::new(0),
        };
        node.launch(&mut *node.tomte.lock().await);
        node
    }

    fn launch(&self, tomte: &mut Tomte) {
        tomte.spawn_by(|command| self.disk.enter(&command, "KILL"));
        self.pid.set(tomte.service_pid());
    }
}

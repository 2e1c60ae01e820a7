//! Several nodes from one configuration, which share a PostgreSQL database and NATS.

use std::process::ExitStatus;

use rustix::process::Signal;

use super::nats::Nats;
use super::postgres;
use super::tomte::Tomte;

pub struct Cluster {
    pub nats: Nats,
    /// Never started. Each node gets a copy of its configuration, environment and policies.
    pub template: Tomte,
}

impl Cluster {
    /// With a new database, and so many NATS servers: 1 or 3.
    pub async fn new(mut template: Tomte, servers: usize) -> Self {
        let (database, nats) = tokio::join!(postgres::database(), Nats::start(servers));
        template.database(Some(database)).set(&format!("nats_url = '{}'", nats.url()));
        Self { nats, template }
    }

    /// Not yet started. No roles means all of them.
    pub fn node(&self, roles: &[&str]) -> Tomte {
        self.template.copy_as(roles)
    }

    pub async fn start(&self, roles: &[&str]) -> Tomte {
        let mut node = self.node(roles);
        node.start().await;
        node
    }
}

impl Tomte {
    /// Another node with this configuration, in a folder and with a `data_dir` of its own.
    pub fn copy_as(&self, roles: &[&str]) -> Tomte {
        let mut node = Tomte::bare(None);
        (node.config, node.env) = (self.config.clone(), self.env.clone());
        node.args = roles.iter().flat_map(|role| ["--role".to_owned(), (*role).to_owned()]).collect();
        std::fs::create_dir(node.dir.join("policies")).unwrap();
        for policy in std::fs::read_dir(self.dir.join("policies")).into_iter().flatten() {
            let policy = policy.unwrap();
            std::fs::copy(policy.path(), node.dir.join("policies").join(policy.file_name())).unwrap();
        }
        node
    }

    pub async fn kill(&mut self) {
        self.signal(Signal::KILL).await;
    }

    /// Sends SIGTERM, and waits until it has ended.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM).await
    }

    /// Freezes the process, but not the commands that it has started.
    pub fn freeze(&self) {
        self.send(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.send(Signal::CONT);
    }
}

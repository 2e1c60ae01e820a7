//! Real NATS servers with JetStream, alone or as a cluster.

use std::fs::File;
use std::path::PathBuf;

use tempfile::TempDir;

use super::link::Link;
use super::repo::write;
use super::{Process, command, eventually, steady_port};

pub struct Nats {
    pub servers: Vec<Server>,
    /// What the servers say to one another goes through these: from, to, and the link.
    routes: Vec<(usize, usize, Link)>,
}

pub struct Server {
    pub port: u16,
    process: Option<Process>,
    dir: TempDir,
}

impl Nats {
    pub async fn start(count: usize) -> Self {
        Self::start_with(count, "").await
    }

    /// `more` is added to each server's configuration.
    pub async fn start_with(count: usize, more: &str) -> Self {
        let route_ports: Vec<u16> = (0..count).map(|_| steady_port()).collect();
        // Servers also dial any address that they hear of, so they are told one that leads nowhere.
        let nowhere = Link::to(0).await;
        nowhere.cut(super::link::Cut::Reset);
        let mut nats = Self { servers: Vec::new(), routes: Vec::new() };
        for (from, route_port) in route_ports.iter().enumerate() {
            let mut routes = Vec::new();
            for to in (0..count).filter(|&to| to != from) {
                let link = Link::to(route_ports[to]).await;
                routes.push(format!("\"nats://127.0.0.1:{}\"", link.port));
                nats.routes.push((from, to, link));
            }
            let port = steady_port();
            let mut config = format!(
                "server_name: n{from}\nlisten: \"127.0.0.1:{port}\"\n\
                 jetstream {{ store_dir: \"store\", max_memory_store: 256MB }}\n{more}\n"
            );
            if count > 1 {
                config += &format!(
                    "cluster {{ name: test, listen: \"127.0.0.1:{route_port}\", advertise: \"127.0.0.1:{}\", \
                     no_advertise: true, routes: [{}] }}\n",
                    nowhere.port,
                    routes.join(", ")
                );
            }
            let mut server = Server { port, process: None, dir: tempfile::tempdir().unwrap() };
            write(&server.dir.path().join("nats.conf"), &config);
            server.start().await;
            nats.servers.push(server);
        }
        if count > 1 {
            let leads = |server: &Server| server.log().contains("JetStream cluster new metadata leader");
            eventually("JetStream to have a leader", async || nats.servers.iter().any(leads).then_some(()))
                .await;
        }
        nats
    }

    /// Every server's address, as `nats_url` takes them.
    pub fn url(&self) -> String {
        url(self.servers.iter().map(|server| server.port))
    }

    /// The links between one server and the others.
    pub fn routes_of(&self, server: usize) -> Vec<Link> {
        let touching = self.routes.iter().filter(|(from, to, _)| *from == server || *to == server);
        touching.map(|(_, _, link)| link.clone()).collect()
    }
}

pub fn url(ports: impl Iterator<Item = u16>) -> String {
    ports.map(|port| format!("nats://127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}

impl Server {
    pub async fn start(&mut self) {
        let program = which::which("nats-server").unwrap_or_else(|_| PathBuf::from("/usr/sbin/nats-server"));
        let mut server = command("setpriv");
        server.args(["--pdeathsig", "KILL"]).arg(program).args(["--config", "nats.conf"]);
        let log = File::create(self.dir.path().join("log")).unwrap();
        let mut process = Process(server.current_dir(self.dir.path()).stderr(log).spawn().unwrap());
        eventually("NATS to be ready", async || {
            assert_eq!(process.0.try_wait().unwrap(), None, "NATS ended at start:\n{}", self.log());
            self.log().contains("Server is ready").then_some(())
        })
        .await;
        self.process = Some(process);
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it, and deletes all that JetStream stored.
    pub fn wipe(&mut self) {
        self.kill();
        std::fs::remove_dir_all(self.dir.path().join("store")).unwrap();
    }

    /// Since its last start.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir.path().join("log")).unwrap()
    }
}

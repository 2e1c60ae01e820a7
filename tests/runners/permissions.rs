//! The files in `deploy/nats`, in real servers.

use std::fs::File;
use std::path::Path;

use bus::{Bus, Login, Reach};
use protocol::sources::{Bundle, Fetch};
use protocol::supplement::Supplement;
use protocol::workspace::Ping;
use protocol::{Failure, Secret};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::remote;
use crate::main_job::setting;
use crate::support::model::{Role, bash, call};
use crate::support::nats::Nats;
use crate::support::repo::write;
use crate::support::tomte::Tomte;
use crate::support::{Process, command, eventually, postgres, steady_port};

const ROLES: [&str; 5] = ["connectors", "router", "worker", "watchdog", "dashboard"];

struct Deployed {
    ports: Vec<u16>,
    _servers: Vec<Process>,
    dir: TempDir,
}

fn password(user: &str) -> String {
    format!("p{}", protocol::digest(user))
}

impl Deployed {
    /// With client certificates, and room for only 16 KB in a message.
    async fn start(count: usize) -> Self {
        let (dir, shipped) =
            (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/nats"));
        for name in ["server.conf", "cluster.conf", "users.conf"] {
            let text = std::fs::read_to_string(shipped.join(name)).unwrap().replace("# ca_file", "ca_file");
            write(
                &dir.path().join(name),
                &text.replace("\nping_interval", "\nmax_payload: 16KB\nping_interval"),
            );
        }
        issue(dir.path(), "ca", &["server", "client"]);
        issue(dir.path(), "route-ca", &["route"]);
        let [ports, routes] = [(); 2].map(|()| (0..count).map(|_| steady_port()).collect::<Vec<_>>());
        let start = |n: usize| {
            // Each keeps its store in its own folder.
            let own = dir.path().join(n.to_string());
            std::fs::create_dir(&own).unwrap();
            std::os::unix::fs::symlink(dir.path().join("tls"), own.join("tls")).unwrap();
            let mut server = command("setpriv");
            server
                .args(["--pdeathsig", "KILL"])
                .arg(which::which("nats-server").unwrap_or("/usr/sbin/nats-server".into()));
            server.arg("-c").arg(dir.path().join(if count > 1 { "cluster.conf" } else { "server.conf" }));
            server.args(["--addr", "127.0.0.1", "--port", &ports[n].to_string()]).current_dir(&own);
            for user in ROLES.iter().chain(&["node", "runner-ana"]) {
                server
                    .env(format!("NATS_{}_PASSWORD", user.to_uppercase().replace('-', "_")), password(user));
            }
            let others: Vec<_> = routes.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect();
            server.env("NATS_NAME", format!("nats-{n}")).env("NATS_ROUTES", format!("{others:?}"));
            server.env("NATS_ROUTE_LISTEN", format!("\"127.0.0.1:{}\"", routes[n]));
            Process(server.stderr(File::create(own.join("log")).unwrap()).spawn().unwrap())
        };
        let deployed = Self { _servers: (0..count).map(start).collect(), ports, dir };
        eventually("NATS to be ready", async || {
            let log = deployed.log();
            assert!(!log.contains("nats-server: "), "{log}");
            let leads = count == 1 || log.contains("JetStream cluster new metadata leader");
            (log.matches("Server is ready").count() == count && leads).then_some(())
        })
        .await;
        deployed
    }

    fn log(&self) -> String {
        (0..self.ports.len())
            .map(|n| std::fs::read_to_string(self.dir.path().join(format!("{n}/log"))).unwrap())
            .collect()
    }

    fn url(&self) -> String {
        self.ports.iter().map(|port| format!("tls://127.0.0.1:{port}")).collect::<Vec<_>>().join(", ")
    }

    fn table(&self, user: &str) -> String {
        let tls = self.dir.path().join("tls");
        let tls = tls.display();
        format!(
            "ca_file = '{tls}/ca.pem'\ncert_file = '{tls}/client.pem'\nkey_file = '{tls}/client.key'
             user = '{user}'\npassword_env = 'NATS_PASSWORD'"
        )
    }

    fn admit(&self, mut node: Tomte, user: &str) -> Tomte {
        node.set(&format!("nats_url = '{}'\n[nats]\n{}", self.url(), self.table(user)));
        node.env("NATS_PASSWORD", &password(user));
        node
    }

    fn runner(&self) -> Tomte {
        self.admit(remote("ana", ""), "runner-ana")
    }

    async fn connect(&self, user: &str, reach: Reach) -> Bus {
        let login = Login::User(user.to_owned(), Secret::new(&password(user)));
        Bus::dial(&self.url(), &toml::from_str(&self.table(user)).unwrap(), login, reach).await.unwrap()
    }

    async fn refuses<T>(&self, what: &str, subject: &str, attempt: impl Future<Output = T>) {
        let is_it = |line: &str| {
            line.contains(&format!("{what} Violation")) && line.contains(&format!("Subject \"{subject}"))
        };
        let attempt = async {
            let _kept = attempt.await;
            std::future::pending().await
        };
        tokio::select! {
            () = eventually(subject, async || self.log().lines().any(is_it).then_some(())) => {}
            () = attempt => {}
        }
    }
}

fn issue(dir: &Path, authority: &str, holders: &[&str]) {
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, authority);
    let issuer = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
    write(&dir.join(format!("tls/{authority}.pem")), &issuer.pem());
    for holder in holders {
        let (key, params) =
            (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::new(["127.0.0.1".to_owned()]));
        write(
            &dir.join(format!("tls/{holder}.pem")),
            &params.unwrap().signed_by(&key, &issuer).unwrap().pem(),
        );
        write(&dir.join(format!("tls/{holder}.key")), &key.serialize_pem());
    }
}

#[tokio::test]
async fn the_main_job_runs_over_tls_with_each_role_under_its_own_permissions() {
    let ((model, repo, mut template), nats) = (setting().await, Deployed::start(1).await);
    repo.commit(&[("noise", &protocol::random_hex(2 << 20))]);
    let long = call("write", json!({"path": "/tmp/long", "content": "line\n".repeat(8000)}));
    model.then(Role::Filter, [crate::support::model::matches(1, "mean")]);
    // The command outlasts a ping.
    model.then(Role::Worker, [long, bash("sleep 2; wc -c < /tmp/long; wc -c < noise")]).will_fix();
    template.database(Some(postgres::database().await)).tie_to("ana").env("TOMTE_LOG", "debug");
    let (mut nodes, mut runner) =
        (ROLES.map(|role| nats.admit(template.copy_as(&[role]), role)), nats.runner());
    tokio::join!(futures::future::join_all(nodes.iter_mut().map(|node| node.start())), runner.dial_out());
    let dashboard = &nodes[4];

    dashboard.overhear("the mean is off").await;

    assert_eq!(model.asked(Role::Worker, 3).await, "40000\n4194304\n[exit 0]");
    assert_eq!(
        dashboard.said("general", 1).await,
        ["The change is on branch `tomte/ID`: Keep the fraction of a mean"]
    );
    assert_eq!(repo.tomtes_branches().len(), 1);
    assert!(!nats.log().contains("Violation"), "{}", nats.log());
    assert!(ROLES.iter().zip(&nodes).all(|(role, node)| !node.log().contains(&password(role))));
    assert_eq!(runner.env, [("NATS_PASSWORD".to_owned(), password("runner-ana"))]);
}

#[tokio::test]
async fn the_main_job_runs_on_the_cluster_of_three() {
    let ((model, repo, tomte), nats) = (setting().await, Deployed::start(3).await);
    model.will_fix();
    let (mut tomte, mut runner) = (nats.admit(tomte, "node"), nats.runner());
    tokio::join!(tomte.tie_to("ana").start(), runner.dial_out());
    tomte.assign("fix the mean").await;
    tomte.settle().await;
    assert_eq!(repo.tomtes_branches().len(), 1);
    assert!(!nats.log().contains("Violation"), "{}", nats.log());
}

#[tokio::test]
async fn a_runners_credential_is_good_only_for_its_own_subjects_and_repositories() {
    let ((_model, repo, tomte), nats) = (setting().await, Deployed::start(1).await);
    let mut tomte = nats.admit(tomte, "node");
    tomte.tie_to("bob").start().await;
    let as_team = nats.connect("runner-ana", Reach::Team).await;
    let as_ana = as_team.with_reach(Reach::Remote).with_runner("ana");
    let (as_bob, name, commit) =
        (as_ana.with_runner("bob"), "acme/calc".to_owned(), repo.git(&["rev-parse", "HEAD"]));
    let bundle = Bundle { repo: name.clone(), commit: commit.clone(), have: None, supplement: None };

    nats.refuses("Subscription", "tomte.heartbeat", as_team.heartbeats()).await;
    nats.refuses("Subscription", "tomte.to.bob.Ping", as_bob.serve((), |(), Ping| async { Ok(()) })).await;
    nats.refuses("Subscription", "tomte.to.bob.inbox", as_bob.call(&bundle)).await;
    nats.refuses("Subscription", "_INBOX", as_team.call(&Fetch { repo: name.clone() })).await;
    nats.refuses("Publish", "tomte.from.bob.Bundle", as_bob.call(&bundle)).await;
    nats.refuses("Publish", "tomte.to.bob.Ping", as_bob.call(&Ping)).await;
    nats.refuses("Publish", "tomte.sources.Bundle", as_team.call(&bundle)).await;
    nats.refuses("Publish", "$JS.API", as_team.consumer(protocol::Queue::Run)).await;

    let not_given = Failure::refused("acme/calc is not given to the runner ana");
    assert_eq!(as_ana.call(&bundle).await.unwrap_err(), not_given);
    let supplement = Supplement { repo: name, commit, submodules_from: Vec::new(), leave_out: Vec::new() };
    assert_eq!(as_ana.call(&supplement).await.unwrap_err(), not_given);

    let mut runner = nats.runner();
    let refusal = runner.env("NATS_PASSWORD", "not-the-password").refusal_to_run().await;
    assert!(
        refusal.contains("authorization violation") && !refusal.contains("not-the-password"),
        "{refusal}"
    );
    let mut runner = nats.runner();
    runner.config["nats"]["ca_file"] = nats.dir.path().join("tls/route-ca.pem").to_str().unwrap().into();
    assert!(runner.refusal_to_run().await.contains("certificate"));
}

#[tokio::test]
async fn a_runner_is_answered_only_in_its_own_inbox() {
    let ((_model, _repo, mut tomte), nats) = (setting().await, Nats::start(1).await);
    tomte.set(&format!("nats_url = '{}'", nats.url())).env("TOMTE_LOG", "debug").start().await;
    let mut stream = tokio::net::TcpStream::connect(("127.0.0.1", nats.servers[0].port)).await.unwrap();
    let ask = |inbox: &str| {
        format!("SUB {inbox} {}\r\nPUB tomte.from.ana.IsNameInUse {inbox} 4\r\nnull\r\n", inbox.len())
    };
    let (others, own) = ("tomte.to.bob.Close", "tomte.to.ana.inbox.1");

    stream.write_all(format!("CONNECT {{\"headers\":true}}\r\n{}", ask(others)).as_bytes()).await.unwrap();
    eventually("the refusal", async || tomte.log().contains("is not the sender's own inbox").then_some(()))
        .await;
    stream.write_all(ask(own).as_bytes()).await.unwrap();

    let mut lines = BufReader::new(stream).lines();
    let first = eventually("a message", async || {
        lines.next_line().await.unwrap().filter(|line| line.contains("MSG "))
    })
    .await;
    assert!(first.contains(own), "{first}");
}

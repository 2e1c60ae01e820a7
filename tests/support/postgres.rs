//! One real PostgreSQL for the test process, with a new database for each test.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::NamedTempFile;

use super::disk::Disk;
use super::{Process, command, eventually, free_port, stdout, steady_port, unprivileged};

static PORT: LazyLock<u16> = LazyLock::new(|| {
    let port = free_port();
    std::thread::spawn(move || {
        let bin = programs();
        let dir = tempfile::Builder::new().prefix("tomte-postgres-").tempdir().unwrap().keep();
        stdout(
            unprivileged(bin.join("initdb"), &dir)
                .args(["-D", "data", "-U", "tomte", "-A", "trust", "-E", "UTF8", "--no-sync"])
                .output()
                .unwrap(),
        );
        // The shell outlives the test process just long enough to end the server and delete its files.
        let script = r#"trap 'kill -QUIT $!; wait; rm -rf "$PWD"' QUIT; "$0" -D data -F -k "" -h 127.0.0.1 -N 300 -p "$1" & wait"#;
        let mut server = unprivileged("sh", &dir);
        server
            .args(["-c", script])
            .arg(bin.join("postgres"))
            .arg(port.to_string())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap();
    });
    port
});

pub async fn database() -> String {
    let (server, name) =
        (format!("postgres://tomte@127.0.0.1:{}", *PORT), format!("t{}", protocol::random_hex(8)));
    let mut admin =
        eventually("PostgreSQL", async || PgConnection::connect(&format!("{server}/postgres")).await.ok())
            .await;
    admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
    format!("{server}/{name}")
}

fn programs() -> PathBuf {
    let versions =
        std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is installed; `make test` does that");
    versions
        .map(|version| version.unwrap().path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
        .unwrap()
}

/// A server for one test alone, which it may stop, or whose disk it may fill.
pub struct Server {
    pub port: u16,
    process: Process,
    log: NamedTempFile,
}

/// That of a [`Server`]'s database, by its port or a link's.
pub fn url(port: u16) -> String {
    format!("postgres://tomte@127.0.0.1:{port}/postgres?sslmode=disable")
}

impl Server {
    pub async fn on(disk: &Disk) -> Self {
        let mut initdb = command(programs().join("initdb"));
        initdb.args([
            "-D",
            "data",
            "-U",
            "tomte",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            "--wal-segsize=1",
        ]);
        stdout(disk.enter(&initdb, "KILL").output().unwrap());
        let (port, log) = (steady_port(), tempfile::Builder::new().append(true).tempfile().unwrap());
        let server = Self { port, process: spawn(disk, port, &log), log };
        eventually("PostgreSQL", async || PgConnection::connect(&url(port)).await.ok()).await;
        server
    }

    /// Starts it again, and does not wait until it listens.
    pub fn launch(&mut self, disk: &Disk) {
        self.process = spawn(disk, self.port, &self.log);
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.0.try_wait().unwrap().is_some()
    }

    /// SIGINT is an orderly end. After SIGQUIT, the next start recovers as from a crash.
    pub async fn stop(&mut self, signal: Signal) {
        self.send(signal);
        eventually("PostgreSQL to end", async || self.has_ended().then_some(())).await;
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    fn send(&mut self, signal: Signal) {
        if !self.has_ended() {
            kill_process(Pid::from_child(&self.process.0), signal).unwrap();
        }
    }
}

impl Drop for Server {
    /// Killed outright, it would leave its shared memory behind.
    fn drop(&mut self) {
        self.send(Signal::QUIT);
        self.process.0.wait().ok();
    }
}

fn spawn(disk: &Disk, port: u16, log: &NamedTempFile) -> Process {
    let mut postgres = command(programs().join("postgres"));
    postgres.args(["-D", "data", "-k", "", "-h", "127.0.0.1", "-p", &port.to_string()]);
    // It needs new room for its journal all the time, so a full disk soon tells.
    postgres.args(["-c", "wal_recycle=off", "-c", "max_wal_size=16MB"]);
    Process(disk.enter(&postgres, "QUIT").stderr(log.as_file().try_clone().unwrap()).spawn().unwrap())
}

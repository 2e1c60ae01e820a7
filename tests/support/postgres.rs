//! One real PostgreSQL for the test process, with a new database for each test.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::LazyLock;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use super::{eventually, free_port, stdout, unprivileged};

static PORT: LazyLock<u16> = LazyLock::new(|| {
    let port = free_port();
    std::thread::spawn(move || {
        let versions =
            std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is installed; `make test` does that");
        let bin: PathBuf = versions
            .map(|version| version.unwrap().path().join("bin"))
            .filter(|bin| bin.join("initdb").exists())
            .max()
            .unwrap();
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

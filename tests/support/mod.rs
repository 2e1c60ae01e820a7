mod clock;
pub mod cluster;
pub mod disk;
pub mod feishu;
pub mod github;
pub mod link;
pub mod mail;
pub mod model;
pub mod nats;
pub mod postgres;
pub mod repo;
pub mod tomte;
pub mod weather;

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

/// Defines a test once, and runs it on each database.
#[macro_export]
macro_rules! on_both_databases {
    ($(async fn $name:ident($database:ident) $body:block)+) => {$(
        mod $name {
            use super::*;
            async fn test($database: Option<String>) $body

            #[tokio::test]
            async fn sqlite() {
                test(None).await
            }

            #[tokio::test]
            async fn postgres() {
                test(Some($crate::support::postgres::database().await)).await
            }
        }
    )+};
}

/// Waits for a visible result.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
}

/// A command with a cleared environment: only the system's tools and the Rust toolchain.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let tools =
        ["cargo", "node"].map(|tool| which::which(tool).unwrap().parent().unwrap().display().to_string());
    let mut command = Command::new(program);
    command.env_clear().env("PATH", format!("/usr/bin:/bin:{}", tools.join(":")));
    command.envs(std::env::var_os("RUSTUP_HOME").map(|home| ("RUSTUP_HOME", home)));
    command
}

/// A server that refuses to run as root, and must not outlive the thread that starts it.
pub fn unprivileged(program: impl AsRef<std::ffi::OsStr>, dir: &Path) -> Command {
    let mut command = command("setpriv");
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(dir, Some(65534), Some(65534)).unwrap();
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    command.args(["--pdeathsig", "QUIT"]).arg(program).current_dir(dir).env("HOME", dir);
    command
}

pub fn stdout(output: Output) -> String {
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{}\n{stdout}\n{stderr}", output.status);
    stdout.trim_end().to_owned()
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A free port below those that the kernel hands out, so that it stays free while its server is down.
pub fn steady_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let start = std::process::id().wrapping_mul(211) % 12_000;
    let next = || 20_000 + ((start + NEXT.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16;
    std::iter::repeat_with(next)
        .find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub fn http() -> reqwest::Client {
    #[allow(deprecated, reason = "as in the binary")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Serves on loopback until the test ends, and returns the address.
pub async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async {
        axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await
    });
    url
}

pub fn column(rows: &[Value], field: &str) -> Vec<String> {
    rows.iter().map(|row| row[field].as_str().unwrap_or("null").to_owned()).collect()
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// Puts TLS in front of a plain server, and returns its address and the certificate to trust.
pub async fn behind_tls(plain: &str) -> (String, String) {
    http();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let builder = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::CryptoProvider::get_default().unwrap().clone(),
    );
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into());
    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, plain) = (
        format!("https://{}", listener.local_addr().unwrap()),
        plain.trim_start_matches("http://").to_owned(),
    );
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (handshake, plain) = (acceptor.accept(stream), plain.clone());
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(
                    &mut handshake.await?,
                    &mut tokio::net::TcpStream::connect(plain).await?,
                )
                .await
            });
        }
    });
    (url, identity.cert.pem())
}

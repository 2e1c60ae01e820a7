//! The private `nats-server` of a Tomte on one machine.

use std::collections::VecDeque;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use protocol::Secret;
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

/// Restarted if it dies; ended when this is dropped or the process dies.
pub struct Server {
    pub url: String,
    pub token: Secret,
    supervisor: JoinHandle<()>,
}

impl Server {
    /// Listens on a random loopback port, with a random credential.
    pub async fn start(dir: &Path) -> Result<Self> {
        let program = which::which("nats-server")
            .or_else(|_| {
                which::which_in("nats-server", Some("/usr/sbin:/usr/local/sbin:/usr/local/bin"), "/")
            })
            .ok()
            .context("nats-server is not installed; on Debian or Ubuntu: sudo apt-get install nats-server")?;
        let token = Secret::new(&protocol::random_hex(32));
        let config = write_config(dir, &token)?;
        let (child, port) = launch(&program, &config, "-1").await?;
        let url = format!("nats://127.0.0.1:{port}");
        Ok(Self { url, token, supervisor: tokio::spawn(supervise(child, program, config, port)) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.supervisor.abort();
    }
}

/// The credential goes in a file, because any user can read a command line.
fn write_config(dir: &Path, token: &Secret) -> Result<PathBuf> {
    std::fs::create_dir_all(dir)?;
    let path = dir.join("nats.conf");
    let mut file =
        std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
    let config = format!(
        "host: 127.0.0.1\nauthorization {{ token: \"{}\" }}\njetstream {{ store_dir: \".\", max_memory_store: 256MB }}\n",
        token.expose()
    );
    std::io::Write::write_all(&mut file, config.as_bytes())?;
    Ok(path)
}

async fn supervise(mut child: Child, program: PathBuf, config: PathBuf, port: String) {
    loop {
        let status = child.wait().await;
        tracing::warn!(?status, "nats-server ended; starting it again");
        tokio::time::sleep(Duration::from_millis(200)).await;
        match launch(&program, &config, &port).await {
            Ok((restarted, _)) => child = restarted,
            Err(error) => {
                tracing::error!("{error:#}");
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        }
    }
}

/// Returns once the server is ready, with the port that it took.
async fn launch(program: &Path, config: &Path, port: &str) -> Result<(Child, String)> {
    let mut command = Command::new(program);
    command.arg("--config").arg(config).args(["--port", port]).env_clear();
    command.current_dir(config.parent().context("the configuration has no folder")?);
    // Its own group keeps Ctrl-C from ending it before Tomte has finished with it.
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    die_with_parent(&mut command);
    let mut child = command.spawn().context("cannot start nats-server")?;
    let mut log = BufReader::new(child.stderr.take().context("nats-server has no log")?).lines();
    let (mut port, mut recent) = (None, VecDeque::new());
    while let Some(line) = tokio::time::timeout(Duration::from_secs(20), log.next_line())
        .await
        .context("nats-server hangs")??
    {
        if let Some((_, address)) = line.split_once("Listening for client connections on ") {
            port = address.rsplit(':').next().map(str::to_owned);
        }
        if line.contains("Server is ready")
            && let Some(port) = port
        {
            tokio::spawn(async move {
                while let Ok(Some(line)) = log.next_line().await {
                    tracing::debug!("nats-server: {line}");
                }
            });
            return Ok((child, port));
        }
        recent.push_front(line);
        recent.truncate(2);
    }
    bail!("nats-server did not start: {recent:?}")
}

#[allow(unsafe_code, reason = "only the child can ask the kernel for this, between fork and exec")]
fn die_with_parent(command: &mut Command) {
    let parent = getpid();
    let arm = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(parent) { Ok(()) } else { Err(std::io::ErrorKind::BrokenPipe.into()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(arm) };
}

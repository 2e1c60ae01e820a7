//! An HTTP proxy that reaches only the listed hosts. One connection goes to one server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::net::{TcpStream, UnixListener};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Hosts, Target, is_public};

const MOST_CONNECTIONS: usize = 128;
const LONGEST_HEAD: u64 = 16 << 10;
const TO_OPEN: Duration = Duration::from_secs(30);
const FOR_EACH_ADDRESS: Duration = Duration::from_secs(10);
/// A server that never closes its side must not hold a connection for ever.
const AFTER_THE_CLIENT: Duration = Duration::from_secs(10);
const NOT_PASSED_ON: [&str; 5] =
    ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];

/// A status, and why.
struct Refusal(u16, String);

struct Request {
    target: Target,
    /// What to send to the server first. `None` for a tunnel.
    head: Option<String>,
}

/// Answers until it is dropped.
pub async fn serve(listener: UnixListener, hosts: Hosts) {
    let (rules, mut open) = (Arc::new((hosts, Matcher::from_env())), JoinSet::new());
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while open.try_join_next().is_some() {}
        if open.len() >= MOST_CONNECTIONS {
            Refusal(503, format!("{MOST_CONNECTIONS} connections are open already"))
                .send(&mut client)
                .await
                .ok();
            continue;
        }
        let rules = rules.clone();
        open.spawn(async move { answer(client, &rules.0, &rules.1).await });
    }
}

async fn answer(
    client: impl AsyncRead + AsyncWrite + Unpin,
    hosts: &Hosts,
    upstream: &Matcher,
) -> Result<()> {
    let mut client = BufReader::new(client);
    let open = async {
        let request = async { parse(&head(&mut client).await?) }.await;
        let request = request.map_err(|why| Refusal(400, why.to_string()))?;
        Ok((reach(&request.target, hosts, upstream).await?, request.head))
    };
    let opened =
        timeout(TO_OPEN, open).await.unwrap_or_else(|_| Err(Refusal(504, "it took too long".into())));
    let (mut server, head) = match opened {
        Ok(opened) => opened,
        Err(refusal) => return refusal.send(&mut client).await,
    };
    match head {
        Some(head) => server.write_all(head.as_bytes()).await?,
        None => client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?,
    }
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), tokio::io::split(server));
    let out = async {
        tokio::io::copy(&mut from_client, &mut to_server).await.ok();
        to_server.shutdown().await.ok();
        tokio::time::sleep(AFTER_THE_CLIENT).await;
    };
    tokio::select! { () = out => {}, _ = tokio::io::copy(&mut from_server, &mut to_client) => {} }
    Ok(())
}

/// Connects to the very address that it checked, so that a second look-up cannot give another.
async fn reach(target: &Target, hosts: &Hosts, upstream: &Matcher) -> Result<BufReader<TcpStream>, Refusal> {
    let unreachable = |why: anyhow::Error| Refusal(502, format!("cannot reach {target}: {why:#}"));
    hosts.check_name(target).map_err(|why| Refusal(403, why))?;
    let found = tokio::net::lookup_host(target.to_string()).await.map(Vec::from_iter).unwrap_or_default();
    let check = |address: &SocketAddr| hosts.check_address(target, address.ip());
    let allowed: Vec<_> = found.iter().copied().filter(|address| check(address).is_ok()).collect();
    if let (None, Some(first)) = (allowed.first(), found.first()) {
        check(first).map_err(|why| Refusal(403, why))?;
    }
    // Behind a proxy, a machine often cannot look names up at all.
    let scheme = if target.port == 80 { "http" } else { "https" };
    let proxy = format!("{scheme}://{target}").parse().ok().and_then(|uri| upstream.intercept(&uri));
    match proxy.filter(|_| found.iter().all(|address| is_public(address.ip()))) {
        Some(proxy) => {
            through(&proxy, target).await.context("through the machine's proxy").map_err(unreachable)
        }
        None => directly(&allowed).await.map(BufReader::new).map_err(unreachable),
    }
}

async fn directly(addresses: &[SocketAddr]) -> Result<TcpStream> {
    let mut last = Err(anyhow::anyhow!("its name has no address"));
    for address in addresses {
        last = async { Ok(timeout(FOR_EACH_ADDRESS, TcpStream::connect(address)).await??) }.await;
        if last.is_ok() {
            break;
        }
    }
    last
}

/// Always a tunnel: after a plain request, the client could send that proxy others.
async fn through(proxy: &Intercept, target: &Target) -> Result<BufReader<TcpStream>> {
    let uri = proxy.uri();
    ensure!(uri.scheme_str() == Some("http"), "only an http:// proxy is supported");
    let address = format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
    let mut stream = BufReader::new(TcpStream::connect(address).await?);
    let credentials = proxy.basic_auth().and_then(|value| value.to_str().ok());
    let credentials =
        credentials.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default();
    stream
        .write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{credentials}\r\n").as_bytes())
        .await?;
    let head = head(&mut stream).await?;
    let status = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    ensure!(status.starts_with('2'), "it answered {status:.3}");
    Ok(stream)
}

/// The lines before the first empty one.
async fn head(stream: impl AsyncBufRead + Unpin) -> Result<Vec<String>> {
    let (mut lines, mut head) = (stream.take(LONGEST_HEAD).lines(), Vec::new());
    loop {
        match lines.next_line().await? {
            Some(line) if line.is_empty() => return Ok(head),
            Some(line) => head.push(line),
            None => bail!("the headers do not end within {} KiB", LONGEST_HEAD >> 10),
        }
    }
}

fn parse(head: &[String]) -> Result<Request> {
    let (first, headers) = head.split_first().context("there is no request")?;
    let [method, address, version] = first.split(' ').collect::<Vec<_>>()[..] else {
        bail!("this is not HTTP")
    };
    let target = |authority, port| Target::parse(authority, port).context("that is not a host and a port");
    if method == "CONNECT" {
        return Ok(Request { target: target(address, 443)?, head: None });
    }
    let rest = address.strip_prefix("http://").context("it takes CONNECT, or a whole http:// address")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (target, slash) = (target(authority, 80)?, if path.starts_with('/') { "" } else { "/" });
    let host = if target.port == 80 { target.host.to_string() } else { target.to_string() };
    let is_passed_on = |line: &&String| {
        !NOT_PASSED_ON.contains(&line.split(':').next().unwrap_or_default().trim().to_lowercase().as_str())
    };
    let headers: String = headers.iter().filter(is_passed_on).map(|line| format!("{line}\r\n")).collect();
    let head =
        format!("{method} {slash}{path} {version}\r\nHost: {host}\r\nConnection: close\r\n{headers}\r\n");
    Ok(Request { target, head: Some(head) })
}

impl Refusal {
    /// The reason is in the status line too, which is all that most clients show of a refused tunnel.
    async fn send(self, client: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        let why = format!("Tomte's proxy: {}", self.1.replace(char::is_control, " "));
        let (status, length) = (self.0, why.len() + 1);
        let reply = format!(
            "HTTP/1.1 {status} {why}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{why}\n"
        );
        Ok(client.write_all(reply.as_bytes()).await?)
    }
}

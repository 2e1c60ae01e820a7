//! A connection to a mail server, through the environment's proxy and with its certificate authorities.

use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use anyhow::{Context, Result, bail, ensure};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use lettre::transport::smtp::client::AsyncTokioStream;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_socks::tcp::Socks5Stream;

use super::server::{Server, Tls};

#[derive(Debug)]
pub struct Stream(Box<dyn Duplex>);

trait Duplex: AsyncRead + AsyncWrite + Debug + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Debug + Send + Sync + Unpin> Duplex for T {}

impl Stream {
    /// STARTTLS is left to the protocol.
    pub async fn open(server: &Server) -> Result<Self> {
        let tcp = dial(server).await.with_context(|| format!("cannot reach {}:{}", server.host, server.port));
        let stream = Self(Box::new(tcp?));
        if server.tls == Tls::Implicit { stream.encrypt(server).await } else { Ok(stream) }
    }

    pub async fn encrypt(self, server: &Server) -> Result<Self> {
        let connector = TlsConnector::from(Arc::new(ClientConfig::with_platform_verifier()?));
        let stream = connector.connect(ServerName::try_from(server.host.clone())?, self).await;
        Ok(Self(Box::new(stream.with_context(|| format!("TLS with {} failed", server.host))?)))
    }
}

async fn dial(Server { host, port, tls, .. }: &Server) -> Result<TcpStream> {
    let target = (host.as_str(), *port);
    let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let proxy = Matcher::from_env().intercept(&format!("https://{authority}").parse()?);
    // What is not encrypted never leaves the machine.
    let Some(proxy) = proxy.filter(|_| *tls != Tls::None) else {
        return Ok(TcpStream::connect(target).await?);
    };
    let uri = proxy.uri();
    let at = |port| (uri.host().unwrap_or_default().trim_matches(['[', ']']), uri.port_u16().unwrap_or(port));
    let stream = async {
        Ok(match (uri.scheme_str().unwrap_or_default(), proxy.raw_auth()) {
            ("http", _) => tunnel(TcpStream::connect(at(80)).await?, &proxy, &authority).await?,
            ("socks5" | "socks5h", None) => Socks5Stream::connect(at(1080), target).await?.into_inner(),
            ("socks5" | "socks5h", Some((user, password))) => {
                Socks5Stream::connect_with_password(at(1080), target, user, password).await?.into_inner()
            }
            _ => bail!("mail needs an http or socks5 proxy"),
        })
    };
    stream.await.context("through the proxy")
}

/// Reads byte by byte: a mail server speaks first, and a buffer would swallow its greeting.
async fn tunnel(mut stream: TcpStream, proxy: &Intercept, authority: &str) -> Result<TcpStream> {
    let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n");
    if let Some(credentials) = proxy.basic_auth() {
        request += &format!("Proxy-Authorization: {}\r\n", credentials.to_str()?);
    }
    stream.write_all((request + "\r\n").as_bytes()).await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        ensure!(head.len() < 16 << 10, "its answer is too long");
        head.push(stream.read_u8().await?);
    }
    let head = String::from_utf8_lossy(&head);
    let status = head.split_whitespace().nth(1).unwrap_or_default();
    ensure!(status.starts_with('2'), "it answered {status:.3}");
    Ok(stream)
}

impl AsyncTokioStream for Stream {
    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Err(io::Error::other("the server may be behind a proxy"))
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut task::Context, to: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, to)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut task::Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut task::Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut task::Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

//! Stands between Tomte and PostgreSQL, counts commits, and cuts Tomte off at one of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

/// Commits count from one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    /// The database never gets it.
    Before(usize),
    /// Tomte has just been told that it succeeded.
    After(usize),
}

#[derive(Default)]
pub struct Proxy {
    pub commits: AtomicUsize,
    pub reached: Notify,
    point: Option<Point>,
    counting: AtomicBool,
    /// Odd from the cut until the restart. A connection passes nothing outside the era in which it began.
    era: AtomicUsize,
}

impl Proxy {
    /// Returns the database's URL through it, too.
    pub async fn start(database: &str, point: Option<Point>) -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = reqwest::Url::parse(&format!("{database}?sslmode=disable")).unwrap();
        let (port, proxy) = (url.port().unwrap(), Arc::new(Self { point, ..Self::default() }));
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let shared = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().carry(client, port, shared.era.load(SeqCst)));
            }
        });
        (proxy, url.into())
    }

    pub fn begin_counting(&self) {
        self.counting.store(true, SeqCst);
    }

    pub fn is_cut(&self) -> bool {
        self.era.load(SeqCst) == 1
    }

    pub fn mend(&self) {
        self.era.store(2, SeqCst);
    }

    fn cut(&self) {
        self.era.store(1, SeqCst);
        self.reached.notify_one();
    }

    async fn carry(self: Arc<Self>, mut client: TcpStream, port: u16, era: usize) -> std::io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((from_client, mut to_client), (from_server, mut to_server)) = (client.split(), server.split());
        let (mut from_client, mut from_server) = (BufReader::new(from_client), BufReader::new(from_server));
        let (passes, cut_at_answer) = (|| era != 1 && self.era.load(SeqCst) == era, AtomicBool::new(false));
        let up = async {
            to_server.write_all(&message(&mut from_client, 0).await?).await?;
            loop {
                let message = message(&mut from_client, 1).await?;
                if passes()
                    && self.counting.load(SeqCst)
                    && message[0] == b'Q'
                    && &message[5..] == b"COMMIT\0"
                {
                    let nth = self.commits.fetch_add(1, SeqCst) + 1;
                    cut_at_answer.store(self.point == Some(Point::After(nth)), SeqCst);
                    if self.point == Some(Point::Before(nth)) {
                        self.cut();
                    }
                }
                if passes() {
                    to_server.write_all(&message).await?;
                }
            }
        };
        let down = async {
            let mut committed = false;
            loop {
                let message = message(&mut from_server, 1).await?;
                to_client.write_all(&message).await?;
                if committed && message[0] == b'Z' && cut_at_answer.swap(false, SeqCst) {
                    self.cut();
                }
                committed = message[0] == b'C' && &message[5..] == b"COMMIT\0";
            }
        };
        tokio::select! { ended = up => ended, ended = down => ended }
    }
}

/// A message is a tag, which the first one lacks, and a length that counts itself.
async fn message(stream: &mut (impl AsyncRead + Unpin), tag: usize) -> std::io::Result<Vec<u8>> {
    let mut message = vec![0; tag + 4];
    stream.read_exact(&mut message).await?;
    message.resize(tag + u32::from_be_bytes(message[tag..].try_into().unwrap()) as usize, 0);
    stream.read_exact(&mut message[tag + 4..]).await?;
    Ok(message)
}

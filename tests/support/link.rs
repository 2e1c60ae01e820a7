//! A stretch of network that a test can cut: a TCP proxy on loopback.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// Connections are reset, old and new.
    Reset,
    /// Nothing passes, not even a close, and neither end is told. What was sent arrives once it is mended.
    Silent,
}

#[derive(Clone)]
pub struct Link {
    pub port: u16,
    /// Cuts may overlap, and each is mended by itself.
    cuts: Arc<watch::Sender<Vec<Cut>>>,
}

type Cuts = watch::Receiver<Vec<Cut>>;

impl Link {
    /// Leads to a port on loopback.
    pub async fn to(upstream: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, (sender, cuts)) = (listener.local_addr().unwrap().port(), watch::channel(Vec::new()));
        let link = Self { port, cuts: Arc::new(sender) };
        let alive = link.clone();
        tokio::spawn(async move {
            let _alive = alive;
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(carry(near, upstream, cuts.clone()));
            }
        });
        link
    }

    pub fn cut(&self, cut: Cut) {
        self.cuts.send_modify(|cuts| cuts.push(cut));
    }

    pub fn mend(&self, cut: Cut) {
        self.cuts.send_modify(|cuts| {
            cuts.remove(cuts.iter().position(|&other| other == cut).unwrap());
        });
    }
}

async fn carry(mut near: TcpStream, upstream: u16, cuts: Cuts) {
    let mut resets = cuts.clone();
    let both_ways = async {
        whole(&cuts).await;
        let mut far = TcpStream::connect(("127.0.0.1", upstream)).await?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
        tokio::try_join!(pass(from_near, to_far, &cuts), pass(from_far, to_near, &cuts))
    };
    tokio::select! {
        biased;
        _ = resets.wait_for(|cuts| cuts.contains(&Cut::Reset)) => {}
        _ = both_ways => {}
    }
}

async fn pass(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, cuts: &Cuts) -> std::io::Result<()> {
    let mut buffer = vec![0; 32 * 1024];
    loop {
        let read = from.read(&mut buffer).await;
        whole(cuts).await;
        match read? {
            0 => return to.shutdown().await,
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}

async fn whole(cuts: &Cuts) {
    if !cuts.borrow().is_empty() {
        cuts.clone().wait_for(Vec::is_empty).await.ok();
    }
}

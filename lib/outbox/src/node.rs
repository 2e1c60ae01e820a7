//! This process, alone or among others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bus::Bus;
use futures::StreamExt;
use store::Store;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const PROBE_EVERY: Duration = Duration::from_secs(1);
/// So that a burst of commits does not become a burst of messages.
const BETWEEN_WAKES: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Node {
    pub store: Store,
    pub bus: Bus,
    /// From then on no work is taken, and what is in hand is finished.
    pub draining: CancellationToken,
    /// The time for that is up.
    pub leaving: CancellationToken,
    /// Absent if it is alone. Then it holds every lease without asking.
    pub(crate) id: Option<Arc<str>>,
    /// When the bus last showed that it has a majority of its servers.
    reached: watch::Sender<Instant>,
}

impl Node {
    /// With an `id`, it is one of a cluster.
    pub fn new(store: Store, bus: Bus, id: Option<&str>) -> Self {
        let (draining, leaving) = Default::default();
        Self {
            store,
            bus,
            draining,
            leaving,
            id: id.map(Arc::from),
            reached: watch::Sender::new(Instant::now()),
        }
    }

    pub fn is_alone(&self) -> bool {
        self.id.is_none()
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// For work that has nothing to finish.
    pub async fn until_draining(&self, work: impl Future<Output = ()>) {
        self.draining.run_until_cancelled(work).await;
    }

    /// Whether there is evidence, at most this old, that it hears the other nodes.
    pub fn has_heard_within(&self, time: Duration) -> bool {
        self.is_alone() || self.reached.borrow().elapsed() < time
    }

    /// Subscribes now. The future tells the other nodes of this one's commits, and hears of theirs.
    pub async fn join(self) -> Result<impl Future<Output = ()>> {
        let id = self.id.clone().unwrap_or_default();
        let wakes = self.bus.wakes(&id).await?;
        Ok(async move {
            let hear = wakes.for_each(|()| {
                self.store.wake();
                std::future::ready(())
            });
            tokio::join!(hear, self.keep_waking(&id), self.keep_probing());
        })
    }

    async fn keep_waking(&self, id: &str) {
        loop {
            self.store.committed().await;
            // Whoever misses it looks again soon.
            self.bus.wake(id).await.ok();
            tokio::time::sleep(BETWEEN_WAKES).await;
        }
    }

    async fn keep_probing(&self) {
        loop {
            if tokio::time::timeout(PROBE_EVERY * 2, self.bus.has_majority()).await == Ok(true) {
                self.reached.send_replace(Instant::now());
            }
            tokio::time::sleep(PROBE_EVERY).await;
        }
    }
}

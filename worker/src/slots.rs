//! Who works next: requests go before unprompted work.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use outbox::Lanes;
use protocol::Queue;
use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Slots {
    all: usize,
    free: Semaphore,
    requests_waiting: AtomicUsize,
}

impl Slots {
    pub fn new(all: usize) -> Self {
        Self { all, free: Semaphore::new(all), requests_waiting: AtomicUsize::new(0) }
    }

    /// How much to take from each queue. Unprompted work leaves one slot to people, unless that is the only one.
    ///
    /// Alone, a worker has one request more in hand than can run, so that it is next in line. In a cluster
    /// it asks for nothing that it cannot start, since another node may be free sooner.
    pub fn lanes(&self, alone: bool) -> Lanes {
        Lanes {
            queues: vec![(Queue::Run, self.all + 1), (Queue::Unprompted, self.all.saturating_sub(1).max(1))],
            in_all: if alone { usize::MAX } else { self.all },
        }
    }

    pub async fn take(&self, queue: Queue) -> Result<SemaphorePermit<'_>> {
        if queue == Queue::Run {
            self.requests_waiting.fetch_add(1, SeqCst);
            let slot = self.free.acquire().await;
            self.requests_waiting.fetch_sub(1, SeqCst);
            return Ok(slot?);
        }
        loop {
            let slot = self.free.acquire().await?;
            if self.requests_waiting.load(SeqCst) == 0 {
                return Ok(slot);
            }
            drop(slot);
            tokio::task::yield_now().await;
        }
    }
}

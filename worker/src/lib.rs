//! Does tasks: the agent loop, its tools and the proof. It holds no source's credentials.

mod agent;
mod compaction;
mod context;
mod directives;
mod ending;
mod finding;
mod gate;
mod hearing;
mod install;
mod journal;
mod lease;
mod memory;
mod neighbours;
mod offer;
mod opening;
mod outreach;
mod plan;
pub mod proof;
mod pulse;
mod review;
mod share;
mod slots;
mod submit;
mod tools;
mod transcript;
mod workspace;

use std::sync::Arc;

use bus::Bus;
use llm::Llm;
use protocol::Repo;
use store::Store;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use crate::plan::Saved as SavedPlan;
use crate::slots::Slots;

pub struct Worker {
    pub store: Store,
    pub bus: Bus,
    pub llm: Llm,
    pub repos: Vec<Repo>,
    pub memories: recall::memory::Memories,
    pub plans_dir: Option<std::path::PathBuf>,
    pub guards: Vec<policies::gate::Guard>,
    pub tasks_at_once: usize,
    pub shutdown: CancellationToken,
}

impl Worker {
    /// Subscribes now. The future answers the dashboard until it is dropped.
    pub async fn serve(&self) -> anyhow::Result<impl Future<Output = ()> + use<>> {
        self.bus.serve(self.store.clone(), context::show).await
    }

    /// Returns after `shutdown`, once every task in hand is back in the queue.
    pub async fn run(self) {
        let (worker, in_hand) = (Arc::new(self), TaskTracker::new());
        let slots = Arc::new(Slots::new(worker.tasks_at_once));
        let (queues, state) = (slots.queues().to_vec(), (worker.clone(), in_hand.clone(), slots));
        let (store, bus) = (worker.store.clone(), worker.bus.clone());
        let consume = outbox::consume_all(store, bus, queues, state, |(worker, in_hand, slots), work| {
            in_hand.track_future(async move {
                let _slot = slots.take(work.queue).await?;
                worker.take(&work.item).await
            })
        });
        let drained = async {
            worker.shutdown.cancelled().await;
            in_hand.close();
            in_hand.wait().await;
        };
        tokio::select! {
            () = consume => {}
            () = drained => {}
        }
    }
}

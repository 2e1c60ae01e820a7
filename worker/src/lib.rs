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
use outbox::Node;
use protocol::Repo;
use store::Store;

pub use crate::plan::Saved as SavedPlan;
use crate::slots::Slots;

#[derive(Clone)]
pub struct Worker {
    pub store: Store,
    pub bus: Bus,
    pub llm: Llm,
    pub repos: Vec<Repo>,
    pub memories: recall::memory::Memories,
    pub plans_dir: Option<std::path::PathBuf>,
    pub guards: Vec<policies::gate::Guard>,
    pub tasks_at_once: usize,
    pub node: Node,
}

impl Worker {
    /// Subscribes now. The future answers the dashboard and the runners until it is dropped.
    pub async fn serve(&self) -> anyhow::Result<impl Future<Output = ()> + use<>> {
        let (context, runners) =
            (self.bus.serve(self.store.clone(), context::show).await?, self.serve_runners().await?);
        Ok(async {
            tokio::join!(context, runners);
        })
    }

    /// Returns once the node drains, and every task in hand is back in the queue.
    pub async fn run(self) {
        let (node, slots) = (self.node.clone(), Slots::new(self.tasks_at_once));
        let lanes = slots.lanes(node.is_alone());
        let take = |state: Arc<(Self, Slots)>, work: protocol::Work| async move {
            let _slot = state.1.take(work.queue).await?;
            state.0.take(&work.item).await
        };
        outbox::consume_all(&node, lanes, Arc::new((self, slots)), take).await;
    }
}

//! Does tasks: the agent loop, its tools and the proof. It holds no source's credentials.

mod agent;
mod ending;
mod gate;
mod hearing;
mod journal;
mod lease;
mod opening;
pub mod proof;
mod review;
mod submit;
mod tools;

use std::sync::Arc;

use bus::Bus;
use llm::Llm;
use protocol::{Queue, Repo};
use store::Store;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub struct Worker {
    pub store: Store,
    pub bus: Bus,
    pub llm: Llm,
    pub repos: Vec<Repo>,
    pub guards: Vec<policies::gate::Guard>,
    pub tasks_at_once: usize,
    pub shutdown: CancellationToken,
}

impl Worker {
    /// Returns after `shutdown`, once every task in hand is back in the queue.
    pub async fn run(self) {
        let (worker, in_hand) = (Arc::new(self), TaskTracker::new());
        let (store, bus, state) =
            (worker.store.clone(), worker.bus.clone(), (worker.clone(), in_hand.clone()));
        let consume =
            outbox::consume(store, bus, Queue::Run, worker.tasks_at_once, state, |(worker, in_hand), id| {
                in_hand.track_future(async move { worker.take(&id).await })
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

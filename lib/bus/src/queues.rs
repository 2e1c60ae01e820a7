//! Work queues on JetStream. They live in memory, since SQL can always fill them again.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::CreateStreamErrorKind;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{Config, RetentionPolicy, StorageType};
use async_nats::jetstream::{self, AckKind};
use futures::StreamExt;
use protocol::{Queue, Work};
use serde::de::IgnoredAny;

use crate::Bus;

const STREAM: &str = "TOMTE_WORK";
/// How soon work that was not acknowledged comes again.
pub const ACK_WAIT: Duration = Duration::from_secs(10);
const LONGEST_PULL: Duration = Duration::from_secs(5);
const REPLICAS: usize = 3;

#[derive(Clone, Copy)]
pub struct QueueState {
    /// Changes whenever the stream had to be made anew.
    pub created: i128,
    last_sequence: u64,
}

impl QueueState {
    /// Whether it is the same stream, but has lost what it held.
    pub fn has_forgotten(&self, earlier: &Self) -> bool {
        self.created == earlier.created && self.last_sequence < earlier.last_sequence
    }
}

impl Bus {
    /// Makes the stream if it is missing, on three servers if there are as many.
    pub async fn ensure_queues(&self) -> Result<QueueState> {
        let with = |num_replicas| {
            self.jetstream.get_or_create_stream(Config {
                name: STREAM.to_owned(),
                subjects: vec!["tomte.work.*".to_owned()],
                retention: RetentionPolicy::WorkQueue,
                storage: StorageType::Memory,
                num_replicas,
                ..Config::default()
            })
        };
        let replicas = if self.client.server_info().cluster.is_some() { REPLICAS } else { 1 };
        let stream = match with(replicas).await {
            Err(error) if replicas > 1 && matches!(error.kind(), CreateStreamErrorKind::JetStream(_)) => {
                with(1).await
            }
            stream => stream,
        };
        let stream = stream.context("NATS needs JetStream enabled, and a majority of its servers")?;
        let info = stream.cached_info();
        Ok(QueueState {
            created: info.created.unix_timestamp_nanos(),
            last_sequence: info.state.last_sequence,
        })
    }

    /// A stream with no leader is deleted without an answer, so none is expected.
    pub async fn delete_queues(&self) {
        self.jetstream.delete_stream(STREAM).await.ok();
    }

    /// Only JetStream's leader answers this, so a server that is cut off from the others cannot.
    pub async fn has_majority(&self) -> bool {
        // The client's own type for the answer has fields that server 2.9 does not send.
        matches!(self.jetstream.request("INFO", &()).await, Ok(Response::Ok(IgnoredAny)))
    }

    /// Returns once JetStream has all of it.
    pub async fn publish_work(&self, batch: &[Work]) -> Result<()> {
        let mut receipts = Vec::new();
        for work in batch {
            match work.queue {
                Queue::Nudge => self.nudge(&work.item).await?,
                queue => receipts
                    .push(self.jetstream.publish(subject(queue), serde_json::to_vec(work)?.into()).await?),
            }
        }
        for receipt in receipts {
            receipt.await?;
        }
        Ok(())
    }

    /// A handle on one queue. After an error, get a new one.
    pub async fn consumer(&self, queue: Queue) -> Result<Consumer> {
        self.ensure_queues().await?;
        let config = pull::Config {
            durable_name: Some(queue.to_string()),
            filter_subject: subject(queue),
            ack_wait: ACK_WAIT,
            ..pull::Config::default()
        };
        let stream = self.jetstream.get_stream_no_info(STREAM).await?;
        Ok(Consumer(stream.get_or_create_consumer(queue.into(), config).await?))
    }
}

fn subject(queue: Queue) -> String {
    format!("tomte.work.{queue}")
}

pub struct Consumer(PullConsumer);

impl Consumer {
    /// Takes one piece, so that work never waits in a busy process while another is free. Gives `None`
    /// if nothing has come for a while.
    pub async fn next(&mut self) -> Result<Option<Taken>> {
        let pull = async {
            self.0.batch().max_messages(1).expires(LONGEST_PULL).messages().await?.next().await.transpose()
        };
        let pulled = tokio::time::timeout(LONGEST_PULL + Duration::from_secs(1), pull).await;
        match pulled.context("the queue did not answer")?.map_err(|error| anyhow!(error))? {
            Some(message) => match serde_json::from_slice(&message.payload) {
                Ok(work) => return Ok(Some(Taken { work, message })),
                Err(_) => message.ack_with(AckKind::Term).await.map_err(|error| anyhow!(error))?,
            },
            // Fails if the server came back without this consumer.
            None => drop(self.0.info().await?),
        }
        Ok(None)
    }
}

/// Work that comes again unless it is acknowledged.
pub struct Taken {
    pub work: Work,
    message: jetstream::Message,
}

impl Taken {
    /// Keeps the work from being handed out again for as long as `doing` takes.
    pub async fn during<T>(&self, doing: impl Future<Output = T>) -> T {
        tokio::pin!(doing);
        loop {
            match tokio::time::timeout(ACK_WAIT / 3, &mut doing).await {
                Ok(done) => return done,
                // If this is lost, the work comes twice, and SQL tells the two apart.
                Err(_) => drop(self.message.ack_with(AckKind::Progress).await),
            }
        }
    }

    pub async fn acknowledge(&self) {
        self.message.ack().await.ok();
    }

    /// For another process to take, once this one's last request for work has been withdrawn.
    pub async fn give_back(&self) {
        self.message.ack_with(AckKind::Nak(Some(Duration::from_millis(100)))).await.ok();
    }
}

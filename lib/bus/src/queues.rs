//! Work queues on JetStream. They live in memory, since SQL can always fill them again.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::stream::{Config, RetentionPolicy, StorageType};
use async_nats::jetstream::{self, AckKind};
use futures::StreamExt;
use protocol::{Queue, Work};

use crate::Bus;

const STREAM: &str = "TOMTE_WORK";
const ACK_WAIT: Duration = Duration::from_secs(10);
const LONGEST_PULL: Duration = Duration::from_secs(5);

impl Bus {
    /// Makes the stream if it is missing. The result changes whenever it had to be made anew.
    pub async fn ensure_queues(&self) -> Result<i128> {
        let config = Config {
            name: STREAM.to_owned(),
            subjects: vec!["tomte.work.*".to_owned()],
            retention: RetentionPolicy::WorkQueue,
            storage: StorageType::Memory,
            ..Config::default()
        };
        let stream =
            self.jetstream.get_or_create_stream(config).await.context("NATS needs JetStream enabled")?;
        Ok(stream.cached_info().created.unix_timestamp_nanos())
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
    /// Takes one piece, so that work never waits in a busy process while another is free.
    pub async fn next(&mut self) -> Result<Taken> {
        loop {
            let pull = async {
                self.0
                    .batch()
                    .max_messages(1)
                    .expires(LONGEST_PULL)
                    .messages()
                    .await?
                    .next()
                    .await
                    .transpose()
            };
            let pulled = tokio::time::timeout(LONGEST_PULL + Duration::from_secs(1), pull).await;
            match pulled.context("the queue did not answer")?.map_err(|error| anyhow!(error))? {
                Some(message) => match serde_json::from_slice(&message.payload) {
                    Ok(work) => return Ok(Taken { work, message }),
                    Err(_) => message.ack_with(AckKind::Term).await.map_err(|error| anyhow!(error))?,
                },
                // Fails if the server came back without this consumer.
                None => drop(self.0.info().await?),
            }
        }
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

    pub async fn acknowledge(&self) -> Result<()> {
        self.message.ack().await.map_err(|error| anyhow!(error))
    }
}

//! Messages that may be lost: whoever misses one catches up from SQL or from the next.

use anyhow::Result;
use futures::{Stream, StreamExt};
use protocol::{Heartbeat, TaskId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Bus;

const HEARTBEATS: &str = "tomte.heartbeat";
const WAKES: &str = "tomte.wake";
const SIGNS: &str = "tomte.signs";

fn nudge_subject(task: &str) -> String {
    format!("tomte.nudge.{task}")
}

impl Bus {
    pub async fn beat(&self, heartbeat: &Heartbeat) -> Result<()> {
        Ok(self.client.publish(HEARTBEATS, serde_json::to_vec(heartbeat)?.into()).await?)
    }

    pub async fn heartbeats(&self) -> Result<impl Stream<Item = Heartbeat> + Unpin + use<>> {
        self.follow(HEARTBEATS).await
    }

    /// Tells the other nodes that this one has committed something.
    pub async fn wake(&self, node: &str) -> Result<()> {
        Ok(self.client.publish(WAKES, node.to_owned().into()).await?)
    }

    /// Yields whenever another node than this one has.
    pub async fn wakes(&self, node: &str) -> Result<impl Stream<Item = ()> + Unpin + use<>> {
        let (node, messages) = (node.to_owned(), self.client.subscribe(WAKES).await?);
        Ok(messages.filter(move |message| std::future::ready(message.payload != node)).map(drop))
    }

    /// From one connectors node to the one that holds their lease.
    pub async fn pass_on(&self, sign: &impl Serialize) -> Result<()> {
        Ok(self.client.publish(SIGNS, serde_json::to_vec(sign)?.into()).await?)
    }

    pub async fn signs<T: DeserializeOwned>(&self) -> Result<impl Stream<Item = T> + Unpin + use<T>> {
        self.follow(SIGNS).await
    }

    async fn follow<T: DeserializeOwned>(
        &self,
        subject: &'static str,
    ) -> Result<impl Stream<Item = T> + Unpin + use<T>> {
        let messages = self.client.subscribe(subject).await?;
        Ok(messages.filter_map(|message| std::future::ready(serde_json::from_slice(&message.payload).ok())))
    }

    /// For other programs. `kind` is the update's type.
    pub async fn announce(&self, kind: &str, update: String) -> Result<()> {
        Ok(self.client.publish(format!("tomte.v1.{kind}"), update.into()).await?)
    }

    pub(crate) async fn nudge(&self, task: &str) -> Result<()> {
        Ok(self.client.publish(nudge_subject(task), bytes::Bytes::new()).await?)
    }

    /// Yields whenever the task gets a message or is stopped.
    pub async fn nudges(&self, task: &TaskId) -> Result<impl Stream<Item = ()> + Unpin + use<>> {
        Ok(self.client.subscribe(nudge_subject(task.as_str())).await?.map(drop))
    }
}

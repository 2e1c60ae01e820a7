//! Messages that may be lost: whoever misses one catches up from SQL or from the next.

use anyhow::Result;
use futures::{Stream, StreamExt};
use protocol::{Heartbeat, TaskId};

use crate::Bus;

const HEARTBEATS: &str = "tomte.heartbeat";

fn nudge_subject(task: &str) -> String {
    format!("tomte.nudge.{task}")
}

impl Bus {
    pub async fn beat(&self, heartbeat: &Heartbeat) -> Result<()> {
        Ok(self.client.publish(HEARTBEATS, serde_json::to_vec(heartbeat)?.into()).await?)
    }

    pub async fn heartbeats(&self) -> Result<impl Stream<Item = Heartbeat> + Unpin + use<>> {
        let messages = self.client.subscribe(HEARTBEATS).await?;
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

//! What is too slow to do before a source is answered: fetching files, and putting pictures into words.

use std::sync::Arc;

use anyhow::Result;
use llm::Llm;
use outbox::Node;
use protocol::{Failure, Heard, Queue, Stage, Time, Verdict};
use store::Store;
use tokio::sync::Notify;

use crate::{Sources, files, sorting};

const AT_ONCE: usize = 4;
/// With backoff, about an hour and a half. Then the event goes on with what it has.
const MOST_FAILURES: i64 = 90;

pub struct Completer {
    pub store: Store,
    pub llm: Llm,
    pub sources: Sources,
    pub policies: policies::Current,
    pub overheard: Arc<Notify>,
}

impl Completer {
    pub async fn run(self: Arc<Self>, node: &Node) {
        outbox::consume(node, Queue::Complete, AT_ONCE, self, Self::complete).await;
    }

    async fn complete(self: Arc<Self>, key: String) -> Result<()> {
        let waiting = |heard: &Heard| heard.fate.stage == Stage::Complete;
        let Some(mut heard) = self.store.read().await?.event(&key).await?.filter(waiting) else {
            return Ok(());
        };
        let filled = self.fill(&mut heard).await;

        let (mut tx, now) = (self.store.begin().await?, Time::now());
        if tx.event(&key).await?.filter(waiting).is_none() {
            return Ok(());
        }
        match filled {
            Ok(()) => {}
            Err(Failure::Unavailable(why)) if heard.failures < MOST_FAILURES => {
                tracing::warn!(event = key, "cannot complete it yet: {why}");
                let due_at = tx.postpone(&heard, now, now).await?;
                tx.enqueue(Queue::Complete, &key, due_at).await?;
                return tx.commit().await;
            }
            Err(why) => {
                tracing::warn!(event = key, "it goes on incomplete: {why}");
                heard.event.text += "\n[A part of this message could not be fetched.]";
            }
        }
        let subscribers = tx.subscribers(heard.event.follows().as_slice()).await?;
        let fate =
            sorting::sort(&mut tx, &self.policies.get(), &subscribers, &mut heard.event, true, now).await?;
        if fate.verdict == Some(Verdict::Dropped) {
            sorting::keep_only_key(&mut heard.event);
        }
        tx.rewrite(&heard).await?;
        tx.decide(&heard, &fate, now).await?;
        tx.commit().await?;
        self.overheard.notify_one();
        Ok(())
    }

    async fn fill(&self, Heard { event, .. }: &mut Heard) -> Result<(), Failure> {
        let fetched = match self.sources.get(&event.source) {
            Some(connector) => connector.complete(event).await?,
            None => Vec::new(),
        };
        event.text = protocol::text::without_nul(&event.text);
        let contents = files::attach(event, fetched);
        let store = async {
            let mut tx = self.store.begin().await?;
            for (digest, content) in &contents {
                tx.insert_attachment(digest, content).await?;
            }
            tx.commit().await
        };
        store.await.map_err(Failure::unavailable)?;
        crate::vision::transcribe(&self.llm, &self.store, event).await
    }
}

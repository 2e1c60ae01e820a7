//! Gives each memory its vector, in whichever process gets to it first.

use std::time::Duration;

use anyhow::Result;
use protocol::{Time, random_hex};
use store::memories::Kept;

use super::{LOOK_EVERY, Memories, text_of};

const CHORE: &str = "embedding memories";
/// After this, a process that has died with the chore no longer holds up the others.
const CLAIM: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(200);
const BATCH: i64 = 64;

pub enum Embedded {
    All,
    /// Why the rest can be found by keywords alone.
    Not(String),
}

impl Memories {
    /// Returns once every memory has its vector, or the model turns out to be unavailable.
    pub async fn embed(&self) -> Result<Embedded> {
        self.embed_from(&mut 0).await
    }

    pub(super) async fn keep_embedding(&self) {
        let (mut done, mut failures) = (0, 0);
        while self.embedder.model().is_some() {
            // The embedder logs why it is unavailable, and the store's other users why that is.
            failures =
                if matches!(self.embed_from(&mut done).await, Ok(Embedded::All)) { 0 } else { failures + 1 };
            let pause =
                if failures == 0 { LOOK_EVERY } else { Time(0).after_backoff(failures).since(Time(0)) };
            tokio::time::sleep(pause).await;
        }
    }

    /// All changes up to the revision `done` have been dealt with.
    async fn embed_from(&self, done: &mut i64) -> Result<Embedded> {
        let Some(model) = self.embedder.model() else {
            return Ok(Embedded::Not("embedding is off".to_owned()));
        };
        let (holder, mut held) = (random_hex(8), false);
        let outcome = loop {
            let batch = self.next_batch(model, done).await?;
            if batch.is_empty() {
                break Embedded::All;
            }
            held = self.claim(CHORE, &holder, CLAIM).await?;
            if !held {
                tokio::time::sleep(LOOK_AGAIN).await;
                continue;
            }
            let texts: Vec<_> = batch.iter().map(|kept| text_of(&kept.memory)).collect();
            let vectors = match self.embedder.documents(&texts).await {
                Ok(vectors) => vectors,
                Err(why) => break Embedded::Not(format!("{why:#}")),
            };
            let mut tx = self.store.begin().await?;
            tx.keep_memory_vectors(model, &batch.into_iter().zip(vectors).collect::<Vec<_>>()).await?;
            tx.commit().await?;
        };
        if held {
            self.claim(CHORE, &holder, Duration::ZERO).await?;
        }
        Ok(outcome)
    }

    /// Moves `done` up to just before it.
    async fn next_batch(&self, model: &str, done: &mut i64) -> Result<Vec<Kept>> {
        let mut db = self.store.read().await?;
        let latest = db.memory_revision().await?;
        let batch =
            if latest > *done { db.unembedded_memories(model, *done, BATCH).await? } else { Vec::new() };
        *done = batch.first().map_or(latest, |(revision, _)| revision - 1);
        Ok(batch.into_iter().map(|(_, kept)| kept).collect())
    }

    /// Says whether `holder` has the chore for `span`. While another has it, this writes nothing.
    pub(super) async fn claim(&self, chore: &str, holder: &str, span: Duration) -> Result<bool> {
        if self.store.read().await?.is_chore_taken(chore, holder, Time::now()).await? {
            return Ok(false);
        }
        let mut tx = self.store.begin().await?;
        let taken = tx.take_chore(chore, holder, span, Time::now()).await?;
        tx.commit().await.map(|()| taken)
    }
}

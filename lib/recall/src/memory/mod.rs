//! Memory: searching it, and the upkeep that goes on in the background.

mod catalog;
mod embedding;
pub mod lines;
mod reflection;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use protocol::memory::{Memory, Readers};
use store::Store;
use store::memories::VECTORS;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;

use self::catalog::Catalog;
pub use self::embedding::Embedded;
use crate::{Embedder, Text};

/// How often the background looks for changes, which other processes may have made.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const ROWS_AT_ONCE: usize = 2000;

#[derive(Clone, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A reflection merges the observations of one audience and repository once there are more. Zero: never.
    pub reflect_after: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Self { reflect_after: 40 }
    }
}

#[derive(Clone)]
pub struct Memories {
    store: Store,
    embedder: Embedder,
    settings: Settings,
    /// Empty until the first search.
    catalog: Arc<Mutex<Catalog>>,
}

impl Memories {
    pub fn new(store: Store, embedder: Embedder, settings: Settings) -> Self {
        Self { store, embedder, settings, catalog: Arc::default() }
    }

    /// The best matches that `readers` may see. The operator, who is `None`, sees all.
    pub async fn search(&self, query: &str, readers: Option<&Readers>, limit: usize) -> Result<Vec<Memory>> {
        if let Some(readers) = readers
            && !self.store.read().await?.has_memories(readers).await?
        {
            return Ok(Vec::new());
        }
        if self.caught_up().await?.is_empty() {
            return Ok(Vec::new());
        }
        let query = Text::plain(query);
        let vector = self.embedder.query(&query).await;
        let (catalog, seeing) = (self.catalog.clone().lock_owned().await, readers.cloned());
        let best =
            spawn_blocking(move || catalog.search(&query, vector.as_ref(), seeing.as_ref(), limit)).await?;
        let found = self.store.read().await?.memories_at(&best).await?.into_iter().map(|kept| kept.memory);
        // SQL has the last word on what has changed during the search.
        Ok(found
            .filter(|one| one.replaced_by.is_none() && readers.is_none_or(|all| all.may_see(one)))
            .collect())
    }

    /// Says how many were new. As in the event API, an id that comes again is the same message.
    /// It takes the write lock for a moment at a time.
    pub async fn import(&self, memories: &[Memory]) -> Result<u64> {
        let (mut new, mut keys) = (0, HashSet::new());
        for part in memories.chunks(ROWS_AT_ONCE) {
            let part: Vec<Memory> = part.iter().filter(|memory| keys.insert(memory.key())).cloned().collect();
            let mut tx = self.store.begin().await?;
            new += tx.import_memories(&part).await?;
            tx.commit().await?;
        }
        Ok(new)
    }

    /// Does the background work until it is dropped.
    pub async fn run(self, llm: llm::Llm) {
        tokio::join!(self.keep_embedding(), self.keep_reflecting(&llm), self.keep_warm());
    }

    /// So that no search has much to catch up on, and what is forgotten leaves this process without one.
    async fn keep_warm(&self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let in_use = self.catalog.lock().await.revision > 0;
            if in_use && let Err(error) = self.caught_up().await {
                tracing::debug!("cannot read what has changed in memory: {error:#}");
            }
        }
    }

    async fn caught_up(&self) -> Result<OwnedMutexGuard<Catalog>> {
        let mut catalog = self.catalog.clone().lock_owned().await;
        loop {
            let mut db = self.store.read().await?;
            let changes = db.changed_memories(catalog.revision, ROWS_AT_ONCE as i64).await?;
            if changes.is_empty() {
                return Ok(catalog);
            }
            let keys: Vec<_> =
                changes.iter().flat_map(|change| &change.kept).map(|kept| kept.memory.key()).collect();
            let keys: Vec<_> = keys.iter().map(String::as_str).collect();
            let vectors = match self.embedder.model() {
                Some(model) => db.vectors(VECTORS, model, &keys).await?,
                None => Default::default(),
            };
            drop(db);
            catalog = spawn_blocking(move || {
                changes.into_iter().for_each(|change| catalog.apply(change, &vectors));
                catalog
            })
            .await?;
        }
    }
}

/// Its author and its date are searched too.
fn text_of(memory: &Memory) -> Text {
    Text::said(&memory.author, memory.at, &memory.text)
}

//! Proofs run across the bus. A worker's also remember; where that fails, they only take longer.

use anyhow::Result;
use bus::Bus;
use protocol::workspace::{Applied, Apply, Trial, Tried};
use protocol::{Failure, Time};

use crate::Worker;
use crate::proof::Bench;

impl Bench for Bus {
    async fn apply(&self, apply: Apply) -> Result<Applied, Failure> {
        self.call(&apply).await
    }

    async fn trial(&self, trial: Trial) -> Result<Tried, Failure> {
        self.call(&trial).await
    }
}

impl Bench for Worker {
    async fn apply(&self, apply: Apply) -> Result<Applied, Failure> {
        self.bus.apply(apply).await
    }

    async fn trial(&self, trial: Trial) -> Result<Tried, Failure> {
        self.bus.trial(trial).await
    }

    async fn baseline(&self, key: &str) -> Option<String> {
        let (store, key) = (self.store.clone(), key.to_owned());
        apart(async move { store.read().await?.baseline(&key, Time::now()).await }).await
    }

    async fn keep_baseline(&self, key: &str, results: &str) {
        let (store, key, results) = (self.store.clone(), key.to_owned(), results.to_owned());
        apart(async move {
            let mut tx = store.begin().await?;
            tx.keep_baseline(&key, &results, Time::now()).await?;
            tx.commit().await
        })
        .await;
    }

    async fn flakes(&self, repo: &str, suite: &str) -> Vec<String> {
        let (store, repo) = (self.store.clone(), repo.to_owned());
        let flakes = apart(async move { store.read().await?.flakes(&repo, Time::now()).await }).await;
        flakes.into_iter().filter(|flake| flake.suite == suite).map(|flake| flake.test).collect()
    }

    async fn keep_flakes(&self, repo: &str, suite: &str, tests: &[String]) {
        if tests.is_empty() {
            return;
        }
        let (store, repo, suite, tests) =
            (self.store.clone(), repo.to_owned(), suite.to_owned(), tests.to_vec());
        apart(async move {
            let mut tx = store.begin().await?;
            tx.keep_flakes(&repo, &suite, &tests, Time::now()).await?;
            tx.commit().await
        })
        .await;
    }
}

/// In a task of its own, since a proof drops the runs that it no longer needs.
async fn apart<T: Default + Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> T {
    let done = tokio::spawn(work).await.unwrap_or_else(|error| Err(error.into()));
    done.inspect_err(|error| tracing::warn!("a proof goes on without its memory: {error:#}"))
        .unwrap_or_default()
}

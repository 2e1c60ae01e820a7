//! The vectors of the catalog's reports, made in the background. They are stored under a digest of their
//! text, so that none is ever stale, and a restart makes none again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use recall::{Embedder, Text, Vector};
use store::Store;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

const KIND: &str = "report";
const AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Vectors {
    /// By the id of a task or a claim.
    reports: HashMap<String, Report>,
    /// The store holds no vector of a report that has gone.
    is_tidy: bool,
    job: JoinSet<()>,
    made: Option<UnboundedReceiver<Made>>,
}

#[derive(Clone)]
struct Report {
    id: Arc<str>,
    digest: Arc<str>,
    /// Until it has its vector.
    passage: Option<Arc<str>>,
}

type Made = (Report, Vector);

impl Vectors {
    pub fn want(&mut self, id: &str, passage: String) {
        let report = Report {
            id: id.into(),
            digest: protocol::digest(&passage).into(),
            passage: Some(passage.into()),
        };
        self.is_tidy &= self.reports.insert(id.to_owned(), report).is_none();
    }

    pub fn forget(&mut self, id: &str) {
        self.is_tidy &= self.reports.remove(id).is_none();
    }

    /// Starts what there is to do, unless that is under way.
    pub fn start(&mut self, embedder: &Embedder, store: &Store, embeds: bool) {
        self.job.try_join_next();
        if !self.job.is_empty() {
            return;
        }
        let embeds = embeds && embedder.is_worth_asking();
        let missing = self.reports.values().filter(|report| embeds && report.passage.is_some());
        let missing: Vec<Report> = missing.cloned().collect();
        let wanted: Option<HashSet<Arc<str>>> =
            (!self.is_tidy).then(|| self.reports.values().map(|report| report.digest.clone()).collect());
        if missing.is_empty() && wanted.is_none() {
            return;
        }
        let ((sender, made), embedder, store) = (unbounded_channel(), embedder.clone(), store.clone());
        (self.is_tidy, self.made) = (true, Some(made));
        self.job.spawn(async move {
            let work = async {
                if let Some(wanted) = wanted {
                    tidy(&store, &wanted).await?;
                }
                make(&embedder, &store, &missing, &sender).await
            };
            if let Err(error) = work.await {
                tracing::warn!("cannot keep the vectors of reports: {error:#}");
            }
        });
    }

    /// With its id, until the job has ended. It may be cancelled.
    pub async fn next(&mut self) -> Option<(String, Vector)> {
        while let Some((made, vector)) = self.made.as_mut()?.recv().await {
            if let Some(report) =
                self.reports.get_mut(&*made.id).filter(|report| report.digest == made.digest)
            {
                report.passage = None;
                return Some((made.id.to_string(), vector));
            }
        }
        self.job.join_next().await;
        None
    }
}

async fn tidy(store: &Store, wanted: &HashSet<Arc<str>>) -> Result<()> {
    let mut gone = store.read().await?.vector_ids(KIND).await?;
    gone.retain(|digest| !wanted.contains(digest.as_str()));
    if gone.is_empty() {
        return Ok(());
    }
    let mut tx = store.begin().await?;
    for digest in gone {
        tx.drop_vector(KIND, &digest).await?;
    }
    tx.commit().await
}

async fn make(
    embedder: &Embedder,
    store: &Store,
    reports: &[Report],
    made: &UnboundedSender<Made>,
) -> Result<()> {
    let Some(model) = embedder.model() else { return Ok(()) };
    let digests: Vec<&str> = reports.iter().map(|report| &*report.digest).collect();
    let stored = store.read().await?.vectors(KIND, model, &digests).await?;
    let mut missing = Vec::new();
    for report in reports {
        match stored.get(&*report.digest) {
            Some(vector) => _ = made.send((report.clone(), vector.clone())),
            None => missing.push(report),
        }
    }
    for batch in missing.chunks(AT_ONCE) {
        let texts: Vec<_> =
            batch.iter().map(|report| Text::plain(report.passage.as_deref().unwrap_or(""))).collect();
        // The embedder has said why, and the next decision tries again.
        let Ok(vectors) = embedder.documents(&texts).await else { break };
        let mut tx = store.begin().await?;
        for (&report, vector) in batch.iter().zip(vectors) {
            tx.keep_vector(KIND, &report.digest, model, &vector).await?;
            made.send((report.clone(), vector)).ok();
        }
        tx.commit().await?;
    }
    Ok(())
}

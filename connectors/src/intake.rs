//! Where every event enters: the rule filter, then the store, and only then an answer to the source.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use policies::{Policy, rule_filter};
use protocol::{Event, Fate, Stage, State, Task, Time, Verdict};
use store::Store;
use tokio::sync::{Notify, mpsc, oneshot};

const MOST_WAITING: usize = 4096;
/// Events that wait together share one transaction, and so one sync.
const BATCH: usize = 64;

#[derive(Clone)]
pub struct Intake {
    queue: mpsc::Sender<Waiting>,
    /// Rung when something is stored for the model filter.
    pub overheard: Arc<Notify>,
}

struct Waiting {
    event: Event,
    /// Tomte itself wrote it.
    own: bool,
    stored: oneshot::Sender<bool>,
}

pub enum NotStored {
    Full,
    StoreDown,
}

impl IntoResponse for NotStored {
    fn into_response(self) -> Response {
        let (status, why) = match self {
            Self::Full => {
                (StatusCode::TOO_MANY_REQUESTS, "too much is waiting; nothing was stored, so send it again")
            }
            Self::StoreDown => (StatusCode::SERVICE_UNAVAILABLE, "the store did not answer; send it again"),
        };
        (status, [(RETRY_AFTER, "5")], why).into_response()
    }
}

impl From<anyhow::Error> for NotStored {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("cannot store: {error:#}");
        Self::StoreDown
    }
}

impl Intake {
    /// The future stores what the intake is given.
    pub fn new(store: Store, policies: Vec<Policy>) -> (Self, impl Future<Output = ()>) {
        let (queue, mut waiting) = mpsc::channel(MOST_WAITING);
        let intake = Self { queue, overheard: Arc::default() };
        let overheard = intake.overheard.clone();
        (intake, async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, BATCH).await > 0 {
                match store_batch(&store, &policies, &mut batch, &overheard).await {
                    Ok(seqs) => {
                        for (one, seq) in batch.drain(..).zip(seqs) {
                            one.stored.send(seq.is_some()).ok();
                        }
                    }
                    Err(error) => {
                        tracing::error!("cannot store {} events: {error:#}", std::mem::take(&mut batch).len())
                    }
                }
            }
        })
    }

    /// Returns once the event is on disk, and says whether it was new.
    pub async fn accept(&self, mut event: Event, own: bool) -> Result<bool, NotStored> {
        for text in [&mut event.text, &mut event.author].into_iter().filter(|text| text.contains('\0')) {
            *text = text.replace('\0', "\u{fffd}");
        }
        let (stored, receipt) = oneshot::channel();
        self.queue.try_send(Waiting { event, own, stored }).map_err(|_| NotStored::Full)?;
        receipt.await.map_err(|_| NotStored::StoreDown)
    }
}

async fn store_batch(
    store: &Store,
    policies: &[Policy],
    batch: &mut [Waiting],
    overheard: &Notify,
) -> Result<Vec<Option<i64>>> {
    let mut tx = store.begin().await?;
    let subscribers =
        tx.subscribers(&batch.iter().filter_map(|one| one.event.follows()).collect::<Vec<_>>()).await?;
    let mut rows = Vec::new();
    for Waiting { event, own, .. } in batch {
        let fate = first_fate(policies, &subscribers, event, *own);
        if fate.verdict == Some(Verdict::Dropped) {
            *event = Event {
                id: std::mem::take(&mut event.id),
                source: event.source,
                at: event.at,
                ..Event::default()
            };
        }
        rows.push((&*event, fate));
    }
    let seqs = tx.insert_events(&rows, Time::now()).await?;
    tx.commit().await?;
    if rows.iter().any(|(_, fate)| fate.stage == Stage::Filter) {
        overheard.notify_one();
    }
    Ok(seqs)
}

fn first_fate(policies: &[Policy], subscribers: &HashMap<String, Task>, event: &Event, own: bool) -> Fate {
    let subscriber =
        event.follows().and_then(|anchor| subscribers.get(&anchor)).filter(|task| task.state != State::Ended);
    if own {
        Fate::done(Verdict::Dropped, "Tomte's own")
    } else if let Some(task) = subscriber.filter(|_| !event.bot && !event.text.trim().is_empty()) {
        Fate {
            stage: Stage::Worker,
            task: Some(task.id.clone()),
            ..Fate::done(Verdict::Delivered, "in the task's thread")
        }
    } else if let Some(rule) = rule_filter::dropping_rule(policies, event) {
        Fate::done(Verdict::Dropped, rule)
    } else {
        Fate::at(if event.addressed { Stage::Router } else { Stage::Filter })
    }
}

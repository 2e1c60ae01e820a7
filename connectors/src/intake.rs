//! Where every event enters: the rule filter, then the store, and only then an answer to the source.

use std::sync::Arc;

use anyhow::Result;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use policies::{Current, Policy, rule_filter};
use protocol::{Blob, Event, Fate, Stage, Time, Verdict};
use store::Store;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::files::{self, File};
use crate::sorting;

const MOST_WAITING: usize = 4096;
/// Events that wait together share one transaction, and so one sync.
const BATCH: usize = 64;

#[derive(Clone)]
pub struct Intake {
    queue: mpsc::Sender<Waiting>,
    policies: Current,
    /// Rung when something is stored for the model filter.
    pub overheard: Arc<Notify>,
}

pub struct Incoming {
    pub event: Event,
    pub files: Vec<File>,
    pub arrival: Arrival,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Arrival {
    Whole,
    /// Its connector will be asked to complete it.
    Incomplete,
    /// Tomte itself wrote it.
    Own,
    Unreadable(String),
}

impl From<Event> for Incoming {
    fn from(event: Event) -> Self {
        Self { event, files: Vec::new(), arrival: Arrival::Whole }
    }
}

struct Waiting {
    event: Event,
    contents: Vec<(String, Blob)>,
    arrival: Arrival,
    stored: oneshot::Sender<bool>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotStored {
    #[error("too much is waiting; nothing was stored, so send it again")]
    Full,
    #[error("the store did not answer; send it again")]
    StoreDown,
}

impl aide::OperationOutput for NotStored {
    type Inner = ();
}

impl IntoResponse for NotStored {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Full => StatusCode::TOO_MANY_REQUESTS,
            Self::StoreDown => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, [(RETRY_AFTER, "5")], self.to_string()).into_response()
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
    pub fn new(store: Store, policies: Current) -> (Self, impl Future<Output = ()>) {
        let (queue, mut waiting) = mpsc::channel(MOST_WAITING);
        let intake = Self { queue, policies: policies.clone(), overheard: Arc::default() };
        let overheard = intake.overheard.clone();
        (intake, async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, BATCH).await > 0 {
                match store_batch(&store, &policies.get(), &mut batch, &overheard).await {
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

    /// Whether some policy's rules may let this event through.
    pub fn wants(&self, event: &Event) -> bool {
        rule_filter::dropping_rule_so_far(&self.policies.get(), event, false).is_none()
    }

    /// Returns once the event is on disk, and says whether it was new.
    pub async fn accept(&self, Incoming { mut event, files, arrival }: Incoming) -> Result<bool, NotStored> {
        for text in [&mut event.text, &mut event.author].into_iter().filter(|text| text.contains('\0')) {
            *text = protocol::text::without_nul(text);
        }
        let contents = files::attach(&mut event, files);
        let (stored, receipt) = oneshot::channel();
        self.queue.try_send(Waiting { event, contents, arrival, stored }).map_err(|_| NotStored::Full)?;
        receipt.await.map_err(|_| NotStored::StoreDown)
    }
}

async fn store_batch(
    store: &Store,
    policies: &[Policy],
    batch: &mut [Waiting],
    overheard: &Notify,
) -> Result<Vec<Option<i64>>> {
    let (mut tx, now) = (store.begin().await?, Time::now());
    let subscribers =
        tx.subscribers(&batch.iter().filter_map(|one| one.event.follows()).collect::<Vec<_>>()).await?;
    let mut rows = Vec::new();
    for Waiting { event, contents, arrival, .. } in batch {
        let has_picture = event.attachments.iter().any(|file| file.image.is_some());
        let whole = *arrival != Arrival::Incomplete && !has_picture;
        let fate = match arrival {
            Arrival::Own => Fate::done(Verdict::Dropped, "Tomte's own"),
            Arrival::Unreadable(why) => Fate::done(Verdict::Unreadable, why.as_str()),
            _ => match sorting::sort(&mut tx, policies, &subscribers, event, whole, now).await? {
                fate if fate.stage != Stage::Done && !whole => Fate::at(Stage::Complete),
                fate => fate,
            },
        };
        if fate.verdict == Some(Verdict::Dropped) {
            sorting::keep_only_key(event);
            contents.clear();
        }
        for (digest, content) in contents {
            tx.insert_attachment(digest, content).await?;
        }
        rows.push((&*event, fate));
    }
    let seqs = tx.insert_events(&rows, now).await?;
    tx.commit().await?;
    if rows.iter().any(|(_, fate)| fate.stage == Stage::Filter) {
        overheard.notify_one();
    }
    Ok(seqs)
}

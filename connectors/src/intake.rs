//! Where every event enters: the rule filter, then the store, and only then an answer to the source.

use std::sync::Arc;

use anyhow::Result;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use policies::{Current, Policy, rule_filter};
use protocol::{Blob, Event, Fate, Stage, Time, Verdict};
use store::{Store, Tx};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::files::{self, File};
use crate::sorting;

const MOST_WAITING: usize = 4096;
/// Events that wait together share one transaction, and so one sync.
const BATCH: usize = 64;

#[derive(Clone)]
pub struct Intake {
    queue: mpsc::Sender<(Prepared, oneshot::Sender<bool>)>,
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
    /// It is one person's own affair: kept whole, but for this reason no policy reads it.
    Personal(&'static str),
}

impl From<Event> for Incoming {
    fn from(event: Event) -> Self {
        Self { event, files: Vec::new(), arrival: Arrival::Whole }
    }
}

struct Prepared {
    event: Event,
    contents: Vec<(String, Blob)>,
    arrival: Arrival,
}

impl From<Incoming> for Prepared {
    fn from(Incoming { mut event, files, arrival }: Incoming) -> Self {
        for text in [&mut event.text, &mut event.author].into_iter().filter(|text| text.contains('\0')) {
            *text = protocol::text::without_nul(text);
        }
        let contents = files::attach(&mut event, files);
        Self { event, contents, arrival }
    }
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
                let (mut events, receipts): (Vec<_>, Vec<oneshot::Sender<bool>>) = batch.drain(..).unzip();
                let stored =
                    async { commit(store.begin().await?, &policies.get(), &mut events, &overheard).await };
                match stored.await {
                    Ok(new) => {
                        for (receipt, new) in receipts.into_iter().zip(new) {
                            receipt.send(new).ok();
                        }
                    }
                    Err(error) => tracing::error!("cannot store {} events: {error:#}", receipts.len()),
                }
            }
        })
    }

    /// Whether some policy's rules may let this event through.
    pub fn wants(&self, event: &Event) -> bool {
        rule_filter::dropping_rule_so_far(&self.policies.get(), event, false).is_none()
    }

    /// Returns once the event is on disk, and says whether it was new.
    pub async fn accept(&self, incoming: Incoming) -> Result<bool, NotStored> {
        let (stored, receipt) = oneshot::channel();
        self.queue.try_send((incoming.into(), stored)).map_err(|_| NotStored::Full)?;
        receipt.await.map_err(|_| NotStored::StoreDown)
    }

    /// Commits `tx` with these events in it, and says of each whether it was new.
    pub async fn commit_with(&self, tx: Tx, events: Vec<Incoming>) -> Result<Vec<bool>> {
        let mut events: Vec<Prepared> = events.into_iter().map(Prepared::from).collect();
        commit(tx, &self.policies.get(), &mut events, &self.overheard).await
    }
}

async fn commit(
    mut tx: Tx,
    policies: &[Policy],
    events: &mut [Prepared],
    overheard: &Notify,
) -> Result<Vec<bool>> {
    let mut stored = Vec::new();
    for batch in events.chunks_mut(BATCH) {
        stored.extend(store_batch(&mut tx, policies, batch).await?);
    }
    tx.commit().await?;
    if stored.contains(&Some(Stage::Filter)) {
        overheard.notify_one();
    }
    Ok(stored.iter().map(Option::is_some).collect())
}

/// Gives the stage of each event that was new.
async fn store_batch(tx: &mut Tx, policies: &[Policy], batch: &mut [Prepared]) -> Result<Vec<Option<Stage>>> {
    let now = Time::now();
    let subscribers =
        tx.subscribers(&batch.iter().filter_map(|one| one.event.follows()).collect::<Vec<_>>()).await?;
    let (mut rows, in_doubt_until) = (Vec::new(), tx.in_doubt_until().await?);
    for Prepared { event, contents, arrival } in batch {
        let has_picture = event.attachments.iter().any(|file| file.image.is_some());
        let whole = *arrival != Arrival::Incomplete && !has_picture;
        let fate = match arrival {
            Arrival::Own => Fate::done(Verdict::Dropped, "Tomte's own"),
            Arrival::Unreadable(why) => Fate::done(Verdict::Unreadable, why.as_str()),
            Arrival::Personal(why) => Fate::done(Verdict::Refused, *why),
            _ => match sorting::sort(tx, policies, &subscribers, event, whole, now).await? {
                fate if fate.stage != Stage::Done && Some(event.at) < in_doubt_until => {
                    Fate::done(Verdict::Refused, store::backup::IN_DOUBT)
                }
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
    Ok(seqs.iter().zip(&rows).map(|(seq, (_, fate))| seq.map(|_| fate.stage)).collect())
}

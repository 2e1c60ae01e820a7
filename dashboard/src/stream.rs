//! Updates as they are committed, for browsers and programs.

use std::time::Duration;

use anyhow::Result;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, TryStreamExt};
use protocol::Update;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use store::Store;

use crate::App;
use crate::access::header;
use crate::problem::Problem;

/// How soon it sees what another process wrote.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// So that an update fits in one message of the bus.
const LONGEST_TEXT: usize = 20_000;

#[derive(Deserialize, JsonSchema)]
pub struct From {
    /// As `Last-Event-ID`; 0 for all that is kept. Absent: from now.
    after: Option<i64>,
}

pub async fn follow(
    State(app): State<App>,
    Query(From { after }): Query<From>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let resumed =
        header(&headers, "last-event-id").filter(|id| !id.is_empty()).map(str::parse::<i64>).transpose();
    let resumed =
        resumed.map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "Last-Event-ID must be a number"))?;
    let mut db = app.store.read().await?;
    let last = db.last_update().await?;
    let after = resumed.or(after).unwrap_or(last);
    // Zero asks for all that is kept.
    let has_gap = after > 0 && db.updates(after).await?.first().is_some_and(|(seq, ..)| *seq != after + 1);
    if has_gap || !(0..=last).contains(&after) {
        return Err(Problem::new(
            StatusCode::GONE,
            "the updates after this id are not kept; read the listings, and follow from now",
        ));
    }
    let events = updates(app.store.clone(), after)
        .map_ok(|(seq, update)| Event::default().id(seq.to_string()).data(update.to_string()));
    let opening = futures::stream::iter([Ok(Event::default().retry(LOOK_EVERY).comment("following"))]);
    Ok(Sse::new(opening.chain(events).take_until(app.shutdown.clone().cancelled_owned()))
        .keep_alive(KeepAlive::default())
        .into_response())
}

/// Publishes every update from now on, for programs that share the bus. Never returns.
pub async fn announce(store: Store, bus: bus::Bus) {
    let mut last = None;
    loop {
        let follow = async {
            let after = match last {
                Some(last) => last,
                None => *last.insert(store.read().await?.last_update().await?),
            };
            let mut updates = std::pin::pin!(updates(store.clone(), after));
            while let Some((seq, update)) = updates.try_next().await? {
                bus.announce(update["type"].as_str().unwrap_or_default(), update.to_string()).await?;
                last = Some(seq);
            }
            anyhow::Ok(())
        };
        if let Err(error) = follow.await {
            tracing::warn!("cannot announce updates: {error:#}");
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// Every update after this one, in order, with its number. It ends only in an error.
fn updates(store: Store, after: i64) -> impl Stream<Item = Result<(i64, Value)>> {
    let next = |(store, after): (Store, i64)| async move {
        loop {
            let mut updated = store.updated();
            let batch = read(&store, after).await?;
            if let Some(&(last, _)) = batch.last() {
                return anyhow::Ok(Some((futures::stream::iter(batch).map(Ok), (store, last))));
            }
            tokio::time::timeout(LOOK_EVERY, updated.changed()).await.ok();
        }
    };
    futures::stream::try_unfold((store, after), next).try_flatten()
}

/// An event's words are read now, so that what was recalled or deleted stays gone.
async fn read(store: &Store, after: i64) -> Result<Vec<(i64, Value)>> {
    let (mut db, mut views) = (store.read().await?, Vec::new());
    for (seq, at, update) in db.updates(after).await? {
        let mut view = json!(update);
        (view["seq"], view["at"]) = (seq.into(), json!(at));
        if let Update::Event { key, .. } = &update
            && let Some(heard) = db.event(key).await?
        {
            let protocol::Event { id, source, thread, author, text, .. } = heard.event;
            let text = protocol::text::clip(&text, LONGEST_TEXT);
            view["event"] =
                json!({"id": id, "source": source, "thread": thread, "author": author, "text": text});
        }
        views.push((seq, view));
    }
    Ok(views)
}

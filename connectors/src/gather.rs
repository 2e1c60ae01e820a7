//! Overheard events gather per place, then go to the model filter together.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use llm::{Llm, Role};
use outbox::Node;
use policies::batching;
use policies::model_filter::{Filter, MOST_MESSAGES};
use protocol::{Fate, Heard, Task, Time, Verdict};
use store::{Db, Gathering, Store};
use tokio::sync::Notify;

const PLACES_AT_ONCE: usize = 4;
/// Every task shown makes every call longer, and chats soon stop talking about one that lies still.
const MOST_TASKS: usize = 6;
const TALKED_OF_FOR: Duration = Duration::from_secs(3 * 86_400);
/// How soon it finds events that the router sent back.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// So that a burst of events does not become a burst of queries.
const SHORTEST_SLEEP: Duration = Duration::from_millis(100);

/// Returns once the node drains.
pub async fn run(
    node: &Node,
    llm: &Llm,
    policies: &policies::Current,
    repos: &[String],
    window: Duration,
    overheard: &Notify,
) {
    while !node.is_draining() {
        let filter = Filter::new(&policies.get(), repos);
        let sleep = judge_ripe(node, llm, &filter, window).await.unwrap_or_else(|error| {
            tracing::warn!("the model filter waits: {error:#}");
            Some(LONGEST_SLEEP)
        });
        if let Some(sleep) = sleep {
            let rest = async {
                tokio::time::sleep(SHORTEST_SLEEP).await;
                tokio::time::timeout(sleep.saturating_sub(SHORTEST_SLEEP), overheard.notified()).await.ok();
            };
            node.until_draining(rest).await;
        }
    }
}

/// Judges one batch in each place that is ripe. If none was, says how long to sleep.
async fn judge_ripe(node: &Node, llm: &Llm, filter: &Filter, window: Duration) -> Result<Option<Duration>> {
    let (store, now) = (&node.store, Time::now());
    if store.read().await?.paused().await? {
        return Ok(Some(LONGEST_SLEEP));
    }
    let gatherings = store.read().await?.gatherings(MOST_MESSAGES).await?;
    let (ripe, unripe): (Vec<_>, Vec<_>) =
        gatherings.into_iter().partition(|gathering| ripe_at(gathering, window) <= now);
    if ripe.is_empty() {
        return Ok(Some(
            unripe
                .iter()
                .map(|gathering| ripe_at(gathering, window).since(now))
                .fold(LONGEST_SLEEP, Duration::min),
        ));
    }
    let ripe = futures::stream::iter(ripe).take_until(node.draining.cancelled());
    let judged = ripe.map(|gathering| judge(store, llm, filter, gathering.place));
    judged.buffer_unordered(PLACES_AT_ONCE).try_collect::<()>().await?;
    Ok(None)
}

fn ripe_at(gathering: &Gathering, window: Duration) -> Time {
    batching::ripe_at(gathering.since, gathering.full, window).max(gathering.due_at)
}

async fn judge(store: &Store, llm: &Llm, filter: &Filter, place: String) -> Result<()> {
    let mut db = store.read().await?;
    let mut batch = db.to_filter(&place, MOST_MESSAGES).await?;
    let suspect = batch.first().is_some_and(|first| first.failures >= llm::SUSPECT_AFTER);
    batch.truncate(if suspect { 1 } else { Filter::batch_size(&batch) });
    let Some(first) = batch.first() else { return Ok(()) };
    let context: Vec<Heard> =
        if first.event.flat { db.before(first, batching::CONTEXT as i64).await? } else { Vec::new() };
    let open = if suspect { Vec::new() } else { open_tasks(&mut db, &batch).await? };
    drop(db);

    let at_fault = llm.blames_message(Role::Filter, first.failures).await;
    let judged = match filter.judge(llm, if suspect { &[] } else { &context }, &open, &batch).await {
        Err(error) if at_fault => Ok(vec![Fate::done(Verdict::Unavailable, error.to_string())]),
        judged => judged,
    };
    let (mut tx, now) = (store.begin().await?, Time::now());
    match judged {
        Ok(fates) => {
            for (heard, fate) in batch.iter().zip(&fates) {
                tx.decide(heard, fate, now).await?;
            }
        }
        Err(error) => {
            tracing::warn!(place, "the model filter waits: {error}");
            tx.postpone(
                first,
                if let llm::Error::Outage { not_before, .. } = error { not_before } else { now },
                now,
            )
            .await?;
        }
    }
    tx.commit().await
}

/// The tasks that these messages could be about without being in a thread that one subscribes to.
async fn open_tasks(db: &mut Db, batch: &[Heard]) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for anchor in batch.iter().filter_map(|heard| heard.event.follows()).collect::<BTreeSet<_>>() {
        tasks.extend(db.sharing(&anchor).await?);
    }
    if let Some(first) = batch.first().filter(|first| first.event.flat) {
        tasks.extend(db.open_in(&first.event, Time::now() - TALKED_OF_FOR, 4 * MOST_TASKS as i64).await?);
    }
    let mut seen = BTreeSet::new();
    let visible =
        |task: &Task| batch.iter().all(|heard| task.mandate.audience.may_reach(&heard.event.audience));
    Ok(tasks
        .into_iter()
        .filter(|task| visible(task) && seen.insert(task.id.clone()))
        .take(MOST_TASKS)
        .collect())
}

//! Where a new event goes first: to the task that follows its thread, the router, the model filter, or nowhere.

mod replies;

use std::collections::HashMap;

use anyhow::Result;
use policies::orders::Order;
use policies::{Policy, rule_filter};
use protocol::{Event, Fate, Heard, Outcome, Signal, Source, Stage, State, Task, Time, Trust, Verdict};
use store::Tx;

/// A task stops hearing bots after this many of their messages with no person's between.
const MOST_BOT_TURNS: usize = 3;

/// A signal takes effect here, in the transaction that stores it. Unless `whole`, the event is sorted
/// again once it is completed.
pub async fn sort(
    tx: &mut Tx,
    policies: &[Policy],
    subscribers: &HashMap<String, Task>,
    event: &mut Event,
    whole: bool,
    now: Time,
) -> Result<Fate> {
    let task =
        event.follows().and_then(|anchor| subscribers.get(&anchor)).filter(|task| task.state != State::Ended);
    if event.signal.is_none()
        && event.added_label.is_none()
        && !may_be_obeyed(event, task.is_some())
        && let Some(fate) = replies::sort(tx, event, task).await?
    {
        return Ok(fate);
    }
    Ok(match (event.signal.clone(), task) {
        (Some(Signal::Undelivered), Some(task)) => {
            event.audience = task.mandate.audience.clone();
            Fate::delivered(&task.id)
        }
        (Some(Signal::Recalled(id)), _) => recall(tx, event, &id, now).await?,
        (Some(signal), Some(task))
            if task.result.is_some() && tx.bookmark(&pull_request_of(task)).await? == event.follows() =>
        {
            let (outcome, reason) = match signal {
                Signal::Merged => (Outcome::Merged, "its pull request was merged"),
                _ => (Outcome::Closed, "its pull request was closed"),
            };
            tx.stop(&task.id, reason, now).await?;
            tx.conclude(&task.id, outcome, reason, None).await?;
            Fate { task: Some(task.id.clone()), ..Fate::done(Verdict::Delivered, reason) }
        }
        (Some(_), _) => Fate::done(Verdict::Dropped, "not Tomte's pull request"),
        (None, Some(task)) if event.added_label.is_some() => {
            Fate::done(Verdict::Dropped, format!("task {} has this issue already", task.id))
        }
        (None, task) if Order::of(event, task.is_some()).is_some() => Fate::at(Stage::Router),
        (None, Some(task)) if event.bot && bot_turns(&tx.events_of(&task.id).await?) >= MOST_BOT_TURNS => {
            Fate::done(
                Verdict::Refused,
                format!("task {} has heard {MOST_BOT_TURNS} bots since the last person", task.id),
            )
        }
        (None, Some(task)) if !event.text.trim().is_empty() || !event.attachments.is_empty() => {
            Fate::delivered(&task.id)
        }
        (None, _) => match rule_filter::dropping_rule_so_far(policies, event, whole) {
            Some(rule) => Fate::done(Verdict::Dropped, rule),
            None => Fate::at(if event.addressed { Stage::Router } else { Stage::Filter }),
        },
    })
}

/// An outsider's "stop" stops nothing, but a task that wrote to them should hear it.
fn may_be_obeyed(event: &Event, followed: bool) -> bool {
    let outsider = event.source == Source::Feishu && event.trust != Trust::Member;
    Order::of(event, followed).is_some_and(|order| order != Order::Stop || !outsider)
}

/// The bookmark that holds the thread of a task's own pull request.
pub fn pull_request_of(task: &Task) -> String {
    format!("pull request:{}", task.id)
}

pub fn keep_only_key(event: &mut Event) {
    *event =
        Event { id: std::mem::take(&mut event.id), source: event.source, at: event.at, ..Event::default() };
}

fn bot_turns(events: &[Heard]) -> usize {
    events.iter().rev().take_while(|heard| heard.event.bot).count()
}

/// What no task has read is forgotten. A task that has is told, as if by the message's author.
async fn recall(tx: &mut Tx, event: &mut Event, id: &str, now: Time) -> Result<Fate> {
    let Some(mut recalled) = tx.event(&format!("{}:{id}", event.source)).await? else {
        return Ok(Fate::done(Verdict::Dropped, "recalls nothing known"));
    };
    tx.forget_drawn_from(&recalled.event.key()).await?;
    let Some(task) = recalled.fate.task.clone() else {
        tx.decide(&recalled, &Fate::done(Verdict::Dropped, "recalled"), now).await?;
        keep_only_key(&mut recalled.event);
        tx.rewrite(&recalled).await?;
        return Ok(Fate::done(Verdict::Dropped, "a recall"));
    };
    let reader = tx
        .task(&task)
        .await?
        .filter(|task| task.state != State::Ended && recalled.fate.verdict != Some(Verdict::Duplicate));
    let Some(task) = reader else { return Ok(Fate::done(Verdict::Dropped, "a recall")) };
    let text = format!(
        "[recalled their message that began {:?}]",
        protocol::text::one_line(&recalled.event.text, 40)
    );
    let Event { id, at, signal, .. } = std::mem::take(event);
    *event = Event { id, at, signal, text, addressed: false, attachments: Vec::new(), ..recalled.event };
    Ok(Fate::delivered(&task.id))
}

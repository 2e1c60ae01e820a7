//! Judging events again, on their own clock, and acting on nothing.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use llm::Llm;
use protocol::{Event, Fate, Heard, Source, Stage, Time, Verdict};
use schemars::JsonSchema;
use serde::Serialize;

use crate::model_filter::Filter;
use crate::{Policy, Rate, batching, rule_filter};

/// All of them are held in memory.
pub const MOST_EVENTS: usize = 200_000;
const CALLS_AT_ONCE: usize = 4;

pub struct Replay {
    /// In the order of their times.
    pub rows: Vec<Row>,
    /// Separate matters that a policy matched.
    pub reports: usize,
    /// The most that would start: the router may still find duplicates, or reach a limit.
    pub tasks: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Row {
    pub id: String,
    pub source: Source,
    pub thread: String,
    pub author: String,
    pub text: String,
    pub at: Time,
    pub verdict: Option<Verdict>,
    pub policy: Option<String>,
    pub reason: String,
    /// Otherwise it is no matter for the filters, or a rule dropped its text, and its verdict stands.
    pub judged: bool,
    pub earlier_verdict: Option<Verdict>,
    pub earlier_policy: Option<String>,
    pub changed: bool,
}

/// Each event comes with its earlier fate, if it has one, and its own `seq`. Fails in an outage.
pub async fn run(
    llm: &Llm,
    policies: &[Policy],
    repos: &[String],
    window: Duration,
    mut events: Vec<Heard>,
) -> Result<Replay, llm::Error> {
    events.sort_by_key(|heard| heard.event.at);
    let (mut fates, mut places) = (HashMap::new(), BTreeMap::<_, Vec<Heard>>::new());
    for heard in events.iter().filter(|heard| is_for_the_filters(heard)) {
        match rule_filter::dropping_rule(policies, &heard.event) {
            Some(rule) => drop(fates.insert(heard.seq, Fate::done(Verdict::Dropped, rule))),
            None => places.entry(place(&heard.event)).or_default().push(heard.clone()),
        }
    }
    let filter = Filter::new(policies, repos);
    let batches: Vec<_> = places.values().flat_map(|events| batching::batches(events, window)).collect();
    let calls: Vec<_> =
        batches.iter().map(|(context, batch)| filter.judge(llm, context, &[], batch)).collect();
    let judged: Vec<_> = futures::stream::iter(calls).buffered(CALLS_AT_ONCE).try_collect().await?;
    let seqs = batches.iter().flat_map(|(_, batch)| batch.iter().map(|heard| heard.seq));
    fates.extend(seqs.zip(judged.into_iter().flatten()));
    Ok(conclude(policies, events, fates))
}

fn place(event: &Event) -> (String, &str) {
    (event.address().source.to_string(), &event.place)
}

fn is_for_the_filters(Heard { event, fate, .. }: &Heard) -> bool {
    match fate.verdict {
        _ if crate::schedule::runs::is_occurrence(event) => false,
        Some(Verdict::Ignored) => true,
        None | Some(Verdict::Unavailable) if !event.addressed => true,
        _ => fate.policy.is_some(),
    }
}

/// Gives each report that would go to the router its verdict under its policy's rate.
fn conclude(policies: &[Policy], events: Vec<Heard>, mut fates: HashMap<i64, Fate>) -> Replay {
    let (mut refusals, mut starts) = (HashMap::new(), HashMap::<&str, Vec<Time>>::new());
    for Heard { seq, event, fate: earlier, .. } in &events {
        let Some(fate) = fates.get_mut(seq) else { continue };
        let Some(policy) = policies.iter().find(|policy| Some(&policy.name) == fate.policy.as_ref()) else {
            continue;
        };
        // A claim keeps the policy that it also matched.
        if fate.verdict == Some(Verdict::Claimed) {
            continue;
        }
        let routed = fate.stage == Stage::Router;
        // What had an owner started nothing, and drew on no rate.
        let owned =
            matches!(earlier.verdict, Some(Verdict::Delivered | Verdict::Duplicate | Verdict::Claimed));
        if routed && owned && earlier.policy == fate.policy {
            fate.verdict = earlier.verdict;
            refusals.entry((&policy.name, fate.report.unwrap_or(*seq))).or_insert(None);
            continue;
        }
        let refusal = refusals.entry((&policy.name, fate.report.unwrap_or(*seq))).or_insert_with(|| {
            let starts = starts.entry(&policy.name).or_default();
            let refusal = policy.rate.exceeded(starts.iter().copied(), event.at);
            starts.extend((routed && refusal.is_none()).then_some(event.at));
            refusal
        });
        match refusal {
            _ if !routed => {}
            Some(why) => (fate.verdict, fate.reason) = (Some(Verdict::Refused), why.clone()),
            None => fate.verdict = Some(Verdict::Started),
        }
    }
    let rows = events.into_iter().map(|heard| row(fates.remove(&heard.seq), heard)).collect();
    Replay { rows, reports: refusals.len(), tasks: starts.values().map(Vec::len).sum() }
}

fn row(fate: Option<Fate>, Heard { event, fate: earlier, .. }: Heard) -> Row {
    let (judged, changed) = (fate.is_some(), fate.as_ref().is_some_and(|fate| differs(&earlier, fate)));
    let Fate { verdict, policy, reason, .. } = fate.unwrap_or_else(|| match earlier.verdict {
        None => {
            Fate { reason: "it is addressed to Tomte, and skips both filters".to_owned(), ..Fate::default() }
        }
        Some(_) => earlier.clone(),
    });
    let Event { id, source, thread, author, text, at, .. } = event;
    let (earlier_verdict, earlier_policy) = (earlier.verdict, earlier.policy);
    Row {
        id,
        source,
        thread,
        author,
        text,
        at,
        verdict,
        policy,
        reason,
        judged,
        earlier_verdict,
        earlier_policy,
        changed,
    }
}

/// What the router once made of a match is no difference, since the router is not asked again.
fn differs(earlier: &Fate, now: &Fate) -> bool {
    let held_by_policy = match earlier.verdict {
        Some(Verdict::Refused) => Rate::refused(&earlier.reason),
        verdict => verdict == Some(Verdict::Observed),
    };
    let routed_alike = now.verdict == Some(Verdict::Started) && !held_by_policy;
    earlier.verdict.is_some()
        && (earlier.policy != now.policy || !(routed_alike || earlier.verdict == now.verdict))
}

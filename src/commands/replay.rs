//! `tomte policies replay`.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use humantime_serde::re::humantime::parse_duration;
use policies::folder::File;
use policies::replay::{self, MOST_EVENTS, Replay, Row};
use protocol::text::one_line;
use protocol::{Heard, Time, Verdict};
use serde_json::json;

use super::policies::{cost, on_disk, repos};
use super::{offline, print, print_json};
use crate::config::Config;
use crate::{saved, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Events, one JSON object a line, as the API takes them [default: the stored events]
    file: Option<PathBuf>,
    /// How far back to take stored events
    #[arg(long, default_value = "7d", value_parser = parse_duration, conflicts_with = "file")]
    since: Duration,
    /// A draft, in place of the policy of the same name or beside the others
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
}

pub async fn run(config: &Config, args: Args, json: bool) -> Result<()> {
    let mut policies = on_disk(config)?;
    for path in &args.policy {
        let draft = File::read(path).parse()?;
        policies.retain(|policy| policy.name != draft.name);
        policies.push(draft);
    }
    let events = match &args.file {
        Some(path) => read(path).with_context(|| path.display().to_string())?,
        None => stored(config, args.since).await?,
    };
    let llm = offline::metered(config).await?;
    let (repos, count) = (repos(config), events.len());
    let doing = || format!("judging {count} events: {} model calls so far", llm.tally().spent.calls);
    let replay = replay::run(&llm, &policies, &repos, config.listening.window, events);
    let replay = terminal::with_progress(doing, replay).await;
    let cost = cost(&llm);
    let replay = replay.with_context(|| format!("the replay stopped after {cost}"))?;
    let summary = summary(&replay, &cost, args.file.is_none());
    if json {
        replay.rows.iter().try_for_each(|row| print_json(&json!(row)))?;
        eprintln!("{summary}");
    } else {
        let news = |row: &&Row| row.changed || (row.earlier_verdict.is_none() && row.policy.is_some());
        replay.rows.iter().filter(news).try_for_each(|row| print(describe(row)))?;
        print(summary)?;
    }
    let unjudged = replay.rows.iter().find(|row| row.judged && row.verdict == Some(Verdict::Unavailable));
    unjudged.map_or(Ok(()), |row| Err(anyhow::anyhow!("some events could not be judged: {}", row.reason)))
}

async fn stored(config: &Config, since: Duration) -> Result<Vec<Heard>> {
    let mut db = offline::record(config).await?.read().await?;
    let events = db.heard_since(Time::now() - since, MOST_EVENTS + 1).await?;
    ensure!(events.len() <= MOST_EVENTS, "a replay takes at most {MOST_EVENTS} events; shorten --since");
    Ok(events)
}

/// As in the API, an id that comes again is the same event.
fn read(path: &Path) -> Result<Vec<Heard>> {
    let mut file = BufReader::new(std::fs::File::open(path)?);
    let (mut events, mut keys) = (Vec::new(), HashSet::new());
    for number in 1.. {
        let mut line = Vec::new();
        if file.by_ref().take(connectors::LARGEST_POSTED as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        } else if line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii().is_empty() {
            continue;
        }
        let mut event =
            saved::json_line(&line, connectors::posted_event).with_context(|| format!("line {number}"))?;
        event.text = protocol::secrets::mask(&event.text).into_owned();
        if keys.insert(event.key()) {
            events.push(Heard { seq: number, event, ..Heard::default() });
        }
        ensure!(events.len() <= MOST_EVENTS, "line {number}: a replay takes at most {MOST_EVENTS} events");
    }
    ensure!(!events.is_empty(), "it holds no events");
    Ok(events)
}

fn describe(row: &Row) -> String {
    let fate = |verdict: Verdict, policy: &Option<String>| match policy {
        Some(policy) => format!("{verdict} ({policy})"),
        None => verdict.to_string(),
    };
    let earlier = row.earlier_verdict.map(|verdict| fate(verdict, &row.earlier_policy));
    let fates: Vec<_> =
        earlier.into_iter().chain(row.verdict.map(|verdict| fate(verdict, &row.policy))).collect();
    let (id, author, text) = (one_line(&row.id, 100), one_line(&row.author, 40), one_line(&row.text, 100));
    format!("{id}  {}: {}\n  {author}: {text}", fates.join(" → "), one_line(&row.reason, 200))
}

fn summary(Replay { rows, reports, tasks }: &Replay, cost: &str, stored: bool) -> String {
    let count = |counts: fn(&Row) -> bool| rows.iter().filter(|row| counts(row)).count();
    let dropped = count(|row| row.judged && row.verdict == Some(Verdict::Dropped));
    let read = count(|row| row.judged) - dropped;
    let mut lines =
        vec![format!("events:  {}; the model read {read}, and rules dropped {dropped}", rows.len())];
    let lost = count(|row| !row.judged && row.verdict == Some(Verdict::Dropped));
    lines.extend(
        (lost > 0).then(|| format!("gone:    {lost} were dropped earlier, and have no text to judge")),
    );
    lines.extend(stored.then(|| format!("changed: {}", count(|row| row.changed))));
    lines.push(format!("reports: {reports}\ntasks:   at most {tasks} would start"));
    lines.push(format!("filter:  {cost}"));
    lines.join("\n")
}

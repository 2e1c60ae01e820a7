//! `tomte doctor`: tries each part for real. It works in a scratch folder and on a NATS of its own,
//! and adds only its model calls to the record.

mod models;
mod repos;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use connectors::{Check, CheckState, Examiner};
use protocol::secrets::mask;
use protocol::text::clip;
use protocol::{Heard, Time};
use serde_json::json;
use store::Store;

use crate::commands::policies::on_disk;
use crate::commands::{offline, on_signal, print, print_json};
use crate::config::{Config, Repo, secret};
use crate::nats::open_bus;
use crate::{data_dir, detect, terminal};

const LATELY: Duration = Duration::from_secs(7 * 86_400);
const MOST_EVENTS: i64 = 5000;

/// Prints each line as it comes.
struct Report {
    json: bool,
    states: Vec<CheckState>,
}

pub async fn run(config: impl AsyncFn() -> Result<Config>, json: bool) -> Result<()> {
    let (mut report, stop) = (Report { json, states: Vec::new() }, on_signal()?);
    let scratch = tempfile::Builder::new().prefix("tomte-doctor-").tempdir()?;
    // It will hold the repositories, which other users of the machine must not read.
    data_dir::prepare(scratch.path())?;
    let ended = stop.run_until_cancelled(examine(config().await, scratch.path(), &mut report)).await;
    runner::remove(&scratch.keep()).await;
    ended.context("interrupted")??;
    let [ok, unverified, failed] = [CheckState::Ok, CheckState::Unverified, CheckState::Failed]
        .map(|wanted| report.states.iter().filter(|state| **state == wanted).count());
    let summary = format!("{ok} ok, {unverified} unverified, {failed} failed");
    ensure!(failed == 0, summary);
    if json { Ok(()) } else { print(format!("\n{summary}")) }
}

async fn examine(config: Result<Config>, scratch: &Path, report: &mut Report) -> Result<()> {
    let mut config = match complete(config).await {
        Ok(config) => config,
        Err(why) => {
            return report.add(Check::failed("configuration", why, "Mend it; see docs/configuration.md."));
        }
    };
    let found = if config.implied { "no tomte.toml, so the defaults for" } else { "read in" };
    report.add(Check::ok("configuration", format!("{found} {}", config.dir.display())))?;
    report.add(Check::of("policies", policies(&config), "Mend the file; see docs/policies.md."))?;

    let (store, recent) = match report.during("store", record(&config)).await {
        Ok((store, recent)) => {
            report.add(Check::ok("store", "it opens, and takes the write lock"))?;
            (Some(store), recent)
        }
        Err(why) => {
            report.add(Check::failed("store", why, "Check `data_dir`, or `database_url` and its server."))?;
            (None, Vec::new())
        }
    };

    if let Some(store) = &store {
        let check = report.during("search", search(&config, store)).await;
        report.add(check)?;
    }

    // From here on, nothing can reach the service's folders or answer its requests.
    config.hidden.push(std::mem::replace(&mut config.data_dir, scratch.to_owned()));
    if config.nats_url.is_some() {
        let result = report.during("nats", open_bus(&config)).await.map(|_| "it answers, and has JetStream");
        report.add(Check::of("nats", result, "Check `nats_url`, and start the server with -js."))?;
        config.nats_url = None;
    }
    models::check(&config, store, report).await?;
    let origins = config.repos.iter().map(Repo::origin).collect();
    let examiner =
        Examiner { scratch: Store::open_file(&scratch.join("tomte.db")).await?, secrets: &secret, origins };
    connectors(&config, &examiner, &recent, report).await?;
    repos::check(&config, &examiner, report).await
}

/// As `tomte run` would.
async fn complete(config: Result<Config>) -> Result<Config> {
    let mut config = config?;
    if config.implied {
        config.repos = vec![detect::repo(&config.dir).await?];
    }
    config.alerts.webhook()?;
    Ok(config)
}

fn policies(config: &Config) -> Result<String> {
    let found: Vec<_> =
        on_disk(config)?.iter().map(|policy| format!("{} ({})", policy.name, policy.mode)).collect();
    Ok(if found.is_empty() { "none, so Tomte works only when asked".to_owned() } else { found.join(", ") })
}

async fn record(config: &Config) -> Result<(Store, Vec<Heard>)> {
    let store = offline::record_or_new(config).await?;
    store.begin().await?.commit().await?;
    let recent = store.read().await?.latest_events(Time::now() - LATELY, MOST_EVENTS).await?;
    Ok((store, recent))
}

/// A machine with no way to the hub is not broken: its search works by keywords.
async fn search(config: &Config, store: &Store) -> Check {
    let remedy = "Until then, search is by keywords. See docs/search.md.";
    let recall::Settings { model, folder, provider, .. } = &config.search;
    match async { config.embedder(store)?.examine().await }.await {
        Err(why) if model.is_none() && folder.is_none() && provider.is_none() => Check::unverified(
            "search",
            why,
            &format!("Set HF_ENDPOINT to a mirror, or search.folder. {remedy}"),
        ),
        found => Check::of("search", found, &format!("Mend [search]. {remedy}")),
    }
}

async fn connectors(
    config: &Config,
    examiner: &Examiner<'_>,
    recent: &[Heard],
    report: &mut Report,
) -> Result<()> {
    if let Some(settings) = &config.github {
        report.add_all(report.during("github", examiner.github(settings)).await)?;
    }
    if let Some(settings) = &config.feishu {
        report.add_all(report.during("feishu", examiner.feishu(settings, recent)).await)?;
    }
    if let Some(settings) = &config.mail {
        report.add_all(report.during("mail", examiner.mail(settings)).await)?;
    }
    for (person, settings) in &config.mailboxes {
        report.add_all(vec![report.during("a mailbox", examiner.mailbox(person, settings)).await])?;
    }
    for settings in &config.calendars {
        let check = report.during("a calendar", examiner.calendar(settings, &config.attention)).await;
        report.add_all(vec![check])?;
    }
    Ok(())
}

impl Report {
    async fn during<T>(&self, part: &str, work: impl Future<Output = T>) -> T {
        terminal::with_progress(|| format!("trying {part}"), work).await
    }

    fn add_all(&mut self, checks: Vec<Check>) -> Result<()> {
        checks.into_iter().try_for_each(|check| self.add(check))
    }

    fn add(&mut self, mut check: Check) -> Result<()> {
        self.states.push(check.state);
        check.detail = clip(mask(&check.detail).trim(), 2000).into_owned();
        if self.json {
            return print_json(&json!(check));
        }
        let state = match check.state {
            CheckState::Ok => "ok",
            CheckState::Unverified => "unverified",
            CheckState::Failed => "FAILED",
        };
        let remedy = check.remedy.map(|remedy| format!("\n→ {remedy}")).unwrap_or_default();
        let words = format!("{}{remedy}", check.detail).replace('\n', &format!("\n{:12}", ""));
        print(format!("{state:<10}  {}  {words}", terminal::pad(&check.part, 22)))
    }
}

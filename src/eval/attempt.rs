//! One model on one case, in a Tomte of its own that knows nothing after the parent commit.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use protocol::Blob;
use protocol::Money;
use protocol::secrets::mask;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::INTERRUPTED;
use super::cases::Case;
use super::history::History;
use super::models::Model;
use super::score::{Attempt, Usage, Verdict};
use crate::client::Client;
use crate::commands::text;
use crate::config::Config;
use crate::service::Service;

const REQUEST: &str =
    "Fix the bug behind the report below. Nobody is here to answer a question or to approve anything.";
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How long work that has been paid for waits for an outage to end.
const PATIENCE: Duration = Duration::from_secs(120);
/// A task that fails for another reason than these met something broken, which says nothing of the model.
const MODELS_FAULTS: [&str; 4] =
    ["the watchdog found it", "it reached its", "its change was refused", "the model does not use"];

pub struct Arena<'a> {
    config: Config,
    history: &'a History,
    scratch: &'a Path,
    stop: &'a CancellationToken,
}

/// How a task ended, before the real tests have had their say.
#[derive(Debug, PartialEq)]
enum Ending {
    Proved(Blob),
    Otherwise(Verdict, String),
}

impl<'a> Arena<'a> {
    /// Takes only how work is done from the user's configuration: no database, bus, source or alert.
    pub fn new(users: Config, history: &'a History, scratch: &'a Path, stop: &'a CancellationToken) -> Self {
        let Config { models, limits, watchdog, sandbox, guards, dir, data_dir, repos, .. } = users;
        let checkouts = repos.iter().chain([&history.repo]).filter_map(crate::repo::Repo::checkout);
        // Each of these holds the real fix.
        let hidden = checkouts.chain([&*data_dir, scratch]);
        let (listen, hidden) = (([127, 0, 0, 1], 0).into(), hidden.map(Path::to_owned).collect());
        let search = recall::Settings::off();
        let config = Config {
            listen,
            models,
            limits,
            watchdog,
            sandbox,
            guards,
            search,
            dir,
            hidden,
            ..Config::default()
        };
        Self { config, history, scratch, stop }
    }

    /// Fails if no attempt may start. What goes wrong after that is the attempt's verdict.
    pub async fn attempt(&mut self, case: &Case, model: &Model) -> Result<Attempt> {
        ensure!(!self.stop.is_cancelled(), INTERRUPTED);
        ensure!(self.config.limits.tokens_per_day > 0, "stopped at limits.tokens_per_day; raise it to go on");
        ensure!(
            self.config.limits.money_per_day != Some(Money(0)),
            "stopped at limits.money_per_day; raise it to go on"
        );
        // Nothing is shared, not even a setup's result: one made for a later case holds later code.
        let dir = self.scratch.join("attempt");
        self.config.data_dir = dir.join("data");
        self.config.repos = vec![self.history.cut_at(&case.parent, &dir).await?];
        // Another model must not answer for it.
        self.config.models.worker.insert(model.settings.clone()).fallback = None;
        let mut service = Service::start(&self.config, policies::Current::default()).await?;
        let (started, mut task) = (Instant::now(), Value::Null);
        let ending = self.work(&mut service, case, &mut task).await;
        let (took, usage) = (started.elapsed(), Usage::of(&task));
        service.stop().await;
        runner::remove(&dir).await;
        let left = &mut self.config.limits.tokens_per_day;
        *left = left.saturating_sub(usage.tokens());
        if let Some(Money(left)) = &mut self.config.limits.money_per_day {
            *left = left.saturating_sub(usage.money().0);
        }

        let (verdict, reason, patch) = match ending {
            Ok(Ending::Proved(patch)) => {
                let (verdict, reason) = self.judge(case, patch.clone()).await;
                (verdict, reason, Some(mask(&patch.text()).into_owned()))
            }
            Ok(Ending::Otherwise(verdict, reason)) => (verdict, reason, None),
            Err(error) => (Verdict::Error, format!("{error:#}"), None),
        };
        let reason = mask(&reason).into_owned();
        Ok(Attempt { model: model.label.clone(), verdict, reason, patch, took, usage })
    }

    /// Leaves the task as it was last seen in `task`, since what it used counts however it ends.
    async fn work(&self, service: &mut Service, case: &Case, task: &mut Value) -> Result<Ending> {
        let client = Client::new(service.address, service.token.clone())?;
        let goal = json!({"goal": format!("{REQUEST}\n\n{}", case.candidate.report)});
        let posted = client.post(&["tasks"], &[], Some(&goal)).await?;
        let path = ["tasks", text(&posted["id"])];
        let ending = tokio::select! {
            ending = follow(&client, &path, self.config.limits.tokens_per_day) => ending,
            () = self.stop.cancelled() => Err(anyhow!(INTERRUPTED)),
            Err(error) = service.interrupted() => Err(error),
        };
        *task = client.get(&path).await?;
        ending
    }

    async fn judge(&self, case: &Case, patch: Blob) -> (Verdict, String) {
        let fault = self.stop.run_until_cancelled(self.history.fault(&case.parent, &case.real, patch)).await;
        // Ctrl-C may have ended a suite, which would read as a wrong fix.
        match fault.filter(|_| !self.stop.is_cancelled()).context(INTERRUPTED).flatten() {
            Ok(None) => (Verdict::Right, String::new()),
            Ok(Some(why)) => (Verdict::Wrong, why),
            Err(error) => (Verdict::Error, format!("proved, but not judged: {error:#}")),
        }
    }
}

async fn follow(client: &Client, path: &[&str], tokens_left: u64) -> Result<Ending> {
    let mut last_unstalled = Instant::now();
    loop {
        let task = client.get(path).await?;
        if task["stalled_by"].is_null() {
            last_unstalled = Instant::now();
        }
        if let Some(ending) = ending(&task, last_unstalled.elapsed(), tokens_left) {
            return Ok(ending);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn ending(task: &Value, stalled: Duration, tokens_left: u64) -> Option<Ending> {
    let changes = task["notices"].as_array().into_iter().flatten().map(|notice| &notice["change"]);
    let proved = changes.rev().find(|change| matches!(text(&change["proof"]["kind"]), "reproduce" | "suite"));
    if let Some(change) = proved {
        return Some(Ending::Proved(text(&change["patch"]).to_owned().into()));
    }
    let (reason, used) = (text(&task["reason"]), Usage::of(task).tokens());
    let (verdict, reason) = match (text(&task["state"]), text(&task["outcome"]), task["stalled_by"].as_str())
    {
        ("ended", "gave_up", _) => (Verdict::GaveUp, reason),
        // The task and its notices are not read at one instant, but the notices are read last.
        ("ended", "proved" | "drafted", _) => {
            (Verdict::Unproved, "it offered a change that no test shows to work")
        }
        ("ended", "failed", _) if !MODELS_FAULTS.iter().any(|fault| reason.starts_with(fault)) => {
            (Verdict::Error, reason)
        }
        ("ended", ..) => (Verdict::Unproved, reason),
        ("blocked", ..) => (Verdict::Error, reason),
        ("waiting", ..) => (Verdict::Unproved, "it waited for an answer or an approval"),
        (.., Some(_)) if used >= tokens_left => (Verdict::Error, "stopped at limits.tokens_per_day"),
        (.., Some(outage)) if used == 0 || stalled >= PATIENCE => (Verdict::Error, outage),
        _ => return None,
    };
    Some(Ending::Otherwise(verdict, reason.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(mut task: Value, used: u64, stalled_seconds: u64) -> Option<Verdict> {
        task["usage"] = json!({"input": used});
        match ending(&task, Duration::from_secs(stalled_seconds), 1000)? {
            Ending::Otherwise(verdict, _) => Some(verdict),
            Ending::Proved(_) => Some(Verdict::Right),
        }
    }

    #[test]
    fn work_that_was_paid_for_outlasts_a_short_outage() {
        let stalled = json!({"state": "queued", "stalled_by": "model a: 503"});
        let verdicts =
            [(0, 0), (10, 5), (10, 120), (1000, 0)].map(|(used, time)| check(stalled.clone(), used, time));
        assert_eq!(verdicts, [Some(Verdict::Error), None, Some(Verdict::Error), Some(Verdict::Error)]);
    }

    #[test]
    fn a_draft_is_not_proved() {
        let task = json!({"state": "ended", "outcome": "drafted", "notices": [{"change": {"proof": {"kind": "unproved"}}}]});
        assert_eq!(check(task, 10, 0), Some(Verdict::Unproved));
    }
}

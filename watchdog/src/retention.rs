//! Keeps the disk flat: ends what has waited too long, and deletes what is old.

use std::time::Duration;

use anyhow::{Result, ensure};
use bus::Bus;
use humantime_serde::re::humantime::parse_duration;
use protocol::workspace::Close;
use protocol::{Outcome, Ruling, Time};
use serde::Deserialize;
use store::{DAY, Store};

const EVERY: Duration = Duration::from_secs(3600);
/// Whoever upgrades from a Tomte that kept everything has this long to say otherwise.
const GRACE: Duration = DAY.saturating_mul(7);
const FIRST_SWEEP: &str = "first sweep";

/// The `[retention]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    idle_workspaces: Period,
    blocked_tasks: Period,
    steps: Period,
    usage: Period,
    events: Period,
    tasks: Period,
    event_keys: Period,
}

impl Default for Settings {
    fn default() -> Self {
        let days = |days| Period(DAY * days);
        Self {
            idle_workspaces: days(1),
            blocked_tasks: days(30),
            steps: days(90),
            usage: days(90),
            events: days(180),
            tasks: days(365),
            // An old issue is polled again when it changes, and a renumbered mailbox is read from the start.
            event_keys: Period(Duration::MAX),
        }
    }
}

impl Settings {
    /// Sources redeliver, and the router and the budgets look back, for less than these.
    pub fn check(&self) -> Result<()> {
        for (name, period, days) in [
            ("usage", self.usage, 2),
            ("events", self.events, 14),
            ("tasks", self.tasks, 14),
            ("event_keys", self.event_keys, 30),
        ] {
            ensure!(period.0 >= DAY * days, "retention.{name} must be at least {days} days");
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Period(Duration);

impl TryFrom<String> for Period {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let period = if text == "forever" { Ok(Duration::MAX) } else { parse_duration(&text) };
        period.map(Self).map_err(|_| "expected a period such as \"90d\", or \"forever\"")
    }
}

/// Never returns.
pub async fn run(store: Store, bus: Bus, settings: Settings) {
    loop {
        if let Err(error) = sweep(&store, &bus, &settings, Time::now()).await {
            tracing::warn!("cannot clean up: {error:#}");
        }
        tokio::time::sleep(EVERY).await;
    }
}

async fn sweep(store: &Store, bus: &Bus, settings: &Settings, now: Time) -> Result<()> {
    if store.read().await?.paused().await? {
        return Ok(());
    }
    end_blocked(store, now - settings.blocked_tasks.0, now).await?;
    withhold_expired(store, now).await?;
    if now.since(first_sweep(store, now).await?) >= GRACE {
        forget(store, settings, now).await?;
    }
    let attachments = store.forget_attachments().await?;
    let workspaces = close_idle(store, bus, now - settings.idle_workspaces.0).await?;
    tracing::debug!(attachments, workspaces, "swept");
    Ok(())
}

async fn first_sweep(store: &Store, now: Time) -> Result<Time> {
    let mut tx = store.begin().await?;
    if let Some(first) = tx.bookmark(FIRST_SWEEP).await? {
        return Ok(Time(first.parse()?));
    }
    tracing::info!("in a week, records older than [retention] allows begin to be deleted");
    tx.set_bookmark(FIRST_SWEEP, &now.0.to_string()).await?;
    tx.commit().await.map(|()| now)
}

async fn forget(store: &Store, settings: &Settings, now: Time) -> Result<()> {
    store.forget_expired(now - DAY).await?;
    store.forget_updates(now - DAY * 7).await?;
    store.forget_actions(now - settings.tasks.0).await?;
    let journals = store.forget_journals(now - settings.steps.0).await?;
    let tasks = store.forget_tasks(now - settings.tasks.0).await?;
    let events = store.forget_events(now - settings.events.0).await?;
    let notices = store.forget_notices(now - settings.events.0).await?;
    let keys = store.forget_keys(now - settings.event_keys.0).await?;
    let usage = store.forget_usage(now - settings.usage.0).await?;
    if journals + tasks + events + notices + keys + usage > 0 {
        tracing::info!(journals, tasks, events, notices, keys, usage, "deleted old records");
    }
    Ok(())
}

/// Whoever asked was told when it became blocked.
async fn end_blocked(store: &Store, before: Time, now: Time) -> Result<()> {
    let blocked = store.read().await?.blocked_before(before).await?;
    for task in &blocked {
        let mut tx = store.begin().await?;
        if tx.task(&task.id).await?.as_ref() == Some(task) {
            let reason = format!("nobody retried it within retention.blocked_tasks: {}", task.reason);
            tx.end(&task.id, Outcome::Failed, &reason, now).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}

async fn withhold_expired(store: &Store, now: Time) -> Result<()> {
    let awaited = store.read().await?.awaited().await?;
    for held in awaited.iter().filter(|held| held.notice.is_some() && held.approval.expires_at <= now) {
        let mut tx = store.begin().await?;
        // It is stale if someone has just denied it.
        tx.rule(&held.approval.hash, Ruling::Lapsed, "expiry", now).await?.ok();
        tx.commit().await?;
    }
    Ok(())
}

/// If a task wakes meanwhile, the runner refuses the old lease, or the worker rebuilds the workspace.
async fn close_idle(store: &Store, bus: &Bus, before: Time) -> Result<usize> {
    let mut closed = 0;
    loop {
        let idle = store.read().await?.idle_tasks(before).await?;
        if idle.is_empty() {
            return Ok(closed);
        }
        for task in &idle {
            let mut db = store.read().await?;
            let needless = db.can_rebuild(&task.id).await? && db.task(&task.id).await?.as_ref() == Some(task);
            let runner = db.placement(&task.id).await?.runner;
            drop(db);
            if needless {
                // A runner that is away keeps it until the task ends.
                let bus = bus.with_runner(runner.as_deref().unwrap_or(bus.runner()));
                closed += usize::from(bus.call(&Close { lease: task.lease(), keep: false }).await.is_ok());
            }
        }
        let mut tx = store.begin().await?;
        for task in &idle {
            tx.mark_swept(&task.lease()).await?;
        }
        tx.commit().await?;
    }
}

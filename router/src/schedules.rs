//! Fires schedules. An occurrence's event, its task and the next due time are written in one transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use policies::schedule::runs::{self, Latest, Turn};
use policies::schedule::wording;
use policies::{Mode, Policy, mandate};
use protocol::schedule::{Owner, Pause, Recheck, Scheduled};
use protocol::text::Language;
use protocol::{
    Body, Delivery, Event, Failure, Fate, Heard, Kind, Listener, Notice, Repo, Stage, State, Task, Time,
    Verdict,
};
use store::{Db, Tx};

use crate::decide::Table;
use crate::{RECENT, Router};

/// A sleep until the next occurrence would miss a clock that is set, and a schedule from another process.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Failures in a row, and when to try again, for each schedule that could not be fired.
type Delays = HashMap<String, (i64, Time)>;

impl Router {
    pub(crate) async fn keep_schedules(&self) {
        let (mut stored, mut delays) = (None, Delays::new());
        loop {
            if let Err(error) = self.look(&mut stored, &mut delays).await {
                tracing::warn!("schedules wait: {error:#}");
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Policies are stored only when they change, so that two processes do not undo each other's edit for long.
    async fn look(&self, stored: &mut Option<Arc<[Policy]>>, delays: &mut Delays) -> Result<()> {
        let (policies, now) = (self.policies.get(), Time::now());
        if stored.as_ref() != Some(&policies) {
            self.store_policies(&policies, now).await?;
        }
        *stored = Some(policies.clone());
        let due = self.store.read().await?.due_schedules(now, now + runs::WRONG_CLOCK).await?;
        delays.retain(|id, (failures, until)| {
            *until <= now.after_backoff(*failures) && due.iter().any(|due| due.id == *id)
        });
        for scheduled in &due {
            let (failures, until) = delays.get(&scheduled.id).copied().unwrap_or_default();
            if until <= now
                && let Err(error) = self.fire(scheduled, &policies).await
            {
                tracing::warn!(schedule = scheduled.id, "its run waits: {error:#}");
                delays.insert(scheduled.id.clone(), (failures + 1, now.after_backoff(failures + 1)));
            }
        }
        Ok(())
    }

    async fn store_policies(&self, policies: &[Policy], now: Time) -> Result<()> {
        let repos: Vec<&str> = self.repos.iter().map(|repo| repo.name.as_str()).collect();
        let mut tx = self.store.begin().await?;
        let stored = tx.schedules().await?;
        let wanted = |policy| runs::of_policy(policy, self.attention.named_zone(), &repos, &stored, now);
        let wanted: Vec<Scheduled> = policies.iter().filter_map(wanted).collect();
        for gone in stored.iter().filter(|old| old.policy().is_some() && !wanted.contains(old)) {
            tx.delete_schedule(&gone.id).await?;
        }
        for scheduled in &wanted {
            if let Some(why) = scheduled.paused.map(|why| wording::cause(Language::English, why)) {
                tracing::warn!(policy = scheduled.policy(), "its schedule is paused, since {why}");
            }
            tx.put_schedule(scheduled).await?;
        }
        tx.commit().await
    }

    async fn fire(&self, read: &Scheduled, policies: &[Policy]) -> Result<()> {
        let policy = policies.iter().find(|policy| {
            read.owner == Owner::Policy { name: policy.name.clone(), version: policy.version.clone() }
        });
        // Another process has read an edit first, and this one soon will.
        if (read.policy().is_some() && policy.is_none()) || self.store.read().await?.paused().await? {
            return Ok(());
        }
        let hindrance = self.hindrance(read).await?;
        let (mut tx, now) = (self.store.begin().await?, Time::now());
        let Some(mut scheduled) = tx.schedule(&read.id).await?.filter(|stored| stored == read) else {
            return Ok(());
        };
        if let Some(event) = runs::advance(&mut scheduled, now).map(|due| runs::event(&scheduled, due, now))
            && tx.event(&event.key()).await?.is_none()
        {
            let fate = self.settle(&mut tx, &mut scheduled, &event, policy, hindrance).await?;
            // An event is born with no policy, so it gets its fate as a second step.
            let born = Fate::at(Stage::Done);
            if let [Some(seq)] = tx.insert_events(&[(&event, born.clone())], now).await?[..] {
                tx.decide(&Heard { seq, event, fate: born, ..Heard::default() }, &fate, now).await?;
            }
        }
        match (&scheduled.cron, scheduled.next_at) {
            (None, None) => tx.delete_schedule(&scheduled.id).await?,
            _ => tx.put_schedule(&scheduled).await?,
        }
        tx.commit().await
    }

    /// A member's word from months ago holds only while they are a member, and the same people read it.
    async fn hindrance(&self, scheduled: &Scheduled) -> Result<Option<Pause>> {
        if Repo::find(&self.repos, &scheduled.repo).is_none() {
            return Ok(Some(Pause::NoRepository));
        }
        let Some(request) = scheduled.request().filter(|request| !request.posted) else { return Ok(None) };
        Ok(match self.bus.call(&Recheck(request.clone())).await {
            Ok(Some(readers)) => (readers != request.audience).then_some(Pause::OtherReaders),
            Ok(None) | Err(Failure::Refused(_)) => Some(Pause::NotAMember),
            Err(outage) => return Err(outage.into()),
        })
    }

    async fn settle(
        &self,
        tx: &mut Tx,
        scheduled: &mut Scheduled,
        event: &Event,
        policy: Option<&Policy>,
        hindrance: Option<Pause>,
    ) -> Result<Fate> {
        let (latest, name) = (latest(tx, scheduled).await?, policy.map(|policy| policy.name.clone()));
        let due = format!("schedule {} is due", scheduled.id);
        let fate = match runs::turn(scheduled, latest.as_ref(), hindrance) {
            _ if policy.is_some_and(|policy| policy.mode == Mode::Observe) => {
                Fate::done(Verdict::Observed, due)
            }
            Turn::Skip(task) => {
                Fate::done(Verdict::Refused, format!("its last run, task {task}, has not ended"))
            }
            Turn::Pause(why) => pause(tx, scheduled, event, why).await?,
            Turn::Run => match self.refusal(tx, policy, &scheduled.repo, event.at).await? {
                Some(limit) => Fate::done(Verdict::Refused, limit),
                None => {
                    let task = self.start(tx, scheduled, event, policy).await?;
                    runs::started(scheduled, latest.as_ref(), &task.id);
                    Fate { stage: Stage::Worker, task: Some(task.id), ..Fate::done(Verdict::Started, due) }
                }
            },
        };
        Ok(Fate { policy: name, ..fate })
    }

    async fn refusal(
        &self,
        db: &mut Db,
        policy: Option<&Policy>,
        repo: &str,
        now: Time,
    ) -> Result<Option<String>> {
        let Some(policy) = policy else { return Ok(None) };
        let (recent, unread) = (db.tasks_since(now - RECENT).await?, db.unread_pull_requests().await?);
        let table = Table { recent, unread, ..Table::default() };
        let today = self.limits.reached_today(&table.recent, true, now);
        Ok(today.or_else(|| self.limits.refusal(policy, repo, &table, now)))
    }

    async fn start(
        &self,
        tx: &mut Tx,
        scheduled: &Scheduled,
        event: &Event,
        policy: Option<&Policy>,
    ) -> Result<Task> {
        let (repo, budget) = (&scheduled.repo, self.limits.budget);
        let mandate = match policy {
            Some(policy) => mandate::under_policy(policy, event, false, repo, budget),
            None => mandate::for_request(event, repo, budget),
        };
        let task = Task::new(scheduled.policy().unwrap_or(&scheduled.goal), mandate, event.at);
        tx.insert_task(&task).await?;
        tracing::info!(task = %task.id, event = event.key(), "started");
        // Other work in the thread must go on hearing it.
        let anchor = event.anchor();
        let subscriber = tx.subscribers(std::slice::from_ref(&anchor)).await?.into_values().next();
        if let Some(other) = subscriber.filter(|other| other.state != State::Ended) {
            tx.share(&anchor, &other.id).await?;
        }
        if !tx.sharing(&anchor).await?.is_empty() {
            tx.share(&anchor, &task.id).await?;
        }
        Ok(task)
    }
}

async fn latest(db: &mut Db, scheduled: &Scheduled) -> Result<Option<Latest>> {
    let Some(id) = &scheduled.task else { return Ok(None) };
    let unheard = db.notices_of(id).await?.iter().any(|notice| notice.delivery == Delivery::Failed);
    Ok(db.task(id).await?.map(|task| Latest { task, unheard }))
}

async fn pause(tx: &mut Tx, scheduled: &mut Scheduled, event: &Event, why: Pause) -> Result<Fate> {
    runs::pause(scheduled, why);
    let to = Listener { asked: true, ..Listener::of(&Heard { event: event.clone(), ..Heard::default() }) };
    let text = Body::text(wording::paused(to.language, scheduled, why));
    tx.insert_notice(&Notice::new("paused", None, &to, Kind::Failure, text), Delivery::Pending, event.at)
        .await?;
    let reason =
        format!("schedule {} is paused, since {}", scheduled.id, wording::cause(Language::English, why));
    tracing::warn!("{reason}");
    Ok(Fate::done(Verdict::Refused, reason))
}

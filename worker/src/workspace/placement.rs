//! Which runner a task works on, and waiting for one that sleeps.

use std::time::Duration;

use anyhow::Result;
use bus::Bus;
use futures::StreamExt;
use futures::stream::{self, FuturesUnordered};
use policies::phrases::Phrase;
use protocol::workspace::{Close, Here, IsNameInUse, Ping, Presence, Ready, RollCall};
use protocol::{Failure, Lease, Repo, State, Task, TaskId, Time};
use store::Store;
use tokio::time::{Instant, timeout, timeout_at};

use crate::{Worker, ending};

/// A runner that takes longer to say that it is there counts as gone.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long others may take after the first has answered.
const STRAGGLERS: Duration = Duration::from_millis(100);
/// A runner that only restarts is no news.
const NOTICEABLE: Duration = Duration::from_secs(10);
/// Its return wakes its tasks. This is for a configuration that has changed meanwhile.
const LOOK_AGAIN: Duration = Duration::from_secs(3600);
const MOST_SWEPT: usize = 20_000;

#[derive(Default)]
struct Roll {
    present: Vec<Presence>,
    /// Why a runner that is there cannot work.
    refusal: Option<String>,
}

impl Worker {
    /// This worker, with its bus leading to the task's runner. `None` if the task now waits for one.
    pub(crate) async fn placed(&self, task: &Task) -> Result<Option<Self>> {
        let was = self.store.read().await?.placement(&task.id).await?;
        let on = |runner: &str| Some(Self { bus: self.bus.with_runner(runner), ..self.clone() });
        let Some(repo) = Repo::find(&self.repos, &task.mandate.repo) else {
            return Ok(on(was.runner.as_deref().unwrap_or(self.bus.runner())));
        };
        let named = candidates(repo, was.runner.as_deref());
        let roll = call_roll(&self.bus, repo, named, was.runner.as_deref()).await?;
        let Some(runner) = choose(&task.id, roll.present, was.runner.as_deref()) else {
            return match roll.refusal {
                None if repo.runners.tied => self.await_runner(task, named, was.waits).await.map(|()| None),
                why => {
                    Err(Failure::Unavailable(why.unwrap_or(format!("no runner of {} answers", repo.name)))
                        .into())
                }
            };
        };
        if was.waits || was.runner.as_ref() != Some(&runner) {
            let mut tx = self.store.begin().await?;
            tx.place(&task.lease(), &runner).await?;
            tx.commit().await?;
            tracing::debug!(task = %task.id, "works on the runner {runner}");
        }
        Ok(on(&runner))
    }

    async fn await_runner(&self, task: &Task, runners: &[String], again: bool) -> Result<()> {
        let (mut tx, now) = (self.store.begin().await?, Time::now());
        let why = format!("the runner {} is offline", runners.join(" or "));
        // Kept recent, or a short outage after a long sleep would look like days of one.
        let since = tx.stall(&task.id, &why, now).await?.max(now - NOTICEABLE);
        let is_noticeable = now.since(since) >= NOTICEABLE;
        let due_at = if is_noticeable { now + LOOK_AGAIN } else { since + NOTICEABLE };
        tx.await_runner(&task.lease(), runners, since, due_at).await?;
        if is_noticeable {
            ending::tell_askers(&mut tx, task, Phrase::Offline).await?;
        }
        if !again {
            tracing::info!(task = %task.id, "waiting: {why}");
        }
        tx.commit().await
    }

    /// Ends the task's commands, and deletes its workspace if it has ended. A runner that is away does so
    /// when it returns, and so nothing waits long for it.
    pub(crate) async fn close_workspace(&self, task: &Task) -> Result<()> {
        let runner = self.store.read().await?.placement(&task.id).await?.runner;
        let bus = self.bus.with_runner(runner.as_deref().unwrap_or(self.bus.runner()));
        let close = Close { lease: task.lease(), keep: task.state != State::Ended };
        timeout(PATIENCE / 3, tokio::spawn(async move { bus.call(&close).await })).await.ok();
        Ok(())
    }

    /// Subscribes now. The future hears runners until it is dropped.
    pub(crate) async fn serve_runners(&self) -> Result<impl Future<Output = ()> + use<>> {
        let here = self.bus.serve_runners(
            (self.store.clone(), self.bus.clone()),
            |(store, bus), runner, here: Here| async move {
                greet(&store, &bus, &named(runner)?, here).await.map_err(Failure::unavailable)
            },
        );
        let in_use = self.bus.serve_runners(self.bus.clone(), |bus, runner, IsNameInUse| async move {
            Ok(answers(&bus, &named(runner)?).await)
        });
        let (here, in_use) = (here.await?, in_use.await?);
        Ok(async {
            tokio::join!(here, in_use);
        })
    }
}

/// A tied task stays with the runner that has its workspace.
fn candidates<'a>(repo: &'a Repo, holder: Option<&str>) -> &'a [String] {
    let all = &repo.runners.named;
    let own = all.iter().find(|name| repo.runners.tied && Some(name.as_str()) == holder);
    own.map_or(all, std::slice::from_ref)
}

/// Ends as soon as there is no better answer to wait for.
async fn call_roll(bus: &Bus, repo: &Repo, named: &[String], holder: Option<&str>) -> Result<Roll> {
    let asked = FuturesUnordered::new();
    for name in named {
        let (bus, ready) = (bus.with_runner(name), Ready { repo: repo.name.clone() });
        // Its subjects say who it is, whatever it claims.
        asked.push(async move {
            let presence = bus.call(&ready).await?;
            Ok::<_, Failure>(Presence { runner: bus.runner().to_owned(), alone: false, ..presence })
        });
    }
    let mut answers = asked.boxed();
    if !repo.runners.tied {
        let team = bus.call_all(&RollCall { repo: repo.name.clone() }).await?;
        answers = stream::select(answers, team.map(Ok)).boxed();
    }
    let (mut roll, mut deadline) = (Roll::default(), Instant::now() + PATIENCE);
    while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
        match answer {
            Ok(presence) if presence.alone || Some(presence.runner.as_str()) == holder => {
                return Ok(Roll { present: vec![presence], refusal: None });
            }
            Ok(presence) => {
                roll.present.push(presence);
                if holder.is_none() {
                    deadline = deadline.min(Instant::now() + STRAGGLERS);
                }
            }
            Err(Failure::Refused(why)) => roll.refusal = Some(why),
            Err(Failure::Unavailable(_)) => {}
        }
    }
    Ok(roll)
}

/// The less busy of two that the task's id picks. Tasks that start together see the same figures, and
/// would otherwise all go to one runner.
fn choose(task: &TaskId, mut present: Vec<Presence>, holder: Option<&str>) -> Option<String> {
    present.sort_by_cached_key(|one| protocol::digest(format!("{task} {}", one.runner)));
    let own = present.iter().find(|one| Some(one.runner.as_str()) == holder);
    own.or(present.iter().take(2).min_by_key(|one| one.workspaces)).map(|one| one.runner.clone())
}

async fn greet(store: &Store, bus: &Bus, runner: &str, Here { mut workspaces }: Here) -> Result<Vec<Lease>> {
    let is_awaited = store.read().await?.is_awaited(runner).await?;
    // One that can speak and not hear would wake its tasks again and again.
    if is_awaited && answers(bus, runner).await {
        let mut tx = store.begin().await?;
        tx.runner_is_back(runner, Time::now()).await?;
        tx.commit().await?;
    }
    workspaces.truncate(MOST_SWEPT);
    store.read().await?.done_with(runner, &workspaces).await
}

async fn answers(bus: &Bus, runner: &str) -> bool {
    matches!(timeout(PATIENCE, bus.with_runner(runner).call(&Ping)).await, Ok(Ok(())))
}

fn named(runner: Option<String>) -> Result<String, Failure> {
    let runner = runner.ok_or_else(|| Failure::refused("only a runner may ask this"))?;
    protocol::workspace::check_runner_name(&runner).map_err(Failure::Refused).map(|()| runner)
}

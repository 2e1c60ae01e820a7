//! The states that need no model.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use policies::gate;
use protocol::Outcome::{Answered, Drafted, Merged, Proved};
use protocol::plan::{Awaited, Does, Exit};
use protocol::text::fenced;
use protocol::{Audience, Heard, Move, Signal, State, TaskId, Time, secrets};
use store::Tx;

use super::course::{Stay, arrival, choices, stamp};
use super::known;
use crate::agent::Agent;
use crate::journal::{Finished, Step};
use crate::tools::{Done, succeeded};
use crate::workspace::refusal;

/// A deadline that is seen later than this passed while nothing was being fetched.
const LATE: Duration = Duration::from_secs(600);
const EXPIRED: &str = "What it waited for did not come in time.";
const MAY_BE_UNFETCHED: &str = "Tomte was not running at the deadline, so a reply may not have been fetched yet. \
    Before you act on the silence, wait five more minutes.";

/// What became of one look at a state.
#[derive(PartialEq)]
pub enum Followed {
    GoesOn,
    Waits,
}

impl Agent<'_> {
    /// Says whether the task now waits.
    pub async fn follow_plan(&mut self, stay: &Stay) -> Result<bool> {
        Ok(self.follow(stay).await? == Followed::Waits)
    }

    async fn follow(&mut self, stay: &Stay) -> Result<Followed> {
        if stay.started {
            let lost =
                "Interrupted by a restart: its script may or may not have run. Check before you repeat it.";
            return self.finish_state(stay, Finished::new(Exit::Failed, lost)).await;
        } else if self.is_called_away(stay).await? {
            let text = format!(
                "Read what came above. To go on with it, under the same deadline, go to {}.",
                stay.state.name
            );
            return self.finish_state(stay, Finished::new(Exit::Heard, text)).await;
        }
        let rounds = self.worker.store.read().await?.rounds(&self.task.id).await?;
        // An idle workspace is deleted. Later rounds skip this, which would make it anew each time.
        if rounds.due_at.is_none() && self.transcript.unsaved {
            if refusal(self.workspace().checkpoint(self.transcript.steps).await)?.is_err() {
                self.record(Step::Unsaved).await?;
            }
            self.transcript.unsaved = false;
        }
        let deadline = stay.deadline.unwrap_or_default();
        match &stay.state.does {
            Does::Script(command) => self.script(stay, command).await,
            Does::Poll { of, until, every, .. } => self.poll(stay, (of, *until, every.0), rounds).await,
            Does::Wait { on, .. } => self.await_until(stay, Some(on), deadline).await,
            Does::Timer(_) | Does::Agent(_) | Does::End(_) => self.await_until(stay, None, deadline).await,
        }
    }

    /// Members always get the model's ear. Others get it only where a reply is what the task waits for.
    async fn is_called_away(&self, stay: &Stay) -> Result<bool> {
        let course = &self.transcript.course;
        if course.overruled || course.unseen.is_empty() {
            return Ok(course.overruled);
        }
        let mut events = self.worker.store.read().await?.events_of(&self.task.id).await?;
        events.retain(|heard| course.unseen.contains(&heard.seq));
        let is_reply = |Heard { event, .. }: &Heard| !event.bot || event.signal == Some(Signal::Undelivered);
        match stay.state.does {
            Does::Wait { on: Awaited::Reply, .. } => Ok(events.iter().any(is_reply)),
            _ => self.member_among(&events).await,
        }
    }

    async fn script(&mut self, stay: &Stay, command: &str) -> Result<Followed> {
        if let Some(stopped) = self.gate_script(stay, command).await? {
            return Ok(stopped);
        }
        // First, so that an outage of the runner is not taken for a script that may have run.
        if let Err(why) = refusal(self.workspace().ensure().await)? {
            return self.finish_state(stay, Finished::new(Exit::Failed, why)).await;
        }
        self.record(Step::Started).await?;
        let finished = match refusal(self.run_job(command, Duration::MAX).await)? {
            Ok(output) => {
                Finished::new(if succeeded(&output) { Exit::Done } else { Exit::Failed }, fenced(&output))
            }
            Err(why) => Finished::new(Exit::Failed, why),
        };
        // The watchdog sees a script as it sees `bash`. It sees no round of a poll, which repeats by design.
        let made = Move::new(&format!("bash {command}"), &secrets::mask(&finished.text));
        self.pulse.made(self.transcript.steps, made);
        self.finish_state(stay, finished).await
    }

    /// To a guard it is `bash`. An approval or a judgement holds for the whole stay.
    pub(super) async fn gate_script(&mut self, stay: &Stay, command: &str) -> Result<Option<Followed>> {
        Ok(Some(match self.gate(&gate::Action { tool: "bash", text: command, paths: &[] }).await? {
            Some(Done::Wait(approval)) if self.wait_for(&approval).await? => Followed::Waits,
            Some(Done::Result(why, _)) => self.finish_state(stay, Finished::new(Exit::Failed, why)).await?,
            Some(_) => Followed::GoesOn,
            None => return Ok(None),
        }))
    }

    /// Looking and parking are one transaction, so nothing can come between them.
    async fn await_until(&mut self, stay: &Stay, on: Option<&Awaited>, deadline: Time) -> Result<Followed> {
        let mut tx = self.worker.store.begin().await?;
        let come = match on {
            Some(Awaited::Signal(name)) => {
                tx.take_signal(&self.task.id, name).await?.map(|words| signalled(&words))
            }
            Some(Awaited::Tasks(ids)) => self.ends_of(&mut tx, ids).await?,
            Some(Awaited::Reply) | None => None,
        };
        let finished = match come {
            Some(finished) => finished,
            None if Time::now() < deadline => return self.park(tx, on, deadline).await,
            // A reply that came in time counts, however late it is read.
            None if !tx.unread(&self.task.id).await?.is_empty() => return Ok(Followed::GoesOn),
            None if on.is_none() => Finished::new(Exit::Done, ""),
            None if on == Some(&Awaited::Reply) && Time::now() > deadline + LATE => {
                Finished::new(Exit::Expired, format!("{EXPIRED} {MAY_BE_UNFETCHED}"))
            }
            None => Finished::new(Exit::Expired, EXPIRED),
        };
        self.leave_and_go_on(tx, stay, finished).await
    }

    async fn ends_of(&self, tx: &mut Tx, ids: &[TaskId]) -> Result<Option<Finished>> {
        let mut finished = Finished::new(Exit::Done, "");
        for id in ids {
            let outcome = match known(tx, self.task, id).await? {
                Some((other, _)) if other.state != State::Ended => return Ok(None),
                Some((other, readers)) => {
                    finished.audiences.push(readers);
                    other.outcome
                }
                None => None,
            };
            if !matches!(outcome, Some(Answered | Drafted | Merged | Proved)) {
                finished.exit = Exit::Failed;
            }
            writeln!(finished.text, "Task {id} ended: {}.", outcome.map_or("unknown", <&str>::from))?;
        }
        Ok(Some(finished))
    }

    pub(super) async fn park(&mut self, mut tx: Tx, on: Option<&Awaited>, due_at: Time) -> Result<Followed> {
        let (task, now) = (self.task, Time::now());
        tx.wait_in_state(&task.lease(), on, due_at, now).await?;
        if !tx.unread(&task.id).await?.is_empty() {
            tx.wake(&task.id, now).await?;
        }
        tx.commit().await.map(|()| Followed::Waits)
    }

    async fn finish_state(&mut self, stay: &Stay, finished: Finished) -> Result<Followed> {
        self.leave_and_go_on(self.worker.store.begin().await?, stay, finished).await
    }

    pub(super) async fn leave_and_go_on(
        &mut self,
        mut tx: Tx,
        stay: &Stay,
        mut finished: Finished,
    ) -> Result<Followed> {
        let (course, from, now) = (&self.transcript.course, &stay.state, Time::now());
        let next = course.follows(from, finished.exit).map(|next| (next.clone(), next.does.deadline(now)));
        let onward = next.as_ref().map_or_else(|| choices(from), |(next, deadline)| arrival(next, *deadline));
        let said = secrets::mask(finished.text.trim_end());
        let text =
            format!("State {} is over ({}) at {}.\n{said}\n{onward}", from.name, finished.exit, stamp(now));
        finished.text = text;
        self.leave(&mut tx, finished).await?;
        if let Some((next, deadline)) = next {
            self.enter(&mut tx, &next.name, deadline).await?;
        }
        tx.commit().await.map(|()| Followed::GoesOn)
    }

    pub async fn leave(&mut self, tx: &mut Tx, mut finished: Finished) -> Result<()> {
        finished.polled_ms = tx.rounds(&self.task.id).await?.worked.as_millis() as u64;
        tx.leave_state(&self.task.id, finished.exit).await?;
        self.append(tx, Step::Left(finished)).await
    }
}

/// Like a note, its words are the team's own writing.
fn signalled(words: &str) -> Finished {
    if words.is_empty() {
        return Finished::new(Exit::Done, "The signal came.");
    }
    let text = format!("The signal came, with these words:\n{}", fenced(words));
    Finished { audiences: vec![Audience::Team], ..Finished::new(Exit::Done, text) }
}

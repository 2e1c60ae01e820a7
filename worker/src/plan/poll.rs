//! One round of a poll. Rounds are counted beside the journal, which holds only the first sight and the last.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use protocol::outreach::{Ci, CiState, Post, Thread};
use protocol::plan::{Exit, Polled, Until};
use protocol::text::{clip, fenced, list, one_line};
use protocol::{Failure, Time};
use store::plans::Rounds;

use super::course::Stay;
use super::follow::Followed;
use crate::agent::Agent;
use crate::journal::{Finished, Step};
use crate::outreach::read;
use crate::tools::{exited, succeeded};
use crate::workspace::refusal;

const LONGEST_ROUND: Duration = Duration::from_secs(60);
const LONGEST_POST: usize = 4000;
/// In a whole task, so that strangers cannot spend its budget.
const MOST_STRANGERS_TURNS: usize = 5;

enum Sight {
    /// With the exit that it has if the poll is until success.
    Seen(Finished, Option<Exit>),
    /// The source is out of order for now.
    Nothing(String),
    /// A credential that is refused, or something that is not there: trying again would be no different.
    Hopeless(String),
}

impl Sight {
    fn of<T>(read: Result<T, Failure>, see: impl FnOnce(T) -> Self) -> Self {
        match read {
            Ok(read) => see(read),
            Err(Failure::Unavailable(why)) => Self::Nothing(why),
            Err(Failure::Refused(why)) => Self::Hopeless(why),
        }
    }
}

impl Agent<'_> {
    pub(super) async fn poll(
        &mut self,
        stay: &Stay,
        (of, until, every): (&Polled, Until, Duration),
        mut rounds: Rounds,
    ) -> Result<Followed> {
        // A stranger's message has woken it between rounds.
        if let Some(due_at) = rounds.due_at.filter(|due_at| Time::now() < *due_at) {
            return self.park(self.worker.store.begin().await?, None, due_at).await;
        }
        if let Polled::Script(command) = of
            && let Some(stopped) = self.gate_script(stay, command).await?
        {
            return Ok(stopped);
        }
        let started = Instant::now();
        let sight = self.look(of).await?;
        let (mut tx, now, deadline) =
            (self.worker.store.begin().await?, Time::now(), stay.deadline.unwrap_or_default());
        tx.hold(&self.task.lease()).await?;
        (rounds.count, rounds.worked) = (rounds.count + 1, rounds.worked + started.elapsed());
        tx.count_rounds(&self.task.id, &rounds).await?;
        let (seen, exit) = match sight {
            Sight::Hopeless(why) => {
                (Finished::new(Exit::Failed, format!("It cannot be polled: {why}")), Some(Exit::Failed))
            }
            Sight::Nothing(why) => {
                (Finished::new(Exit::Failed, format!("Its last round failed: {why}")), None)
            }
            Sight::Seen(seen, exit) if until == Until::Succeeds => (seen, exit),
            Sight::Seen(seen, _) => {
                let digest = protocol::digest(&seen.text);
                let changed = stay.first_sight.as_ref().is_some_and(|first| *first != digest);
                if stay.first_sight.is_none() {
                    self.append(&mut tx, Step::Sighted { digest }).await?;
                }
                (seen, changed.then_some(Exit::Done))
            }
        };
        let spent = self.transcript.time + rounds.worked >= self.task.mandate.budget.time;
        match exit.or((now >= deadline || spent).then_some(Exit::Expired)) {
            Some(exit) => self.leave_and_go_on(tx, stay, Finished { exit, ..seen }).await,
            None => self.park(tx, None, deadline.min(now + every)).await,
        }
    }

    async fn look(&self, of: &Polled) -> Result<Sight> {
        Ok(match of {
            Polled::Script(command) => match refusal(self.run_job(command, LONGEST_ROUND).await)? {
                // The shell cannot find or run the command.
                Ok(output) if exited(&output, 126) || exited(&output, 127) => {
                    Sight::Hopeless(fenced(&output))
                }
                Ok(output) => {
                    // A long output's last line names a log, which differs from round to round.
                    let shown = output
                        .rsplit_once("] [all ")
                        .map_or(output.clone(), |(shown, _)| format!("{shown}]"));
                    Sight::Seen(
                        Finished::new(Exit::Done, fenced(&shown)),
                        succeeded(&output).then_some(Exit::Done),
                    )
                }
                Err(why) => Sight::Hopeless(why),
            },
            Polled::Ci(of) => Sight::of(read::ci(self.worker, self.task, of).await, checks),
            Polled::Thread(name) => {
                Sight::of(read::thread(self.worker, self.task, name).await, |thread| self.posts(name, thread))
            }
        })
    }

    /// Whatever was written since the task began counts once, so a post that came before the poll is kept.
    fn posts(&self, name: &str, Thread { mut messages }: Thread) -> Sight {
        let course = &self.transcript.course;
        let since = course.read_until.get(name).copied().unwrap_or(self.task.created_at);
        let is_members = |post: &Post| post.member && !post.bot;
        messages.retain(|post| {
            post.at > since && (is_members(post) || course.strangers_turns < MOST_STRANGERS_TURNS)
        });
        let Some(last) = messages.iter().map(|post| post.at).max() else {
            return Sight::Seen(Finished::new(Exit::Expired, "Nobody wrote."), None);
        };
        let mut seen = Finished {
            read_until: Some((name.to_owned(), last)),
            stranger: !messages.iter().all(is_members),
            strangers_alone: !messages.iter().any(is_members),
            ..Finished::new(Exit::Heard, "")
        };
        for post in &messages {
            let who = if is_members(post) { "a member" } else { "no member" };
            let words = fenced(&clip(&post.text, LONGEST_POST));
            writeln!(seen.text, "{} ({who}) wrote:\n{words}", one_line(&post.author, 60)).ok();
            seen.audiences.push(post.audience.clone());
        }
        Sight::Seen(seen, Some(Exit::Heard))
    }
}

fn checks(Ci { state, failed, audience }: Ci) -> Sight {
    let names = if failed.is_empty() { String::new() } else { format!("\n{}", fenced(&list(&failed))) };
    let seen =
        Finished { audiences: vec![audience], ..Finished::new(Exit::Done, format!("CI: {state}.{names}")) };
    let exit = match state {
        CiState::Pending => None,
        CiState::Passed => Some(Exit::Done),
        CiState::Failed => Some(Exit::Failed),
    };
    Sight::Seen(seen, exit)
}

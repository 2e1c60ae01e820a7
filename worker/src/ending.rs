//! How work stops, and who hears of it. The task's state and its notices change in one transaction.

use std::time::Duration;

use anyhow::{Context, Result};
use policies::phrases::{self, Phrase};
use policies::{attention, orders};
use protocol::plan::{End, Exit};
use protocol::text::{clip, fenced, one_line};
use protocol::{
    Approval, Body, Deliverable, Delivery, Enclosure, Heard, Kind, Listener, Notice, Outcome, PullRequest,
    Task, Time,
};
use store::Tx;

use crate::agent::Agent;
use crate::journal::{Finished, Mark, Step};
use crate::transcript::Transcript;

const WAIT_FOR_ANSWER: Duration = Duration::from_secs(7 * 86_400);
const WAIT_FOR_REVIEW: Duration = Duration::from_secs(30 * 86_400);
const LONGEST_SHOWN_ACTION: usize = 1000;
const LONGEST_NOTICE: usize = 8000;
const PROVED: &str = "Proved, and handed over as a pull request.";
const DRAFTED: &str = "Handed over as a draft pull request, marked unproved.";
const AFTER_SUBMIT: &str = "Any feedback follows. To act on it, change the checkout, \
    which still holds your change, and submit again, describing the whole change. To reply, answer. If it needs neither, give_up: \
    the pull request stays open.";
const AFTER_SUBMIT_IN_PLAN: &str =
    "Go on with your plan. Feedback will reach you, and a merge ends the task.";

pub enum Ending {
    Proved {
        change: Box<PullRequest>,
        held: bool,
    },
    Answered(String, Option<Enclosure>),
    GaveUp(String),
    /// An end of its plan.
    Reached {
        state: String,
        end: End,
        text: String,
    },
    Asks {
        question: String,
        options: Vec<String>,
    },
    /// It was woken by messages that it will not read.
    WaitsOn,
    /// What it waited for never came.
    Expired,
    /// The reason is for the operator; whoever asked hears only the phrase.
    Failed(String, Phrase),
}

impl Agent<'_> {
    /// Ends as the model chose, unless a message has come that it has not read.
    pub async fn try_to_end(&mut self, ending: &Ending) -> Result<bool> {
        let mut tx = self.worker.store.begin().await?;
        let ends = matches!(ending, Ending::Failed(..))
            || (tx.unread(&self.task.id).await?.is_empty() && !tx.is_overruled(&self.task.id).await?);
        let handed_over;
        let (text, mark) = match ending {
            _ if !ends => (
                "Held back: a new message follows. Read it, then call this again if it is still right.",
                Some(Mark::Interrupted),
            ),
            Ending::Asks { .. } => ("Asked.", Some(Mark::Question)),
            Ending::Proved { change, .. } if self.opening.head.hosted => {
                let what = if change.outcome() == Outcome::Drafted { DRAFTED } else { PROVED };
                let then = if self.transcript.course.is_open() { AFTER_SUBMIT_IN_PLAN } else { AFTER_SUBMIT };
                handed_over = format!("{what} {then}");
                (handed_over.as_str(), None)
            }
            Ending::Failed(reason, _) => (reason.as_str(), None),
            _ => ("Done.", None),
        };
        self.append(&mut tx, Step::Result { text: text.to_owned(), mark }).await?;
        if ends {
            self.write(&mut tx, ending).await?;
        }
        tx.commit().await?;
        Ok(ends)
    }

    pub async fn end(&mut self, ending: &Ending) -> Result<()> {
        let mut tx = self.worker.store.begin().await?;
        tx.hold(&self.task.lease()).await?;
        self.write(&mut tx, ending).await?;
        tx.commit().await
    }

    /// The threads that have spoken since the task last had its say.
    pub fn listeners(&self, events: &[Heard], kind: Kind) -> Vec<Listener> {
        let published = self.transcript.published.is_some();
        let fresh = events.iter().filter(|heard| {
            !(self.transcript.settled.contains(&heard.seq) || (published && heard.event.bot))
        });
        let mut listeners = Listener::of_task(self.task, &fresh.cloned().collect::<Vec<_>>());
        // People who discuss the pull request may be replied to, mention or not.
        for listener in
            listeners.iter_mut().filter(|_| published && matches!(kind, Kind::Answer | Kind::Question))
        {
            listener.asked |= listener.is_in(&self.task.mandate.repo);
        }
        listeners
    }

    /// An answer is the result of a task whose policy is to answer.
    pub fn kind_for(&self, kind: Kind, to: &Listener) -> Kind {
        let unasked = kind == Kind::Answer && !to.asked && self.task.mandate.delivers == Deliverable::Answer;
        if unasked { Kind::Result } else { kind }
    }

    /// The model has read the repository and every thread, so its words go only where all of those may.
    fn may_quote(&self, to: &Listener) -> bool {
        self.transcript.may_reach(&to.audience)
            && to.reads(&self.task.mandate.repo, &self.opening.head.audience)
    }

    pub async fn has_readers(&self) -> Result<bool> {
        let events = self.worker.store.read().await?.events_of(&self.task.id).await?;
        Ok(Listener::of_task(self.task, &events).iter().any(|to| self.may_quote(to)))
    }

    pub async fn put_to_askers(&self, tx: &mut Tx, approval: &Approval) -> Result<()> {
        let ask = |to: &Listener| {
            let whole = self.may_quote(to) && approval.action.len() <= LONGEST_SHOWN_ACTION;
            let (text, options) =
                orders::question(to.language, approval, whole.then(|| fenced(&approval.action)).as_deref());
            Notice::new(
                &approval.hash,
                Some(&self.task.id),
                to,
                Kind::Question,
                Body::Message { text, link: None, options },
            )
        };
        let events = tx.events_of(&self.task.id).await?;
        queue(tx, self.listeners(&events, Kind::Question).iter().map(ask).collect()).await
    }

    /// Queues what an ending has to say, and gives those who could hear it.
    pub async fn tell(&self, tx: &mut Tx, ending: &Ending) -> Result<Vec<Listener>> {
        let (task, now) = (self.task, Time::now());
        let events = tx.events_of(&task.id).await?;
        let kind = match ending {
            Ending::Answered(..) | Ending::Reached { end: End::Completed, .. } => Kind::Answer,
            Ending::Asks { .. } => Kind::Question,
            _ => Kind::Failure,
        };
        let listeners = self.listeners(&events, kind);
        let notices = listeners.iter().flat_map(|to| self.notices(ending, self.kind_for(kind, to), to));
        let (held, free) =
            notices.partition::<Vec<_>, _>(|notice| task.mandate.held && notice.kind == Kind::Result);
        queue(tx, free).await?;
        for notice in &held {
            tx.insert_notice(notice, Delivery::Held, now).await?;
        }
        for to in listeners.iter().filter(|to| to.asked && !self.may_quote(to)) {
            // For `tomte task show`, to which the listener is sent.
            for notice in self.enclosing(ending, kind, to).into_iter().flatten() {
                tx.insert_notice(&notice, Delivery::Withheld, now).await?;
            }
        }
        Ok(listeners)
    }

    async fn write(&mut self, tx: &mut Tx, ending: &Ending) -> Result<()> {
        self.observe_ending(tx, ending).await?;
        let (task, now, listeners) = (self.task, Time::now(), self.tell(tx, ending).await?);
        match ending {
            Ending::Reached { state, .. } => self.enter(tx, state, None).await?,
            Ending::Answered(..) | Ending::GaveUp(_) if self.transcript.course.is_open() => {
                self.leave(tx, Finished::new(Exit::Dropped, "")).await?
            }
            _ => {}
        }
        let published = self.transcript.published.clone();
        match (ending, published) {
            (Ending::WaitsOn, published) => {
                let patience = if published.is_some() { WAIT_FOR_REVIEW } else { WAIT_FOR_ANSWER };
                tx.wait(&task.lease(), now + patience, now).await?;
                if tx.unread(&task.id).await?.is_empty() { Ok(()) } else { tx.wake(&task.id, now).await }
            }
            (Ending::Asks { .. }, _) => tx.wait(&task.lease(), now + WAIT_FOR_ANSWER, now).await,
            (Ending::Proved { change, held }, _) => {
                let prompted_by = listeners.iter().map(|listener| listener.address.thread_key()).collect();
                self.hand_over(tx, PullRequest { prompted_by, ..*change.clone() }, *held).await
            }
            (Ending::Answered(..) | Ending::GaveUp(_) | Ending::Reached { .. }, Some(tree)) => {
                self.rest(tx, tree).await
            }
            (Ending::Reached { end, text, .. }, None) => {
                let outcome = match end {
                    End::Completed => Outcome::Answered,
                    End::Cancelled => Outcome::GaveUp,
                    End::Failed => Outcome::Failed,
                };
                // Not through `close`, which would log the model's words as the reason of a failure.
                tracing::info!(task = %task.id, %outcome, "ended with its plan {end}");
                tx.end(&task.id, outcome, &clip(text, LONGEST_NOTICE), now).await.map(drop)
            }
            (Ending::Answered(text, _), None) => close(tx, task, Outcome::Answered, text).await,
            (Ending::GaveUp(reason), None) => close(tx, task, Outcome::GaveUp, reason).await,
            (Ending::Expired, Some(_)) => {
                close(tx, task, task.outcome.unwrap_or(Outcome::Proved), "nobody came back to its change")
                    .await
            }
            (Ending::Expired, None) => close(tx, task, Outcome::Failed, "its question got no answer").await,
            (Ending::Failed(reason, _), _) => close(tx, task, Outcome::Failed, reason).await,
        }
    }

    fn notices(&self, ending: &Ending, kind: Kind, to: &Listener) -> Vec<Notice> {
        let enclosing = self.enclosing(ending, kind, to).filter(|_| self.may_quote(to));
        enclosing.unwrap_or_else(|| self.notice(ending, kind, to).into_iter().collect())
    }

    /// `None` unless the task ends with a report or a review.
    fn enclosing(&self, ending: &Ending, kind: Kind, to: &Listener) -> Option<Vec<Notice>> {
        let Ending::Answered(text, Some(enclosure)) = ending else { return None };
        let text = match enclosure {
            Enclosure::Report(_) => clip(text.trim(), LONGEST_NOTICE),
            Enclosure::Review(_) => text.trim().into(),
        };
        let text =
            if self.transcript.edited { phrases::with_no_change(to.language, &text) } else { text.into() };
        let occasion = format!("step {}", self.transcript.steps);
        let answer = Notice::new(&occasion, Some(&self.task.id), to, kind, Body::text(text));
        Some(attention::enclose(answer, enclosure, &self.task.mandate.repo))
    }

    fn notice(&self, ending: &Ending, kind: Kind, to: &Listener) -> Option<Notice> {
        let (id, transcript) = (Some(&self.task.id), &self.transcript);
        let (text, options) = match ending {
            Ending::Proved { held, .. } => return held.then(|| Phrase::Held.notice(id, to)),
            Ending::Failed(_, phrase) => return Some(phrase.notice(id, to)),
            Ending::Expired | Ending::WaitsOn => return None,
            Ending::Reached { text, .. } if text.is_empty() => return None,
            _ if !self.may_quote(to) => return Some(Phrase::NotForHere.notice(id, to)),
            Ending::GaveUp(text) if self.quotes_policy(text, &to.audience) => {
                return Some(Phrase::NotForHere.notice(id, to));
            }
            Ending::Asks { question, options } => (question.clone(), options.clone()),
            Ending::Answered(text, _) | Ending::Reached { text, .. } if !transcript.edited => {
                (text.clone(), Vec::new())
            }
            Ending::Answered(text, _) | Ending::Reached { text, .. } | Ending::GaveUp(text) => {
                (phrases::with_no_change(to.language, text), Vec::new())
            }
        };
        let body =
            Body::Message { text: clip(text.trim(), LONGEST_NOTICE).into_owned(), link: None, options };
        Some(Notice::new(&format!("step {}", transcript.steps), id, to, kind, body))
    }

    async fn hand_over(&mut self, tx: &mut Tx, change: PullRequest, held: bool) -> Result<()> {
        let (task, now, tree) = (self.task, Time::now(), change.tree.clone());
        let outcome = change.outcome();
        let events = tx.events_of(&task.id).await?;
        let origin = Listener::of(events.first().context("the task has no event")?);
        let occasion = format!("change at step {}", self.transcript.steps);
        let notice = Notice::new(
            &occasion,
            Some(&task.id),
            &origin,
            Kind::Result,
            Body::PullRequest(Box::new(change)),
        );
        tx.withdraw(&task.id, &[Delivery::Held], "a later version took its place", now).await?;
        tx.insert_notice(&notice, if held { Delivery::Held } else { Delivery::Pending }, now).await?;
        let reason = if held { "waits for approval" } else { "not published yet" };
        if !self.opening.head.hosted {
            return close(tx, task, outcome, reason).await;
        }
        tracing::info!(task = %task.id, "{outcome}; {reason}");
        tx.conclude(&task.id, outcome, reason, None).await?;
        self.rest(tx, tree).await
    }

    async fn rest(&mut self, tx: &mut Tx, tree: String) -> Result<()> {
        self.append(tx, Step::Rested { tree }).await?;
        if self.transcript.course.is_open() {
            return tx.release(&self.task.lease(), false, Time::now()).await;
        }
        tx.wait(&self.task.lease(), Time::now() + WAIT_FOR_REVIEW, Time::now()).await
    }
}

pub async fn close(tx: &mut Tx, task: &Task, outcome: Outcome, reason: &str) -> Result<()> {
    // Any other reason is the model's words, which may be for one person alone.
    tracing::info!(task = %task.id, %outcome, "ended {}", one_line(if outcome == Outcome::Failed { reason } else { "" }, 200));
    tx.end(&task.id, outcome, &clip(reason, LONGEST_NOTICE), Time::now()).await.map(drop)
}

/// For when there is no agent at hand.
pub async fn tell_askers(tx: &mut Tx, task: &Task, phrase: Phrase) -> Result<()> {
    let mut events = tx.events_of(&task.id).await?;
    let settled = Transcript::of(tx.steps(&task.id).await?).settled;
    events.retain(|heard| !settled.contains(&heard.seq));
    queue(tx, Listener::of_task(task, &events).iter().map(|to| phrase.notice(Some(&task.id), to)).collect())
        .await
}

async fn queue(tx: &mut Tx, notices: Vec<Notice>) -> Result<()> {
    for notice in notices.iter().filter(|notice| attention::allows(notice.kind, &notice.to)) {
        tx.insert_notice(notice, Delivery::Pending, Time::now()).await?;
    }
    Ok(())
}

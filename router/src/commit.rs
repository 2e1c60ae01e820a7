//! Writes a routing choice, with its notices, in one transaction.

use anyhow::{Context, Result};
use policies::phrases::Phrase;
use policies::{Policy, mandate};
use protocol::{
    Body, Budget, Delivery, Fate, Heard, Kind, Listener, Notice, Stage, State, Task, Time, Verdict,
};
use store::Tx;

use crate::decide::Choice;

pub struct Report<'a> {
    /// Never empty.
    pub events: &'a [Heard],
    pub policy: Option<&'a Policy>,
    pub member: bool,
}

pub async fn commit(
    tx: &mut Tx,
    report: &Report<'_>,
    choice: Choice,
    budget: Budget,
    now: Time,
) -> Result<()> {
    let first = &report.events[0];
    let asker = Listener::of(first);
    let fate = |stage, verdict, task: &Task| Fate {
        stage,
        verdict: Some(verdict),
        task: Some(task.id.clone()),
        ..first.fate.clone()
    };
    let (fate, notice) = match choice {
        Choice::Start { repo, title } => {
            let mandate = match report.policy {
                Some(policy) => mandate::under_policy(policy, &first.event, !report.member, &repo, budget),
                None => mandate::for_request(&first.event, &repo, budget),
            };
            let task = Task::new(&title, mandate, now);
            tx.insert_task(&task).await?;
            (fate(Stage::Worker, Verdict::Started, &task), Some(Phrase::OnIt.notice(Some(&task.id), &asker)))
        }
        Choice::Attach(id) => {
            let task = tx.task(&id).await?.context("the task is gone")?;
            let follows =
                tx.subscribers(first.event.follows().as_slice()).await?.values().any(|owner| owner.id == id);
            // Private words limit what a task may say elsewhere, so they enter only on request.
            let (theirs, ours) = (&task.mandate.audience, &first.event.audience);
            let reads = task.state != State::Ended
                && (follows
                    || (report.member && (theirs == ours || (asker.asked && theirs.may_reach(ours)))));
            if reads {
                (
                    fate(Stage::Worker, Verdict::Delivered, &task),
                    (!follows).then(|| Phrase::AlreadyOnIt.notice(Some(&id), &asker)),
                )
            } else {
                let visible = theirs.may_reach(ours);
                (
                    fate(Stage::Done, Verdict::Duplicate, &task),
                    visible.then(|| Phrase::AlreadyOnIt.notice(Some(&id), &asker)),
                )
            }
        }
        Choice::Stop(id) => {
            tx.stop(&id, &format!("stopped by {}", first.event.author), now).await?;
            (
                Fate::done(Verdict::Answered, format!("stop task {id}")),
                Some(Phrase::Stopped.notice(Some(&id), &asker)),
            )
        }
        Choice::Reply(text) => (
            Fate::done(Verdict::Answered, "it needed no task"),
            Some(Notice::new("reply", None, &asker, Kind::Answer, Body::text(text))),
        ),
        Choice::Overhear => {
            // Once per thread, so that a stranger or a bot cannot make Tomte repeat itself.
            let id = protocol::digest(format!("members only\n{}", asker.address.thread_key()));
            (Fate::at(Stage::Filter), Some(Notice { id, ..Phrase::MembersOnly.notice(None, &asker) }))
        }
        Choice::Refuse { reason, phrase } => (
            Fate { policy: first.fate.policy.clone(), ..Fate::done(Verdict::Refused, reason) },
            phrase.map(|phrase| phrase.notice(None, &asker)),
        ),
        Choice::Unavailable(reason) => {
            (Fate::done(Verdict::Unavailable, reason), Some(Phrase::NotUnderstood.notice(None, &asker)))
        }
    };
    for heard in report.events {
        tx.decide(heard, &fate, now).await?;
    }
    if let (Stage::Worker, Some(task)) = (fate.stage, &fate.task) {
        for heard in report.events {
            tx.adopt(&heard.event.anchor(), task, now).await?;
        }
    }
    // A stranger's request that a policy then matched has had its answer.
    if let Some(notice) = notice.filter(|_| report.policy.is_none() && !first.event.silent) {
        tx.insert_notice(&notice, Delivery::Pending, now).await?;
    }
    Ok(())
}

//! A proved change becomes a branch, a pull request, or a new commit on the task's pull request.

use anyhow::{Context, Result};
use policies::phrases::{self, Phrase};
use protocol::{
    Body, Delivery, Failure, Kind, Listener, Notice, Outcome, PullRequest, Source, State, Task, Time,
};
use store::{Store, Tx};

use crate::repos::Repos;
use crate::sorting::pull_request_of;

/// A pull request that exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Opened {
    pub link: String,
    /// As its events name it.
    pub thread: String,
}

#[derive(Clone)]
pub struct Published {
    /// `None` if the change stays a branch.
    opened: Option<Opened>,
    /// It went on top of an earlier one.
    update: bool,
}

impl Published {
    pub fn result<'a>(&'a self, change: &'a PullRequest) -> &'a str {
        self.opened.as_ref().map_or(&change.branch, |opened| &opened.link)
    }
}

/// Safe to repeat. `again` if an earlier try may have got part of the way.
pub async fn publish(
    store: &Store,
    repos: &Repos,
    notice: &Notice,
    change: &PullRequest,
    again: bool,
) -> Result<Published, Failure> {
    let read = async {
        let (mut db, id) = (store.read().await?, notice.task.as_ref().context("a change has no task")?);
        anyhow::Ok((db.notices_of(id).await?, db.events_of(id).await?))
    };
    let (notices, events) = read.await.map_err(Failure::unavailable)?;
    let sent = notices.iter().filter(|earlier| earlier.delivery == Delivery::Sent).filter_map(|earlier| {
        match &earlier.notice.body {
            Body::PullRequest(change) => Some(&**change),
            Body::Message { .. } => None,
        }
    });
    let chain: Vec<&PullRequest> = sent.chain([change]).collect();
    let update = chain.len() > 1;
    let Some(github) = repos.host(&change.repo) else {
        return repos.push(&chain).await.map(|()| Published { opened: None, update });
    };
    // A held change may have waited for days.
    if !change.audience.may_reach(&github.audience(&change.repo).await?) {
        return Err(Failure::refused("the repository has become public since the change was written"));
    }
    let existing = if again || update { github.find_pull_request(change).await? } else { None };
    let opened = match existing {
        Some(opened) if !update => opened,
        Some(opened) => {
            repos.push(&chain).await?;
            let remark = chain.iter().nth_back(1).is_some_and(|last| last.outcome() != change.outcome());
            github.update_pull_request(notice, change, &events, &opened, remark).await?;
            opened
        }
        None => {
            repos.push(&chain).await?;
            github.open_pull_request(notice, change, &events).await?
        }
    };
    Ok(Published { opened: Some(opened), update })
}

/// Records what became of a change, and tells the task's threads.
pub async fn conclude(
    tx: &mut Tx,
    notice: &Notice,
    change: &PullRequest,
    result: Result<Published, Failure>,
    now: Time,
) -> Result<()> {
    let id = notice.task.as_ref().context("a change has no task")?;
    let task = tx.task(id).await?.context("the task is gone")?;
    match &result {
        Ok(_) if task.result.is_some() && task.state == State::Ended => {}
        Ok(published) => {
            tx.conclude(id, change.outcome(), &change.title, Some(published.result(change))).await?;
            if let Some(opened) = &published.opened {
                let anchor = format!("{}:{}", Source::Github, opened.thread);
                tx.set_bookmark(&pull_request_of(&task), &anchor).await?;
                tx.adopt(&anchor, id, now).await?;
            }
            tracing::info!(task = %id, "published: {}", published.result(change));
        }
        Err(failure) => {
            let reason = format!("{}, but not published: {failure}", change.outcome());
            tx.end(id, Outcome::Failed, &reason, now).await?;
            tx.conclude(id, Outcome::Failed, &reason, None).await?;
        }
    }
    for to in Listener::of_task(&task, &tx.events_of(id).await?) {
        if let Some(notice) = announcement(notice, &task, change, &result, &to) {
            tx.insert_notice(&notice, Delivery::Pending, now).await?;
        }
    }
    Ok(())
}

fn announcement(
    notice: &Notice,
    task: &Task,
    change: &PullRequest,
    result: &Result<Published, Failure>,
    to: &Listener,
) -> Option<Notice> {
    let id = Some(&task.id);
    let say = |text, link| {
        Some(Notice::new(&notice.id, id, to, Kind::Result, Body::Message { text, link, options: Vec::new() }))
    };
    let prompted = change.prompted_by.contains(&to.address.thread_key());
    let Ok(Published { opened, update }) = result else {
        // A reviewer whose request cannot be met has to know, mention or not.
        let reviews = task.result.is_some() && to.is_in(&change.repo);
        let waits = prompted && (to.asked || reviews);
        return waits.then(|| Phrase::Broken.notice(id, &Listener { asked: true, ..to.clone() }));
    };
    // The host shows a pull request in the threads that it names. An update is news only to whoever asked for it.
    let linked = opened.is_some() && to.is_in(&change.repo);
    let waits = to.asked && (!update || prompted);
    let title = phrases::title(to.language, change);
    match opened {
        _ if !waits && (linked || *update) => None,
        _ if !to.reads(&change.repo, &change.audience) => {
            Some(Phrase::NotForHere.notice(id, to)).filter(|_| waits)
        }
        Some(opened) if *update => {
            say(phrases::pull_request_updated(to.language, &title), Some(opened.link.clone()))
        }
        Some(opened) => say(phrases::pull_request_opened(to.language, &title), Some(opened.link.clone())),
        None => say(phrases::branch_pushed(to.language, &title, &change.branch), None),
    }
}

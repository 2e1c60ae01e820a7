//! How work stops, and who hears of it. The task's state and its notices change in one transaction.

use std::time::Duration;

use anyhow::Result;
use policies::attention;
use policies::phrases::{self, Phrase};
use protocol::text::clip;
use protocol::{Body, Delivery, Kind, Listener, Notice, Outcome, PullRequest, Task, Time};
use store::Tx;

use crate::Worker;
use crate::agent::Agent;
use crate::journal::{Mark, Step};

const WAIT_FOR_ANSWER: Duration = Duration::from_secs(7 * 86_400);
const LONGEST_NOTICE: usize = 8000;

pub enum Ending {
    Proved {
        change: Box<PullRequest>,
        held: bool,
    },
    Answered {
        text: String,
        edited: bool,
    },
    GaveUp(String),
    Asks(String),
    /// The reason is for the operator; whoever asked hears only the phrase.
    Failed(String, Option<Phrase>),
}

impl Agent<'_> {
    /// Ends as the model chose, unless a message has come that it has not read.
    pub async fn try_to_end(&mut self, ending: &Ending) -> Result<bool> {
        let mut tx = self.worker.store.begin().await?;
        let ends = matches!(ending, Ending::Failed(..)) || tx.unread(&self.task.id).await?.is_empty();
        let (text, mark) = match ending {
            _ if !ends => (
                "Held back: a new message follows. Read it, then call this again if it is still right.",
                None,
            ),
            Ending::Asks(_) => ("Asked.", Some(Mark::Question)),
            Ending::Failed(reason, _) => (reason.as_str(), None),
            _ => ("Done.", None),
        };
        self.append(&mut tx, Step::Result { text: text.to_owned(), mark }).await?;
        if ends {
            write(&mut tx, self.task, ending).await?;
        }
        tx.commit().await?;
        Ok(ends)
    }
}

impl Worker {
    pub(crate) async fn end(&self, task: &Task, ending: &Ending) -> Result<()> {
        let mut tx = self.store.begin().await?;
        tx.hold(&task.lease()).await?;
        write(&mut tx, task, ending).await?;
        tx.commit().await
    }
}

async fn write(tx: &mut Tx, task: &Task, ending: &Ending) -> Result<()> {
    let (id, now) = (Some(&task.id), Time::now());
    // A question may be followed by others, each under a later epoch.
    let say = |to: &Listener, kind, text: &str| {
        Notice::new(&task.epoch.to_string(), id, to, kind, Body::text(clip(text.trim(), LONGEST_NOTICE)))
    };
    let listeners = tell(tx, task, |to| match ending {
        Ending::Proved { held, .. } => held.then(|| Phrase::Held.notice(id, to)),
        Ending::Answered { text, edited: false } => Some(say(to, Kind::Answer, text)),
        Ending::Answered { text, .. } => {
            Some(say(to, Kind::Answer, &phrases::with_no_change(to.language, text)))
        }
        Ending::GaveUp(reason) => Some(say(to, Kind::Failure, &phrases::with_no_change(to.language, reason))),
        Ending::Asks(question) => Some(say(to, Kind::Question, question)),
        Ending::Failed(_, phrase) => phrase.map(|phrase| phrase.notice(id, to)),
    })
    .await?;
    let (outcome, reason) = match ending {
        Ending::Asks(_) => return tx.wait(&task.lease(), now + WAIT_FOR_ANSWER, now).await,
        Ending::Proved { change, held } => {
            let first = listeners.first().ok_or_else(|| anyhow::anyhow!("the task has no thread"))?;
            let notice = Notice::new("change", id, first, Kind::Result, Body::PullRequest(change.clone()));
            tx.insert_notice(&notice, if *held { Delivery::Held } else { Delivery::Pending }, now).await?;
            (Outcome::Proved, if *held { "waits for approval" } else { "not published yet" })
        }
        Ending::Answered { text, .. } => (Outcome::Answered, text.as_str()),
        Ending::GaveUp(reason) => (Outcome::GaveUp, reason.as_str()),
        Ending::Failed(reason, _) => (Outcome::Failed, reason.as_str()),
    };
    tracing::info!(task = %task.id, %outcome, "ended: {}", protocol::text::one_line(reason, 200));
    tx.end(&task.id, outcome, &clip(reason, LONGEST_NOTICE), now).await.map(drop)
}

/// Queues a notice for each of the task's listeners that the attention gate allows, and returns them all.
pub async fn tell(
    tx: &mut Tx,
    task: &Task,
    notice: impl Fn(&Listener) -> Option<Notice>,
) -> Result<Vec<Listener>> {
    let listeners = Listener::of_task(task, &tx.events_of(&task.id).await?);
    let notices: Vec<Notice> = listeners.iter().filter_map(notice).collect();
    for notice in notices.iter().filter(|notice| attention::allows(notice.kind, &notice.to)) {
        tx.insert_notice(notice, Delivery::Pending, Time::now()).await?;
    }
    Ok(listeners)
}

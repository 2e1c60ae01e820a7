//! What is said in a thread that a task started.

use anyhow::Result;
use protocol::{Audience, Event, Fate, Source, Stage, Task, Verdict};
use store::Tx;

use crate::github::markdown::has_marker;

/// `None` if the event is no such reply. `task` is the open one that follows its thread.
pub async fn sort(tx: &mut Tx, event: &mut Event, task: Option<&Task>) -> Result<Option<Fate>> {
    let started = match task {
        _ if event.posted => return Ok(None),
        Some(task) => tx.started(&task.id, &event.thread).await?,
        None if is_plain_message(event) => tx.awaiting(event).await?,
        None => None,
    };
    let Some(started) = started else {
        return if task.is_none() { keep_if_early(tx, event).await } else { Ok(None) };
    };
    if event.bot {
        return Ok(Some(Fate::done(Verdict::Dropped, "an automatic reply")));
    }
    let Some(task) = tx.task(&started.task).await? else { return Ok(None) };
    tx.note_answer(&started, event.at).await?;
    if let Some(thread) = started.thread {
        event.thread = thread;
    }
    // Only what passes the action gate goes back there. A mention in the repository is answered as any other.
    event.silent = event.source != Source::Github || !event.addressed;
    if event.source != Source::Github {
        event.audience = readers(&event.audience, &task.mandate.audience);
    }
    Ok(Some(Fate::delivered(&task.id)))
}

/// A reply is written for whoever had Tomte ask, but never for the public or for other outsiders.
fn readers(written: &Audience, asked: &Audience) -> Audience {
    match asked {
        _ if written.may_reach(asked) => written.clone(),
        Audience::Person(_) => asked.clone(),
        _ => Audience::Team,
    }
}

fn is_plain_message(event: &Event) -> bool {
    event.source == Source::Feishu && event.addressed && event.reply_to.is_none()
}

/// A reply can come before the answer that names its thread. It then waits, with no verdict.
async fn keep_if_early(tx: &mut Tx, event: &Event) -> Result<Option<Fate>> {
    let may_be_one = match (event.source, &event.opening) {
        (Source::Github, Some(opening)) => has_marker(&opening.text),
        (Source::Feishu, None) => event.addressed || event.reply_to.is_some(),
        _ => false,
    };
    if !may_be_one || !tx.is_starting_near(event).await? || tx.event(&event.key()).await?.is_some() {
        return Ok(None);
    }
    tx.keep_early_reply(event).await?;
    Ok(Some(Fate {
        reason: "it may answer a message that is on its way".to_owned(),
        ..Fate::at(Stage::Done)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_reply_never_reaches_the_public_or_another_outsider() {
        let (outsider, asker) = (Audience::Chat("a".into()), Audience::Person("b".into()));
        let asked =
            [Audience::Public, Audience::Chat("c".into()), Audience::Team, asker.clone(), outsider.clone()];
        assert_eq!(
            asked.map(|asked| readers(&outsider, &asked)),
            [Audience::Team, Audience::Team, Audience::Team, asker, outsider]
        );
    }
}

//! What a task leaves behind by itself, from words that have been paid for already.

use anyhow::Result;
use policies::schedule::runs::is_occurrence;
use protocol::memory::{Kind, LONGEST_SHOWN, Memory, Priority};
use protocol::plan::End;
use protocol::text::one_line;
use protocol::{Audience, Event, Heard, Listener, Time, Trust};
use store::{Db, Tx};

use super::own_words::{self, PICTURE};
use super::{is_persons, is_strangers};
use crate::agent::Agent;
use crate::ending::Ending;

/// In characters.
const LONGEST: usize = 450;
const LONGEST_PICTURE: usize = 200;

impl Agent<'_> {
    /// In the transaction that ends the task, or hands its change over.
    pub async fn observe_ending(&self, tx: &mut Tx, ending: &Ending) -> Result<()> {
        let (title, published) = (&self.task.title, self.transcript.published.is_some());
        let (text, priority) = match ending {
            Ending::Proved { change, .. } => {
                let text = format!("{title:?} was {}: {}. {}", change.outcome(), change.title, change.cause);
                (text, Priority::Normal)
            }
            Ending::GaveUp(reason) if !published => {
                (format!("Gave up on {title:?}: {reason}"), Priority::Normal)
            }
            Ending::Reached { text, .. } if text.is_empty() => return Ok(()),
            Ending::Answered(text, _) | Ending::Reached { text, end: End::Completed, .. } if !published => {
                (format!("Answered {title:?}: {text}"), Priority::Low)
            }
            Ending::Failed(reason, _) | Ending::Reached { text: reason, .. } if !published => {
                (format!("Could not finish {title:?}: {reason}"), Priority::Low)
            }
            _ => return Ok(()),
        };
        let events = tx.events_of(&self.task.id).await?;
        // So a policy's schedule says that there was nothing to do. Every hour, that would fill the pack.
        if matches!(ending, Ending::GaveUp(_))
            && events.first().is_some_and(|first| is_occurrence(&first.event))
        {
            return Ok(());
        }
        if published {
            self.observe_corrections(tx, &events).await?;
        }
        let picture =
            events.iter().filter(|heard| heard.fate.was_read()).find_map(|heard| picture(&heard.event));
        let text = one_line(&text, LONGEST) + &picture.unwrap_or_default();
        let observation = self.observation(tx, "ending", &text).await?;
        keep(tx, &Memory { priority, ..observation }).await
    }

    /// The handover's first paragraph is its lesson.
    pub async fn observe_summary(&self, summary: &str) -> Result<()> {
        let lesson = summary.split("\n\n").next().unwrap_or_default();
        self.observe("summary", &format!("While on {:?}: {lesson}", self.task.title), Priority::Low).await
    }

    pub async fn observe_objection(&self, change: &str, objection: &str) -> Result<()> {
        let text = format!("The reviewer rejected {:?}: {objection}", one_line(change, 100));
        self.observe(&format!("objection {objection}"), &text, Priority::High).await
    }

    async fn observe(&self, topic: &str, text: &str, priority: Priority) -> Result<()> {
        let mut tx = self.worker.store.begin().await?;
        tx.hold(&self.task.lease()).await?;
        let observation = self.observation(&mut tx, topic, &one_line(text, LONGEST)).await?;
        keep(&mut tx, &Memory { priority, ..observation }).await?;
        tx.commit().await
    }

    /// What members wrote on the pull request before its new version. It is their words alone, so it holds
    /// whoever else the task has heard.
    async fn observe_corrections(&self, tx: &mut Tx, events: &[Heard]) -> Result<()> {
        // While a plan goes on, the request's thread stays unsettled.
        let is_request = |heard: &Heard| {
            self.transcript.course.is_open()
                && events.first().is_some_and(|first| first.event.thread == heard.event.thread)
        };
        let is_correction = |heard: &&Heard| {
            is_persons(heard)
                && !is_request(heard)
                && !self.transcript.settled.contains(&heard.seq)
                && (heard.event.trust == Trust::Member || !self.transcript.heard_stranger)
                && Listener::of(heard).is_in(&self.task.mandate.repo)
        };
        for Heard { event, .. } in events.iter().filter(is_correction) {
            let words = one_line(&own_words::paragraphs(&event.text).join(" "), LONGEST);
            if !words.is_empty() {
                let said = Memory::said(
                    event,
                    Kind::Observation,
                    &format!("Asked for in a review, and done: {words}"),
                );
                tx.remember(&self.left(Memory { priority: Priority::High, ..said }), &[]).await?;
            }
        }
        Ok(())
    }

    /// The model's words, which may draw on everything that the task has read. A task has one for each `topic`.
    pub(super) async fn observation(&self, db: &mut Db, topic: &str, text: &str) -> Result<Memory> {
        let (task, repo) = (self.task, &self.opening.head.audience);
        let mut events = db.events_of(&task.id).await?;
        events.retain(|heard| heard.fate.was_read());
        let mut audiences =
            [&self.transcript.audiences[..], &[task.mandate.audience.clone(), repo.clone()]].concat();
        audiences.extend(self.quotes_policy(text, &Audience::Public).then_some(Audience::Team));
        let (occasion, text) = (format!("{} {topic}", task.id), one_line(text, LONGEST_SHOWN));
        let origin = events.first().map(|heard| &heard.event);
        Ok(self.left(Memory {
            source: origin.map(|event| event.source).unwrap_or_default(),
            thread: origin.map(|event| event.thread.clone()).unwrap_or_default(),
            // A reply to Tomte's own message was written in private, and only lent to whoever asked.
            stranger: events.iter().any(|heard| heard.event.silent)
                || self.may_have_read_a_stranger(db, &events).await?,
            events: events.iter().map(|heard| heard.event.key()).collect(),
            ..Memory::new(&occasion, Kind::Observation, &text, &audiences, Time::now())
        }))
    }

    /// Wider than what holds a push: a member who points at someone's issue or pull request vouches for it
    /// to this task, not to every later one.
    async fn may_have_read_a_stranger(&self, db: &mut Db, events: &[Heard]) -> Result<bool> {
        let is_open = |audience: &Audience| matches!(audience, Audience::Public | Audience::Chat(_));
        let others_opening = events.first().is_some_and(|Heard { event, .. }| {
            is_open(&event.audience)
                && event.opening.as_ref().is_some_and(|opening| opening.author != event.author)
        });
        let mut files = events.iter().flat_map(|heard| &heard.event.attachments);
        let others_code = is_open(&self.opening.head.audience)
            && (files.any(|file| file.name.starts_with("pull-") && file.name.ends_with(".diff"))
                || db.bookmark(&format!("pulls read by {}", self.task.id)).await?.is_some());
        Ok(is_strangers(self.task) || self.transcript.heard_stranger || others_opening || others_code)
    }
}

/// A later word on the same topic takes the place of the earlier, unless that is merged or forgotten.
async fn keep(tx: &mut Tx, observation: &Memory) -> Result<()> {
    match tx.memory(&observation.key()).await? {
        Some(Memory { kind: Kind::Observation, replaced_by: None, .. }) => {
            tx.revise_memory(observation).await
        }
        _ => tx.remember(observation, &[]).await.map(drop),
    }
}

fn picture(event: &Event) -> Option<String> {
    let (_, words) = event.text.split_once(PICTURE)?;
    Some(format!(" Its picture showed: {}", one_line(words, LONGEST_PICTURE)))
}
